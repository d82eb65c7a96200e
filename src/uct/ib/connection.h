// One end of a connection between two workers' ports, from the handshake in wire.h to its end.
// Every call is made under the Engine's lock, from the worker's thread or the service thread.
#pragma once

#include <optional>

#include "ucs/util/error.h"
#include "uct/ib/rail.h"
#include "uct/transport.h"

namespace uct::ib {

class BasicLane;
class Engine;
struct Timed;

inline constexpr ud::Time kNever = ud::Time::max();

// What it takes to call a worker.
struct Call {
  WorkerId peer;
  std::vector<Path> paths;
  uint64_t parent = 0;  // For a stripe.
};

struct Ending {
  ucs_status_t status = UCS_OK;
  std::string reason;
};

class Connection : public ucs::Link<Timed> {
 public:
  enum class State : uint8_t { kDialing, kAnswering, kReadying, kOpen, kClosed };

  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;

  State state() const { return state_; }
  Purpose purpose() const { return purpose_; }
  LaneKey key() const { return key_; }
  uint64_t id() const { return id_; }
  uint64_t peer_id() const { return peer_id_; }
  const Path& path() const { return path_; }
  // Null unless this side has called, or would have if the peer had not.
  const Call* call() const { return call_ ? &*call_ : nullptr; }

  // On one that is answering, it only keeps the call in case the peer gives up.
  void dial(Call call);
  void answer(const Control& hello, const Path& path);
  // For a kWelcome, kRefuse, kReady, kConfirm, kWiden or kBye.
  void on_control(PacketType type, const Control& control);
  // Takes the call for a stripe that names it, or returns false.
  virtual bool answer_stripe(const Control& /*hello*/, const Path& /*path*/) { return false; }

  // Returns when it wants to be called again.
  ud::Time on_tick(ud::Time now);
  // Every tenth of the peer timeout, while it is open.
  virtual void patrol() {}

  // Tells the peer, unless it has ended already. With UCS_ERR_ENDPOINT_TIMEOUT, the peer learns that the path is
  // broken.
  void close(ucs_status_t status, std::string reason);

 protected:
  Connection(Engine& engine, Purpose purpose, LaneKey key) : engine_(engine), purpose_(purpose), key_(key) {}
  ~Connection() = default;

  // Gets ready to connect over path(), afresh if it is called again. Both throw.
  virtual Terms prepare() = 0;
  virtual void start(const Terms& peer) = 0;
  virtual void on_open() = 0;
  virtual void on_closed() = 0;
  virtual void on_widen() {}
  virtual ud::Time on_open_tick(ud::Time /*now*/) { return kNever; }

  // The peer's data shows that it has opened.
  void note_data() {
    if (state_ == State::kReadying) [[unlikely]]
      open();
  }
  void send_control(PacketType type, Cause cause = {});
  // The most derived destructor calls this first, since the service thread may call on it until then.
  void retire();

  Engine& engine() const { return engine_; }
  Rail& rail() const { return *rail_; }
  const Destination& destination() const { return destination_; }
  const Ending& ending() const { return ending_; }
  bool is_caller() const { return is_caller_; }
  bool was_opened() const { return was_opened_; }

 private:
  Control control(Cause cause) const;
  void take_path(const Path& path);
  void redial();
  void send_hello();
  void on_welcome(const Control& welcome);
  void on_ready(const Control& ready);
  void on_bye(const Control& bye);
  void give_up_answering();
  void open();
  void say_bye(Cause cause);
  void end(ucs_status_t status, std::string reason);
  void retry_after(size_t doublings);
  void refuse(const ucs::Error& error);

  Engine& engine_;
  State state_ = State::kDialing;
  Purpose purpose_;
  bool is_caller_ = false;
  bool was_opened_ = false;
  LaneKey key_;
  uint64_t id_ = 0, peer_id_ = 0;
  Rail* rail_ = nullptr;
  Destination destination_;
  Path path_{};
  Terms terms_{};
  std::optional<Call> call_;
  uint32_t path_number_ = 0;
  unsigned tries_ = 0;
  ud::Time retry_at_ = kNever, give_up_at_ = kNever;
  Ending ending_;
};

}  // namespace uct::ib
