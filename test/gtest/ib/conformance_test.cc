// The conformance suite on RC and UD, and what uct/lane.h promises of direct lanes alone.
#include "uct/conformance.h"

#include "checker.h"
#include "ib/real_devices.h"
#include "ib/test_fabric.h"
#include "uct/ib/components.h"

namespace unit_test {
namespace {

Variant on_fabric(const char* name, const uct::Component& component, const char* settings) {
  const auto make_fabric = [=] { return std::make_shared<test_verbs::TestFabric>(test_verbs::Plan::parse(settings)); };
  return {name, &component, {test_verbs::port_name(0), test_verbs::port_name(1)}, make_fabric};
}

// A second variant has other hardware, and loses datagrams. Real devices are what they are.
std::vector<Variant> variants_of(const std::string& name, const uct::Component& component) {
  std::vector<Variant> variants = both_ways({on_fabric(name.c_str(), component, "")});
  if (runs_on_valgrind()) return {variants.front()};
  if (test_verbs::on_real_devices()) return variants;
  constexpr const char* kLossy = "roce=1,mtu=1024,max_inline=128,last_wqe_event=0,loss=.02,reorder=.02,duplicate=.02";
  variants.push_back(on_fabric((name + "_lossy_roce").c_str(), component, kLossy));
  return variants;
}

std::vector<Variant> rc_variants() { return variants_of("rc", uct::ib::rc_component()); }
std::vector<Variant> ud_variants() { return variants_of("ud", uct::ib::ud_component()); }

class DirectConformance : public Conformance {
 protected:
  // Memory that any worker on b's device may use.
  struct Window {
    Data bytes;
    uct::MemoryKey key{};
    ucs::Lease lease{};

    uct::FarPlace at(size_t offset) const { return place_of(ucs::Bytes(bytes).subspan(offset), key); }
  };

  DirectConformance() : near(join()), far(*near.peer) {}

  Window open_window(size_t size, bool writable = true) {
    Window window{Data(size)};
    const uct::Component& component = *GetParam().component;
    window.lease = component.expose(component.devices(b->settings()), window.bytes, true, writable, window.key);
    if (window.lease == nullptr) throw std::runtime_error("cannot expose memory");
    return window;
  }

  ucs_status_t get(Data& to, uct::FarPlace from) {
    return finish([&](Outcome& outcome) { return near.lane->get(to, from, outcome); });
  }

  ucs_status_t put(uct::FarPlace to, const Data& from) {
    return finish([&](Outcome& outcome) { return near.lane->put(to, from, outcome); });
  }

  // A record whose payload is a prefix and then the bytes.
  static Record asking_to_store(const Data& bytes) {
    Record record{kStore, bytes.size(), pattern(9, kPrefix)};
    record.payload.insert(record.payload.end(), bytes.begin(), bytes.end());
    return record;
  }

  bool write(const Record& record, uct::FarPlace to) {
    std::byte* room = nullptr;
    if (!until([&] { return (room = near.lane->reserve(record.payload.size())) != nullptr; })) return false;
    ucs::copy(room, record.payload);
    return near.lane->commit_write(record.kind, record.word, record.payload.size(), kPrefix, to);
  }

  void stop_the_target() { target_ = std::exchange(b, a); }

  static constexpr uct::Kind kStore = 9;
  static constexpr size_t kPrefix = 16;
  End& near;
  End& far;

