// The receiving side: records that make no sense, long puts, and the tag queues against a linear model.
#include <future>
#include <random>

#include "core/scripted.h"
#include "ucp/rma/target.h"

namespace unit_test {
namespace {

namespace wire = ucp::wire;

template <typename T>
Data data_of(const T& value) {
  const ucs::Bytes bytes = ucs::bytes_of(value);
  return {bytes.begin(), bytes.end()};
}

class Malformed : public Scripted {};

TEST_F(Malformed, FailsThatEndpointOnly) {
  Peer& healthy = connect();
  const Op& others_offer = send(healthy, 0, kRendezvous);
  const uint64_t others_id = ucs::load<wire::Offer>(healthy.script->records.at(0).payload.data()).id;
  const Data ok = data_of(wire::Status{UCS_OK});
  const Record push{wire::kTagOffer, 0, data_of(wire::Offer{16, 0, 0, wire::Offer::kPush})};
  const Record long_put{wire::kLongPut, 0, data_of(wire::Range{8, 16})};
  std::vector<std::vector<Record>> cases{
      {{0, 0, {}}},
      {{uct::kLastKind, 0, {}}},
      {{255, 0, {}}},
      {{wire::kData, wire::kPushed, ok}},
      {{wire::kData, wire::kGotten, ok}},
      {{wire::kData, wire::kStored, ok}},
      {{wire::kLongPut, 0, data_of(wire::Range{8, 0})}},
      {long_put, long_put},
      {long_put, {wire::kData, wire::kStored, Data(17)}},
      {{wire::kData, 99, ok}},
      {{wire::kAbandon, wire::kGotten, ok}},
      {{wire::kAnswer, 0, ok}},
      {{wire::kDone, others_id, ok}},
      {{wire::kPull, others_id, ok}},
      {{wire::kFault, 0, data_of(wire::Status{UCS_INPROGRESS})}},
      {{wire::kAm, std::bit_cast<uint64_t>(wire::AmWord{0, 0, 9}), ok}},
      {{wire::kTagOffer, 0, data_of(wire::Offer{16, 0, 0, 0})}},
      {{wire::kTagOffer, 0, data_of(wire::Offer{0, 0, 0, wire::Offer::kPush})}},
      {{wire::kTagOffer, 0, data_of(wire::Offer{UINT64_MAX, 0, 0, wire::Offer::kPush})}},
      {push, push},
      {push, {wire::kData, wire::kPushed, Data(17)}},
      {push, {wire::kAbandon, wire::kPushed, ok}}};
  for (const uct::Kind kind : {wire::kTagOffer, wire::kAmOffer, wire::kStreamOffer, wire::kTagSync, wire::kPull,
                               wire::kDone, wire::kPut, wire::kLongPut, wire::kPutFrom, wire::kGet, wire::kAtomic}) {
    cases.push_back({{kind, 0, Data(7)}});
  }
  for (const auto& records : cases) {
    SCOPED_TRACE(testing::PrintToString(records));
    Peer& peer = connect();
    play([&] {
      for (const Record& record : records) peer.script->deliver(record.kind, record.word, record.payload);
    });
    EXPECT_EQ(peer.errors, std::vector{UCS_ERR_IO_ERROR});
  }
  EXPECT_TRUE(healthy.errors.empty());
  EXPECT_EQ(others_offer.status, UCS_INPROGRESS);
  EXPECT_EQ(send(healthy).status, UCS_OK);
}

TEST_F(Malformed, APullPastTheEndOrTwiceSendsNothing) {
  for (const std::vector<uint64_t>& offsets : {std::vector<uint64_t>{kRendezvous}, {UINT64_MAX}, {0, 0}}) {
    Peer& peer = connect();
    const Op& offered = send(peer, 0, kRendezvous);
    const uint64_t id = ucs::load<wire::Offer>(peer.script->records.at(0).payload.data()).id;
    play([&] {
      for (const uint64_t offset : offsets) peer.script->deliver(wire::kPull, id, ucs::bytes_of(offset));
    });
    EXPECT_EQ(offered.status, UCS_ERR_IO_ERROR);
    EXPECT_EQ(peer.script->records.size(), 1U);
  }
}

// Small numbers in every field get past more checks than noise would.
TEST_F(Malformed, RandomRecordsLeaveNothingBehind) {
  ucs::Settings quiet;
  quiet.log_level = UCS_LOG_LEVEL_FATAL;
  ucs::log::configure(quiet);
  std::mt19937 random(5);
  for (int round = 0; round < 400; ++round) {
    Peer& peer = connect();
    send(peer, 0, kRendezvous);
    for (int i = 0; i < 8 && peer.script->lane != nullptr; ++i) {
      std::vector<uint64_t> fields(random() % 3 == 0 ? random() % 4 : 4);
      for (uint64_t& field : fields) field = random() % 4 << (random() % 4 == 0 ? 3 : 0);
      next_action = [&] {
        peer.script->deliver(1 + random() % wire::kFault, random() % 3, as_bytes(std::span(fields)));
      };
      progress();
      ucp_tag_recv_info_t info;
      if (random() % 2 == 0 && ucp_tag_probe_nb(worker.get(), 0, 0, 0, &info) != nullptr) receive(info.sender_tag);
    }
    force_close(peer);
    expect_nothing_left();
  }
  ucs::log::configure({});
}

class LongPut : public Scripted {
 protected:
  static constexpr size_t kPiece = 100;

