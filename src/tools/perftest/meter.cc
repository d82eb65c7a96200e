// Samples the clock and works out means and percentiles.
#include "tools/perftest/meter.h"

#include <algorithm>
#include <bit>
#include <cmath>

namespace tools::perftest {
namespace {

// A sample's bucket is the exponent and the top 9 bits of its float, so a percentile is within 0.1% of a sample.
constexpr unsigned kDroppedBits = 14;
constexpr float kShortest = 0x1p-33F;
constexpr float kLongest = 0x1p10F;
constexpr size_t bucket_of(float seconds) {
  return (std::bit_cast<uint32_t>(std::clamp(seconds, kShortest, kLongest)) - std::bit_cast<uint32_t>(kShortest)) >>
         kDroppedBits;
}
constexpr float middle_of(uint32_t bucket) {
  return std::bit_cast<float>(std::bit_cast<uint32_t>(kShortest) + ((2 * bucket + 1) << (kDroppedBits - 1)));
}

constexpr auto kReportInterval = std::chrono::seconds(1);

}  // namespace

Meter::Meter(unsigned messages, unsigned stride, std::vector<double> ranks, Listener listener)
    : messages_(messages),
      stride_(stride),
      countdown_(stride),
      ranks_(std::move(ranks)),
      listener_(std::move(listener)),
      histogram_(bucket_of(kLongest) + 1),
      start_{Clock::now(), 0},
      reported_(start_),
      sampled_(start_) {}

unsigned Meter::stride_for(double seconds) {
  constexpr double kSampleSeconds = 1e-6;
  constexpr double kMaxStride = 128;
  return seconds > 0 ? static_cast<unsigned>(std::clamp(kSampleSeconds / seconds, 1.0, kMaxStride)) : 1;
}

void Meter::sample() {
  const Mark now{Clock::now(), sampled_.iterations + stride_};
  ++histogram_[bucket_of(static_cast<float>(per_message(sampled_, now)))];
  ++sample_count_;
  sampled_ = now;
  countdown_ = stride_;
  if (listener_ && now.time - reported_.time >= kReportInterval) {
    listener_(figures(now));
    reported_ = now;
    sampled_.time = Clock::now();  // Printing is no part of the next sample.
  }
}

Figures Meter::finish() { return figures({Clock::now(), sampled_.iterations + stride_ - countdown_}); }

double Meter::per_message(const Mark& from, const Mark& to) const {
  const auto messages = static_cast<double>((to.iterations - from.iterations) * messages_);
  return messages > 0 ? std::chrono::duration<double>(to.time - from.time).count() / messages : 0;
}

Figures Meter::figures(const Mark& now) const {
  const double overall = per_message(start_, now);
  Figures result{
      now.iterations, {}, now.iterations > reported_.iterations ? per_message(reported_, now) : overall, overall};
  result.elapsed = std::chrono::duration<double>(now.time - start_.time).count();
  for (const double rank : ranks_) {
    const auto wanted = std::max<uint64_t>(std::llround(std::ceil(static_cast<double>(sample_count_) * rank / 100)), 1);
    uint32_t bucket = 0;
    for (uint64_t seen = 0; bucket < histogram_.size() && (seen += histogram_[bucket]) < wanted;) ++bucket;
    result.percentiles.push_back(sample_count_ == 0 ? overall : middle_of(bucket));
  }
  return result;
}

}  // namespace tools::perftest
