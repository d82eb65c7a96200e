// Real shared-memory lanes and transports under the memory-model checker. Each model must pass as the code stands,
// and fail when any one of the orderings that it names is weakened.
#include <sys/socket.h>
#include <sys/uio.h>

#include "checker.h"
#include "test/stress/bare_host.h"
#include "uct/shm/transport.h"

namespace order {
namespace {

using enum std::memory_order;
using uct::Ring;
using uct::shm::Segment;

constexpr uct::Kind kKind = 2;
constexpr size_t kBySlot = 8, kByRing = 64;

// Stands for the sockets: whether a wake-up waits in one.
std::atomic<bool> wakeup_sent;

// Checks that records come whole and in order. Only the last word of a payload is used.
class Reader final : public uct::LaneOwner {
 public:
  uint64_t received = 0;
  bool takes_express = false;
  bool expects_order = true;

 private:
  void on_record(uct::Kind kind, uint64_t word, ucs::Bytes payload) override {
    check(kind == kKind && (word == received || !expects_order) &&
          ucs::load<uint64_t>(payload.last(8).data()) == ~word);
    ++received;
  }
  void on_express(uct::RingReader& ring) override {
    if (!takes_express) return;
    ring.take_any([this](uct::Kind kind, uint64_t word, ucs::Bytes payload) {
      on_record(kind, word, payload);
      return true;
    });
  }
  void on_failure(ucs_status_t /*status*/, std::string_view /*reason*/) override { check(false); }
};

struct Writer {
  bool send(size_t size) {
    std::byte* payload = lane->reserve(size);
    if (payload == nullptr) return false;
    ucs::store(payload + size - 8, ~sent);
    lane->commit(kKind, sent++, size);
    return true;
  }
  void send_express() {
    uct::RingWriter& ring = *lane->express();
    std::byte* payload = ring.express_payload(kByRing);
    check(payload != nullptr);
    ucs::store(payload + kByRing - 8, ~sent);
    ring.express_commit(payload, kKind, sent++, kByRing);
  }

  uct::Lane* lane = nullptr;
  uint64_t sent = 0;
};

struct Side {
  Side(uint64_t uid, bool may_sleep) : host(uct::shm::component(), reader, {.uid = uid, .may_sleep = may_sleep}) {}

  void progress(unsigned times = 1) const {
    while (times-- > 0) host.transport->progress();
  }
  // A worker's loop, for two rounds. True if it ends asleep.
  bool work_and_sleep() const {
    for (int round = 0; round < 2; ++round) {
      progress();
      if (host.transport->arm() && !wakeup_sent.exchange(false, acquire)) return true;
    }
    return false;
  }

  Reader reader;
  stress::BareHost host;
  Writer writer;
  Segment* segment = nullptr;
};

struct Ordering {
  const char* name;
  Weakening weakening;
};

template <typename T>
Ordering relaxing(const char* name, unsigned thread, Access access, const T& object) {
  return {name, {thread, access, &object, sizeof object}};
}
Ordering dropping_fence(const char* name, unsigned thread) { return {name, {thread, Access::kFence}}; }

enum : unsigned { kA, kB, kSecondOfA };
enum class Sleeper { kNone, kSideA, kSideB };

// Two workers with a lane between them, on which side A leads. Their threads are kA and kB.
class TwoSides : public Model {
 public:
  virtual std::vector<Ordering> orderings() const = 0;

 protected:
  explicit TwoSides(Sleeper sleeper = Sleeper::kNone)
      : a(ucs::random_word() >> 1, sleeper == Sleeper::kSideA), b(~a.host.id().uid, sleeper == Sleeper::kSideB) {
    a.writer.lane = &add_lane();
    b.writer.lane = b.host.lanes.back().get();
    for (Side* side : {&a, &b}) {
      std::byte* first_record = side->writer.lane->reserve(kByRing) - Ring::kPrefix;
      side->segment = reinterpret_cast<Segment*>(first_record - offsetof(Segment, ring.bytes));
    }
    wakeup_sent = false;
  }

  uct::Lane& add_lane() {
    uct::Lane& lane = a.host.connect(b.host.id(), b.host.transport->address(), a.host.lanes.size());
    while (b.host.lanes.size() < a.host.lanes.size()) b.host.step();
    while (!lane.drained()) a.host.step();
    return lane;
  }

