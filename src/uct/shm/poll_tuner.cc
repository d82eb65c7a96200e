#include "uct/shm/poll_tuner.h"

#include <algorithm>

namespace uct::shm {
namespace {

// Slower round trips are not bound by the cache line, and are left to plain loads.
constexpr float kSlowTripNanoseconds = 2000;

}  // namespace

[[gnu::noinline]] void PollTuner::end_round(ucs::Clock::time_point now) {
  const float elapsed = std::chrono::duration<float, std::nano>(now - round_began_).count();
  round_began_ = now;
  if (!trying_) {
    trying_ = elapsed / kSettledTrips < kSlowTripNanoseconds;
    style_ = kWatch;
  } else {
    // An interrupt can only make a trial slower, so a slower result is believed by halves.
    const float trip = elapsed / kTrialTrips;
    float& known = trip_nanoseconds_[style_];
    known = known == 0 ? trip : std::min(trip, (known + std::min(trip, 2 * known)) / 2);
    trying_ = ++style_ < kStyles;
    if (!trying_) style_ = std::ranges::min_element(trip_nanoseconds_) - trip_nanoseconds_.begin();
  }
  trips_left_ = trying_ ? kTrialTrips : kSettledTrips;
}

}  // namespace uct::shm
