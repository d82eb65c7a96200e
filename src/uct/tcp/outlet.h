// A connected socket and the bytes that it has yet to take: a burst being gathered, or the rest of a
// record that did not fit. It may outlive its lane, and is used under its Courier's lock.
#pragma once

#include <atomic>
#include <optional>
#include <vector>

#include "ucs/async/poller.h"
#include "uct/tcp/wire.h"

namespace uct::tcp {

// Buffers that no outlet needs at the moment, so that an idle connection holds none.
using SpareBuffers = std::vector<std::vector<std::byte>>;

class Outlet : public ucs::Link<>, ucs::Pinned {
 public:
  Outlet(ucs::Descriptor socket, bool same_host, SpareBuffers& spares)
      : socket_(std::move(socket)), same_host_(same_host), spares_(spares) {}

  int fd() const { return socket_.get(); }
  size_t held() const { return bytes_.size() - taken_; }
  // The errno of the write that failed, after which nothing is held or written; or zero.
  int error() const { return error_; }

  void hold(const Header& header, ucs::Bytes payload);

  // Writes what is held and then this record, in one system call, and holds whatever part of the record
  // is left. False if the socket took none of the record, which is then not held.
  bool write(const Header& header, ucs::Bytes payload);

  // Writes what is held. True if nothing is left.
  bool drain();

  // How much could still be lost if the socket were closed now.
  size_t at_risk() const;

 private:
  friend class Courier;

  size_t write_after_held(ucs::Bytes first, ucs::Bytes second);
  void append(ucs::Bytes bytes);
  void release_buffer();

  ucs::Descriptor socket_;
  bool same_host_;
  int error_ = 0;
  std::vector<std::byte> bytes_;
  size_t taken_ = 0;
  SpareBuffers& spares_;

  // The Courier's, under the service lock.
  std::optional<ucs::Watch> watch_;
  bool orphaned_ = false;
  unsigned suspicions_ = 0;
  std::atomic<bool> timed_out_ = false;
};

}  // namespace uct::tcp
