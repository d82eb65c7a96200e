// A shared-memory lane. Each side writes only the ring in its own Segment, so it can send as soon as
// its greeting is in the peer's socket, and what it sent outlives it.
#pragma once

#include <memory>

#include "uct/shm/handshake.h"
#include "uct/shm/pacer.h"
#include "uct/transport.h"

namespace uct::shm {

class ShmTransport;

inline constexpr LaneTraits kTraits{.transport = "shm",
                                    .device = "memory",
                                    .max_record = Ring::kMaxPayload,
                                    .max_bulk = Ring::kMaxPayload,
                                    .eager_limit = size_t{32} << 10,
                                    .same_host = true,
                                    .reads = true,
                                    .latency = 150e-9,
                                    .bandwidth = 15e9};

class ShmLane final : public Lane, public Watched {
 public:
  ShmLane(ShmTransport& transport, LaneKey key, bool peer_may_sleep);
  ~ShmLane() override;

  // Connects and greets, now or from a later retry(). Throws.
  void call(uint64_t secret);
  // The peer has connected, and its greeting is still in the socket. If this side has connected too, the leader's
  // socket is the one kept. Throws.
  void answer(ucs::Descriptor socket, Introduction peer);
  // Whether the peer has introduced itself, after a look at the socket.
  bool knows_peer();
  // The peer's greeting is waiting for this process to have a descriptor or memory for it.
  bool starved() const { return starved_; }
  // Goes on with either side's greeting, if it has had to wait.
  void retry();

  bool send(Kind kind, uint64_t word, ucs::Bytes payload) override;
  std::byte* reserve(size_t size) override;
  void commit(Kind kind, uint64_t word, size_t size) override;
  RingWriter* express() override { return &writer_; }
  ucs_status_t read(std::span<std::byte> to, uint64_t from) override;
  bool drained() override { return peers_ != nullptr && !has_work(); }
  ucs_status_t flush(FlushMode mode, Completion& completion) override;
  ucs_status_t pending_add(Pending& pending) override;

  // Delivers records, helps with the peer's copy and resumes waiters. Returns how much it did.
  unsigned attend() override;

  // Asks the peer to ring for whatever it does next. The caller fences, and then looks at has_work().
  void ask_for_bell();
  bool has_work() override;
  // Whether it can do without polling, having been idle since the last such call.
  bool stayed_idle();

  bool has_long_laps() const { return !writer_.has_short_laps(); }
  LaneKey key() const { return key_; }
  uint32_t number() const { return number_; }

 private:
  using Socket = std::unique_ptr<ucs::WatchedDescriptor>;

  bool owes_greeting() const { return !greeted_ && !stopped_; }
  void greet();
  void meet(Introduction peer);
  Socket watch(ucs::Descriptor socket);
  void on_socket();
  bool check_socket();
  bool send_by_ring(Kind kind, uint64_t word, ucs::Bytes payload);
  inline void commit_to_ring(Kind kind, uint64_t word, size_t size, size_t room);
  inline void commit_to_slot(Kind kind, uint64_t word, size_t size);
  unsigned serve();
  unsigned receive();
  inline bool deliver_ring(Ring::Header header, bool express);
  unsigned attend_after_nap();
  inline unsigned look();
  uint64_t sent_mark() const { return writer_.position() + slot_.sent_parity(); }
  unsigned do_chores(bool idle);
  inline void deliver_slot(SlotLine::Control control);
  inline void notify(std::atomic<bool>& wants_bell);
  void ring_bell(std::atomic<bool>& wants_bell);
  void stop();
  void fail(ucs_status_t status, std::string_view reason);

  ShmTransport& transport_;
  ucs::Descriptor segment_file_;  // Until no more greetings can be needed.
  ucs::Mapping own_memory_;

  Segment* own_;
  Segment* peers_ = nullptr;  // Null until the peer has introduced itself, and after stop().
  RingWriter writer_;
  size_t reserved_ = 0;
  size_t to_claim_ = 0;  // When it is idle: room for another record like the last, if that was long and came alone.
  bool peer_may_sleep_;
  bool worked_ = true;
  bool expects_reply_ = false;  // It has sent by ring since it last received.
  ReplySlot slot_{reply_sign_};
  Pacer pacer_;

  size_t long_bytes_ = 0;  // Sent in long records since it last asked for long laps.
  JointCopy copy_;
  ucs::Mapping peers_memory_, peers_doorbell_;
  uint32_t peers_bell_ = 0;
  Socket socket_;
  Socket spare_socket_;  // The peer's, when both connected; it may wake us there until it learns of ours.
  LaneKey key_;
  uint64_t secret_ = 0;
  bool leader_;
  bool greeted_ = false;
  bool starved_ = false;
  bool stopped_ = false;
  uint32_t number_;
};

}  // namespace uct::shm
