// Wire records into a real endpoint, mixed with its user's operations so that there is something to answer.
// Every buffer is freed as its request completes, and at the end all must have completed, each once.
#include <deque>

#include "target.h"
#include "ucp/core/worker.h"
#include "ucp/failover/failover.h"
#include "ucp/rma/key.h"
#include "ucp/wireup/route.h"
#include "uct/record_reader.h"

namespace fuzz {
namespace {

namespace wire = ucp::wire;

constexpr size_t kRegionSize = 4096;

// Lacks ten records' worth of what it sent.
class OpenRemains final : public uct::Remains {
 public:
  uct::Intake received() const override { return {}; }
  Data unreceived(uct::Intake peers) const override {
    wire::expect(peers.bytes <= kHeld);
    return Data(kHeld - peers.bytes);
  }
  void resume(ucs::Bytes bytes, uct::LaneOwner& owner) override { wire::expect(reader_.read(bytes, &owner)); }

 private:
  static constexpr size_t kHeld = 10 * uct::kLeastMaxRecord;

  uct::RecordReader reader_{uct::kLeastMaxRecord, 20'000};
};

// Takes whatever is sent while it has room, and reads zeros from any address of the peer's but a multiple of three.
class OpenLane final : public uct::Lane {
 public:
  OpenLane(const uct::LaneTraits& traits, OpenLane*& handle, uint64_t identity)
      : Lane(traits), handle_(handle), identity_(identity) {
    handle_ = this;
  }
  ~OpenLane() override {
    if (handle_ == this) handle_ = nullptr;
  }

  bool send(uct::Kind /*kind*/, uint64_t /*word*/, ucs::Bytes payload) override {
    touch(payload);
    return reserve(0) != nullptr;
  }
  std::byte* reserve(size_t size) override {
    require(size <= traits().max_record, "a record fits the lane");
    reserved_ = Data(size + 1);
    return has_room && !cancelled ? &reserved_[1] : nullptr;
  }
  void commit(uct::Kind /*kind*/, uint64_t /*word*/, size_t size) override {
    require(size < reserved_.size(), "a record fits its reservation");
  }
  ucs_status_t read(std::span<std::byte> to, uint64_t from) override {
    if (!traits().reads || from % 3 == 0) return from % 2 == 0 ? UCS_ERR_UNSUPPORTED : UCS_ERR_CONNECTION_RESET;
    std::memset(to.data(), 0, to.size());
    return UCS_OK;
  }
  bool drained() override { return true; }
  ucs_status_t flush(uct::FlushMode mode, uct::Completion& /*completion*/) override {
    cancelled = cancelled || mode == uct::FlushMode::kCancel;
    return UCS_OK;
  }
  ucs_status_t pending_add(uct::Pending& pending) override {
    enqueue(pending);
    return UCS_OK;
  }

  uint64_t identity() const override { return identity_; }
  std::unique_ptr<uct::Remains> salvage() override { return broken ? std::make_unique<OpenRemains>() : nullptr; }

  using Lane::announce_room;
  using Lane::owner;
  bool has_room = true;
  bool cancelled = false;
  bool broken = false;

 private:
  OpenLane*& handle_;
  uint64_t identity_;
  Data reserved_;
};

// Runs one event from the worker's progress, where a lane may call back.
class Stage final : public uct::Transport {
 public:
  explicit Stage(bool reads)
      : traits_{"fuzz", "none", uct::kLeastMaxRecord, 20'000, 64, reads, reads, 1, 1, false, true} {
    set_active(true);
  }
  const uct::LaneTraits& traits() const override { return traits_; }
  Data address() const override { return {}; }
  std::string obstacle(uint64_t /*peer*/, ucs::Bytes /*address*/) const override { return "it is only a stage"; }
  std::unique_ptr<uct::Lane> connect(uct::WorkerId /*peer*/, uint64_t /*pair*/, ucs::Bytes /*address*/) override {
    throw ucs::Error(UCS_ERR_UNREACHABLE, "it is only a stage");
  }
  unsigned progress() override {
    if (event && lane != nullptr && !lane->cancelled) event(*lane);
    event = nullptr;
    return 1;
  }
  bool arm() override { return true; }

  OpenLane* lane = nullptr;
  std::function<void(OpenLane&)> event;