  void fill_ring() {
    while (a.writer.send(Ring::kMaxPayload)) {
    }
  }

  Side a, b;
};

// Records are whole when their headers show, and what an earlier lap left is never taken for one.
template <bool kExpress>
class RingDelivery final : public TwoSides {
 public:
  RingDelivery() {
    std::memset(&a.segment->ring.bytes[8], kKind, 1024);
    b.reader.takes_express = kExpress;
  }
  void run(unsigned thread) override {
    if (thread == kB) return b.progress(2);
    check(a.writer.send(kByRing));
    a.writer.send_express();
    check(a.writer.send(Ring::kLongRecord));
  }
  std::vector<Ordering> orderings() const override {
    return {relaxing("the header's release", kA, Access::kStore, a.segment->ring.bytes),
            relaxing("the header's acquire", kB, Access::kLoad, a.segment->ring.bytes)};
  }
};

// The writer enters the next lap only where the reader has finished.
class RingReuse final : public TwoSides {
 public:
  RingReuse() { fill_ring(); }
  void run(unsigned thread) override {
    if (thread == kB) return b.progress();
    for (int i = 0; i < 3; ++i) a.writer.send(Ring::kMaxPayload);
  }
  std::vector<Ordering> orderings() const override {
    return {relaxing("the release of space", kB, Access::kStore, a.segment->ring.consumed),
            relaxing("the acquire of space", kA, Access::kLoad, a.segment->ring.consumed)};
  }
};

// The line changes hands in both directions, polled in either style.
template <bool kGrabs>
class SlotTurns final : public TwoSides {
 public:
  SlotTurns() {
    while (kGrabs && uct::shm::SlotLine::Control(a.segment->slot.control).poll_style() == uct::shm::PollTuner::kWatch) {
      check(a.writer.send(kBySlot));
      b.progress();
      check(b.writer.send(kBySlot));
      a.progress();
    }
  }
  void run(unsigned thread) override {
    Side& side = thread == kA ? a : b;
    if (thread == kA) check(side.writer.send(kBySlot));
    side.progress();
    check(side.writer.send(kBySlot));
    if (thread == kB) side.progress();
  }
  std::vector<Ordering> orderings() const override {
    const auto& slot = a.segment->slot;
    const Access poll = kGrabs ? Access::kUpdate : Access::kLoad;
    return {relaxing("the leader's release", kA, Access::kStore, slot),
            relaxing("the follower's release", kB, Access::kStore, slot),
            relaxing("the leader's acquire", kA, poll, slot), relaxing("the follower's acquire", kB, poll, slot)};
  }
};

// A record in the slot is neither overtaken by the next in the ring nor overtakes the one before.
class SlotAmongRecords final : public TwoSides {
 public:
  void run(unsigned thread) override {
    if (thread == kB) return b.progress(2);
    for (const size_t size : {kByRing, kBySlot, kByRing}) check(a.writer.send(size));
  }
  std::vector<Ordering> orderings() const override {
    return {relaxing("the header's release", kA, Access::kStore, a.segment->ring.bytes),
            relaxing("the slot's release", kA, Access::kStore, a.segment->slot)};
  }
};

// A reader never sleeps on a record.
class SleepingReader final : public TwoSides {
 public:
  SleepingReader() : TwoSides(Sleeper::kSideB) {}
  void run(unsigned thread) override {
    if (thread == kA) return check(a.writer.send(kBySlot) && a.writer.send(kByRing));
    asleep_ = b.work_and_sleep();
  }
  void conclude() override { check(!asleep_ || wakeup_sent || b.reader.received == a.writer.sent); }
  std::vector<Ordering> orderings() const override {
    return {dropping_fence("the writer's fence", kA), dropping_fence("the sleeper's fence", kB)};
  }

 private:
  bool asleep_ = false;
};

// A writer never sleeps on a ring that has room again.
class SleepingWriter final : public TwoSides, uct::Pending {
 public:
  SleepingWriter() : TwoSides(Sleeper::kSideA) {
    fill_ring();
    check(a.writer.lane->pending_add(*this) == UCS_OK);
  }
  void run(unsigned thread) override {
    if (thread == kB) return b.progress();
    asleep_ = a.work_and_sleep();
  }
  void conclude() override { check(!asleep_ || wakeup_sent || had_room_); }
  std::vector<Ordering> orderings() const override {
    return {dropping_fence("the reader's fence", kB), dropping_fence("the sleeper's fence", kA)};
  }

