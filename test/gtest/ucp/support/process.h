// Peer processes. Start them before making a context, unless forking beside one is the point of the test.
#pragma once

#include "worker.h"

namespace api_test {

// One end of a socket pair. Reading progresses this thread's workers while it waits.
class Channel {
 public:
  void write(View message) const;
  Bytes read() const;
  void write_word(uint64_t word) const { write(view(&word, sizeof(word))); }
  uint64_t read_word() const;
  // Sends this side's address and returns the other's.
  Bytes exchange(const Worker& worker) const;
  void notify() const { write_word(0); }
  void await() const { read(); }
  // Waits like a rank in a launcher's barrier: without progress.
  void await_idle() const;

  int fd = -1;
};

// Runs `body` in a forked process that dies with this one. Its failures are printed, and join() reports them.
class Child : public Channel, Pinned {
 public:
  explicit Child(const std::function<void(const Channel&)>& body);
  ~Child();
  void join();
  void kill();

 private:
  pid_t pid_ = 0;
};

// A worker connected to the worker at the other end of a channel.
struct Node {
  Node(const Config& config, const Channel& peer) : worker(config), ep(worker, peer.exchange(worker)) {}

  Worker worker;
  Endpoint ep;
};

}  // namespace api_test
