#include "uct/self/self.h"

#include <map>

#include "ucs/sys/mapping.h"
#include "uct/ring.h"
#include "uct/transport.h"

namespace uct::self {
namespace {

constexpr LaneTraits kTraits{.transport = "self",
                             .device = "memory",
                             .max_record = Ring::kMaxPayload,
                             .max_bulk = Ring::kMaxPayload,
                             .eager_limit = size_t{32} << 10,
                             .same_host = true,
                             .reads = true,
                             .latency = 20e-9,
                             .bandwidth = 15e9};

class SelfLane;

// One direction of a lane.
struct Pipe {
  ucs::Mapping memory{nullptr, sizeof(Ring), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS};
  SelfLane* reader = nullptr;
  SelfLane* writer = nullptr;  // Null once the writer has cancelled or gone.
};

class SelfTransport final : public Transport {
 public:
  explicit SelfTransport(Host& host) : host_(host) {}

  const LaneTraits& traits() const override { return kTraits; }
  std::vector<std::byte> address() const override { return {}; }
  std::string obstacle(uint64_t peer, ucs::Bytes /*address*/) const override {
    return peer == host_.id().uid ? "" : "the peer is another worker";
  }
  std::unique_ptr<Lane> connect(WorkerId peer, uint64_t pair, ucs::Bytes address) override;
  unsigned progress() override;
  bool arm() override { return !active(); }

  void schedule(SelfLane* lane);

 private:
  Host& host_;
  ucs::List<SelfLane> busy_;
  std::map<uint64_t, std::unique_ptr<Lane>> far_ends_;  // By pair number, until progress hands them to the host.
};

class SelfLane final : public Lane, public ucs::Link<> {
 public:
  SelfLane(SelfTransport& transport, std::shared_ptr<Pipe> out, std::shared_ptr<Pipe> in)
      : Lane(kTraits),
        transport_(transport),
        out_(std::move(out)),
        in_(std::move(in)),
        writer_(*out_->memory.get<Ring>()),
        reader_(*in_->memory.get<Ring>()) {
    out_->writer = in_->reader = this;
    writer_.set_open(true);
  }

  ~SelfLane() override {
    out_->writer = in_->reader = nullptr;
    transport_.schedule(out_->reader);
  }

  bool send(Kind kind, uint64_t word, ucs::Bytes payload) override {
    std::byte* room = reserve(payload.size());
    if (room == nullptr) return false;
    ucs::copy(room, payload);
    commit(kind, word, payload.size());
    return true;
  }

  std::byte* reserve(size_t size) override {
    reserved_ = size;
    return writer_.has_room(size) ? writer_.payload(size) : nullptr;
  }

  void commit(Kind kind, uint64_t word, size_t size) override {
    writer_.commit(kind, 0, word, size, reserved_);
    transport_.schedule(out_->reader);
  }

  ucs_status_t read(std::span<std::byte> to, uint64_t from) override {
    if (in_->writer == nullptr) return UCS_ERR_CONNECTION_RESET;
    std::memmove(to.data(), reinterpret_cast<const void*>(from), to.size());
    return UCS_OK;
  }

  ucs_status_t flush(FlushMode mode, Completion& /*completion*/) override {
    if (mode == FlushMode::kCancel) stop();
    return UCS_OK;
  }

  ucs_status_t pending_add(Pending& pending) override {
    if (writer_.has_room(Ring::kMaxPayload)) return UCS_ERR_BUSY;
    enqueue(pending);
    return UCS_OK;
  }

  unsigned poll() {
    unsigned events = 0;
    // What the callbacks send waits for the next call.
    const SelfLane* writer = in_->writer;
    const uint64_t end = writer != nullptr ? writer->writer_.position() : UINT64_MAX;
    for (; !stopped_ && reader_.position() < end && reader_.peek().kind() != 0; ++events) {
      reader_.deliver(reader_.peek(), owner());
    }
    if (reader_.return_space()) transport_.schedule(in_->writer);
    if (stopped_) return events;
    if (out_->reader == nullptr) {
      stop();
      owner().on_failure(UCS_ERR_CONNECTION_RESET, "the other end was closed");
      return events + 1;
    }
    if (has_pending() && writer_.has_room(Ring::kMaxPayload)) {
      announce_room();
      ++events;
    }
    return events;
  }

 private:
  void stop() {
    stopped_ = true;
    out_->writer = nullptr;
    writer_.set_open(false);
  }

  SelfTransport& transport_;
  std::shared_ptr<Pipe> out_, in_;
  RingWriter writer_;
  RingReader reader_;
  size_t reserved_ = 0;
  bool stopped_ = false;
};

std::unique_ptr<Lane> SelfTransport::connect(WorkerId /*peer*/, uint64_t pair, ucs::Bytes /*address*/) {
  if (auto waiting = far_ends_.extract(pair)) return std::move(waiting.mapped());
  const auto out = std::make_shared<Pipe>();
  if ((pair & kTwoEnded) == 0) return std::make_unique<SelfLane>(*this, out, out);
  const auto in = std::make_shared<Pipe>();
  auto near_end = std::make_unique<SelfLane>(*this, out, in);
  auto far_end = std::make_unique<SelfLane>(*this, in, out);
  schedule(far_end.get());
  far_ends_[pair ^ 1] = std::move(far_end);
  return near_end;
}

void SelfTransport::schedule(SelfLane* lane) {
  if (lane == nullptr || lane->is_linked()) return;
  busy_.push_back(*lane);
  set_active(true);
  host_.rouse();
}

unsigned SelfTransport::progress() {
  unsigned events = 0;
  for (; !far_ends_.empty(); ++events) {
    auto far_end = far_ends_.extract(far_ends_.begin());
    host_.adopt(std::move(far_end.mapped()), {host_.id().uid, far_end.key()});
  }
  ucs::List<SelfLane> due;
  due.swap(busy_);
  set_active(false);
  ucs::drain(due, [&](SelfLane& lane) { events += lane.poll(); });
  return events;
}

}  // namespace

const Component& component() {
  static const Component instance{
      .name = kTraits.transport,
      .aliases = {},
      .parts = {},
      .devices = [](const ucs::Settings& settings) { return device_if_allowed(kTraits.device, settings.self_devices); },
      .open = [](Host& host, const std::vector<std::string>& /*devices*/) -> std::unique_ptr<Transport> {
        return std::make_unique<SelfTransport>(host);
      }};
  return instance;
}

}  // namespace uct::self