 private:
  uct::LaneTraits traits_;
};

enum class Act : uint8_t {
  kRecord,
  kToggleRoom,
  kFail,
  kSend,
  kSendSync,
  kReceive,
  kSendAm,
  kFetchAm,
  kSendStream,
  kReceiveStream,
  kPut,
  kGet,
  kAtomic,
  kFlush,
  kCancel,
  kClose,
  kBreak,
  kCount
};

class Session : ucs::Pinned {
 public:
  // The worker with the lower id leads a failover.
  explicit Session(uint8_t style) : peer_(style / 2 % 2 != 0 ? UINT64_MAX : 1) {
    ucp::Worker& worker = ucp::Worker::of(worker_);
    auto stage = std::make_unique<Stage>(style % 2 != 0);
    stage_ = stage.get();
    worker.add_transport(std::move(stage));
    ucp::Endpoint& endpoint = worker.endpoints().next_to(peer_, false);
    endpoint.attach(std::make_unique<OpenLane>(stage_->traits(), stage_->lane, ++lanes_));
    const auto on_error = [](void* self, ucp_ep_h /*ep*/, ucs_status_t /*status*/) {
      require(!std::exchange(static_cast<Session*>(self)->failed_, true), "the error handler runs once");
    };
    endpoint.claim({{on_error, this}, true, {}}, nullptr);
    ep_ = &endpoint;

    ucp_mem_map_params_t params{};
    params.field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS | UCP_MEM_MAP_PARAM_FIELD_LENGTH;
    params.address = memory_.data();
    params.length = memory_.size();
    region_ = &worker.context().regions().map(params);
    key_.emplace(ucp::pack_key(*region_).data(), false);
    for (const unsigned id : {0, 1}) {
      const ucp_am_handler_param_t handler{UCP_AM_HANDLER_PARAM_FIELD_ID | UCP_AM_HANDLER_PARAM_FIELD_FLAGS |
                                               UCP_AM_HANDLER_PARAM_FIELD_CB | UCP_AM_HANDLER_PARAM_FIELD_ARG,
                                           id, id == 0 ? 0U : UCP_AM_FLAG_PERSISTENT_DATA, on_am, this};
      ucp_worker_set_am_recv_handler(worker_, &handler);
    }
  }

  ~Session() {
    if (ep_ != nullptr) ucp_ep_close_nb(ep_, UCP_EP_CLOSE_MODE_FORCE);
    happen([](OpenLane& lane) { lane.owner().on_failure(UCS_ERR_CONNECTION_RESET, "the input is over"); });
    for (size_t index = 0; index < calls_.size(); ++index) cancel(index);
    for (int i = 0; i < 4; ++i) ucp_worker_progress(worker_);
    const auto expect_done = [this] {
      for (const Call& call : calls_) require(call.done, "every request completes");
    };
    // A failover that is waiting for its peer ends only by the clock, or with the worker.
    if (lanes_ == 1) expect_done();
    for (void* data : held_) ucp_am_data_release(worker_, data);
    ucp::Worker::of(worker_).context().regions().unmap(*region_);
    ucp_worker_destroy(worker_);
    expect_done();
  }

  void perform(ucs::Bytes& input) {
    const auto act = static_cast<Act>(next<uint8_t>(input) % static_cast<uint8_t>(Act::kCount));
    if (act == Act::kRecord) return deliver(input);
    const auto size = next<uint16_t>(input);
    if (act == Act::kToggleRoom)
      return happen([](OpenLane& lane) { (lane.has_room = !lane.has_room) ? lane.announce_room() : void(); });
    if (act == Act::kFail)
      return happen([](OpenLane& lane) { lane.owner().on_failure(UCS_ERR_CONNECTION_RESET, "it is gone"); });
    if (act == Act::kBreak) return happen([this](OpenLane& lane) { replace(lane); });
    if (act == Act::kCancel) return cancel(size);
    if (act == Act::kFetchAm ? held_.empty() : ep_ == nullptr && act != Act::kReceive) return;

    Call& call = calls_.emplace_back(Call{Data(act == Act::kAtomic ? 8 : size)});
    ucp_request_param_t param{};
    param.op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA;
    param.user_data = &call;
    call.request = post(act, call.buffer, param);
    if (!UCS_PTR_IS_PTR(call.request)) call.end();
    ucp_worker_progress(worker_);
  }

 private:
  struct Call {
    void end() {
      require(!std::exchange(done, true), "a request completes once");
      buffer = Data();
    }

    Data buffer;
    void* request = nullptr;
    bool done = false;
  };

  template <typename... Details>
  static void on_complete(void* request, ucs_status_t /*status*/, Details... /*details*/, void* call) {
    static_cast<Call*>(call)->end();
    ucp_request_free(request);
  }

  static ucs_status_t on_am(void* self, const void* header, size_t header_length, void* data, size_t length,
                            const ucp_am_recv_param_t* param) {
    touch(ucs::bytes_at(header, header_length));
    if ((param->recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV) == 0) touch(ucs::bytes_at(data, length));
    if ((param->recv_attr & (UCP_AM_RECV_ATTR_FLAG_RNDV | UCP_AM_RECV_ATTR_FLAG_DATA)) == 0 || length == 0)
      return UCS_OK;
    static_cast<Session*>(self)->held_.push_back(data);
    return UCS_INPROGRESS;
  }

