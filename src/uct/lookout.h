// Lets a worker see that its lanes in shared memory have nothing for it, without calling their transport.
#pragma once

#include <atomic>
#include <bit>

#include "ucs/util/list.h"
#include "uct/ring.h"

namespace uct {

// A word that a peer changes when it makes work. It is only a hint, so nothing is ordered by it.
class Sign {
 public:
  // Shows once `word` differs from `seen`.
  template <typename Word>
  void watch(const std::atomic<Word>& word, Word seen) {
    word_ = reinterpret_cast<const std::atomic<uint64_t>*>(&word);
    seen_ = std::bit_cast<uint64_t>(seen);
  }
  void raise() { watch<uint64_t>(kStill, 1); }
  void lower() { watch<uint64_t>(kStill, 0); }

  [[gnu::always_inline]] bool shows() const { return word_->load(std::memory_order_relaxed) != seen_; }

 private:
  static constexpr std::atomic<uint64_t> kStill = 0;

  const std::atomic<uint64_t>* word_ = &kStill;
  uint64_t seen_ = 0;
};

// A lane that has no work unless a record is next in its ring or one of its signs shows.
class Watched : public ucs::Link<Watched> {
 public:
  [[gnu::always_inline]] bool stirs() const {
    return chore_sign_.shows() || reply_sign_.shows() || reader_.peek().kind() != 0;
  }
  // Does some of the work, and returns how much.
  virtual unsigned attend() = 0;
  // Exact, whereas a lane may stir only to be polled.
  virtual bool has_work() = 0;

 protected:
  ~Watched() = default;

  RingReader reader_;
  Sign reply_sign_, chore_sign_;
};

// Until the bell rings, attending to the lanes that stir may stand in for the transport's progress(), up to
// kMostGlances times in a row.
struct Lookout {
  static constexpr int kMostGlances = 255;
  using Lanes = ucs::List<Watched, Watched>;

  [[gnu::always_inline]] bool rings() const { return bell->load(std::memory_order_relaxed) != 0; }
  // A callback may add lanes.
  [[gnu::always_inline]] unsigned attend_from(Lanes::iterator lane) {
    unsigned events = 0;
    for (; lane != lanes.end(); ++lane) events += lane->stirs() ? lane->attend() : 0;
    return events;
  }

  Lanes lanes;
  const std::atomic<uint64_t>* bell = nullptr;
  int glances = 0;  // Since the last progress(), which tells the transport how time passes.
};

}  // namespace uct
