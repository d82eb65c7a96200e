// A lane: one reliable, ordered, two-way connection between two workers, which carries records.
//
// Every call on a lane comes from its worker's thread. A lane calls back (its owner, a Pending or a
// Completion) only from its transport's progress or from a Reactor handler, never from inside one of
// the calls below. Callbacks may use any lane, but none is destroyed during a callback.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "ucs/memory/registration.h"
#include "ucs/type/status.h"
#include "ucs/util/bytes.h"
#include "ucs/util/list.h"

namespace uct {

// A record is a kind, a 64-bit word and a payload. Kinds from 1 to kLastKind are the owner's to define.
using Kind = uint8_t;
inline constexpr Kind kLastKind = 127;

// Records of this kind may be as long as LaneTraits::max_bulk. One that is longer than max_record may
// arrive in several pieces, each with the same word.
inline constexpr Kind kBulk = 1;

// Every lane carries records of at least this size.
inline constexpr size_t kLeastMaxRecord = 8192 + 128;

struct LaneTraits {
  const char* transport;  // Both names are NUL-terminated and outlive the lane.
  const char* device;
  size_t max_record;   // The longest payload.
  size_t max_bulk;     // The longest payload of a kBulk record given to send().
  size_t eager_limit;  // Past this size, a rendezvous beats sending at once.
  bool same_host;
  bool reads;      // read() is worth trying.
  double latency;  // Rough figures for estimates: seconds, and bytes a second.
  double bandwidth;
  bool direct = false;       // It has expose(), get(), put() and commit_write().
  bool salvageable = false;  // It has salvage(), give_up() and identity().
  bool lingers = false;      // What it has taken still arrives if it is destroyed without a cancel.
};

// What opens registered memory to a peer's direct lanes. Its meaning is the transport's; with a first word of zero it
// opens nothing.
using MemoryKey = std::array<uint32_t, 17>;
// Lane::expose leaves all but this many words zero.
inline constexpr size_t kExposedKeyWords = 5;

// A place in the peer's registered memory.
struct FarPlace {
  uint64_t address;
  const MemoryKey& key;
};

// As much of this as a transport knows.
struct LaneHealth {
  std::string peer{};  // Its network address.
  std::optional<uint64_t> unacknowledged_bytes{}, retransmits{};
};

class RingReader;
class RingWriter;

class LaneOwner {
 public:
  // The payload is valid during the call. It comes from the peer, so nothing in it is to be trusted.
  virtual void on_record(Kind kind, uint64_t word, ucs::Bytes payload) = 0;

  // Short records may be next in a ring. The owner may take some (RingReader::take_short), which saves a
  // call for each. The rest come through on_record.
  virtual void on_express(RingReader& /*ring*/) {}

  // Where the next bytes of the kBulk records with this word belong, or empty. A lane may receive straight into the
  // front of it. Unless it was empty, the lane calls end_landing() next and without waiting, and then passes the part
  // that it filled, if any, to on_record.
  virtual std::span<std::byte> landing(uint64_t /*word*/) { return {}; }
  virtual void end_landing() {}

  // The lane is dead. Called once, after every record that arrived. UCS_ERR_UNREACHABLE means that
  // it never connected and took no record, so that another transport may be tried.
  virtual void on_failure(ucs_status_t status, std::string_view reason) = 0;

 protected:
  ~LaneOwner() = default;
};

// Waits for a lane to have room.
class Pending : public ucs::Link<Pending> {
 public:
  // It has left the queue by now, and joins again if it runs out of room again.
  virtual void on_room() = 0;

 protected:
  ~Pending() = default;
};

class Completion {
 public:
  virtual void on_complete(ucs_status_t status) = 0;

 protected:
  ~Completion() = default;
};

// How much has reached one end of a lane. The units are the transport's.
struct Intake {
  uint64_t bytes = 0;
  uint64_t packets = 0;
};

// What is left of a lane whose path broke. With it, the two owners can finish over another lane what this one had
// taken: each tells the other what it has received(), and is sent the bytes that it lacks.
class Remains {
 public:
  virtual ~Remains() = default;

  virtual Intake received() const = 0;
  // Leaves out the writes that have landed. Throws ucs::Error if that cannot be told, or if the peer cannot have
  // received that much, or so little.
  virtual std::vector<std::byte> unreceived(Intake peers) const = 0;
  // Takes the peer's unreceived() bytes, cut anywhere, and passes on the records. Throws ucs::Error at a malformed one.
  virtual void resume(ucs::Bytes bytes, LaneOwner& owner) = 0;
};

enum class FlushMode {
  // Done when the records sent will arrive even if the lane is destroyed and this process ends, and when what was
  // written directly is in the peer's memory.
  kLocal,
  kCancel,  // Done when the peer can no longer use this process's memory. The lane sends nothing more.
};

class Lane : ucs::Pinned {
 public:
  explicit Lane(const LaneTraits& traits) : traits_(traits) {}
  // The peer's owner gets on_failure with UCS_ERR_CONNECTION_RESET.
  virtual ~Lane() = default;

  const LaneTraits& traits() const { return traits_; }
  // Set before the first progress call.
  void set_owner(LaneOwner& owner) { owner_ = &owner; }

