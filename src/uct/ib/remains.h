// The Remains of an RC or UD lane.
#pragma once

#include "uct/record_reader.h"

namespace uct::ib {

// RC's packet sequence numbers.
inline constexpr uint32_t kPsnMask = 0xffffff;
inline constexpr uint64_t kUnknownPsn = UINT64_MAX;

// Intake::bytes counts the stream's bytes in its low half, which may wrap, and those resumed in its high half.
// Intake::packets is the sequence number that the queue pair expected next, which shows the writes that have landed.
class StreamRemains final : public Remains {
 public:
  // `sent` is the length of the whole stream that the lane took.
  StreamRemains(RecordReader reader, uint64_t received, uint64_t sent)
      : reader_(std::move(reader)),
        intake_{static_cast<uint32_t>(received), kUnknownPsn},
        first_held_(static_cast<uint32_t>(sent)) {}

  // The adapter was given `count` packets that it has not acknowledged, numbered from `first`.
  void set_packets(uint64_t expected, uint64_t first, uint64_t count) {
    intake_.packets = expected;
    first_packet_ = first;
    packets_ = count;
  }
  // Each takes the next of what was not acknowledged: a part of the stream, or a record that was to be written
  // directly. `through` is how many of those packets it takes to get to its end.
  void hold_sent(ucs::Bytes bytes, uint64_t through = 0) {
    hold(bytes, through, true);
    first_held_ -= bytes.size();
  }
  void hold_written(ucs::Bytes record, uint64_t through) { hold(record, through, false); }

  Intake received() const override { return intake_; }
  std::vector<std::byte> unreceived(Intake peers) const override;
  void resume(ucs::Bytes bytes, LaneOwner& owner) override;

 private:
  struct Part {
    std::vector<std::byte> bytes;
    uint64_t through;
    bool is_in_stream;
  };

  void hold(ucs::Bytes bytes, uint64_t through, bool is_in_stream) {
    parts_.push_back({{bytes.begin(), bytes.end()}, through, is_in_stream});
  }

  RecordReader reader_;
  Intake intake_;
  uint32_t first_held_;
  uint64_t first_packet_ = 0, packets_ = 0;
  std::vector<Part> parts_;
};

}  // namespace uct::ib