  ucs_status_ptr_t post(Act act, Data& buffer, ucp_request_param_t& param) {
    void* const data = buffer.data();
    const size_t size = buffer.size();
    const uint64_t far = key_->extent().base;
    size_t length = 0;
    param.cb.send = on_complete<>;
    switch (act) {
      case Act::kSend:
        return ucp_tag_send_nbx(ep_, data, size, 1, &param);
      case Act::kSendSync:
        return ucp_tag_send_sync_nbx(ep_, data, size, 1, &param);
      case Act::kReceive:
        param.cb.recv = on_complete<const ucp_tag_recv_info_t*>;
        return ucp_tag_recv_nbx(worker_, data, size, 1, size % 2, &param);
      case Act::kSendAm:
        return ucp_am_send_nbx(ep_, 1, nullptr, 0, data, size, &param);
      case Act::kFetchAm: {
        void* descriptor = held_.front();
        held_.pop_front();
        param.cb.recv_am = on_complete<size_t>;
        return ucp_am_recv_data_nbx(worker_, descriptor, data, size, &param);
      }
      case Act::kSendStream:
        return ucp_stream_send_nbx(ep_, data, size, &param);
      case Act::kReceiveStream:
        param.cb.recv_stream = on_complete<size_t>;
        return ucp_stream_recv_nbx(ep_, data, size, &length, &param);
      case Act::kPut:
        return ucp_put_nbx(ep_, data, size, far, &*key_, &param);
      case Act::kGet:
        return ucp_get_nbx(ep_, data, size, far, &*key_, &param);
      case Act::kAtomic:
        param.op_attr_mask |= UCP_OP_ATTR_FIELD_DATATYPE | UCP_OP_ATTR_FIELD_REPLY_BUFFER;
        param.datatype = ucp_dt_make_contig(size);
        param.reply_buffer = data;
        return ucp_atomic_op_nbx(ep_, UCP_ATOMIC_OP_ADD, &far, 1, far, &*key_, &param);
      case Act::kFlush:
        return size % 2 == 0 ? ucp_ep_flush_nbx(ep_, &param) : ucp_worker_flush_nbx(worker_, &param);
      default:
        param.op_attr_mask |= UCP_OP_ATTR_FIELD_FLAGS;
        param.flags = size % 2 == 0 ? 0 : UCP_EP_CLOSE_FLAG_FORCE;
        return ucp_ep_close_nbx(std::exchange(ep_, nullptr), &param);
    }
  }

  void cancel(size_t index) {
    if (index < calls_.size() && !calls_[index].done) ucp_request_cancel(worker_, calls_[index].request);
  }

  // Its path breaks, and the peer calls on another.
  void replace(OpenLane& lane) {
    lane.broken = true;
    lane.owner().on_failure(UCS_ERR_ENDPOINT_TIMEOUT, "its path broke");
    ucp::Worker::of(worker_).adopt(std::make_unique<OpenLane>(stage_->traits(), stage_->lane, ++lanes_),
                                   {peer_, ucp::Failovers::new_pair()});
  }

  // The token and address of an access are given relative to the real region's.
  void deliver(ucs::Bytes& input) {
    const auto kind = next<uint8_t>(input);
    auto word = next<uint64_t>(input);
    const ucs::Bytes bytes = cut(input, next<uint8_t>(input));
    Data payload(bytes.begin(), bytes.end());
    if (((kind >= wire::kPut && kind <= wire::kAtomic) || kind == wire::kWrite) && payload.size() >= sizeof word) {
      word ^= key_->token();
      ucs::store(payload.data(), ucs::load<uint64_t>(payload.data()) + key_->extent().base);
    }
    happen([&](OpenLane& lane) {
      touch(lane.owner().landing(word));
      lane.owner().end_landing();
      lane.owner().on_record(kind, word, payload);
    });
  }

  void happen(std::function<void(OpenLane&)> event) {
    stage_->event = std::move(event);
    ucp_worker_progress(worker_);
  }

  static ucp_context_h context() {
    static ucp_context_h only = make_context("self", "2k");
    return only;
  }

