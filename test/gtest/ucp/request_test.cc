// The rules for requests and callbacks that clients depend on, numbered R1 to R13.
#include <algorithm>
#include <cstring>
#include <optional>
#include <set>

#include "support/am_inbox.h"

namespace api_test {
namespace {

// The user area of every request in this file.
struct UserArea {
  uint64_t marker;
  int callbacks;
  ucs_status_t status;
  ucp_tag_recv_info_t info;
  uint8_t filler[200];
};

constexpr uint64_t kInitialised = 0x1417;
constexpr ucp_request_param_t kPlain{};

std::set<void*> live_slots;

UserArea& area(void* request) { return *static_cast<UserArea*>(request); }

void count_send(void* request, ucs_status_t status) {
  ++area(request).callbacks;
  area(request).status = status;
}

void count_receive(void* request, ucs_status_t status, ucp_tag_recv_info_t* info) {
  count_send(request, status);
  if (status != UCS_ERR_CANCELED) area(request).info = *info;
}

Config with_user_area(Config config) {
  live_slots.clear();  // An earlier test may have failed and left some.
  config.context.field_mask |=
      UCP_PARAM_FIELD_REQUEST_SIZE | UCP_PARAM_FIELD_REQUEST_INIT | UCP_PARAM_FIELD_REQUEST_CLEANUP;
  config.context.request_size = sizeof(UserArea);
  config.context.request_init = [](void* request) {
    EXPECT_TRUE(live_slots.insert(request).second) << "slot initialised twice";
    area(request) = {};
    area(request).marker = kInitialised;
  };
  config.context.request_cleanup = [](void* request) { EXPECT_EQ(live_slots.erase(request), 1U); };
  return config;
}

// Request memory that belongs to the caller: dirty, and ending where the user area would begin.
class CallerRequest {
 public:
  explicit CallerRequest(const Worker& worker) : memory_(size_for(worker), 0xa5) {
    param.op_attr_mask = UCP_OP_ATTR_FIELD_REQUEST;
    param.request = memory_.data() + memory_.size();
  }

  static size_t size_for(const Worker& worker) {
    ucp_context_attr_t attr{};
    attr.field_mask = UCP_ATTR_FIELD_REQUEST_SIZE;
    require(ucp_context_query(worker.context(), &attr), "ucp_context_query");
    return attr.request_size;
  }

  ucs_status_t wait() const {
    progress_until([this] { return ucp_request_is_completed(param.request) != 0; });
    return ucp_request_check_status(param.request);
  }

  ucp_request_param_t param{};

 private:
  Bytes memory_;
};

class Request : public TransportTest {
 protected:
  void* post_receive(ucp_tag_t tag, size_t room = sizeof(uint64_t), ucp_tag_recv_callback_t callback = count_receive) {
    void* request = ucp_tag_recv_nb(pair_->receiver, &landed_, room, ucp_dt_make_contig(1), tag, kExact, callback);
    if (!UCS_PTR_IS_PTR(request)) throw std::runtime_error("ucp_tag_recv_nb returned no request");
    return request;
  }

  // A synchronous send cannot complete before its match, so it always has a request.
  void* post_unmatched_send(ucp_tag_t tag, ucp_send_callback_t callback) {
    void* request = ucp_tag_send_sync_nb(pair_->ep, &word_, sizeof(word_), ucp_dt_make_contig(1), tag, callback);
    if (!UCS_PTR_IS_PTR(request)) throw std::runtime_error("ucp_tag_send_sync_nb returned no request");
    return request;
  }

  void queue_unexpected(ucp_tag_t tag) {
    send(pair_->ep, word_, tag).finish();
    wait_for_arrival(pair_->receiver, tag);
  }

  static void recycle(void* request) {
    area(request).callbacks = 0;
    ucp_request_free(request);
  }

