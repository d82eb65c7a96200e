// What a long-lived worker keeps: idle endpoints, dead reply endpoints and staged bodies are all bounded.
#include <thread>

#include "core/scripted.h"

namespace unit_test {
namespace {

namespace wire = ucp::wire;

class Upkeep : public Scripted {
 protected:
  size_t flushed_endpoints() { return worker->endpoints().in_use().size(); }
};

TEST_F(Upkeep, WorkerFlushesStopVisitingIdleEndpointsUntilTheySendOrReply) {
  Peer &sending = connect(), &replying = connect();
  for (int i = 0; i < 100; ++i) connect();
  for (int i = 0; i < 16; ++i) EXPECT_EQ(flush_worker().status, UCS_OK);
  EXPECT_EQ(flushed_endpoints(), 0U);

  EXPECT_EQ(send(sending).status, UCS_OK);
  play([&] { replying.script->deliver(wire::kFlush, 0); });
  EXPECT_EQ(flushed_endpoints(), 2U);
  for (Peer* peer : {&sending, &replying}) {
    EXPECT_EQ(peer->script->records.size(), 1U);
    peer->script->flushed = false;
  }
  flush_worker();
  settle();
  EXPECT_EQ(sending.script->flushes.size() + replying.script->flushes.size(), 2U);
}

TEST_F(Upkeep, DeadReplyEndpointsStayUsableForAWhileAndDoNotPileUp) {
  std::vector<ucp_ep_h> lent;
  const auto keep = [](void* all, const void* /*header*/, size_t /*header_size*/, void* /*data*/, size_t /*size*/,
                       const ucp_am_recv_param_t* param) {
    static_cast<std::vector<ucp_ep_h>*>(all)->push_back(param->reply_ep);
    return UCS_OK;
  };
  worker->active_messages().set_handler(0, {.callback = keep, .arg = &lent});
  const auto come_and_go = [&] {
    worker->adopt(worker->transports().back()->connect({}, 0, {}), {lent.size() + 1, 0});
    scripts.back().deliver(wire::kAm, std::bit_cast<uint64_t>(wire::AmWord{0, 1, 0}));
    scripts.back().fail();
    worker->clean_up();
  };
  for (int i = 0; i < 1500; ++i) come_and_go();
  std::this_thread::sleep_for(7 * worker->settings().peer_timeout);
  come_and_go();
  EXPECT_EQ(worker->endpoints().size(), 1024U);
  Peer late{.handle = lent[lent.size() - 1024], .errors = {}, .on_error = {}};
  EXPECT_EQ(send(late).status, UCS_ERR_CONNECTION_RESET);
}

TEST_F(Upkeep, PastTheBudgetBodiesAreStagedForAGenericDatatypeOneAtATime) {
  static constexpr size_t kBody = 1000;
  ucp::GenericType type{};
  type.ops.start_unpack = [](void* context, void* /*buffer*/, size_t /*count*/) { return context; };
  type.ops.packed_size = [](void* /*state*/) { return kBody; };
  type.ops.unpack = [](void* /*state*/, size_t /*offset*/, const void* /*from*/, size_t /*size*/) { return UCS_OK; };
  type.ops.finish = [](void* /*state*/) {};
  ucp_request_param_t generic{};
  generic.op_attr_mask = UCP_OP_ATTR_FIELD_DATATYPE;
  generic.datatype = reinterpret_cast<uintptr_t>(&type) | UCP_DATATYPE_GENERIC;

  // Its pages are never touched.
  Peer &hog = connect(), &peer = connect();
  const wire::Offer whole_budget{worker->settings().max_unexpected, 0, 0, wire::Offer::kPush};
  play([&] { hog.script->deliver(wire::kTagOffer, 9, ucs::bytes_of(whole_budget)); });
  std::vector<void*> requests;
  for (uint64_t id = 1; id <= 3; ++id) {
    requests.push_back(ucp_tag_recv_nbx(worker.get(), &type, 1, 0, UINT64_MAX, &generic));
    play([&] { peer.script->deliver(wire::kTagOffer, 0, ucs::bytes_of(wire::Offer{kBody, id, 0, 0})); });
  }
  for (size_t turn = 0; turn < requests.size(); ++turn) {
    EXPECT_EQ(std::ranges::count(peer.script->records, wire::kPull, &Record::kind), turn + 1);
    play([&] { peer.script->deliver(wire::kData, wire::kPulled, ucs::Bytes(buffer).first(kBody)); });
    EXPECT_EQ(ucp_request_check_status(requests[turn]), UCS_OK);
    ucp_request_free(requests[turn]);
  }
}

}  // namespace
}  // namespace unit_test
