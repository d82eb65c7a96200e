#include "core/scripted.h"

#include "ucp/wireup/address.h"

namespace unit_test {
namespace {

ucs_status_t next_answer(std::deque<ucs_status_t>& answers) {
  if (answers.empty()) return UCS_OK;
  const ucs_status_t answer = answers.front();
  answers.pop_front();
  return answer;
}

}  // namespace

class ScriptedLane final : public uct::Lane {
 public:
  ScriptedLane(const uct::LaneTraits& traits, Scripted& test)
      : Lane(traits), test_(test), script_(test.scripts.emplace_back()) {
    script_.lane = this;
  }

  ~ScriptedLane() override {
    EXPECT_FALSE(test_.inside_transport) << "destroyed during a callback";
    EXPECT_FALSE(script_.flushes.empty()) << "destroyed without a discard";
    script_.lane = nullptr;
  }

  bool send(uct::Kind kind, uint64_t word, ucs::Bytes payload) override {
    if (reserve(payload.size()) == nullptr) return false;
    ucs::copy(reserved_.data(), payload);
    commit(kind, word, payload.size());
    return true;
  }

  std::byte* reserve(size_t size) override {
    EXPECT_LE(size, traits().max_record);
    return script_.room != 0 ? reserved_.data() : nullptr;
  }

  void commit(uct::Kind kind, uint64_t word, size_t size) override {
    --script_.room;
    script_.records.push_back({kind, word, Data(reserved_.data(), reserved_.data() + size)});
  }

  ucs_status_t flush(uct::FlushMode mode, uct::Completion& completion) override {
    script_.flushes.push_back(mode);
    const ucs_status_t answer = next_answer(script_.flush_answers);
    if (mode == uct::FlushMode::kCancel && answer != UCS_ERR_NO_RESOURCE) {
      script_.cancelled = script_.in_progress.size();
      script_.room = 0;
    }
    if (answer == UCS_INPROGRESS) script_.in_progress.push_back(&completion);
    if (answer == UCS_INPROGRESS && script_.completes_inside_flush) script_.complete();
    return answer;
  }

  bool flushed() const override { return script_.flushed; }

  ucs_status_t pending_add(uct::Pending& pending) override {
    const ucs_status_t answer = next_answer(script_.pending_answers);
    if (answer == UCS_OK) enqueue(pending);
    return answer;
  }

  using Lane::announce_room;
  using Lane::owner;

 private:
  Scripted& test_;
  Script& script_;
  std::array<std::byte, uct::kLeastMaxRecord> reserved_;
};

void Script::deliver(uct::Kind kind, uint64_t word, ucs::Bytes payload) const {
  ASSERT_NE(lane, nullptr);
  lane->owner().on_record(kind, word, payload);
}

void Script::complete(ucs_status_t status) {
  ASSERT_TRUE(lane != nullptr && !in_progress.empty());
  uct::Completion* completion = in_progress.front();
  in_progress.pop_front();
  if (cancelled != 0) --cancelled;
  completion->on_complete(status);
}

void Script::make_room(size_t records_more) {
  ASSERT_NE(lane, nullptr);
  room = records_more;
  lane->announce_room();
}

void Script::fail(ucs_status_t status) {
  ASSERT_NE(lane, nullptr);
  room = 0;
  lane->owner().on_failure(status, "the script says so");
}

namespace {

class ScriptedTransport final : public uct::Transport {
 public:
  ScriptedTransport(const char* name, Scripted& test)
      : traits_{name, "none", uct::kLeastMaxRecord, uct::kLeastMaxRecord, 4096, true, true, 1, 1}, test_(test) {
    set_active(true);
  }

  const uct::LaneTraits& traits() const override { return traits_; }
  std::vector<std::byte> address() const override { return {}; }
  std::string obstacle(uint64_t /*peer*/, ucs::Bytes /*address*/) const override { return {}; }
  std::unique_ptr<uct::Lane> connect(uct::WorkerId /*peer*/, uint64_t /*pair*/, ucs::Bytes /*address*/) override {
    return std::make_unique<ScriptedLane>(traits_, test_);
  }
  bool arm() override { return false; }

  unsigned progress() override {
    test_.inside_transport = true;
    for (size_t index = 0; index < test_.scripts.size(); ++index) {  // A callback may make more lanes.
      Script& script = test_.scripts[index];
      if (script.lane == nullptr) continue;
      while (script.cancelled != 0) script.complete(UCS_ERR_CANCELED);
      if (script.completes_by_itself && !script.in_progress.empty()) script.complete();
    }
    if (const auto action = std::exchange(test_.next_action, {})) action();
    test_.inside_transport = false;
    return 0;
  }

