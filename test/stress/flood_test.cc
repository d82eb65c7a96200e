// One process sends far more than another will take. A long run floods with 4 GiB.
#include "sandbox.h"
#include "ucp/support/op.h"
#include "ucp/support/process.h"

namespace api_test {
namespace {

class Deluge : public TransportTest {
 protected:
  static constexpr size_t kSize = 30 * kKiB;
  static constexpr size_t kBudget = 16 * kMiB;
  // What may be on its way when the sender hears of the budget: a ring, or the kernel's largest socket buffers.
  const size_t in_flight_ = (GetParam() == Transport::kShm ? 8 : 48) * kMiB;
  // What either side keeps of a message that waits with its sender.
  static constexpr size_t kPerWaitingMessage = 1024;

  using Post = std::function<ucs_status_ptr_t(ucp_ep_h, View, const ucp_request_param_t*)>;

  View message(size_t index) const { return view(&source_[index % kSize], kSize); }

  // Posts everything without a progress call, and tells how many sends have completed whenever it is asked.
  void flood(const Channel& receiver, const Post& post) const {
    const Node node(config_, receiver);
    send_pattern(node.ep, 8, 0);
    const size_t before = memory_in_use("RssAnon");
    size_t completed = 0;
    ucp_request_param_t param{};
    param.op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA;
    param.user_data = &completed;
    param.cb.send = [](void* request, ucs_status_t status, void* count) {
      EXPECT_EQ(status, UCS_OK);
      ++*static_cast<size_t*>(count);
      ucp_request_free(request);
    };
    for (size_t index = 0; index < count_; ++index) {
      ucs_status_ptr_t request = post(node.ep, message(index), &param);
      ASSERT_FALSE(UCS_PTR_IS_ERR(request));
      if (request == nullptr) ++completed;
    }
    const Op last = send(node.ep, {}, kLast);
    progress_until([&] { return readable(receiver.fd); }, kSecondsForAll);
    receiver.await();
    expect_growth_within("sender", before, 0);
    receiver.write_word(completed);
    progress_until([&] { return completed == count_ && last.done(); }, kSecondsForAll);
    receiver.await();
  }

  void expect_growth_within(const char* side, size_t before, size_t allowed) const {
    if (kAddressSanitizer) return;  // It keeps freed memory back. The counts of messages still apply.
    const size_t growth = std::max(memory_in_use("RssAnon"), before) - before;
    EXPECT_LE(growth, allowed + count_ * kPerWaitingMessage + 4 * kMiB) << side;
    std::cout << "the " << side << " grew by " << growth / kMiB << " MiB" << std::endl;
  }

  static constexpr int kSecondsForAll = 300;
  static constexpr ucp_tag_t kLast = 2;
  const size_t count_ = (long_run() ? 4 * kGiB : 192 * kMiB) / kSize + 1;
  const Bytes source_ = pattern(2 * kSize);
  const Config config_ = Config(GetParam()).with("MAX_UNEXPECTED", std::to_string(kBudget).c_str());
};

TEST_P(Deluge, OfUnexpectedMessagesStaysInTheBudgetAndLosesNone) {
  Child sender([this](const Channel& parent) {
    flood(parent, [](ucp_ep_h ep, View data, const ucp_request_param_t* param) {
      return ucp_tag_send_nbx(ep, data.data(), data.size(), 1, param);
    });
  });
  const Node node(config_, sender);
  const size_t before = memory_in_use("RssAnon");
  expect_pattern(node.worker, 8, 0);
  // It comes behind the whole flood, none of which has been received.
  ASSERT_EQ(receive(node.worker, {}, kLast).wait(kSecondsForAll), UCS_OK);
  expect_growth_within("receiver", before, kBudget + in_flight_);
  sender.notify();
  EXPECT_LE(sender.read_word() * kSize, kBudget + in_flight_);

  Bytes landed(kSize);
  for (size_t index = 0; index < count_; ++index) {
    receive(node.worker, landed, 1).finish();
    ASSERT_TRUE(same(landed, message(index))) << "message " << index;
  }
  sender.notify();
  sender.join();
}

TEST_P(Deluge, OfActiveMessagesThatAreHeldStaysInTheBudgetAndLosesNone) {
  Child sender([this](const Channel& parent) {
    flood(parent, [](ucp_ep_h ep, View data, const ucp_request_param_t* param) {
      return ucp_am_send_nbx(ep, 1, nullptr, 0, data.data(), data.size(), param);
    });
  });
  const Worker worker(config_);
  std::vector<View> held;
  const auto hold = [](void* list, const void* /*header*/, size_t /*header_length*/, void* data, size_t length,
                       const ucp_am_recv_param_t* param) {
    EXPECT_NE(param->recv_attr & UCP_AM_RECV_ATTR_FLAG_DATA, 0U);
    static_cast<std::vector<View>*>(list)->push_back(view(data, length));
    return UCS_INPROGRESS;
  };
  const ucp_am_handler_param_t handler{UCP_AM_HANDLER_PARAM_FIELD_ID | UCP_AM_HANDLER_PARAM_FIELD_FLAGS |
                                           UCP_AM_HANDLER_PARAM_FIELD_CB | UCP_AM_HANDLER_PARAM_FIELD_ARG,
                                       1, UCP_AM_FLAG_WHOLE_MSG | UCP_AM_FLAG_PERSISTENT_DATA, hold, &held};
  require(ucp_worker_set_am_recv_handler(worker, &handler), "ucp_worker_set_am_recv_handler");
  const size_t before = memory_in_use("RssAnon");
  sender.exchange(worker);
  expect_pattern(worker, 8, 0);

  for (size_t released = 0; released < count_; held.clear()) {
    // Nothing is released until the budget is used up and the sender has fallen silent.
    progress_until([&] { return held.size() >= std::min(count_ - released, kBudget / kSize / 2); });
    for (size_t seen = 0; std::exchange(seen, held.size()) != held.size();) settle();
    ASSERT_LE(held.size() * kSize, kBudget + in_flight_);
    if (released == 0) {
      sender.notify();
      EXPECT_LE(sender.read_word() * kSize, kBudget + in_flight_);
      expect_growth_within("receiver", before, kBudget + in_flight_);
    }
    for (const View data : held) {
      ASSERT_TRUE(same(data, message(released))) << "message " << released;
      ucp_am_data_release(worker, const_cast<uint8_t*>(data.data()));
      ++released;
    }
  }
  receive(worker, {}, kLast).finish();
  sender.notify();
  sender.join();
}

INSTANTIATE_TEST_SUITE_P(Stress, Deluge, remote_transports(), transport_suffix);

}  // namespace
}  // namespace api_test
