// What a user of the interface sees on an RDMA fabric, on the test device and on real ones alike.
#include <gmock/gmock.h>

#include "ib/api/testbed.h"
#include "ucp/support/region.h"

namespace api_test {
namespace {

// Two workers at the two ends of so many rails.
struct Across {
  explicit Across(const Config& config, size_t rails = 1)
      : sender(on_side(config, 0, rails)), receiver(on_side(config, 1, rails)), ep(sender, receiver.address()) {
    expect_delivery(ep, receiver);
  }

  static Config on_side(const Config& config, size_t side, size_t rails) {
    std::string ports = port_name(side);
    for (size_t rail = 1; rail < rails; ++rail) ports += "," + port_name(2 * rail + side);
    return config.with("NET_DEVICES", ports.c_str());
  }

  Worker sender, receiver;
  Endpoint ep;
};

constexpr const char* kLinksAreShared = "it takes a link down, which only SLUICE_TEST_OWN_LINKS=1 allows";

using Fabric = TransportTest;

TEST_P(Fabric, CarriesMessagesOverThePorts) {
  const Across pair(GetParam());
  EXPECT_THAT(pair.ep.transports(), testing::Contains(std::string(name_of(GetParam())) + "_verbs"));
  const uint64_t packets = packets_sent(0), bytes = bytes_on_rail(0);
  for (int i = 0; i < 100; ++i) expect_delivery(pair.ep, pair.receiver, 8);
  EXPECT_GE(packets_sent(0) - packets, 100U);
  expect_delivery(pair.ep, pair.receiver, kMiB);
  EXPECT_GE(bytes_on_rail(0) - bytes, kMiB);
}

TEST_P(Fabric, EndsEveryRequestWhenTheLinkGoesDown) {
  if (!CutLink::is_possible()) GTEST_SKIP() << kLinksAreShared;
  const Config config = Config(GetParam()).with_errors().with("PEER_TIMEOUT", "1s");
  {
    const Across pair(config);
    const Endpoint back(pair.receiver, pair.sender.address());
    expect_delivery(back, pair.sender);
    const StderrCapture quiet;
    const Bytes source = pattern(4 * kMiB);
    Bytes landed(source.size());
    const Op large = send(pair.ep, source, 1);
    wait_for_arrival(pair.receiver, 1);
    const CutLink cut(1);
    const Op received = receive(pair.receiver, landed, 1);
    const Op synchronous = send_sync(pair.ep, {}, 2);
    for (const Op* op : {&large, &received, &synchronous}) EXPECT_LT(op->wait(), UCS_OK);
    pair.ep.wait_for_failure();
    back.wait_for_failure();
  }
  const Across again(config);
}

TEST_P(Fabric, TellsAnIdleEndpointThatTheLinkIsDown) {
  if (!CutLink::is_possible()) GTEST_SKIP() << kLinksAreShared;
  const Across pair(Config(GetParam()).with_errors().with("PEER_TIMEOUT", "1s"));
  flush(pair.ep).finish();
  const StderrCapture quiet;
  const CutLink cut(1);
  pair.ep.wait_for_failure();
}

TEST_P(Fabric, KeepsAnIdleEndpointWhosePeerMakesNoCall) {
  const Across pair(Config(GetParam()).with_errors().with("PEER_TIMEOUT", on_valgrind() ? "5s" : "1s"));
  const Op sent = send(pair.ep, {}, 7);
  {
    const Driving only{pair.sender};
    const auto end = std::chrono::steady_clock::now() + std::chrono::milliseconds(on_valgrind() ? 6000 : 1600);
    progress_until([&] { return std::chrono::steady_clock::now() > end; });
  }
  receive(pair.receiver, {}, 7).finish();
  expect_delivery(pair.ep, pair.receiver);
  EXPECT_EQ(pair.ep.failures, 0);
}

TEST_P(Fabric, AtomicsFromTheHostAndFromTheFabricMeetOnOneWord) {
  const Config config(GetParam());
  const std::string both = std::string("shm,") + name_of(GetParam());
  const Worker target(config.with("TLS", both.c_str()).with("NET_DEVICES", port_name(1).c_str()));
  const Region region(target, allocation(8));
  const Bytes address = target.address(), packed = region.packed_key();
  const uint64_t count = scaled(300);
  std::atomic<int> finished = 0;
  std::atomic<uint64_t> near_count = 0;
  in_threads(3, [&](size_t index) {
    if (index == 2) {
      const Driving only{target};
      return progress_until([&] { return finished == 2; }, 10 * kDeadlineSeconds);
    }
    const bool far = index == 0;
    const Worker worker(far ? config.with("NET_DEVICES", port_name(0).c_str()) : Config(Transport::kShm));
    const Endpoint ep(worker, address);
    const RemoteKey key(ep, packed);
    const uint64_t one = 1;
    // The near one is far quicker, so it goes on for as long as the far one does.
    for (uint64_t done = 0; far ? done < count : done == 0 || finished == 0; ++done) {
      uint64_t before = 0;
      atomic(ep, UCP_ATOMIC_OP_ADD, one, region.address(), key, &before).finish();
      if (!far && ++near_count % 64 == 0) usleep(1);
    }
    ++finished;
  });
  EXPECT_EQ(region.word(), count + near_count);
  EXPECT_GT(near_count, 0U);
}

INSTANTIATE_TEST_SUITE_P(Api, Fabric, with_rdma({}), transport_suffix);

TEST(RcFabric, PutsAndGetsNeedNoProgressFromTheTarget) {
  const Across pair(Transport::kRc);
  Bytes heap(2 * kMiB);
  for (const ucp_mem_map_params_t& params : {existing(heap), allocation(heap.size())}) {
    const Region region(pair.receiver, params);
    const RemoteKey key(pair.ep, region.packed_key());
    const Driving only{pair.sender};
    for (const size_t size : {size_t{8}, size_t{5000}, 100 * kKiB, heap.size()}) {
      const Bytes source = pattern(size, size);
      put(pair.ep, source, region.address(), key).finish();
      flush(pair.ep).finish();
      EXPECT_TRUE(same(region.bytes().first(size), source));
      Bytes landed(size);
      get(pair.ep, landed, region.address(), key).finish();
      EXPECT_TRUE(same(landed, source));
    }
  }
}

TEST(RcFabric, ReceivesALargeMessageWhileTheSenderMakesNoCall) {
  const Across pair(Transport::kRc);
  const Bytes source = pattern(2 * kMiB, 1);
  const Op sent = send(pair.ep, source, 1);
  {
    const Driving only{pair.receiver};
    expect_pattern(pair.receiver, source.size(), 1);
  }
  sent.finish();
}

class RcRails : public testing::Test {
 protected:
  void SetUp() override {
    if (test_verbs::on_real_devices() && test_verbs::real_devices().size() < 4) {
      GTEST_SKIP() << "a second rail needs four ports in SLUICE_TEST_DEVICES";
    }
  }

