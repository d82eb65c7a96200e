// Random tag traffic among three workers, checked against two plain lists for each receiver.
// The seed is printed, and SLUICE_TEST_SEED replays or varies it.
#include <algorithm>
#include <deque>
#include <list>
#include <random>

#include "support/op.h"

namespace api_test {
namespace {

// Every mask has this bit, and only the messages that mark the end of a sender's turn set it.
constexpr ucp_tag_t kMarker = ucp_tag_t{1} << 63;
constexpr size_t kWorkers = 3;

struct Transfer {
  Transfer(ucp_tag_t its_tag, Layout layout, Bytes bytes)
      : tag(its_tag), size(bytes.size()), buffer(layout, std::move(bytes)) {}

  ucp_tag_t tag;
  ucp_tag_t mask = kExact;
  size_t size;
  Buffer buffer;
  Op op;
};
using Queue = std::list<Transfer>;

// The model knows the order of arrival because each worker hears from one sender at a time. Given that order and the
// order of the receives, who matches whom does not depend on timing.
struct Rank {
  explicit Rank(const Config& config) : worker(config) {}

  Worker worker;
  std::deque<Endpoint> endpoints;
  ucp_ep_h speaker = nullptr;
  Queue posted;
  Queue unexpected;
};

class Model : public testing::TestWithParam<std::tuple<Transport, const char*>> {
 protected:
  Model() {
    random_.seed(test_seed());
    const ScopedEnv budget("UCX_MAX_UNEXPECTED", std::get<1>(GetParam()));
    for (size_t i = 0; i < kWorkers; ++i)
      ranks_.emplace_back(Config(std::get<0>(GetParam())).with("RNDV_THRESH", "100k"));
    for (Rank& from : ranks_) {
      for (const Rank& to : ranks_) from.endpoints.emplace_back(from.worker, to.worker.address());
    }
  }

  size_t below(size_t limit) { return random_() % limit; }
  ucp_tag_t any_tag() { return below(3) << 40 | below(3); }
  Layout any_layout() { return kLayouts[below(std::size(kLayouts))]; }
  size_t any_size() { return below(size_t{1} << below(19)); }
  ucp_tag_t any_mask() {
    constexpr ucp_tag_t kMasks[] = {kExact, kExact, 0, 0xffffffff, 0xffffff0000000000, 0x10000000001};
    return kMasks[below(std::size(kMasks))] | kMarker;
  }

  static Queue::iterator first_match(Queue& queue, ucp_tag_t tag, ucp_tag_t mask) {
    return std::find_if(queue.begin(), queue.end(),
                        [&](const Transfer& t) { return ((t.tag ^ tag) & t.mask & mask) == 0; });
  }

  // After this, everything sent to the rank has arrived.
  static void catch_up(Rank& rank) {
    if (rank.speaker == nullptr) return;
    const Op sent = send(std::exchange(rank.speaker, nullptr), {}, kMarker);
    receive(rank.worker, {}, kMarker).finish();
    sent.finish();
  }

  void match(Rank& rank, Queue::iterator message, Queue::iterator receipt) {
    messages_.splice(messages_.end(), rank.unexpected, message);
    receipts_.splice(receipts_.end(), rank.posted, receipt);
  }

  void post_send(size_t to, ucp_tag_t tag) {
    Rank& rank = ranks_[to];
    ucp_ep_h ep = ranks_[below(4) == 0 ? below(kWorkers) : (to + 1) % kWorkers].endpoints[to];
    if (ep != rank.speaker) catch_up(rank);
    rank.speaker = ep;
    const size_t size = any_size();
    const Layout layout = any_layout();
    Transfer& message = rank.unexpected.emplace_back(tag, layout, pattern(size, random_()));
    message.op = (below(5) == 0 ? send_sync : send)(ep, message.buffer, tag, {});
    const auto receipt = first_match(rank.posted, tag, kExact);
    if (receipt != rank.posted.end()) match(rank, std::prev(rank.unexpected.end()), receipt);
  }

