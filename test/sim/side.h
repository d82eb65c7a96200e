// One end of a pair of endpoints: what its user does with it, and what must then be true.
#pragma once

#include "test/sim/process.h"

namespace sim {

class Side : ucs::Pinned {
 public:
  enum class State : uint8_t { kUnborn, kOpen, kClosing, kClosed };

  // Each side has an area in its peer's region: a counter, slots to put into, and a part that never changes.
  static constexpr size_t kSlots = 2;
  static size_t area_size(size_t largest) { return ucs::round_up(sizeof(uint64_t) + (kSlots + 1) * largest, 8); }

  Side(Process& process, size_t largest) : process_(process), largest_(largest) { process.sides.push_back(this); }
  ~Side() { ucp_rkey_destroy(key_); }

  // `area` is this side's place in its peer's region.
  void pair_with(Side& peer, uint64_t number, size_t area);
  static void set_handlers(Process& process);

  // Life: side.cc.
  void open();
  // As a client that has called a listener, and the server that accepts it.
  void open_as_server(Medium medium);
  // The peer's process has just crashed.
  void expect_error_soon(bool socket_refuses);
  void flush();
  static void flush_worker(Process& process);
  void close(bool force);

  // Messages: messages.cc.
  void send_tag();
  void send_am();
  void send_stream();
  void receive_tag();
  void receive_stream();
  void take_stream_data();
  void finish_held_am();
  // Takes whatever has come. False if there was nothing.
  bool take_everything();

  // One-sided operations: accesses.cc.
  void put();
  void get();
  void add();

  // What this side still waits for once the faults have ended, or empty.
  std::string outstanding() const;
  void check_history() const;

  Process& process() const { return process_; }
  Side& peer() const { return *peer_; }
  State state() const { return state_; }
  // Makes room at the peer if its stream waits there for a reader that will never come.
  void give_up_if_stranded();

 private:
  struct Message {
    Op* send;
    bool arrived = false;
    bool flushed = false;      // A flush has promised its arrival.
    bool receipt_due = false;  // It was received while its sender waited to hear so.
  };
  struct HeldAm {
    void* data;
    size_t index;
    size_t size;
    bool rendezvous;
  };
  // What a flush that starts now must cover.
  struct Promise {
    bool sound;
    std::vector<Message*> messages;
    std::array<const Op*, kSlots> puts;
    std::vector<const Op*> gets;
    uint64_t additions;
  };

  ucp::EndpointUser user();
  bool is_sound() const;
  bool is_excused() const;
  bool is_shaken() const;
  // A client or server that closes takes nothing more.
  bool has_hung_up() const { return exclusive_ && state_ >= State::kClosing; }
  void expect_success(const Op& op) const;
  Promise promise();
  void keep(const Promise& promise);

  Op& prepare(const char* what, size_t size, size_t layouts = 3);
  size_t any_size() const { return one_in(2) ? below(40) : below(largest_ + 1); }
  Pattern pattern(size_t kind, size_t index) const { return {(index * 16 + number_) * 8 + kind}; }
  void on_tag(Op& receive);
  void note_receipt(Message& message) const;
  ucs_status_t on_am(size_t index, void* data, size_t size, const ucp_am_recv_param_t& param);
  void fetch_am(const HeldAm& held);
  void on_stream(ucs::Bytes bytes);
  std::string missing_message() const;
  void check_messages() const;

  bool has_key();
  std::span<std::byte> slot(size_t index) const;
  uint64_t counter() const;
  void check_accesses(const Promise& promise) const;

  Process& process_;
  Side* peer_ = nullptr;
  size_t largest_;
  uint64_t number_ = 0;
  State state_ = State::kUnborn;
  ucp_ep_h endpoint_ = nullptr;
  const Link* call_ = nullptr;  // By which a client hears from its server.
  bool handles_errors_ = false;
  bool exclusive_ = false;
  bool forced_ = false;
  bool flush_failed_ = false;
  unsigned errors_ = 0;
  Time error_due_ = Time::max();

  std::list<Message> messages_;
  std::vector<Message*> tags_, ams_;  // That this side sent.
  std::vector<Op*> tag_receives_;
  size_t next_am_ = 0;
  std::vector<HeldAm> held_;
  size_t stream_sent_ = 0, stream_read_ = 0;
  unsigned stream_sends_ = 0, stream_receives_ = 0;  // Under way.
  bool stream_awaited_ = false;

  ucp_rkey_h key_ = nullptr;
  std::span<std::byte> area_;
  std::array<const Op*, kSlots> last_put_{};
  std::vector<const Op*> gets_;
  uint64_t additions_ = 0;
};

}  // namespace sim