 private:
  uct::LaneTraits traits_;
  Scripted& test_;
};

ucp::Context& make_context() {
  ucp_params_t params{};
  params.field_mask = UCP_PARAM_FIELD_FEATURES;
  params.features = UCP_FEATURE_TAG | UCP_FEATURE_AM | UCP_FEATURE_STREAM | UCP_FEATURE_RMA | UCP_FEATURE_AMO64;
  ucs::Settings settings;
  settings.transports = {.negated = false, .names = {"self"}};
  settings.peer_timeout = std::chrono::milliseconds(20);
  return ucp::Context::create(params, settings, UCP_API_MINOR);
}

void conclude(Op& op, ucs_status_t status) {
  static unsigned completions = 0;
  EXPECT_EQ(op.order, 0U) << "completed twice";
  op.order = ++completions;
  op.status = status;
  if (op.then) op.then();
}

void on_done(void* request, ucs_status_t status, void* op) {
  conclude(*static_cast<Op*>(op), status);
  ucp_request_free(request);
}

}  // namespace

Scripted::Scripted() : context_(make_context()) {
  peers_address_ = ucp::pack_address(*make_worker(), false);
  worker = make_worker();
}

Scripted::~Scripted() {
  for (Script& script : scripts) script.completes_by_itself = true;
  worker.reset();
  context_.release();
  EXPECT_EQ(std::ranges::count(scripts, nullptr, &Script::lane), std::ssize(scripts)) << "a lane is left";
  EXPECT_EQ(std::ranges::count(ops_, 0U, &Op::order), 0) << "a request never completed";
}

std::unique_ptr<ucp::Worker> Scripted::make_worker() {
  auto made = std::make_unique<ucp::Worker>(context_, ucp_worker_params_t{});
  for (const char* name : {"first", "second", "third"}) {
    made->add_transport(std::make_unique<ScriptedTransport>(name, *this));
  }
  return made;
}

Peer& Scripted::connect(ucp_err_handling_mode_t mode) {
  Peer& peer = peers_.emplace_back();
  ucp_ep_params_t params{};
  params.field_mask =
      UCP_EP_PARAM_FIELD_REMOTE_ADDRESS | UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE | UCP_EP_PARAM_FIELD_ERR_HANDLER;
  params.address = reinterpret_cast<const ucp_address_t*>(peers_address_.data());
  params.err_mode = mode;
  params.err_handler.arg = &peer;
  params.err_handler.cb = [](void* argument, ucp_ep_h /*handle*/, ucs_status_t status) {
    Peer& failed = *static_cast<Peer*>(argument);
    failed.errors.push_back(status);
    if (failed.on_error) failed.on_error();
  };
  EXPECT_EQ(ucp_ep_create(worker.get(), &params, &peer.handle), UCS_OK);
  EXPECT_EQ(ucp::Endpoint::of(peer.handle).connect(), UCS_OK);
  peer.script = &scripts.back();
  return peer;
}

Op& Scripted::post(ucp_request_param_t param, const std::function<void*(const ucp_request_param_t*)>& call) {
  Op& op = ops_.emplace_back();
  param.op_attr_mask |= UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA | UCP_OP_ATTR_FIELD_FLAGS;
  if (param.cb.send == nullptr) param.cb.send = on_done;
  param.user_data = &op;
  void* result = call(&param);
  if (!UCS_PTR_IS_PTR(result)) conclude(op, UCS_PTR_STATUS(result));
  return op;
}

Op& Scripted::send(Peer& peer, ucp_tag_t tag, size_t size) {
  return post({}, [&](auto* param) { return ucp_tag_send_nbx(peer.handle, buffer.data(), size, tag, param); });
}

Op& Scripted::push(Peer& peer, size_t size) {
  ucp_request_param_t eager{};
  eager.flags = UCP_AM_SEND_FLAG_EAGER;
  return post(eager,
              [&](auto* param) { return ucp_am_send_nbx(peer.handle, 0, nullptr, 0, buffer.data(), size, param); });
}

Op& Scripted::receive(ucp_tag_t tag) {
  ucp_request_param_t with_info{};
  with_info.cb.recv = [](void* request, ucs_status_t status, const ucp_tag_recv_info_t* /*info*/, void* op) {
    on_done(request, status, op);
  };
  return post(with_info, [&](auto* param) {
    return ucp_tag_recv_nbx(worker.get(), buffer.data(), buffer.size(), tag, UINT64_MAX, param);
  });
}

Op& Scripted::read_stream(Peer& peer, size_t size) {
  ucp_request_param_t whole{};
  whole.flags = UCP_STREAM_RECV_FLAG_WAITALL;
  whole.cb.recv_stream = [](void* request, ucs_status_t status, size_t /*length*/, void* op) {
    on_done(request, status, op);
  };
  return post(whole, [&](auto* param) { return ucp_stream_recv_nbx(peer.handle, buffer.data(), size, &size, param); });
}

Op& Scripted::flush(Peer& peer) {
  return post({}, [&](auto* param) { return ucp_ep_flush_nbx(peer.handle, param); });
}

Op& Scripted::flush_worker() {
  return post({}, [&](auto* param) { return ucp_worker_flush_nbx(worker.get(), param); });
}

Op& Scripted::close(Peer& peer, uint32_t flags) {
  ucp_request_param_t how{};
  how.flags = flags;
  return post(how, [&](auto* param) { return ucp_ep_close_nbx(peer.handle, param); });
}

void Scripted::play(std::function<void()> action) {
  next_action = std::move(action);
  settle();
}

void Scripted::settle() {
  for (int i = 0; i < 12; ++i) progress();
}

void Scripted::expect_nothing_left() {
  settle();
  EXPECT_EQ(worker->discards().count(), 0U);
  EXPECT_EQ(worker->endpoints().size(), 0U);
  EXPECT_EQ(worker->requests().in_use(), 0U);
  for (const Script& script : scripts) EXPECT_EQ(script.lane, nullptr);
}

}  // namespace unit_test
