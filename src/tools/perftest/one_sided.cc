// The drivers of the one-sided tests, and their verification: put, get and atomics.
#include <atomic>
#include <cstring>

#include "tools/perftest/pass.h"
#include "tools/perftest/window.h"

namespace tools::perftest {
namespace {

class Transfers {
 public:
  explicit Transfers(const Pass& pass)
      : link_(pass.link),
        is_put_(pass.params.test->operation == Operation::kPut),
        size_(pass.params.size()),
        window_(link_, pass.params.window, is_put_ ? "put" : "get") {}

  // Moves a slot to the same slot on the other side.
  void send(size_t slot = 0) {
    window_.add([&](size_t /*slot*/, uint64_t /*sequence*/) {
      Buffer& local = is_put_ ? link_.outgoing() : link_.incoming();
      const uint64_t address = link_.remote_address() + slot * size_;
      return is_put_ ? ucp_put_nbx(link_.endpoint(), local.argument(slot), local.count(), address, link_.remote_key(),
                                   &local.param())
                     : ucp_get_nbx(link_.endpoint(), local.argument(slot), local.count(), address, link_.remote_key(),
                                   &local.param());
    });
  }

  void sent() { window_.drain(); }

 private:
  Link& link_;
  bool is_put_;
  size_t size_;
  Window window_;
};

// A ping-pong of puts, in which each side watches the last byte of its buffer change.
class PolledPuts {
 public:
  explicit PolledPuts(const Pass& pass)
      : link_(pass.link),
        sleep_(pass.params.sleep),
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
      if (ucp_worker_progress(link_.worker()) == 0 && sleep_) {
        ucp_worker_wait_mem(link_.worker(), incoming_);
      }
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
  bool sleep_;
  Transfers puts_;
  uint8_t* outgoing_;
  uint8_t* incoming_;
  uint8_t expected_ = 0;
};

template <typename Word>
class Atomics {
 public:
  explicit Atomics(const Pass& pass)
      : link_(pass.link),
        opcode_(opcode_for(pass.params.test->operation)),
        replies_(pass.params.window),
        window_(link_, pass.params.window, "perform an atomic operation") {
    const bool fetches = pass.params.test->pattern == Pattern::kFetch;
    param_.op_attr_mask = UCP_OP_ATTR_FIELD_DATATYPE | (fetches ? UCP_OP_ATTR_FIELD_REPLY_BUFFER : 0);
    param_.datatype = ucp_dt_make_contig(sizeof(Word));
  }

  void send() {
    window_.add([this](size_t slot, uint64_t /*sequence*/) { return post(kOne, replies_[slot]); });
  }

  void sent() { window_.drain(); }

  // Performs one operation to its end. `reply` holds the new value for a compare-and-swap, and gets the old one.
  void perform(const Word& operand, Word& reply) {
    link_.complete(post(operand, reply), "perform an atomic operation");
  }

 private:
  static constexpr Word kOne = 1;

  static ucp_atomic_op_t opcode_for(Operation operation) {
    if (operation == Operation::kCompareSwap) {
      return UCP_ATOMIC_OP_CSWAP;
    }
    return operation == Operation::kSwap ? UCP_ATOMIC_OP_SWAP : UCP_ATOMIC_OP_ADD;
  }

  ucs_status_ptr_t post(const Word& operand, Word& reply) {
    param_.reply_buffer = &reply;
    return ucp_atomic_op_nbx(link_.endpoint(), opcode_, &operand, 1, link_.remote_address(), link_.remote_key(),
                             &param_);
  }

  Link& link_;
  ucp_atomic_op_t opcode_;
  ucp_request_param_t param_{};
  std::vector<Word> replies_;
  Window window_;
};

// The clock runs until a flush shows that everything has taken effect.
template <typename Driver>
Figures one_way(const Pass& pass) {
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
template <typename Word>
void verify_atomics(const Pass& pass) {
  const Operation operation = pass.params.test->operation;
  const std::atomic_ref word(*reinterpret_cast<Word*>(pass.link.incoming().start(0)));
  Atomics<Word> atomics(pass);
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

template <typename Word>
Figures run_atomics(const Pass& pass) {
  if (pass.payload == nullptr) {
    return one_way<Atomics<Word>>(pass);
  }
  verify_atomics<Word>(pass);
  return {};
}

}  // namespace

Figures run_one_sided(const Pass& pass) {
  if (pass.params.test->is_atomic()) {
    return pass.params.size() == sizeof(uint32_t) ? run_atomics<uint32_t>(pass) : run_atomics<uint64_t>(pass);
  }
  if (pass.payload != nullptr) {
    verify_transfers(pass);
    return {};
  }
  if (pass.params.test->pattern == Pattern::kPingPong) {
    PolledPuts driver(pass);
    return ping_pong(pass, driver);
  }
  return one_way<Transfers>(pass);
}

}  // namespace tools::perftest
