// The test device must catch what it claims to, or the tests that rest on it show nothing.
#include <fcntl.h>
#include <gmock/gmock.h>
#include <infiniband/verbs.h>
#include <poll.h>
#include <sys/wait.h>

#include "ib/test_fabric.h"
#include "ucs/eventually.h"

namespace device_test {
namespace {

using test_verbs::Plan;
using unit_test::eventually;

constexpr uint32_t kDepth = 4, kQkey = 7;
constexpr unsigned kAllAccess = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE;

// One queue pair in INIT, with all that it needs.
struct Adapter {
  Adapter(int index, ibv_qp_type type) : lid(index + 1) {
    ibv_device** list = ibv_get_device_list(nullptr);
    context = ibv_open_device(list[index]);
    ibv_free_device_list(list);
    fcntl(context->async_fd, F_SETFL, O_NONBLOCK);
    pd = ibv_alloc_pd(context);
    mr = ibv_reg_mr(pd, memory.data(), memory.size(), kAllAccess);
    channel = ibv_create_comp_channel(context);
    cq = ibv_create_cq(context, kDepth + 1, nullptr, channel, 0);
    ibv_srq_init_attr shared{nullptr, {2 * kDepth, 1, 0}};
    srq = ibv_create_srq(pd, &shared);
    ibv_qp_init_attr init{nullptr, cq, cq, srq, {kDepth, 0, 1, 0, 0}, type, 0};
    qp = ibv_create_qp(pd, &init);
    attr.port_num = attr.ah_attr.port_num = 1;
    attr.qp_access_flags = kAllAccess;
    attr.qkey = kQkey;
    attr.path_mtu = IBV_MTU_1024;
    attr.max_rd_atomic = attr.max_dest_rd_atomic = attr.min_rnr_timer = attr.timeout = 1;
    const int mask = IBV_QP_PKEY_INDEX | IBV_QP_PORT | (type == IBV_QPT_RC ? IBV_QP_ACCESS_FLAGS : IBV_QP_QKEY);
    EXPECT_EQ(move_to(IBV_QPS_INIT, mask), 0);
  }

  ~Adapter() {
    if (qp != nullptr) ibv_destroy_qp(qp);
    if (ah != nullptr) ibv_destroy_ah(ah);
    ibv_destroy_srq(srq);
    ibv_destroy_cq(cq);
    ibv_destroy_comp_channel(channel);
    ibv_dereg_mr(mr);
    ibv_dealloc_pd(pd);
    ibv_close_device(context);
  }

  int move_to(ibv_qp_state state, int mask = 0) {
    attr.qp_state = state;
    return ibv_modify_qp(qp, &attr, mask | IBV_QP_STATE);
  }

  void connect(Adapter& other) {
    peer = &other;
    attr.ah_attr.dlid = other.lid;
    attr.dest_qp_num = other.qp->qp_num;
    const bool rc = qp->qp_type == IBV_QPT_RC;
    constexpr int kToReceive = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                               IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
    constexpr int kToSend = IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC;
    EXPECT_EQ(move_to(IBV_QPS_RTR, rc ? kToReceive : 0), 0);
    EXPECT_EQ(move_to(IBV_QPS_RTS, IBV_QP_SQ_PSN | (rc ? kToSend : 0)), 0);
    if (!rc) ah = ibv_create_ah(pd, &attr.ah_attr);
  }

  ibv_sge front(uint32_t length) { return {reinterpret_cast<uintptr_t>(memory.data()), length, mr->lkey}; }

  void expect_message() {
    ibv_sge sge = front(memory.size());
    ibv_recv_wr wr{0, nullptr, &sge, 1}, *bad;
    EXPECT_EQ(ibv_post_srq_recv(srq, &wr, &bad), 0);
  }

  int post(ibv_wr_opcode opcode, uint32_t length, unsigned flags = IBV_SEND_SIGNALED) {
    ibv_sge sge = front(length);
    ibv_send_wr wr{}, *bad;
    wr.sg_list = &sge;
    wr.num_sge = 1;
    wr.opcode = opcode;
    wr.send_flags = flags;
    wr.wr.rdma = {peer->front(0).addr, peer->mr->rkey};
    if (ah != nullptr) wr.wr.ud = {ah, peer->qp->qp_num, kQkey};
    return ibv_post_send(qp, &wr, &bad);
  }

  ibv_wc completion() const {
    ibv_wc result{};
    EXPECT_TRUE(eventually([&] { return ibv_poll_cq(cq, 1, &result) == 1; }));
    return result;
  }

