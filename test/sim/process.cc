#include "test/sim/process.h"

#include "ucp/rma/key.h"
#include "ucp/wireup/address.h"

namespace sim {

Process::Process(size_t host, const Blueprint& blueprint) : region(blueprint.region_size), host_(host) {
  ucp_params_t params{};
  params.field_mask = UCP_PARAM_FIELD_FEATURES | UCP_PARAM_FIELD_NAME;
  params.features = UCP_FEATURE_TAG | UCP_FEATURE_AM | UCP_FEATURE_STREAM | UCP_FEATURE_RMA | UCP_FEATURE_AMO64;
  params.name = "simulated";
  ucs::Settings settings;
  settings.transports = {.negated = false, .names = {"self"}};
  settings.peer_timeout = kPeerTimeout;
  settings.max_unexpected = blueprint.budget;
  context_ = &ucp::Context::create(params, settings, UCP_API_MINOR);
  auto& components = const_cast<std::vector<uct::Selected>&>(context_->components());
  for (const Medium medium : blueprint.media) components.push_back({&component_for(medium), {std::to_string(host)}});

  ucp_worker_params_t named{};
  named.field_mask = UCP_WORKER_PARAM_FIELD_NAME;
  named.name = params.name;
  worker_ = new ucp::Worker(*context_, named);
  address = ucp::pack_address(*worker_, false);

  ucp_mem_map_params_t mapping{};
  mapping.field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS | UCP_MEM_MAP_PARAM_FIELD_LENGTH;
  mapping.address = region.data();
  mapping.length = region.size();
  ucp::Region& mapped = context_->regions().map(mapping);
  memory_ = &mapped;
  packed_key = ucp::pack_key(mapped);
}

Process::~Process() {
  if (starved) tally("processes short of memory");
  ucp_mem_unmap(context_, memory_);
  ucp_cleanup(context_);
}

Op& Process::prepare(const char* what, size_t size, Payload::Layout layout) {
  Op& op = ops_.emplace_back(*this, what);
  op.number = ops_.size();
  op.payload.allocate(size, layout);
  return op;
}

void Process::post(Op& op, ucp::Request::Style style, const Call& call) {
  ucp_request_param_t param{};
  param.op_attr_mask = UCP_OP_ATTR_FIELD_USER_DATA | UCP_OP_ATTR_FIELD_DATATYPE | UCP_OP_ATTR_FIELD_FLAGS;
  if (!op.polled) param.op_attr_mask |= UCP_OP_ATTR_FIELD_CALLBACK | (one_in(6) ? UCP_OP_ATTR_FLAG_NO_IMM_CMPL : 0);
  param.user_data = &op;
  param.datatype = op.payload.datatype();
  if (style == ucp::Request::Style::kSend) {
    param.cb.send = [](void* request, ucs_status_t status, void* posted) {
      on_callback(request, status, *static_cast<Op*>(posted));
    };
  } else if (style == ucp::Request::Style::kTagReceive) {
    param.op_attr_mask |= UCP_OP_ATTR_FIELD_RECV_INFO;
    param.recv_info.tag_info = &op.info;
    param.cb.recv = [](void* request, ucs_status_t status, const ucp_tag_recv_info_t* info, void* posted) {
      static_cast<Op*>(posted)->info = *info;
      on_callback(request, status, *static_cast<Op*>(posted));
    };
  } else {
    param.op_attr_mask |= UCP_OP_ATTR_FIELD_RECV_INFO;
    param.recv_info.length = &op.info.length;
    param.cb.recv_stream = [](void* request, ucs_status_t status, size_t length, void* posted) {
      static_cast<Op*>(posted)->info.length = length;
      on_callback(request, status, *static_cast<Op*>(posted));
    };
  }
  trace("host {} posts {} {} of {} bytes", host_, op.what, op.number, op.payload.bytes().size());
  void* result = this->call([&] { return call(param); });
  if (!UCS_PTR_IS_PTR(result)) conclude(op, UCS_PTR_STATUS(result));
  op.posting = false;
  if (op.is_over()) return;
  op.request = result;
  pending_.push_back(&op);
}

void Process::on_callback(void* request, ucs_status_t status, Op& op) {
  const Running ours;
  conclude(op, status);
  if (!op.released) ucp_request_free(request);
  if (op.process.alive_) op.process.in_callback();
}

void Process::conclude(Op& op, ucs_status_t status) {
  trace("host {} completes {} {}: {}", op.process.host_, op.what, op.number, static_cast<int>(status));
  require(!op.is_over(), "{} {} completed twice", op.what, op.number);
  require(status != UCS_INPROGRESS, "{} {} completed as in progress", op.what, op.number);
  op.status = status;
  op.outlived_its_user = !op.process.alive_;
  op.request = nullptr;
  std::erase(op.process.pending_, &op);
  if (op.then) op.then(op);
  op.payload.reclaim();
}

void Process::abandon_one() {
  Op* op = pending_.empty() ? nullptr : pending_[below(pending_.size())];
  if (op == nullptr || op->request == nullptr) return;
  op->cancelled = true;
  op->released = !op->polled && one_in(3);
  trace("host {} {} {} {}", host_, op->released ? "releases" : "cancels", op->what, op->number);
  call([&] {
    op->released ? ucp_request_release(std::exchange(op->request, nullptr)) : ucp_request_cancel(worker_, op->request);
  });
}

const Op* Process::unfinished() const {
  const auto found = std::ranges::find(pending_, false, &Op::is_open_ended);
  return found != pending_.end() ? *found : nullptr;
}

unsigned Process::progress() {
  if (has_expired_timer(worker_->reactor().poller().fd())) worker_->reactor().keep_polling(0);
  const unsigned events = call([&] { return ucp_worker_progress(worker_); });
  const auto is_ready = [](Op* op) { return op->polled && ucp_request_check_status(op->request) != UCS_INPROGRESS; };
  for (auto ready = pending_.begin(); (ready = std::ranges::find_if(pending_, is_ready)) != pending_.end();) {
    Op& op = **ready;
    void* request = op.request;
    conclude(op, ucp_tag_recv_request_test(request, &op.info));
    ucp_request_free(request);
  }
  return events;
}

void Process::destroy() {
  trace("host {} destroys its worker", host_);
  alive_ = false;
  for (Op* op : pending_) {
    if (op->polled) ucp_request_free(op->request);
  }
  call([&] { ucp_worker_destroy(std::exchange(worker_, nullptr)); });
  if (!machine().crashed()) machine().life = Machine::Life::kExited;
  for (Op* op : pending_) {
    require(op->unmatched_is_dropped, "{} {} outlived its worker", op->what, op->number);
    op->payload.reclaim();
  }
  pending_.clear();
}

}  // namespace sim