  const uint64_t word_ = 0x0123456789abcdef;
  uint64_t landed_ = 0;
  std::optional<Pair> pair_{std::in_place, with_user_area(GetParam()).with_rendezvous()};
};

TEST_P(Request, R1HandleIsTheUserArea) {
  std::vector<void*> requests;
  for (int i = 0; i < 300; ++i) {
    void* request = requests.emplace_back(post_receive(i, 8, [](void*, ucs_status_t, ucp_tag_recv_info_t*) {}));
    ASSERT_EQ(area(request).marker, kInitialised);
    ASSERT_EQ(reinterpret_cast<uintptr_t>(request) % alignof(void*), 0U);
    memset(request, i, sizeof(UserArea));
  }
  for (int i = 0; i < 300; ++i) {
    send(pair_->ep, word_, i).finish();
    progress_until([&] { return ucp_request_check_status(requests[i]) == UCS_OK; });
    EXPECT_TRUE(same(view(requests[i], sizeof(UserArea)), Bytes(sizeof(UserArea), i)));
    ucp_request_free(requests[i]);
  }
}

TEST_P(Request, R2SlotsAreInitialisedOnceAndKeepTheirContents) {
  std::set<void*> used;
  size_t reuses = 0;
  for (int i = 0; i < 5000 && reuses < 100; ++i) {
    void* request = post_receive(1);
    ASSERT_EQ(live_slots.count(request), 1U);
    const bool fresh = used.insert(request).second;
    reuses += fresh ? 0 : 1;
    ASSERT_EQ(area(request).marker, fresh ? kInitialised : reinterpret_cast<uintptr_t>(request));
    area(request).marker = reinterpret_cast<uintptr_t>(request);
    ucp_request_cancel(pair_->receiver, request);
    recycle(request);
  }
  EXPECT_EQ(reuses, 100U);
  pair_.reset();
  EXPECT_EQ(live_slots.size(), 0U) << "slots were not cleaned up";
}

// Op checks this rule on every call. These are the cases in which the work is most likely done inside the call.
TEST_P(Request, R3CallbackNeverRunsInsideThePostingCall) {
  for (const size_t size : {size_t{0}, size_t{8}, 100 * kKiB}) {
    const Bytes source = pattern(size);
    Bytes landed(size);
    for (const auto post : {send, send_sync}) {
      const Op early = receive(pair_->receiver, landed, 1);
      post(pair_->ep, source, 1, {}).finish();
      early.finish();
      const Op sent = post(pair_->ep, source, 1, {});
      wait_for_arrival(pair_->receiver, 1);
      receive(pair_->receiver, landed, 1).finish();
      sent.finish();
    }
  }
  EXPECT_TRUE(send(pair_->ep, word_, 2).immediate()) << "a small send on an idle connection needs no request";
  expect_delivery(pair_->ep, pair_->receiver);
  receive(pair_->receiver, landed_, 2).finish();
}

TEST_P(Request, R4NoImmediateCompletionAlwaysGivesARequest) {
  for (const size_t room : {8, 4}) {
    queue_unexpected(1);
    void* request = post_receive(1, room);
    EXPECT_EQ(area(request).callbacks, 1) << "the callback of a finished receive runs inside the call";
    EXPECT_EQ(area(request).status, room == 8 ? UCS_OK : UCS_ERR_MESSAGE_TRUNCATED);
    EXPECT_EQ(area(request).info.sender_tag, 1U);
    EXPECT_EQ(ucp_request_check_status(request), area(request).status);
    recycle(request);
  }
  const Options options{.attributes = UCP_OP_ATTR_FLAG_NO_IMM_CMPL};
  const Op sent = send(pair_->ep, word_, 2, options);
  EXPECT_FALSE(sent.immediate());
  sent.finish();
  receive(pair_->receiver, landed_, 2, kExact, options).finish();
}

TEST_P(Request, R5CallbackMayFreeItsOwnRequest) {
  static void* freed;
  const auto free_it = [](void* request, ucs_status_t, ucp_tag_recv_info_t*) { ucp_request_free(freed = request); };
  queue_unexpected(1);
  void* request = post_receive(1, 8, free_it);
  EXPECT_EQ(request, freed);

  freed = nullptr;
  request = post_receive(2, 8, free_it);
  send(pair_->ep, word_, 2).finish();
  progress_until([&] { return freed == request; });

  // A slot that went back to the pool twice would now be handed out twice.
  std::set<void*> requests;
  for (int i = 0; i < 8; ++i) EXPECT_TRUE(requests.insert(post_receive(3)).second);
  for (void* pending : requests) {
    ucp_request_cancel(pair_->receiver, pending);
    recycle(pending);
  }
}

TEST_P(Request, R6FreeSuppressesTheCallbackAndReleaseKeepsIt) {
  static int callbacks;
  for (const bool keep : {false, true}) {
    const auto let_go = keep ? ucp_request_release : ucp_request_free;
    callbacks = 0;
    landed_ = 0;
    let_go(post_unmatched_send(1, [](void*, ucs_status_t) { ++callbacks; }));
    receive(pair_->receiver, landed_, 1).finish();
    EXPECT_EQ(std::exchange(landed_, 0), word_);

    let_go(post_receive(2, 8, [](void*, ucs_status_t, ucp_tag_recv_info_t*) { ++callbacks; }));
    send_sync(pair_->ep, word_, 2).finish();
    progress_until([&] { return landed_ == word_ && callbacks >= (keep ? 2 : 0); });
    settle();
    EXPECT_EQ(callbacks, keep ? 2 : 0);
  }
}

TEST_P(Request, R7CallerMemoryNeedsNoInitialisationAndNoUserArea) {
  const size_t size = CallerRequest::size_for(pair_->sender);
  EXPECT_EQ(size % 16, 0U);
  EXPECT_LE(size, 512U);
  EXPECT_EQ(size, CallerRequest::size_for(Worker(Transport::kSelf)));

  const CallerRequest sending(pair_->sender);
  const CallerRequest receiving(pair_->receiver);
  for (const size_t length : {size_t{8}, 100 * kKiB, size_t{0}}) {
    const Bytes source = pattern(length);
    Bytes landed(length);
    ASSERT_EQ(ucp_tag_recv_nbx(pair_->receiver, landed.data(), length, 1, kExact, &receiving.param),
              receiving.param.request);
    void* sent = ucp_tag_send_nbx(pair_->ep, source.data(), length, 1, &sending.param);
    EXPECT_EQ(receiving.wait(), UCS_OK);
    if (sent != nullptr) {
      ASSERT_EQ(sent, sending.param.request);
      EXPECT_EQ(sending.wait(), UCS_OK);
    }
    EXPECT_TRUE(same(landed, source));
  }
  EXPECT_EQ(live_slots.count(sending.param.request) + live_slots.count(receiving.param.request), 0U);
}

TEST_P(Request, R8CallerRequestHoldsTheResultOfAnImmediateReceive) {
  for (const size_t room : {8, 4}) {
    queue_unexpected(5);
    const CallerRequest request(pair_->receiver);
    ucp_tag_recv_nbx(pair_->receiver, &landed_, room, 0, kAnyTag, &request.param);
    ucp_tag_recv_info_t info{};
    EXPECT_EQ(ucp_request_test(request.param.request, &info), room == 8 ? UCS_OK : UCS_ERR_MESSAGE_TRUNCATED);
    EXPECT_EQ(info.sender_tag, 5U);
    EXPECT_EQ(info.length, 8U);
  }
}

TEST_P(Request, R9ReceiveInfoIsFilledOnImmediateCompletion) {
  queue_unexpected(5);
  Bytes room(100);
  const Op received = receive(pair_->receiver, room, 0, kAnyTag);
  EXPECT_TRUE(received.immediate());
  EXPECT_EQ(received.tag(), 5U);
  EXPECT_EQ(received.length(), 8U);

  AmInbox inbox(pair_->receiver, 1, UCP_AM_FLAG_PERSISTENT_DATA);
  inbox.handler = [](AmMessage&) { return UCS_INPROGRESS; };
  am_send(pair_->ep, 1, {}, word_).finish();
  const Op fetched = am_fetch(pair_->receiver, inbox.next().data, room);
  fetched.finish();
  EXPECT_EQ(fetched.length(), 8U);
}

TEST_P(Request, R10CancelCompletesAnUnmatchedReceiveInsideTheCall) {
  void* request = post_receive(1);
  for (int i = 0; i < 2; ++i) {
    ucp_request_cancel(pair_->receiver, request);
    EXPECT_EQ(area(request).callbacks, 1);
    EXPECT_EQ(area(request).status, UCS_ERR_CANCELED);
    EXPECT_EQ(ucp_request_check_status(request), UCS_ERR_CANCELED);
  }
  recycle(request);
}

TEST_P(Request, R10CancelLeavesAMatchedReceiveAlone) {
  const Bytes source = pattern(kMiB);
  Buffer landed(Layout::kGeneric, Bytes(kMiB));
  const Op sent = send(pair_->ep, source, 1);
  wait_for_arrival(pair_->receiver, 1);
  const Op received = receive(pair_->receiver, landed, 1);
  received.cancel(pair_->receiver);
  EXPECT_EQ(received.wait(), UCS_OK);
  sent.finish();
  EXPECT_TRUE(same(landed.contents(), source));
}

TEST_P(Request, R11CallbacksMayReenterTheLibrary) {
  const Worker& worker = pair_->receiver;
  const Bytes senders_address = pair_->sender.address();
  const Op doomed = receive(worker, {}, 99);
  std::optional<Endpoint> back;
  Ops nested;
  const Op first = receive(worker, {}, 1, kExact, {.then = [&] {
                             doomed.cancel(worker);
                             nested.push_back(receive(worker, landed_, 2));
                             back.emplace(worker, senders_address);
                             nested.push_back(send(*back, word_, 3));
                             nested.push_back(close(*back));
                           }});
  send(pair_->ep, {}, 1).finish();
  send(pair_->ep, word_, 2).finish();
  first.finish();
  uint64_t answer = 0;
  receive(pair_->sender, answer, 3).finish();
  finish(nested);
  EXPECT_EQ(doomed.status(), UCS_ERR_CANCELED);
  EXPECT_EQ(landed_, word_);
  EXPECT_EQ(answer, word_);
}

TEST_P(Request, R11CallbackMayCloseTheEndpointOfItsOwnRequest) {
  Op closed;
  const Op sent = send_sync(pair_->ep, word_, 1, {.then = [&] { closed = close(pair_->ep); }});
  receive(pair_->receiver, landed_, 1).finish();
  sent.finish();
  EXPECT_EQ(closed.wait(), UCS_OK);
}

// Op wipes its parameters after each call, Buffer its table of operations, and Pair frees the address.
TEST_P(Request, R12ArgumentsAreCopiedAndQueriesKeepTheirMask) {
  Buffer source(Layout::kGeneric, pattern(100 * kKiB, 1));
  const Op sent = send(pair_->ep, source, 1);
  expect_pattern(pair_->receiver, 100 * kKiB, 1);
  sent.finish();

  constexpr uint64_t kUnknownBit = uint64_t{1} << 60;
  const uint64_t fields = UCP_WORKER_ATTR_FIELD_THREAD_MODE | UCP_WORKER_ATTR_FIELD_MAX_AM_HEADER | kUnknownBit;
  EXPECT_EQ(pair_->sender.query(fields).field_mask, fields);
  EXPECT_EQ(pair_->ep.query(UCP_EP_ATTR_FIELD_NAME).field_mask, uint64_t{UCP_EP_ATTR_FIELD_NAME});

  // A client built with older headers has a shorter structure, so fields not asked for must stay untouched.
  ucp_context_attr_t attr;
  memset(&attr, 0xa5, sizeof(attr));
  attr.field_mask = UCP_ATTR_FIELD_REQUEST_SIZE;
  ucp_context_attr_t wanted;
  memcpy(&wanted, &attr, sizeof(attr));
  ASSERT_EQ(ucp_context_query(pair_->sender.context(), &attr), UCS_OK);
  wanted.request_size = attr.request_size;
  EXPECT_TRUE(same(view(&attr, sizeof(attr)), view(&wanted, sizeof(wanted))));
}

TEST_P(Request, R13ProgressReportsWorkAndThenIdleness) {
  expect_delivery(pair_->ep, pair_->receiver);
  settle();
  for (int i = 0; i < 20; ++i) {
    const Op received = receive(pair_->receiver, landed_, 1);
    const Op sent = send(pair_->ep, word_, 1);
    const Driving sender_only{pair_->sender};
    sent.finish();
    const Driving nobody{};
    progress_until([&] {
      if (received.done()) return true;
      const unsigned events = ucp_worker_progress(pair_->receiver);
      EXPECT_TRUE(events > 0 || !received.done()) << "a callback ran, but progress returned 0";
      return false;
    });
  }
  int idle = 0;
  progress_until([&] { return (idle = progress() == 0 ? idle + 1 : 0) == 100; });
}

// MPICH 5.0 does this when a connection message does not complete at once.
TEST_P(Request, SecondReleaseOfAnIdleSlotIsHarmless) {
  void* request = post_unmatched_send(1, ignore_completion);
  receive(pair_->receiver, landed_, 1).finish();
  progress_until([&] { return ucp_request_is_completed(request) != 0; });
  ucp_request_release(request);
  ucp_request_release(request);
  void* first = post_unmatched_send(1, ignore_completion);
  void* second = post_unmatched_send(1, ignore_completion);
  ASSERT_NE(first, second);
  for (void* pending : {first, second}) {
    receive(pair_->receiver, landed_, 1).finish();
    EXPECT_EQ(wait(pending), UCS_OK);
  }
}

TEST_P(Request, WorksWithoutACallbackAndCanBeQueried) {
  void* request = ucp_tag_recv_nbx(pair_->receiver, &landed_, 8, 4, kExact, &kPlain);
  ucp_request_attr_t attr{};
  attr.field_mask = UCP_REQUEST_ATTR_FIELD_STATUS;
  ASSERT_EQ(ucp_request_query(request, &attr), UCS_OK);
  EXPECT_EQ(attr.status, UCS_INPROGRESS);
  EXPECT_EQ(wait(ucp_tag_send_nbx(pair_->ep, &word_, 6, 4, &kPlain)), UCS_OK);
  ucp_tag_recv_info_t info{};
  progress_until([&] { return ucp_tag_recv_request_test(request, &info) == UCS_OK; });
  EXPECT_EQ(info.length, 6U);
  ucp_request_free(request);
}

TEST_P(Request, ForcedImmediateCompletionRefusesWhatMustWait) {
  const Options now{.attributes = UCP_OP_ATTR_FLAG_FORCE_IMM_CMPL};
  expect_delivery(pair_->ep, pair_->receiver);
  const Bytes large(kMiB);
  EXPECT_EQ(send(pair_->ep, large, 1, now).status(), UCS_ERR_NO_RESOURCE);
  progress_until([&] { return send(pair_->ep, word_, 2, now).status() == UCS_OK; });
  receive(pair_->receiver, landed_, 2).finish();
  expect_delivery(pair_->ep, pair_->receiver);
  EXPECT_FALSE(is_queued(pair_->receiver, 0, kAnyTag)) << "a refused message was sent after all";
}

TEST_P(Request, OlderCallsWithCallerMemory) {
  const CallerRequest sending(pair_->sender);
  const CallerRequest receiving(pair_->receiver);
  const Bytes source = pattern(400 * kKiB);
  Bytes landed(source.size());
  const ucp_datatype_t bytes = ucp_dt_make_contig(1);
  ASSERT_EQ(ucp_tag_send_nbr(pair_->ep, source.data(), source.size(), bytes, 1, sending.param.request), UCS_INPROGRESS);
  ASSERT_GE(ucp_tag_recv_nbr(pair_->receiver, landed.data(), landed.size(), bytes, 1, kExact, receiving.param.request),
            UCS_OK);
  EXPECT_EQ(receiving.wait(), UCS_OK);
  EXPECT_EQ(sending.wait(), UCS_OK);
  EXPECT_TRUE(same(landed, source));
}

TEST_P(Request, OlderSendAndMatchedReceive) {
  EXPECT_EQ(wait(ucp_tag_send_nb(pair_->ep, &word_, 1, ucp_dt_make_contig(8), 3, ignore_completion)), UCS_OK);
  ucp_tag_recv_info_t info = wait_for_arrival(pair_->receiver, 3);
  ucp_tag_message_h message = ucp_tag_probe_nb(pair_->receiver, 3, kExact, 1, &info);
  void* request = ucp_tag_msg_recv_nb(pair_->receiver, &landed_, 1, ucp_dt_make_contig(8), message, count_receive);
  ASSERT_TRUE(UCS_PTR_IS_PTR(request));
  EXPECT_EQ(area(request).callbacks, 1);
  EXPECT_EQ(area(request).info.length, 8U);
  EXPECT_EQ(landed_, word_);
  recycle(request);
}

// MPICH 5.0 never returns from MPI_Recv otherwise.
TEST_P(Request, AnySourceReceiveOfMpichCompletesOnlyInProgress) {
  queue_unexpected(1);
  const Op received =
      receive(pair_->receiver, landed_, 1, 0xffff'0000'ffff'ffff, {.attributes = UCP_OP_ATTR_FLAG_NO_IMM_CMPL});
  EXPECT_FALSE(received.done());
  received.cancel(pair_->receiver);  // Too late: it has its message.
  received.finish();
  EXPECT_EQ(landed_, word_);
}

INSTANTIATE_TEST_SUITE_P(Api, Request, every_transport(), transport_suffix);

}  // namespace
}  // namespace api_test