  ucp::Region& map(unsigned rights = ucp::Extent::kWrite) {
    ucp_mem_map_params_t params{};
    params.field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS | UCP_MEM_MAP_PARAM_FIELD_LENGTH | UCP_MEM_MAP_PARAM_FIELD_PROT;
    params.address = memory_.data();
    params.length = memory_.size();
    params.prot = rights;
    return regions_.map(params);
  }
  void announce(uint64_t token, size_t offset) {
    const wire::Range range{reinterpret_cast<uintptr_t>(&memory_[offset]), memory_.size()};
    play([&] { peer_.script->deliver(wire::kLongPut, token, ucs::bytes_of(range)); });
  }
  void deliver_pieces(size_t count) {
    while (count-- != 0) play([&] { peer_.script->deliver(wire::kData, wire::kStored, pattern(1, kPiece)); });
  }
  std::span<std::byte> landing() const { return ucp::open_long_put(ucp::Endpoint::of(peer_.handle)); }
  size_t faults() const { return std::ranges::count(peer_.script->records, wire::kFault, &Record::kind); }

  Data memory_{3 * kPiece};
  ucp::RegionTable& regions_ = worker->context().regions();
  Peer& peer_ = connect();
};

TEST_F(LongPut, StoresNothingWithoutTheTokenTheRoomOrTheRight) {
  ucp::Region &writable = map(), &readable = map(ucp::Extent::kRead);
  size_t refusals = 0;
  for (const auto& [token, offset] :
       {std::pair{writable.token + 2, 0}, {writable.token.load(), 1}, {readable.token.load(), 0}}) {
    announce(token, offset);
    EXPECT_TRUE(landing().empty());
    deliver_pieces(3);
    EXPECT_EQ(faults(), ++refusals);
  }
  EXPECT_TRUE(memory_ == Data(memory_.size()));
  EXPECT_TRUE(peer_.errors.empty());
  regions_.unmap(writable);
  regions_.unmap(readable);
}

TEST_F(LongPut, UnmappingWaitsForALandingAndRefusesTheRest) {
  ucp::Region& region = map();
  announce(region.token, 0);
  deliver_pieces(1);
  EXPECT_EQ(landing().data(), &memory_[kPiece]);
  auto unmapped = std::async(std::launch::async, [&] { regions_.unmap(region); });
  EXPECT_EQ(unmapped.wait_for(std::chrono::milliseconds(20)), std::future_status::timeout);
  worker->regions().leave();
  unmapped.get();
  EXPECT_TRUE(landing().empty());
  deliver_pieces(2);
  EXPECT_EQ(faults(), 1U);
  Data wanted = pattern(1, kPiece);
  wanted.resize(memory_.size());
  EXPECT_TRUE(memory_ == wanted);
}

// Few distinct tags, so that many entries match; queues that grow and empty, so that indexes come and go.
class TagQueues : public Scripted, public testing::WithParamInterface<unsigned> {
 protected:
  static constexpr int kRounds = 12000;