 private:
  void on_room() override { had_room_ = true; }

  bool asleep_ = false;
  bool had_room_ = false;
};

// Two writers ring for lanes that the sleeper has stopped polling.
class ColdLanes final : public TwoSides {
 public:
  ColdLanes() : TwoSides(Sleeper::kSideB) {
    for (int i = 0; i < 5; ++i) second_.lane = &add_lane();
    b.reader.expects_order = false;
    b.progress(20'000);
    check(a.segment->reader_wants_bell);
  }
  unsigned threads() const override { return 3; }
  void run(unsigned thread) override {
    if (thread != kB) return check((thread == kSecondOfA ? second_ : a.writer).send(kByRing));
    asleep_ = b.work_and_sleep();
  }
  void conclude() override { check(!asleep_ || wakeup_sent || b.reader.received == 2); }
  std::vector<Ordering> orderings() const override {
    const uct::shm::Doorbell& bell = *doorbell_.get<uct::shm::Doorbell>();
    return {relaxing("the ringer's updates", kA, Access::kUpdate, bell),
            relaxing("the ringer's look at the sleeper", kA, Access::kLoad, bell),
            relaxing("the sleeper's flag", kB, Access::kStore, bell),
            relaxing("the sleeper's last look", kB, Access::kLoad, bell)};
  }

 private:
  ucs::Mapping doorbell_ = ucs::Mapping::of_sealed_file(
      static_cast<uct::shm::ShmTransport&>(*b.host.transport).doorbell_file(), sizeof(uct::shm::Doorbell));
  Writer second_;
  bool asleep_ = false;
};

// Side B reads side A's buffers. Only the first word of each chunk is copied.
class Copying : public TwoSides {
 public:
  static constexpr size_t kChunk = size_t{16} << 10;
  static inline bool writes_fail = false;

  static void copy(const iovec& to, const iovec& from) {
    // A helper that mixed the fields of two jobs would have one of these wrong.
    const auto distance = reinterpret_cast<uintptr_t>(to.iov_base) - reinterpret_cast<uintptr_t>(from.iov_base);
    check(distance == kChunks * kChunk && to.iov_len == from.iov_len && to.iov_len % kChunk == 0);
    for (size_t at = 0; at < to.iov_len; at += kChunk) {
      // The source may be changing, which a plain load would make a race.
      const uint64_t word = source_word(static_cast<std::byte*>(from.iov_base) + at).load(relaxed);
      ucs::store(static_cast<std::byte*>(to.iov_base) + at, word);
    }
  }

 protected:
  Copying() {
    for (size_t chunk = 0; chunk < kChunks; ++chunk) source_word(source(chunk)) = chunk + 1;
  }

  static std::atomic_ref<uint64_t> source_word(std::byte* place) {
    return std::atomic_ref(*reinterpret_cast<uint64_t*>(place));
  }
  std::byte* source(size_t chunk) const { return memory_.get() + chunk * kChunk; }

  // Reads two chunks, and then reuses the destination.
  ucs_status_t read(size_t first) const {
    std::byte* destination = source(kChunks + first);
    const ucs_status_t status =
        b.writer.lane->read({destination, 2 * kChunk}, reinterpret_cast<uintptr_t>(source(first)));
    for (size_t i = 0; i < 2; ++i) {
      check(status != UCS_OK || ucs::load<uint64_t>(destination + i * kChunk) == first + i + 1);
      ucs::store(destination + i * kChunk, uint64_t{0});
    }
    return status;
  }