 private:
  std::shared_ptr<Node> target_;
};

INSTANTIATE_TEST_SUITE_P(Rc, Conformance, testing::ValuesIn(rc_variants()), variant_name);
INSTANTIATE_TEST_SUITE_P(Ud, Conformance, testing::ValuesIn(ud_variants()), variant_name);
INSTANTIATE_TEST_SUITE_P(Rc, TwoWorkerConformance, testing::ValuesIn(rc_variants()), variant_name);
INSTANTIATE_TEST_SUITE_P(Ud, TwoWorkerConformance, testing::ValuesIn(ud_variants()), variant_name);
INSTANTIATE_TEST_SUITE_P(Rc, DirectConformance, testing::ValuesIn(rc_variants()), variant_name);

TEST_P(DirectConformance, GetsAndPutsWhileTheTargetMakesNoCall) {
  const Window window = open_window(4 << 20);
  settle();
  stop_the_target();
  // The last is beyond the test device's longest message.
  for (const size_t size : {1, 4097, 100'000, (3 << 20) + 5}) {
    const Data source = pattern(size, size);
    ASSERT_EQ(put(window.at(3), source), UCS_OK);
    ASSERT_EQ(flush(near, uct::FlushMode::kLocal), UCS_OK);
    EXPECT_TRUE(std::ranges::equal(source, ucs::Bytes(window.bytes).subspan(3, size)));
    EXPECT_EQ(window.bytes[3 + size], std::byte{0});
    Data copy(size);
    ASSERT_EQ(get(copy, window.at(3)), UCS_OK);
    EXPECT_TRUE(copy == source);
  }
}

TEST_P(DirectConformance, ExposesWithAShortKeyForLongerThanTheLane) {
  const Data source = pattern(1, 70'000);
  uct::MemoryKey key{};
  const ucs::Lease lease = far.lane->expose(source, key);
  ASSERT_NE(lease, nullptr);
  EXPECT_NE(key[0], 0U);
  for (size_t word = uct::kExposedKeyWords; word < key.size(); ++word) EXPECT_EQ(key[word], 0U);
  Data copy(source.size());
  EXPECT_EQ(get(copy, place_of(source, key)), UCS_OK);
  EXPECT_TRUE(copy == source);
  far.lane.reset();
  EXPECT_TRUE(until([&] { return near.failure.has_value(); }));
}

TEST_P(DirectConformance, SendsByRecordsWhatNoKeyOpens) {
  const Window window = open_window(100);
  const uct::MemoryKey none{};
  Data local = pattern(1, 100);
  EXPECT_EQ(get(local, place_of(window.bytes, none)), UCS_ERR_UNSUPPORTED);
  EXPECT_EQ(put(place_of(window.bytes, none), local), UCS_ERR_UNSUPPORTED);
  const Record& record = near.sent.emplace_back(asking_to_store(local));
  ASSERT_FALSE(write(record, place_of(window.bytes, none)));
  near.lane->commit(record.kind, record.word, record.payload.size());
  expect_delivery(near, far);
  EXPECT_EQ(window.bytes, Data(100));
}

TEST_P(DirectConformance, StoresWritesBeforeLaterRecordsAndGets) {
  const size_t most = near.lane->traits().max_record - kPrefix;
  const Window window = open_window(most);
  for (const size_t size : {size_t{1}, size_t{8}, size_t{300}, size_t{5000}, most}) {
    const Data first = pattern(1, size), second = pattern(2, size);
    far.when_received = [&](ucs::Bytes /*payload*/) {
      EXPECT_TRUE(std::ranges::equal(first, ucs::Bytes(window.bytes).first(size)));
    };
    ASSERT_TRUE(write(asking_to_store(second), window.at(0)));
    ASSERT_TRUE(write(asking_to_store(first), window.at(0)));
    send(near, 8);
    expect_delivery(near, far);
    ASSERT_TRUE(write(asking_to_store(second), window.at(0)));
    Data copy(size);
    ASSERT_EQ(get(copy, window.at(0)), UCS_OK);
    EXPECT_TRUE(copy == second);
  }
}

TEST_P(DirectConformance, FlushesMoreWritesThanItsQueueHoldsWhileTheTargetMakesNoCall) {
  const Data source = pattern(1, 8 * 3000);
  const Window window = open_window(source.size());
  settle();
  stop_the_target();
  for (auto word = source.begin(); word != source.end(); word += 8) {
    ASSERT_TRUE(write(asking_to_store({word, word + 8}), window.at(word - source.begin())));
  }
  ASSERT_EQ(flush(near, uct::FlushMode::kLocal), UCS_OK);
  EXPECT_TRUE(window.bytes == source);
}

TEST_P(DirectConformance, HandsOverWritesAsRecords) {
  const Data source = pattern(1, 8 * 20);
  Window window = open_window(source.size());
  for (auto word = source.begin(); word != source.end(); word += 8) {
    Record record = asking_to_store({word, word + 8});
    record.word = word - source.begin();
    ASSERT_TRUE(write(record, window.at(record.word)));
  }
  ASSERT_TRUE(near.lane->give_up() && far.lane->give_up());
  hand_over(near, far);
  for (const Record& record : far.received) {
    if (record.kind == kStore) ucs::copy(&window.bytes.at(record.word), ucs::Bytes(record.payload).subspan(kPrefix));
  }
  EXPECT_TRUE(window.bytes == source);
}

// Only if the two ends count packets alike, over every kind and size of work, can they tell that it has not landed.
TEST_P(DirectConformance, HandsOverAWriteThatCameTooLate) {
  Window window = open_window(100'000);
  Data local = pattern(1, window.bytes.size());
  for (const size_t size : {1, 1024, 1025, 4096, 4097, 8000}) {
    send(near, size);
    ASSERT_TRUE(write(asking_to_store(pattern(2, size)), window.at(0)));
  }
  ASSERT_EQ(put(window.at(0), local), UCS_OK);
  ASSERT_EQ(get(local, window.at(0)), UCS_OK);
  ASSERT_EQ(flush(near, uct::FlushMode::kLocal), UCS_OK);
  const Record& late = near.sent.emplace_back(asking_to_store(pattern(3, 8)));
  std::byte* room = near.lane->reserve(late.payload.size());
  ASSERT_TRUE(room != nullptr && far.lane->give_up());
  ucs::copy(room, late.payload);
  ASSERT_TRUE(near.lane->commit_write(late.kind, late.word, late.payload.size(), kPrefix, window.at(0)));
  hand_over(near, far);
  EXPECT_EQ(far.received, near.sent);
  EXPECT_TRUE(window.bytes == local);
}

// The adapter refuses it, and that ends the connection.
TEST_P(DirectConformance, FailsAtAStaleKeyAfterCompletingTheAccess) {
  Window window = open_window(100);
  window.lease.reset();
  const Data source = pattern(1, 100);
  Outcome outcome;
  ASSERT_EQ(near.lane->put(window.at(0), source, outcome), UCS_INPROGRESS);
  EXPECT_TRUE(until([&] { return near.failure.has_value(); }));
  EXPECT_LT(outcome.status, UCS_OK);
  EXPECT_TRUE(until([&] { return far.failure.has_value(); }));
  EXPECT_EQ(window.bytes, Data(100));
}

TEST_P(DirectConformance, NeverWritesWhatIsOpenOnlyForReading) {
  const Window window = open_window(100, false);
  Data local(100);
  EXPECT_EQ(get(local, window.at(0)), UCS_OK);
  EXPECT_LT(put(window.at(0), pattern(1, 100)), UCS_OK);
  EXPECT_EQ(window.bytes, Data(100));
}

// The buffers are freed straight after, so that a checker or the test device sees any later use.
TEST_P(DirectConformance, FlushesCompleteEveryAccessFirst) {
  const Window window = open_window(1 << 20);
  for (const uct::FlushMode mode : {uct::FlushMode::kLocal, uct::FlushMode::kCancel}) {
    std::deque<Data> buffers;
    std::deque<Outcome> outcomes;
    for (int i = 0; i < 8; ++i) {
      Data& buffer = buffers.emplace_back(window.bytes.size());
      Outcome& outcome = outcomes.emplace_back();
      ucs_status_t status = UCS_OK;
      ASSERT_TRUE(until([&] {
        status =
            i % 2 == 0 ? near.lane->get(buffer, window.at(0), outcome) : near.lane->put(window.at(0), buffer, outcome);
        return status != UCS_ERR_NO_RESOURCE;
      }));
      ASSERT_EQ(status, UCS_INPROGRESS);
    }
    EXPECT_EQ(flush(near, mode), UCS_OK);
    for (const Outcome& outcome : outcomes) {
      EXPECT_TRUE(mode == uct::FlushMode::kLocal ? outcome.status == UCS_OK : outcome.status != UCS_INPROGRESS);
    }
  }
  settle();
}

TEST_P(DirectConformance, CancelClosesMemoryToThePeer) {
  const Window window = open_window(100);
  ASSERT_EQ(flush(far, uct::FlushMode::kCancel), UCS_OK);
  Outcome outcome;
  const Data source = pattern(1, 100);
  const ucs_status_t status = near.lane->put(window.at(0), source, outcome);
  far.lane.reset();
  EXPECT_TRUE(until([&] { return near.failure.has_value(); }));
  EXPECT_LT(status == UCS_INPROGRESS ? outcome.status : status, UCS_OK);
  EXPECT_EQ(window.bytes, Data(100));
}

}  // namespace
}  // namespace unit_test
