// A transport: one worker's way of making lanes of one kind. It outlives its lanes.
#pragma once

#include <compare>
#include <memory>
#include <string>
#include <vector>

#include "ucs/async/reactor.h"
#include "ucs/config/settings.h"
#include "uct/lane.h"

namespace uct {

struct Lookout;

struct WorkerId {
  uint64_t uid;     // Random, and no secret.
  uint64_t secret;  // Known only to holders of the worker's address, who show it to connect.
};

// Names a lane as one of its ends sees it. If both workers connect with the same pair number at once,
// the transport joins the two attempts into one lane, and neither host hears of a new one.
struct LaneKey {
  uint64_t peer;
  uint64_t pair;

  friend auto operator<=>(const LaneKey&, const LaneKey&) = default;
};

// What a transport needs from its worker.
class Host {
 public:
  virtual const ucs::Settings& settings() const = 0;
  virtual WorkerId id() const = 0;
  virtual ucs::Reactor& reactor() = 0;
  virtual ucs::ServiceThread& service() = 0;

  // Whether Transport::arm may ever be called.
  virtual bool may_sleep() const = 0;

  // A peer made a lane. The host sets its owner. Called like a lane's callbacks.
  virtual void adopt(std::unique_ptr<Lane> lane, LaneKey key) = 0;

  // A call left work for progress that no descriptor will announce, so an armed worker must not sleep on.
  virtual void rouse() = 0;

 protected:
  ~Host() = default;
};

class Transport : ucs::Pinned {
 public:
  virtual ~Transport() = default;

  // What its lanes are like.
  virtual const LaneTraits& traits() const = 0;

  // What a peer's transport of the same name needs to connect here. At most 1,024 bytes.
  virtual std::vector<std::byte> address() const = 0;

  // Why that peer cannot be reached, in plain words, or empty if it is worth trying. Makes no system call.
  virtual std::string obstacle(uint64_t peer, ucs::Bytes address) const = 0;

  // Never waits for the peer. Throws ucs::Error if it fails at once.
  virtual std::unique_ptr<Lane> connect(WorkerId peer, uint64_t pair, ucs::Bytes address) = 0;

  // The worker calls progress() only if this held when its own progress call began.
  bool active() const { return (*activity_ & bit_) != 0; }
  // Keeps active() in one bit of a word that outlives it, so that a worker can ask all transports at once.
  void show_activity_in(uint32_t& word, uint32_t bit) {
    const bool was_active = active();
    activity_ = &word;
    bit_ = bit;
    set_active(was_active);
  }

  // Returns how many things it did.
  virtual unsigned progress() = 0;

  // Null unless its lanes can be watched without a call. It lasts as long as the transport.
  virtual Lookout* lookout() { return nullptr; }

  // False if progress() has work. Otherwise, any later work makes a descriptor in the Reactor ready.
  [[nodiscard]] virtual bool arm() = 0;

 protected:
  void set_active(bool active) { *activity_ = active ? *activity_ | bit_ : *activity_ & ~bit_; }

 private:
  uint32_t own_activity_ = 0;
  uint32_t* activity_ = &own_activity_;
  uint32_t bit_ = 1;
};

}  // namespace uct
