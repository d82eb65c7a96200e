// The socket over which client and server agree on tests and swap addresses. No measured traffic uses it.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <thread>

#include "tools/perftest/options.h"

namespace tools::perftest {

class Descriptor {
 public:
  // Takes the result of a system call, and fails with `action` if that is an error.
  Descriptor(int fd, std::string_view action);
  Descriptor(Descriptor&& other) noexcept;
  ~Descriptor();

  int get() const { return fd_; }

 private:
  int fd_;
};

// Every call fails the process if the peer has gone.
class Channel {
 public:
  static Channel connect(const Options& options);

  // Waits for one client, and says so on stdout.
  static Channel accept(const Options& options);

  // Takes a connected socket, and checks that the other end is this tool. `peer` names that end in messages; if it
  // is empty, the other end shares our terminal and explains its own failures.
  Channel(Descriptor socket, std::string peer);

  void send(std::string_view message);
  std::string receive();

  // Returns once both sides have called it, calling `idle` in the meantime if there is one.
  void barrier(const std::function<void()>& idle = {});

  // While one exists, losing the peer fails the process even if every other thread is waiting inside UCP.
  class Watch {
   public:
    explicit Watch(const Channel& channel);
    Watch(const Watch&) = delete;
    ~Watch();

   private:
    Descriptor stop_;
    std::thread thread_;
  };

 private:
  void write(std::string_view bytes);
  bool try_read(void* bytes, size_t length);
  bool readable() const;
  [[noreturn]] void lost() const;

  Descriptor socket_;
  std::string peer_;
};

}  // namespace tools::perftest