  ucp_tag_t any_tag() { return spread(random_()); }
  ucp_tag_t any_mask() { return ~spread(random_() % GetParam()); }
  bool should_add(int round) { return random_() % 10 < (round % 1500 < 400 ? 8U : 1U); }
  size_t below(size_t bound) { return random_() % bound; }

 private:
  static ucp_tag_t spread(uint64_t bits) { return (bits & 7) | (bits & 0x38) << 58; }

  std::mt19937 random_{GetParam()};
};

INSTANTIATE_TEST_SUITE_P(Masks, TagQueues, testing::Values(1, 4, 11, 64));

TEST_P(TagQueues, PostedReceivesMatchLikeAList) {
  ucp::PostedReceives posted;
  std::vector<ucp::Request*> model;
  const auto retire = [&](ucp::Request& receive) {
    EXPECT_EQ(std::erase(model, &receive), 1U);
    receive.outcome(UCS_OK, {});
  };
  for (int round = 0; round < kRounds && !HasFailure(); ++round) {
    if (should_add(round)) {
      ucp::Request& receive = worker->requests().acquire({}, ucp::Request::Style::kTagReceive);
      receive.tag = any_tag();
      receive.tag_mask = any_mask();
      posted.add(receive);
      model.push_back(&receive);
    } else if (!model.empty() && below(4) == 0) {
      ucp::Request& cancelled = *model[below(model.size())];
      posted.remove(cancelled);
      retire(cancelled);
    } else {
      const ucp_tag_t tag = any_tag();
      const auto oldest = std::ranges::find_if(
          model, [&](const ucp::Request* one) { return (one->tag & one->tag_mask) == (tag & one->tag_mask); });
      ucp::Request* taken = posted.take(tag);
      EXPECT_EQ(taken, oldest != model.end() ? *oldest : nullptr);
      if (taken != nullptr) retire(*taken);
    }
  }
  posted.drain(retire);
  EXPECT_TRUE(model.empty());
}

TEST_P(TagQueues, UnexpectedMessagesMatchLikeAList) {
  ucp::Endpoint& sender = ucp::Endpoint::of(connect().handle);
  ucp::UnexpectedMessages unexpected;
  std::vector<ucp::Message*> model;
  // The last rounds add, so that the queue is destroyed with its indexes in use.
  for (int round = 0; round < kRounds + 200; ++round) {
    if (should_add(round)) {
      ucp::MessagePtr message = worker->messages().copy(sender, wire::kTag, any_tag(), {}, {});
      model.push_back(message.get());
      unexpected.add(std::move(message));
      continue;
    }
    const ucp_tag_t mask = any_mask();
    const ucp_tag_t tag = model.empty() || below(2) == 0 ? any_tag() : model[below(model.size())]->word;
    const auto oldest =
        std::ranges::find_if(model, [&](const ucp::Message* one) { return (one->word & mask) == (tag & mask); });
    ucp::Message* found = unexpected.find(tag, mask);
    ASSERT_EQ(found, oldest != model.end() ? *oldest : nullptr);
    if (found == nullptr || below(4) == 0) continue;  // A probe.
    EXPECT_EQ(unexpected.take(*found).get(), found);
    model.erase(oldest);
  }
}

}  // namespace
}  // namespace unit_test
