// How two workers exchange their shared memory: a greeting each way over a Unix socket in the abstract
// namespace. Afterwards the socket carries only wake-ups, and its hang-up reports the peer's end.
#pragma once

#include <sys/types.h>

#include <optional>

#include "ucs/sys/descriptor.h"
#include "ucs/sys/mapping.h"
#include "uct/ring.h"
#include "uct/shm/doorbell.h"
#include "uct/shm/joint_copy.h"
#include "uct/shm/reply_slot.h"

namespace uct::shm {

// What one side of a lane shares with the other. It starts as zeros.
struct Segment {
  // A reader that sees anything written to a buffer after this will also see the flag.
  void withdraw() {
    withdrawn.store(true, std::memory_order_relaxed);
    ucs::full_fence();
  }

  // Whoever next gives that side something to do takes its flag down and rings its doorbell.
  alignas(ucs::kApart) std::atomic<bool> reader_wants_bell;
  std::atomic<bool> writer_wants_bell;
  std::atomic<bool> withdrawn;  // The writer's buffers may no longer be read.
  std::atomic<bool> taken;      // The peer has a lane that reads it.
  SlotLine slot;                // Only the leader's is used.
  CopyJob job;                  // The writer's own reads.
  Ring ring;
};

struct Greeting {
  static constexpr uint64_t kProtocol = 0x01'6d6873'65636c73;  // "slceshm", version 1.

  uint64_t protocol = kProtocol;
  uint64_t secret = 0;  // The receiver's. An answer needs none.
  uint64_t sender = 0;
  uint64_t pair = 0;
  uint64_t pid_namespace = 0;
  uint32_t bell = 0;
  uint32_t may_sleep = 0;
};

// A greeting with what came along.
struct Introduction {
  Greeting greeting;
  pid_t process;  // Zero if it is not visible here.
  ucs::Mapping segment;
  ucs::Mapping doorbell;
};

ucs::Descriptor bind_socket(uint64_t worker);

// Empty if the worker's queue of connections is full. Throws if it is gone or another user's.
ucs::Descriptor connect_socket(uint64_t worker);

bool peer_is_this_user(int socket);
// Zero if it is not visible here.
pid_t peer_process(int socket);

enum class Sent { kYes, kLater, kPeerGone };
Sent send_greeting(int socket, const Greeting& greeting, const ucs::Descriptor& segment,
                   const ucs::Descriptor& doorbell);

// Empty if nothing has come. `hung_up` tells that nothing will. Throws if it is not a greeting.
// It stays in the socket until drop_greeting(), so a process that is short of descriptors or memory can try again.
std::optional<Introduction> peek_at_greeting(int socket, bool& hung_up);
void drop_greeting(int socket);

void send_wakeup(int socket);

// Discards wake-ups. False if the peer has hung up.
bool still_connected(int socket);

}  // namespace uct::shm
