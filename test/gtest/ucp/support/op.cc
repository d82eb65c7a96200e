// The completion recorder and the posting calls.
#include "op.h"

namespace api_test {
namespace {

constexpr Op::Kind kSend = Op::Kind::kSend;

// The operation that this thread is posting. Another thread may complete it at any time, this one may not.
struct Posting {
  const void* state = nullptr;
  bool called_back = false;
};
thread_local Posting posting;

}  // namespace

Op::Op(Kind kind, ucp_datatype_t type, const Options& options, const Call& call) : state_(std::make_unique<State>()) {
  state_->then = options.then;
  ucp_request_param_t param{};
  param.op_attr_mask = options.attributes | UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA;
  if (type != ucp_dt_make_contig(1)) param.op_attr_mask |= UCP_OP_ATTR_FIELD_DATATYPE;
  if (options.flags != 0) param.op_attr_mask |= UCP_OP_ATTR_FIELD_FLAGS;
  if (options.reply != nullptr) param.op_attr_mask |= UCP_OP_ATTR_FIELD_REPLY_BUFFER;
  if (options.memh != nullptr) param.op_attr_mask |= UCP_OP_ATTR_FIELD_MEMH;
  if (kind != kSend) param.op_attr_mask |= UCP_OP_ATTR_FIELD_RECV_INFO;
  param.user_data = state_.get();
  param.datatype = type;
  param.flags = options.flags;
  param.reply_buffer = options.reply;
  param.memh = options.memh;
  if (kind == kSend) {
    param.cb.send = [](void* request, ucs_status_t status, void* state) {
      static_cast<State*>(state)->complete(request, status);
    };
  } else if (kind == Kind::kTagReceive) {
    param.recv_info.tag_info = &state_->info;
    param.cb.recv = [](void* request, ucs_status_t status, const ucp_tag_recv_info_t* info, void* state) {
      if (status == UCS_OK || status == UCS_ERR_MESSAGE_TRUNCATED) static_cast<State*>(state)->info = *info;
      static_cast<State*>(state)->complete(request, status);
    };
  } else {
    param.recv_info.length = &state_->info.length;
    param.cb.recv_am = [](void* request, ucs_status_t status, size_t length, void* state) {
      static_cast<State*>(state)->info.length = length;
      static_cast<State*>(state)->complete(request, status);
    };
  }

  const Posting outer = std::exchange(posting, {state_.get()});
  ucs_status_ptr_t result = call(&param);
  const bool called_back = std::exchange(posting, outer).called_back;
  explicit_bzero(&param, sizeof(param));  // The library must have copied what it needs.

  const bool wants_request = (options.attributes & UCP_OP_ATTR_FLAG_NO_IMM_CMPL) != 0;
  if (UCS_PTR_IS_PTR(result)) {
    EXPECT_TRUE(wants_request || !called_back) << "the callback ran before its request was returned";
    state_->request = result;
  } else {
    EXPECT_FALSE(called_back) << "a callback ran although no request was returned";
    EXPECT_FALSE(wants_request && result == nullptr) << "NO_IMM_CMPL was ignored";
    state_->status = UCS_PTR_RAW_STATUS(result);
  }
}

Op::State::~State() {
  if (status == UCS_INPROGRESS) ucp_request_free(request);
}

void Op::State::complete(void* completed, ucs_status_t result) {
  ASSERT_EQ(status.load(), UCS_INPROGRESS) << "completed twice";
  EXPECT_NE(result, UCS_INPROGRESS);
  if (posting.state == this) posting.called_back = true;
  if (then) then();
  ucp_request_free(completed);
  status = result;  // Last: the owner may now destroy this object from another thread.
}

ucs_status_t Op::wait(int seconds) const {
  progress_until([this] { return done(); }, seconds);
  return status();
}

void Op::cancel(ucp_worker_h worker) const {
  if (!done()) ucp_request_cancel(worker, state_->request);
}

void finish(const Ops& ops) {
  for (const Op& op : ops) op.finish();
}

ucs_status_t wait(ucs_status_ptr_t request) {
  if (!UCS_PTR_IS_PTR(request)) return UCS_PTR_RAW_STATUS(request);
  ucs_status_t status = UCS_INPROGRESS;
  progress_until([&] { return (status = ucp_request_check_status(request)) != UCS_INPROGRESS; });
  ucp_request_free(request);
  return status;
}

Op send(ucp_ep_h ep, Data data, ucp_tag_t tag, const Options& options) {
  return {kSend, data.type, options, [&](auto* p) { return ucp_tag_send_nbx(ep, data.buffer, data.count, tag, p); }};
}

Op send_sync(ucp_ep_h ep, Data data, ucp_tag_t tag, const Options& options) {
  return {kSend, data.type, options,
          [&](auto* p) { return ucp_tag_send_sync_nbx(ep, data.buffer, data.count, tag, p); }};
}

Op receive(ucp_worker_h worker, Data data, ucp_tag_t tag, ucp_tag_t mask, const Options& options) {
  return {Op::Kind::kTagReceive, data.type, options,
          [&](auto* p) { return ucp_tag_recv_nbx(worker, data.buffer, data.count, tag, mask, p); }};
}

Op receive(ucp_worker_h worker, Data data, ucp_tag_message_h message, const Options& options) {
  return {Op::Kind::kTagReceive, data.type, options,
          [&](auto* p) { return ucp_tag_msg_recv_nbx(worker, data.buffer, data.count, message, p); }};
}

Op am_send(ucp_ep_h ep, unsigned id, View header, Data data, const Options& options) {
  return {kSend, data.type, options,
          [&](auto* p) { return ucp_am_send_nbx(ep, id, header.data(), header.size(), data.buffer, data.count, p); }};
}

Op am_fetch(ucp_worker_h worker, void* descriptor, Data data) {
  return Op(Op::Kind::kDataReceive, data.type, {},
            [&](auto* p) { return ucp_am_recv_data_nbx(worker, descriptor, data.buffer, data.count, p); });
}

Op stream_send(ucp_ep_h ep, Data data) {
  return Op(kSend, data.type, {}, [&](auto* p) { return ucp_stream_send_nbx(ep, data.buffer, data.count, p); });
}

Op stream_receive(ucp_ep_h ep, Data data, uint32_t flags) {
  return Op(Op::Kind::kDataReceive, data.type, {.flags = flags},
            [&](auto* p) { return ucp_stream_recv_nbx(ep, data.buffer, data.count, p->recv_info.length, p); });
}

Op put(ucp_ep_h ep, Data data, uint64_t address, ucp_rkey_h key, const Options& options) {
  return {kSend, data.type, options,
          [&](auto* p) { return ucp_put_nbx(ep, data.buffer, data.count, address, key, p); }};
}

Op get(ucp_ep_h ep, Data data, uint64_t address, ucp_rkey_h key, const Options& options) {
  return {kSend, data.type, options,
          [&](auto* p) { return ucp_get_nbx(ep, data.buffer, data.count, address, key, p); }};
}

Op atomic(ucp_ep_h ep, ucp_atomic_op_t code, Data operand, uint64_t address, ucp_rkey_h key, void* reply) {
  return Op(kSend, ucp_dt_make_contig(operand.count), {.reply = reply},
            [&](auto* p) { return ucp_atomic_op_nbx(ep, code, operand.buffer, 1, address, key, p); });
}

Op flush(ucp_ep_h ep) {
  return Op(kSend, Data().type, {}, [&](auto* p) { return ucp_ep_flush_nbx(ep, p); });
}

Op flush(ucp_worker_h worker) {
  return Op(kSend, Data().type, {}, [&](auto* p) { return ucp_worker_flush_nbx(worker, p); });
}

Op close(Endpoint& ep, uint32_t flags) {
  return Op(kSend, Data().type, {.flags = flags}, [&](auto* p) { return ucp_ep_close_nbx(ep.release(), p); });
}

bool is_queued(ucp_worker_h worker, ucp_tag_t tag, ucp_tag_t mask) {
  ucp_tag_recv_info_t info{};
  return ucp_tag_probe_nb(worker, tag, mask, 0, &info) != nullptr;
}

ucp_tag_recv_info_t wait_for_arrival(ucp_worker_h worker, ucp_tag_t tag) {
  ucp_tag_recv_info_t info{};
  progress_until([&] { return ucp_tag_probe_nb(worker, tag, kExact, 0, &info) != nullptr; });
  return info;
}

void send_pattern(ucp_ep_h ep, size_t size, ucp_tag_t tag) {
  const Bytes message = pattern(size, tag);
  send(ep, message, tag).finish();
}

void expect_pattern(ucp_worker_h worker, size_t size, ucp_tag_t tag) {
  Bytes landed(size);
  const Op op = receive(worker, landed, tag);
  op.finish();
  EXPECT_EQ(op.length(), size);
  EXPECT_TRUE(same(landed, pattern(size, tag))) << "tag " << tag;
}

void expect_delivery(ucp_ep_h ep, ucp_worker_h receiver, size_t size) {
  constexpr ucp_tag_t kTag = 0xde11'0000'0000;
  const Bytes message = pattern(size, kTag);
  const Op sent = send(ep, message, kTag);
  expect_pattern(receiver, size, kTag);
  sent.finish();
}

}  // namespace api_test