  const Config config_ = Config(Transport::kRc).with_errors().with("PEER_TIMEOUT", "3s").with("RC_TIMEOUT", "30ms");
};

TEST_F(RcRails, ShareALargeMessageAndALargePut) {
  const Across pair(config_, 2);
  const Region region(pair.receiver, allocation(4 * kMiB));
  const RemoteKey key(pair.ep, region.packed_key());
  const Bytes source = pattern(4 * kMiB);
  const auto expect_shared = [&](const std::function<void()>& transfer) {
    const std::array before = {bytes_on_rail(0), bytes_on_rail(1)};
    transfer();
    for (const size_t rail : {0, 1})
      EXPECT_GE(bytes_on_rail(rail) - before[rail], source.size() / 3) << "rail " << rail;
  };
  // The first large transfers only bring the second rail in.
  const uint64_t unused = bytes_on_rail(1);
  progress_until([&] {
    expect_delivery(pair.ep, pair.receiver, kMiB);
    return bytes_on_rail(1) >= unused + 64 * kKiB;
  });
  expect_shared([&] { expect_delivery(pair.ep, pair.receiver, source.size()); });
  expect_shared([&] {
    put(pair.ep, source, region.address(), key).finish();
    flush(pair.ep).finish();
  });
  EXPECT_TRUE(same(region.bytes(), source));
}

TEST_F(RcRails, LoseNothingWhenEitherFailsInMidTraffic) {
  if (!CutLink::is_possible()) GTEST_SKIP() << kLinksAreShared;
  for (const size_t rail : {1, 0}) {
    SCOPED_TRACE(testing::Message() << "rail " << rail << " fails");
    const StderrCapture quiet;
    std::optional<CutLink> cut;
    const Across pair(config_, 2);
    const auto size_of = [](ucp_tag_t tag) { return tag % 4 == 0 ? kMiB : 100 * tag; };
    std::deque<Bytes> sources, landed;
    Ops ops;
    for (ucp_tag_t tag = 0; tag < 32; ++tag) {
      // Any tag is taken, so a message that is lost, repeated or out of order shows.
      ops.push_back(receive(pair.receiver, landed.emplace_back(size_of(tag)), 0, kAnyTag));
      ops.push_back(send(pair.ep, sources.emplace_back(pattern(size_of(tag), tag)), tag));
      if (tag == 8) finish(ops);
      if (tag == 16) cut.emplace(2 * rail + 1);
      progress();
    }
    finish(ops);
    for (size_t i = 0; i < sources.size(); ++i) EXPECT_TRUE(same(landed[i], sources[i])) << "message " << i;
    expect_delivery(pair.ep, pair.receiver, kMiB);
    EXPECT_EQ(pair.ep.failures, 0);
  }
}

}  // namespace
}  // namespace api_test
