// The transports that might reach a peer, best first, and why the others do not.
#pragma once

#include <memory>
#include <string>

#include "ucp/wireup/address.h"

namespace ucp {

// Makes a Route's attempts for it, where the peer is a listener's client that waits to hear of each.
class Escort {
 public:
  virtual ~Escort() = default;

  // Whether it has a connection for that transport already, so that no obstacle counts.
  virtual bool has_way_by(uct::Transport& transport) const = 0;
  virtual std::unique_ptr<uct::Lane> connect(uct::Transport& transport, uct::WorkerId peer, uint64_t pair,
                                             ucs::Bytes address) = 0;
  virtual void on_none_left() = 0;
};

class Route {
 public:
  // Makes no connection. Throws UCS_ERR_UNREACHABLE, with every reason, if no transport is worth trying.
  Route(Worker& worker, Address address, std::unique_ptr<Escort> escort = nullptr);
  // The part of a route that begins with this transport. It may be empty.
  Route(Worker& worker, Address address, std::string_view first);

  const Address& address() const { return address_; }
  uint64_t peer() const { return address_.worker().uid; }
  // Of the transport to be tried next, or null.
  const uct::LaneTraits* next_traits() const;

  // Tries one transport. Null if that failed at once or none is left. The lane may yet fail to connect.
  std::unique_ptr<uct::Lane> connect_next(uint64_t pair);
  void note_failure(const uct::LaneTraits& transport, std::string_view reason);

  bool was_tried() const { return !failed_attempts_.empty(); }
  // Why each transport was given up.
  std::string failures() const;

 private:
  std::string obstacle(uct::Transport& transport) const;
  void skip_hopeless();

  Worker& worker_;
  Address address_;
  std::unique_ptr<Escort> escort_;
  size_t next_ = 0;  // Among the worker's transports.
  std::string failed_attempts_;
};

}  // namespace ucp