  void post_receive(Rank& rank, ucp_tag_t tag, ucp_tag_t mask, ucp_tag_message_h probed = nullptr) {
    const size_t room = below(8) == 0 ? any_size() : 256 * kKiB;
    Transfer& receipt = rank.posted.emplace_back(tag, any_layout(), Bytes(room));
    receipt.mask = mask;
    const Options options{.attributes = UCP_OP_ATTR_FLAG_NO_IMM_CMPL};
    receipt.op = probed != nullptr ? receive(rank.worker, receipt.buffer, probed, options)
                                   : receive(rank.worker, receipt.buffer, tag, mask, options);
    const auto message = first_match(rank.unexpected, tag, mask);
    if (message != rank.unexpected.end()) match(rank, message, std::prev(rank.posted.end()));
  }

  void probe(Rank& rank, ucp_tag_t tag, ucp_tag_t mask) {
    catch_up(rank);
    const int remove = static_cast<int>(below(2));
    ucp_tag_recv_info_t info{};
    ucp_tag_message_h found = ucp_tag_probe_nb(rank.worker, tag, mask, remove, &info);
    const auto message = first_match(rank.unexpected, tag, mask);
    ASSERT_EQ(found != nullptr, message != rank.unexpected.end());
    if (found == nullptr) return;
    EXPECT_EQ(info.sender_tag, message->tag);
    EXPECT_EQ(info.length, message->size);
    if (remove != 0) post_receive(rank, tag, mask, found);
  }

  void cancel_one(Rank& rank) {
    catch_up(rank);
    if (rank.posted.empty()) return;
    const auto receipt = std::next(rank.posted.begin(), static_cast<ptrdiff_t>(below(rank.posted.size())));
    receipt->op.cancel(rank.worker);
    EXPECT_EQ(receipt->op.wait(), UCS_ERR_CANCELED);
    EXPECT_EQ(receipt->buffer.finishes, receipt->buffer.starts);
    rank.posted.erase(receipt);
  }

  void verify_matches() {
    for (; !messages_.empty(); messages_.pop_front(), receipts_.pop_front()) {
      const Transfer& message = messages_.front();
      const Transfer& receipt = receipts_.front();
      const bool fits = message.size <= receipt.size;
      EXPECT_EQ(receipt.op.wait(), fits ? UCS_OK : UCS_ERR_MESSAGE_TRUNCATED);
      EXPECT_EQ(message.op.wait(), UCS_OK);
      EXPECT_EQ(receipt.op.tag(), message.tag);
      EXPECT_EQ(receipt.op.length(), message.size);
      EXPECT_TRUE(!fits || same(View(receipt.buffer.contents()).first(message.size), message.buffer.contents()));
      EXPECT_EQ(message.buffer.finishes + receipt.buffer.finishes, message.buffer.starts + receipt.buffer.starts);
    }
  }

  void random_step() {
    const size_t index = below(kWorkers);
    Rank& rank = ranks_[index];
    const size_t choice = below(100);
    const ucp_tag_t tag = any_tag();
    if (choice < 40) return post_send(index, tag);
    if (choice < 76) return post_receive(rank, tag, any_mask());
    if (choice < 84) return probe(rank, tag, any_mask());
    if (choice < 88) return cancel_one(rank);
    if (choice < 96) return static_cast<void>(ucp_worker_progress(rank.worker));
    verify_matches();
  }

  std::mt19937_64 random_;
  std::deque<Rank> ranks_;
  // Matched, in step with each other, and not yet verified.
  Queue messages_;
  Queue receipts_;
};

TEST_P(Model, RandomTrafficMatchesAsTheModelSays) {
  for (size_t step = 0; step < scaled(4000) && !HasFailure(); ++step) {
    SCOPED_TRACE(testing::Message() << "step " << step);
    random_step();
  }
  for (Rank& rank : ranks_) {
    while (!rank.posted.empty()) cancel_one(rank);
    while (!rank.unexpected.empty()) post_receive(rank, 0, kMarker);
  }
  verify_matches();
  for (Rank& rank : ranks_) {
    catch_up(rank);
    EXPECT_FALSE(is_queued(rank.worker, 0, kAnyTag));
  }
}

INSTANTIATE_TEST_SUITE_P(
    Api, Model, testing::Combine(with_rdma({Transport::kAll, Transport::kTcp}), testing::Values("512M", "64K")),
    [](const auto& run) { return std::string(name_of(std::get<0>(run.param))) + "_budget" + std::get<1>(run.param); });

}  // namespace
}  // namespace api_test
