// Finds the connection that each datagram is for, answers calls, and keeps saying goodbye for connections that are
// gone. Every call is made under the Engine's lock.
#pragma once

#include <map>

#include "uct/ib/connection.h"

namespace uct::ib {

class Switchboard : ucs::Pinned {
 public:
  using LaneIndex = std::multimap<LaneKey, BasicLane*>;

  explicit Switchboard(Engine& engine) : engine_(engine) {}

  // Whether peers may make lanes of this kind.
  void set_offered(Purpose purpose, bool offered) { offered_[static_cast<size_t>(purpose)] = offered; }
  // How many RC lanes it may have at once.
  size_t rc_limit() const;

  // Throws if it is hopeless. The result is owned by nobody yet, and may be one that the peer has begun.
  BasicLane& connect(Purpose purpose, WorkerId peer, uint64_t pair, std::vector<Path> paths);

  void on_control(Rail& rail, const PacketHeader& header, ucs::Bytes payload);
  // Null if there is none with this id.
  [[gnu::always_inline]] Connection* find_ud_lane(uint64_t id) {
    if (id != last_id_) [[unlikely]]
      look_up_ud_lane(id);
    return last_ud_lane_;
  }

  ud::Time on_tick(ud::Time now);
  void patrol();
  // Its adapter has failed.
  void close_all_on(const Rail& rail);
  bool has_connections() const { return !by_id_.empty(); }
  size_t farewells() const { return farewells_.size(); }

  // For connections. The first gives it a new id.
  uint64_t enrol(Connection& connection);
  void note_peer_id(Connection& connection) { by_peer_id_[connection.peer_id()] = &connection; }
  void forget_peer_id(const Connection& connection);
  void forget(const Connection& connection);
  static void send(Rail& rail, const Destination& destination, uint64_t to, PacketType type, const Control& control);
  void say_bye(Rail& rail, const Destination& destination, uint64_t to, const Control& bye) noexcept;
  void note_silence(uint64_t peer) noexcept;
  void note_broken(uint64_t peer, const Path& path) noexcept;

  // For lanes.
  LaneIndex& lanes() { return lanes_; }
  size_t rc_lanes = 0;  // That have not closed.

 private:
  struct Farewell {
    Rail* rail;
    Destination destination;
    uint64_t to;
    Control bye;
    ud::Time due;
    unsigned tries;
  };

  // What the next call to a peer should know.
  struct Mishap {
    ud::Time silent_at;
    std::optional<Path> broken;
  };

  static Connection* find(const ucs::HashMap<Connection*>& index, uint64_t id) {
    const auto found = index.find(id);
    return found != index.end() ? found->second : nullptr;
  }
  bool is_offered(Purpose purpose) const { return offered_[static_cast<size_t>(purpose)]; }
  void look_up_ud_lane(uint64_t id);
  void on_hello(Rail& rail, const Control& hello);
  std::optional<Cause> answer_lane(const Control& hello, const Path& path);
  bool has_ud_lane(LaneKey key, bool only_unowned) const;
  BasicLane& make_lane(Purpose purpose, LaneKey key);
  Mishap* mishap_of(uint64_t peer) noexcept;

  Engine& engine_;
  std::array<bool, 2> offered_{};
  ucs::HashMap<Connection*> by_id_, by_peer_id_;
  uint64_t last_id_ = 0;
  Connection* last_ud_lane_ = nullptr;
  LaneIndex lanes_;
  ucs::HashMap<Farewell> farewells_;  // By our id.
  ucs::HashMap<Mishap> mishaps_;      // By the peer's uid.
};

}  // namespace uct::ib
