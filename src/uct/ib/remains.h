// The Remains of an RC or UD lane.
#pragma once

#include "uct/record_reader.h"

namespace uct::ib {

// A figure for received() counts the stream's bytes in its low half, which may wrap, and those resumed in its high
// half.
class StreamRemains final : public Remains {
 public:
  // `sent` is the length of the whole stream that the lane took.
  StreamRemains(RecordReader reader, uint64_t received, uint64_t sent)
      : reader_(std::move(reader)),
        received_(static_cast<uint32_t>(received)),
        first_held_(static_cast<uint32_t>(sent)) {}

  // Each takes the next of what was not acknowledged: a part of the stream, or a record that was to be written
  // directly.
  void hold_sent(ucs::Bytes bytes) {
    hold(bytes, true);
    first_held_ -= bytes.size();
  }
  void hold_written(ucs::Bytes record) { hold(record, false); }

  uint64_t received() const override { return received_; }
  std::vector<std::byte> unreceived(uint64_t peer_received) const override;
  void resume(ucs::Bytes bytes, LaneOwner& owner) override;

 private:
  struct Part {
    size_t size;
    bool is_in_stream;
  };

  void hold(ucs::Bytes bytes, bool is_in_stream) {
    ucs::append(held_, bytes);
    parts_.push_back({bytes.size(), is_in_stream});
  }

  RecordReader reader_;
  uint64_t received_;
  uint32_t first_held_;
  std::vector<std::byte> held_;
  std::vector<Part> parts_;
};

}  // namespace uct::ib
