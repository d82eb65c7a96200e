#include "traffic.h"

#include <algorithm>
#include <cstring>

namespace api_test {
namespace {

constexpr uint8_t kReused = 0xee;
constexpr size_t kShifts = 4096;
const Bytes kContents = pattern(kJointCopy.most + kShifts);

void reuse(std::span<uint8_t> bytes) { std::memset(bytes.data(), kReused, bytes.size()); }

bool still_reused(View bytes) {
  return bytes[0] == kReused && std::memcmp(bytes.data(), bytes.data() + 1, bytes.size() - 1) == 0;
}

}  // namespace

Traffic::Traffic(const Worker& worker, const Endpoint& ep, const Channel& peer, const Activity& activity, uint32_t seed)
    : worker_(worker),
      ep_(ep),
      activity_(activity),
      tag_(ucp_tag_t{seed} << 32),
      outgoing_(activity.burst * activity.most),
      incoming_((activity.way == Activity::kSend ? 1 : 2) * outgoing_.size()) {
  if (activity.way == Activity::kSend) return;
  region_.emplace(worker,
                  activity.way == Activity::kPutToAllocation ? allocation(incoming_.size()) : existing(incoming_));
  peer.write(region_->packed_key());
  peer.write_word(region_->address());
  key_.emplace(ep, peer.read());
  peers_address_ = peer.read_word();
}

View Traffic::message(size_t index) const {
  const uint64_t mixed = (tag_ * 64 + index + (tag_ >> 32)) * 0x9e3779b97f4a7c15;
  return view(&kContents[(mixed >> 20) % kShifts],
              activity_.least + (mixed >> 32) % (activity_.most - activity_.least));
}

// Puts alternate between two halves, since the next may land while the last is being checked.
size_t Traffic::place(size_t index) const {
  return (tag_ % 2 * outgoing_.size() + index * activity_.most) % incoming_.size();
}

void Traffic::post(size_t index) {
  const View contents = message(index);
  const std::span<uint8_t> buffer(&outgoing_[index * activity_.most], contents.size());
  std::memcpy(buffer.data(), contents.data(), contents.size());
  const Data data(buffer.data(), buffer.size());
  const Options options{.then = [buffer] { reuse(buffer); }};
  sends_.push_back(key_ ? put(ep_, data, peers_address_ + place(index), *key_, options)
                        : send(ep_, data, tag_, options));
  if (sends_.back().immediate()) reuse(buffer);
  if (!key_) receives_.push_back(receive(worker_, {&incoming_[place(index)], activity_.most}, tag_));
}

bool Traffic::exchange(const Condition& interrupted) {
  sends_.clear();
  receives_.clear();
  ++tag_;
  for (size_t index = 0; index < activity_.burst; ++index) post(index);
  if (activity_.way == Activity::kPutAndFlush) {
    sends_.push_back(tag_ % 2 == 0 ? flush(ep_) : flush(worker_));
    if (!await(interrupted)) return false;
  }
  if (key_) {
    // This says that the puts have landed.
    sends_.push_back(send(ep_, {}, tag_));
    receives_.push_back(receive(worker_, {}, tag_));
  }
  const bool whole = await(interrupted);
  verify_arrivals();
  return whole;
}

bool Traffic::await(const Condition& interrupted) {
  bool failed = false;
  progress_until([&] {
    bool all_done = true;
    for (const Ops* ops : {&sends_, &receives_}) {
      for (const Op& op : *ops) {
        all_done = all_done && op.done();
        failed = failed || op.status() < UCS_OK;
      }
    }
    failed = failed || ep_.failures != 0 || interrupted();
    return all_done || failed;
  });
  return !failed;
}

void Traffic::verify_arrivals() const {
  for (size_t index = 0; index < activity_.burst && !receives_.empty(); ++index) {
    const Op& arrival = receives_[key_ ? 0 : index];
    if (arrival.status() != UCS_OK) continue;
    const View memory = key_ ? View(region_->bytes()) : View(incoming_);
    const auto right =
        same(memory.subspan(place(index), key_ ? message(index).size() : arrival.length()), message(index));
    if (!right) throw std::runtime_error(std::string("wrong data was reported as received: ") + right.message());
  }
}

void Traffic::wind_up() {
  for (const Op& op : receives_) op.cancel(worker_);
  progress_until(
      [this] { return std::ranges::all_of(sends_, &Op::done) && std::ranges::all_of(receives_, &Op::done); });
  verify_arrivals();
  region_.reset();
  reuse(outgoing_);
  reuse(incoming_);
}

bool Traffic::disturbed() const { return !still_reused(outgoing_) || !still_reused(incoming_); }

}  // namespace api_test
