// A socket over which two of a tool's processes swap addresses and keep in step. No measured traffic uses it.
#pragma once

#include <sys/types.h>

#include <array>
#include <functional>
#include <string>
#include <string_view>
#include <thread>

#include "tools/common/error.h"
#include "ucs/sys/descriptor.h"

namespace tools {

// Every call fails the process if the peer has gone.
class Channel {
 public:
  // `peer` names the other end in messages. If it is empty, that end shares our terminal and explains its own failures.
  Channel(ucs::Descriptor socket, std::string peer) : socket_(std::move(socket)), peer_(std::move(peer)) {}

  // Sends the greeting, and tells whether the other end soon sends the same.
  bool greet(std::string_view greeting);

  void send(const Words& words);
  Words receive();

  // Returns once both sides have called it, calling `idle` in the meantime if there is one.
  void barrier(const std::function<void()>& idle = {});

  // While one exists, losing the peer fails the process even if every other thread is waiting inside UCP.
  class Watch {
   public:
    explicit Watch(const Channel& channel);
    Watch(const Watch&) = delete;
    ~Watch();

   private:
    ucs::Descriptor stop_;
    std::thread thread_;
  };

 private:
  void write(std::string_view bytes);
  bool try_read(void* bytes, size_t length);
  uint32_t read_length();
  [[noreturn]] void lost() const;

  ucs::Descriptor socket_;
  std::string peer_;
};

// Two connected sockets, for the caller to close.
std::array<int, 2> socket_pair();

struct Partner {
  pid_t child;  // Zero in the child itself.
  Channel channel;

  // Waits for the child, and fails unless it succeeded.
  void join() const;
};

// Returns in two processes. Call it before UCP is first used, so that they share nothing that separate commands would
// not. `name` is what the parent's messages call the child.
Partner fork_partner(const std::string& name);

}  // namespace tools
