// The course of the one-sided tests and of their verification, over drivers of either kind of link.
#pragma once

#include <atomic>
#include <cstring>

#include "tools/perftest/pass.h"

namespace tools::perftest {

// A ping-pong of puts, in which each side watches the last byte of its buffer change.
template <typename Transfers>
class PolledPuts {
 public:
  explicit PolledPuts(const Pass& pass)
      : link_(pass.link),
        puts_(pass),
        outgoing_(last_byte(link_.outgoing(), pass.params)),
        incoming_(last_byte(link_.incoming(), pass.params)) {
    *outgoing_ = *incoming_ = 0;
  }

  void send() {
    puts_.sent();
    ++*outgoing_;
    puts_.send();
  }

  void receive() { ++expected_; }

  void received() {
    while (std::atomic_ref(*incoming_).load(std::memory_order_acquire) != expected_) {
      link_.watch(incoming_);
    }
  }

  void sent() {
    puts_.sent();
    link_.flush();
  }

 private:
  static uint8_t* last_byte(const Buffer& buffer, const Params& params) {
    return reinterpret_cast<uint8_t*>(buffer.start(0)) + params.size() - 1;
  }

  Link& link_;
  Transfers puts_;
  uint8_t* outgoing_;
  uint8_t* incoming_;
  uint8_t expected_ = 0;
};

// The clock runs until a flush shows that everything has taken effect.
template <typename Driver>
Figures stream_of_accesses(const Pass& pass) {
  Driver driver(pass);
  return pass.time([&](Meter& meter) {
    if (pass.role.client) {
      for (uint64_t i = 0; i < pass.iterations; ++i) {
        driver.send();
        meter.tick();
      }
      driver.sent();
      pass.link.flush();
    }
  });
}

// Goes a window at a time, since the side that owns the memory cannot see operations finish.
template <typename Transfers>
void verify_transfers(const Pass& pass) {
  Link& link = pass.link;
  Transfers transfers(pass);
  const bool is_put = pass.params.test->operation == Operation::kPut;
  const bool is_source = is_put ? pass.role.client : pass.role.server;
  const bool is_destination = is_put ? pass.role.server : pass.role.client;
  link.meet();
  for (uint64_t first = 0; first < pass.iterations; first += pass.params.window) {
    const size_t slots = std::min<uint64_t>(pass.params.window, pass.iterations - first);
    for (size_t slot = 0; is_source && slot < slots; ++slot) {
      link.outgoing().store(slot, pass.payload->message(first + slot, pass.params.size()));
    }
    link.meet();
    for (size_t slot = 0; pass.role.client && slot < slots; ++slot) {
      transfers.send(slot);
    }
    transfers.sent();
    link.flush();
    link.meet();
    for (size_t slot = 0; is_destination && slot < slots; ++slot) {
      link.incoming().verify(slot, *pass.payload, first + slot);
    }
  }
}

// Both sides work out what the word should hold. The client checks each reply, and the server the final value.
template <typename Atomics, typename Word>
void verify_atomics(const Pass& pass) {
  const Operation operation = pass.params.test->operation;
  const std::atomic_ref word(*reinterpret_cast<Word*>(pass.link.incoming().start(0)));
  Atomics atomics(pass);
  pass.link.meet();
  word = 0;
  pass.link.meet();
  Word model = 0;
  for (uint64_t i = 0; i < pass.iterations; ++i) {
    Word value = 0;
    std::memcpy(&value, pass.payload->message(i, sizeof(value)).data(), sizeof(value));
    const bool misses = operation == Operation::kCompareSwap && i % 2 == 1;
    if (pass.role.client) {
      const Word comparand = misses ? ~model : model;
      Word reply = value;
      atomics.perform(operation == Operation::kCompareSwap ? comparand : value, reply);
      if (operation != Operation::kAdd) {
        verify_value("the reply", i, reply, model);
      }
    }
    if (!misses) {
      model = operation == Operation::kAdd || operation == Operation::kFetchAdd ? model + value : value;
    }
  }
  pass.link.flush();
  pass.link.meet();
  if (pass.role.server) {
    verify_value("the result", pass.iterations - 1, word, model);
  }
}

template <typename Transfers, typename Atomics32, typename Atomics64>
Figures run_one_sided(const Pass& pass) {
  const Test& test = *pass.params.test;
  const bool narrow = pass.params.size() == sizeof(uint32_t);
  if (pass.payload == nullptr) {
    if (test.is_atomic()) return narrow ? stream_of_accesses<Atomics32>(pass) : stream_of_accesses<Atomics64>(pass);
    if (test.pattern == Pattern::kPingPong) return ping_pong<PolledPuts<Transfers>>(pass);
    return stream_of_accesses<Transfers>(pass);
  }
  if (test.is_atomic()) {
    narrow ? verify_atomics<Atomics32, uint32_t>(pass) : verify_atomics<Atomics64, uint64_t>(pass);
  } else {
    verify_transfers<Transfers>(pass);
  }
  return {};
}

}  // namespace tools::perftest