  uint16_t lid;
  std::vector<char> memory = std::vector<char>(8192);
  ibv_qp_attr attr{};
  Adapter* peer = nullptr;
  ibv_context* context;
  ibv_pd* pd;
  ibv_mr* mr;
  ibv_comp_channel* channel;
  ibv_cq* cq;
  ibv_srq* srq;
  ibv_qp* qp;
  ibv_ah* ah = nullptr;
};

template <ibv_qp_type Type>
class Joined : public testing::Test {
 protected:
  void join() {
    a.connect(b);
    b.connect(a);
  }

  static void expect_breach(const char* words) {
    EXPECT_THAT(test_verbs::take_breaches(), testing::ElementsAre(testing::HasSubstr(words)));
  }

  test_verbs::TestFabric fabric;
  Adapter a{0, Type}, b{1, Type};
};

using TestDeviceRc = Joined<IBV_QPT_RC>;
using TestDeviceUd = Joined<IBV_QPT_UD>;

TEST_F(TestDeviceRc, FreesSendSlotsOnlyWhenALaterCompletionIsPolled) {
  join();
  for (uint32_t i = 1; i <= kDepth; ++i) ASSERT_EQ(a.post(IBV_WR_RDMA_WRITE, 8, i < kDepth ? 0 : IBV_SEND_SIGNALED), 0);
  ASSERT_TRUE(eventually([] { return test_verbs::counters("test0").written_bytes == 8 * kDepth; }));
  EXPECT_EQ(a.post(IBV_WR_RDMA_WRITE, 8), ENOMEM);
  expect_breach("send queue overflow");
  EXPECT_EQ(a.completion().status, IBV_WC_SUCCESS);
  for (uint32_t i = 0; i < kDepth; ++i) EXPECT_EQ(a.post(IBV_WR_RDMA_WRITE, 8), 0);
}

TEST_F(TestDeviceRc, RefusesWrongStatesMasksAndRequests) {
  a.peer = &b;
  EXPECT_EQ(a.post(IBV_WR_SEND, 8), EINVAL);
  expect_breach("before RTS");
  EXPECT_EQ(a.move_to(IBV_QPS_RTR, IBV_QP_AV), EINVAL);
  expect_breach("cannot go from state");
  join();
  EXPECT_EQ(a.post(IBV_WR_SEND, 0), EINVAL);
  expect_breach("empty");
  EXPECT_EQ(a.post(IBV_WR_SEND, 8, IBV_SEND_INLINE), EINVAL);
  expect_breach("inline");
  EXPECT_EQ(a.post(IBV_WR_SEND, 2 << 20), EINVAL);
  expect_breach("beyond the port's limit");
  EXPECT_EQ(ibv_dealloc_pd(a.pd), EBUSY);
  expect_breach("in use");
}

TEST_F(TestDeviceRc, OverrunsASmallCompletionQueue) {
  join();
  for (uint32_t i = 0; i < kDepth + 2; ++i) {
    b.expect_message();
    ASSERT_EQ(a.post(IBV_WR_SEND, 8), 0);
    EXPECT_EQ(a.completion().status, IBV_WC_SUCCESS);
  }
  expect_breach("overrun");
}

TEST_F(TestDeviceRc, PurgesCompletionsAndWantsEventsAcknowledged) {
  join();
  b.expect_message();
  ASSERT_EQ(a.post(IBV_WR_SEND, 8), 0);
  EXPECT_EQ(a.completion().status, IBV_WC_SUCCESS);
  ASSERT_EQ(b.move_to(IBV_QPS_ERR), 0);
  ibv_async_event event{};
  ASSERT_TRUE(eventually([&] { return ibv_get_async_event(b.context, &event) == 0; }));
  EXPECT_EQ(event.event_type, IBV_EVENT_QP_LAST_WQE_REACHED);
  EXPECT_EQ(ibv_destroy_qp(b.qp), EBUSY);
  expect_breach("unacknowledged");
  ibv_ack_async_event(&event);
  EXPECT_EQ(ibv_destroy_qp(std::exchange(b.qp, nullptr)), 0);
  ibv_wc completion;
  EXPECT_EQ(ibv_poll_cq(b.cq, 1, &completion), 0);
  EXPECT_EQ(test_verbs::counters("test1").lost_receives, 1U);
}

TEST_F(TestDeviceRc, ChecksKeysAndBounds) {
  join();
  b.memory[5] = 'x';
  ASSERT_EQ(a.post(IBV_WR_RDMA_READ, 8), 0);
  EXPECT_EQ(a.completion().status, IBV_WC_SUCCESS);
  EXPECT_EQ(a.memory[5], 'x');
  ibv_dereg_mr(std::exchange(b.mr, ibv_reg_mr(b.pd, b.memory.data(), 7, kAllAccess)));
  ASSERT_EQ(a.post(IBV_WR_RDMA_READ, 8), 0);
  ASSERT_EQ(a.post(IBV_WR_RDMA_READ, 1, 0), 0);
  EXPECT_EQ(a.completion().status, IBV_WC_REM_ACCESS_ERR);
  EXPECT_EQ(a.completion().status, IBV_WC_WR_FLUSH_ERR);
}

TEST_F(TestDeviceRc, GivesUpOnAPeerWithAnotherPsn) {
  a.attr.sq_psn = 1;
  join();
  ASSERT_EQ(a.post(IBV_WR_RDMA_WRITE, 8), 0);
  EXPECT_EQ(a.completion().status, IBV_WC_RETRY_EXC_ERR);
}

TEST_F(TestDeviceRc, GivesUpOnAPeerWithoutReceives) {
  join();
  ASSERT_EQ(a.post(IBV_WR_SEND, 8), 0);
  EXPECT_EQ(a.completion().status, IBV_WC_RNR_RETRY_EXC_ERR);
}

TEST_F(TestDeviceRc, GivesUpWhenALinkIsDown) {
  join();
  test_verbs::set_link("test1", false);
  ASSERT_EQ(a.post(IBV_WR_RDMA_WRITE, 8), 0);
  EXPECT_EQ(a.completion().status, IBV_WC_RETRY_EXC_ERR);
}

TEST_F(TestDeviceUd, DeliversBehindTheHeaderAndWakesForSolicitedMessages) {
  join();
  b.expect_message();
  b.expect_message();
  ASSERT_EQ(ibv_req_notify_cq(b.cq, 1), 0);
  pollfd woken{b.channel->fd, POLLIN, 0};
  a.memory[0] = 'x';
  ASSERT_EQ(a.post(IBV_WR_SEND, 8), 0);
  EXPECT_EQ(b.completion().byte_len, 48U);
  EXPECT_EQ(b.memory[40], 'x');
  EXPECT_EQ(poll(&woken, 1, 0), 0);
  ASSERT_EQ(a.post(IBV_WR_SEND, 8, IBV_SEND_SOLICITED), 0);
  EXPECT_TRUE(eventually([&] { return poll(&woken, 1, 1) == 1; }));
  EXPECT_EQ(a.post(IBV_WR_SEND, 4097), EINVAL);
  expect_breach("beyond the port's limit");
}

TEST_F(TestDeviceUd, LosesAndDuplicates) {
  join();
  for (int i = 0; i < 3; ++i) b.expect_message();
  test_verbs::set_weather({.loss = 1});
  ASSERT_EQ(a.post(IBV_WR_SEND, 1), 0);
  EXPECT_EQ(a.completion().status, IBV_WC_SUCCESS);
  test_verbs::set_weather({.reorder = 1, .duplicate = 1});
  ASSERT_EQ(a.post(IBV_WR_SEND, 2), 0);
  EXPECT_EQ(b.completion().byte_len, 42U);
  EXPECT_EQ(b.completion().byte_len, 42U);
}

TEST(TestDevice, KeepsToItsLockedMemoryLimit) {
  const test_verbs::TestFabric fabric(Plan::parse("devices=1, locked_limit=65536"));
  const Adapter adapter(0, IBV_QPT_RC);
  std::vector<char> more(65536);
  EXPECT_EQ(ibv_reg_mr(adapter.pd, more.data(), more.size(), 0), nullptr);
  EXPECT_EQ(errno, ENOMEM);
  EXPECT_THROW(Plan::parse("los=1"), std::invalid_argument);
  EXPECT_THROW(Plan::parse("loss=much"), std::invalid_argument);
}

TEST(TestDevice, FailsAProcessThatLeaks) {
  const test_verbs::TestFabric fabric;
  const auto leak = [] {
    static const auto* const kept = new Adapter(0, IBV_QPT_RC);
    std::exit(kept->qp == nullptr);
  };
  EXPECT_EXIT(leak(), testing::ExitedWithCode(70), "leaked: queue pair");
}

}  // namespace
}  // namespace device_test