 private:
  static constexpr size_t kChunks = 4;
  ucs::Mapping memory_{nullptr, 2 * kChunks* kChunk, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS};
};

// A helper works on the job that it claimed, and has finished when the read returns.
class JointCopy final : public Copying {
 public:
  void run(unsigned thread) override {
    if (thread == kA) return a.progress(2);
    check(read(0) == UCS_OK && read(2) == UCS_OK);
  }
  std::vector<Ordering> orderings() const override {
    const uct::shm::CopyJob& job = b.segment->job;
    return {relaxing("the job's release", kB, Access::kStore, job.unclaimed),
            relaxing("the job's acquire", kA, Access::kLoad, job.unclaimed),
            relaxing("the release of a finished chunk", kA, Access::kUpdate, job.finished)};
  }
};

// The reader learns of a chunk that the helper could not write.
class FumbledCopy final : public Copying {
 public:
  FumbledCopy() { writes_fail = true; }
  ~FumbledCopy() override { writes_fail = false; }
  void run(unsigned thread) override { thread == kA ? a.progress() : check(read(0) == UCS_OK); }
  std::vector<Ordering> orderings() const override {
    return {relaxing("the release of a finished chunk", kA, Access::kUpdate, b.segment->job.finished),
            relaxing("the acquire of a finished chunk", kB, Access::kLoad, b.segment->job.finished)};
  }
};

// A read that saw a withdrawn buffer's new contents never succeeds.
class Withdrawal final : public Copying {
 public:
  void run(unsigned thread) override {
    if (thread == kB) return void(read(0));
    a.progress();
    a.segment->withdraw();
    for (size_t chunk = 0; chunk < 2; ++chunk) source_word(source(chunk)).store(0, relaxed);
  }
  std::vector<Ordering> orderings() const override {
    return {dropping_fence("the sender's fence", kA), dropping_fence("the reader's fence", kB)};
  }
};

template <typename Subject>
bool verify(const char* name, Effort effort) {
  const auto model = std::make_unique<Subject>();
  const Verdict verdict = explore(*model, effort);
  bool passed = verdict.fault.empty();
  fmt::print("{}: {} in {} executions\n{}", name, passed ? "no fault" : "FAILED", verdict.executions, verdict.history);
  for (const auto& [ordering, weakening] : model->orderings()) {
    const std::string fault = explore(*model, effort, weakening).fault;
    fmt::print("  without {}: {}\n", ordering, fault.empty() ? "FAILED to find a fault" : fault);
    passed = passed && !fault.empty();
  }
  return passed;
}

}  // namespace

// These stand in front of the C library's.
extern "C" {
ssize_t send(int /*fd*/, const void* /*buf*/, size_t n, int /*flags*/) {
  wakeup_sent.store(true, release);
  return static_cast<ssize_t>(n);
}
ssize_t process_vm_readv(pid_t /*pid*/, const iovec* lvec, unsigned long /*liovcnt*/, const iovec* rvec,
                         unsigned long /*riovcnt*/, unsigned long /*flags*/) noexcept {
  Copying::copy(*lvec, *rvec);
  return static_cast<ssize_t>(lvec->iov_len);
}
ssize_t process_vm_writev(pid_t /*pid*/, const iovec* lvec, unsigned long /*liovcnt*/, const iovec* rvec,
                          unsigned long /*riovcnt*/, unsigned long /*flags*/) noexcept {
  if (Copying::writes_fail) return 0;
  Copying::copy(*rvec, *lvec);
  return static_cast<ssize_t>(lvec->iov_len);
}
}

}  // namespace order

// With any argument, it searches further.
int main(int argc, char** /*argv*/) {
  using namespace order;
  const Effort effort = argc > 1 ? Effort{2, 50'000} : Effort{1, 3'000};
  const std::array results{verify<RingDelivery<false>>("ring", effort),
                           verify<RingDelivery<true>>("ring, read the express way", effort),
                           verify<RingReuse>("reuse of the ring", effort),
                           verify<SlotTurns<false>>("reply slot, watched", effort),
                           verify<SlotTurns<true>>("reply slot, grabbed", effort),
                           verify<SlotAmongRecords>("slot and ring together", effort),
                           verify<SleepingReader>("sleeping reader", effort),
                           verify<SleepingWriter>("sleeping writer", effort),
                           verify<ColdLanes>("doorbell", effort),
                           verify<order::JointCopy>("joint copy", effort),
                           verify<FumbledCopy>("joint copy with a failed write", effort),
                           verify<Withdrawal>("withdrawal", effort)};
  return std::ranges::count(results, false) == 0 ? 0 : 1;
}