  // Copies a record out. Once it returns true, delivery needs no further call on this side. False means
  // no room for now, which is also the answer of a lane that is still connecting or has failed.
  [[nodiscard]] virtual bool send(Kind kind, uint64_t word, ucs::Bytes payload) = 0;

  // send(), for a short record that another follows at once. The lane may let them travel together.
  [[nodiscard]] virtual bool send_ahead(Kind kind, uint64_t word, ucs::Bytes payload) {
    return send(kind, word, payload);
  }

  // send() in two steps, for a payload that is built in place: room for up to `size` bytes or null, then
  // commit() with the size used. A reservation that is not committed is forgotten.
  [[nodiscard]] virtual std::byte* reserve(size_t size) = 0;
  virtual void commit(Kind kind, uint64_t word, size_t size) = 0;

  // A ring that the owner may add short records to by itself (RingWriter::express_payload), or null.
  virtual RingWriter* express() { return nullptr; }

  // Copies from the peer's address space, and is over when it returns. UCS_ERR_UNSUPPORTED means that
  // the bytes must be sent as records instead. After an error the destination's content is undefined.
  [[nodiscard]] virtual ucs_status_t read(std::span<std::byte> /*to*/, uint64_t /*from*/) {
    return UCS_ERR_UNSUPPORTED;
  }

  // Of a lane that reads: true only if every record that the peer has sent so far has been delivered.
  virtual bool drained() { return false; }

  // Lets the peer get() this memory while the lease lasts, which may be longer than the lane but not its transport.
  // Null if it cannot be registered.
  virtual ucs::Lease expose(ucs::Bytes /*memory*/, MemoryKey& /*key*/) { return {}; }

  // Each moves bytes without the peer's processor, after every earlier commit_write(). UCS_INPROGRESS: `completion` is
  // called once, when the lane has done with the memory and before any on_failure or end of a flush. An error there
  // means that any part may have moved, and the lane will fail. UCS_ERR_NO_RESOURCE: ask again when there is room.
  // UCS_ERR_UNSUPPORTED: the bytes must be sent as records instead.
  [[nodiscard]] virtual ucs_status_t get(std::span<std::byte> /*to*/, FarPlace /*from*/, Completion& /*completion*/) {
    return UCS_ERR_UNSUPPORTED;
  }
  [[nodiscard]] virtual ucs_status_t put(FarPlace /*to*/, ucs::Bytes /*from*/, Completion& /*completion*/) {
    return UCS_ERR_UNSUPPORTED;
  }

  // commit(), for a record that only asks the peer to store all but its first `prefix` bytes. The lane stores them
  // itself, before any later record arrives, and the peer sees no record unless it comes through Remains. False if the
  // key does not allow that, in which case the reservation stands.
  [[nodiscard]] virtual bool commit_write(Kind /*kind*/, uint64_t /*word*/, size_t /*size*/, size_t /*prefix*/,
                                          FarPlace /*to*/) {
    return false;
  }

  // Once it has connected, also after it fails: not zero, the same at both ends, and unlike that of any other lane.
  virtual uint64_t identity() const { return 0; }
  // During on_failure. Null unless the peer may well be alive, and this kind of lane keeps what it has not delivered.
  virtual std::unique_ptr<Remains> salvage() { return nullptr; }
  // For when the peer has found the path broken first. If it returns true, on_failure follows, with something to
  // salvage.
  virtual bool give_up() { return false; }

  // UCS_OK: done. UCS_INPROGRESS: `completion` is called once, also if the lane fails first.
  // UCS_ERR_NO_RESOURCE: ask again when there is room. Anything else: the lane has failed.
  // Several may be in progress and complete in order; a kCancel ends earlier ones with UCS_ERR_CANCELED.
  [[nodiscard]] virtual ucs_status_t flush(FlushMode mode, Completion& completion) = 0;

  // Whether a kLocal flush would be done at once. It is so until the lane takes its first record, which
  // leaves no flush in progress on a lane that is replaced because it never connected.
  virtual bool flushed() const { return true; }

  // The one call that comes from the service thread, under its lock, while the worker's thread may be in any other.
  virtual LaneHealth health() const { return {}; }

  // After a refusal for lack of room. UCS_ERR_BUSY: not queued, since there may be room by now.
  [[nodiscard]] virtual ucs_status_t pending_add(Pending& pending) = 0;

  template <typename Callback>
  void pending_purge(Callback callback) {
    ucs::List<Pending, Pending> purged;
    purged.swap(pending_);
    ucs::drain(purged, callback);
  }

 protected:
  LaneOwner& owner() const { return *owner_; }

  void enqueue(Pending& pending) { pending_.push_back(pending); }
  bool has_pending() const { return !pending_.empty(); }
  // Gives each waiter one turn.
  void announce_room() {
    for (size_t turns = pending_.size(); turns > 0 && !pending_.empty(); --turns) {
      Pending& pending = pending_.front();
      pending_.pop_front();
      pending.on_room();
    }
  }

 private:
  const LaneTraits& traits_;
  LaneOwner* owner_ = nullptr;
  ucs::List<Pending, Pending> pending_;
};

}  // namespace uct