  ucp_worker_h worker_ = make_worker(context());
  uint64_t peer_;
  uint64_t lanes_ = 0;
  Stage* stage_;
  ucp_ep_h ep_;
  Data memory_{kRegionSize};
  ucp::Region* region_;
  std::optional<ucp::RemoteKey> key_;
  std::deque<Call> calls_;
  std::deque<void*> held_;
  bool failed_ = false;
};

std::vector<Data> conversations() {
  const auto record = [](uct::Kind kind, auto word, const auto&... parts) {
    const Data payload = join(parts...);
    return join(Act::kRecord, kind, std::bit_cast<uint64_t>(word), static_cast<uint8_t>(payload.size()), payload);
  };
  const auto user = [](Act act, uint16_t size) { return join(act, size); };
  constexpr uint64_t kZero = 0, kOne = 1;
  constexpr wire::Status kOk = UCS_OK;
  constexpr wire::AmWord kAm{1, 1, 4};
  const wire::Offer offer{100, 7, 4096, 0}, unreadable{100, 8, 0, wire::Offer::kPieces},
      pushed{100, 0, 0, wire::Offer::kPush};
  const Data body(100), header(4);
  constexpr wire::Standing kStanding{{1}, {0}};
  const Data handover =
      join(user(Act::kBreak, 0), record(wire::kResume, kZero, kStanding), record(wire::kStanding, kOne, kStanding),
           record(wire::kRemains, kZero, uct::RecordHeader{wire::kTag, 100, 1}, body));
  const std::vector<Data> scripts{
      join(user(Act::kReceive, 100), user(Act::kPut, 8), user(Act::kFlush, 0), handover,
           record(wire::kCaughtUp, kZero, kOk), record(wire::kAnswer, kZero, kOk)),
      join(user(Act::kSend, 30'000), handover, user(Act::kBreak, 0),
           record(wire::kResume, kZero, wire::Standing{{2}, {0}}), user(Act::kClose, 0)),
      join(record(wire::kTag, kOne, body), user(Act::kReceive, 100), user(Act::kReceive, 9),
           record(wire::kTagSync, kOne, kOne, body)),
      join(user(Act::kReceive, 100), record(wire::kTagOffer, kOne, offer), record(wire::kData, wire::kPulled, body)),
      join(record(wire::kTagOffer, kOne, unreadable), record(wire::kRetract, uint64_t{8}), user(Act::kReceive, 100),
           user(Act::kCancel, 0)),
      join(record(wire::kTagOffer, kOne, pushed), record(wire::kData, wire::kPushed, header),
           record(wire::kAbandon, wire::kPushed, wire::Status{UCS_ERR_CANCELED})),
      join(record(wire::kAm, kAm, body), record(wire::kAmOffer, kAm, unreadable, header), user(Act::kFetchAm, 100),
           user(Act::kFetchAm, 100), record(wire::kData, wire::kPulled, body)),
      join(record(wire::kStream, kZero, body), user(Act::kReceiveStream, 50), record(wire::kStreamOffer, kZero, offer),
           user(Act::kReceiveStream, 200)),
      join(user(Act::kSend, 30'000), user(Act::kToggleRoom, 0), record(wire::kPull, kOne, uint64_t{10}),
           record(wire::kDone, kOne, kOk), user(Act::kToggleRoom, 0)),
      join(record(wire::kThrottle, uint64_t{3}), user(Act::kSendAm, 8), user(Act::kSendStream, 8),
           record(wire::kThrottle, kZero), user(Act::kSendSync, 8), record(wire::kDone, kOne, kOk)),
      join(record(wire::kPut, kZero, kZero, body), record(wire::kGet, kZero, wire::Range{8, 4000}),
           record(wire::kPutFrom, kZero, wire::FarRange{{0, 100}, 4096}), record(wire::kWrite, kZero, kZero, body)),
      join(record(wire::kLongPut, kZero, wire::Range{8, 104}), record(wire::kData, wire::kStored, header),
           record(wire::kData, wire::kStored, body), user(Act::kPut, 30'000)),
      join(record(wire::kAtomic, kZero, wire::Atomic{8, 1, 2, UCP_ATOMIC_OP_CSWAP, 8, 1}), record(wire::kFlush, kZero),
           record(wire::kClosed, kZero, kOne)),
      join(user(Act::kGet, 100), user(Act::kAtomic, 0), record(wire::kData, wire::kGotten, body),
           record(wire::kAnswer, kOne, kOk)),
      join(user(Act::kPut, 100), user(Act::kFlush, 0), record(wire::kFault, kZero, wire::Status{UCS_ERR_INVALID_ADDR}),
           record(wire::kAnswer, kZero, kOk), user(Act::kClose, 0), user(Act::kFail, 0))};
  std::vector<Data> seeds;
  for (const Data& script : scripts) {
    for (const uint8_t style : {0, 1, 2}) seeds.push_back(join(style, script));
  }
  return seeds;
}

const Target kEndpoint("endpoint", conversations, [](ucs::Bytes input) {
  Session session(next<uint8_t>(input));
  while (!input.empty()) session.perform(input);
});

}  // namespace
}  // namespace fuzz
