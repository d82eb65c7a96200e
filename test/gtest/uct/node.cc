#include "uct/node.h"

#include "ucs/sys/host.h"

namespace unit_test {

Data pattern(uint64_t seed, size_t size) {
  Data data(ucs::round_up(size, 8));
  std::byte* out = data.data();
  for (size_t at = 0; at < size; at += 8) ucs::store(out + at, (seed * 0x10001 + at + 1) * 0x9e3779b97f4a7c15U);
  data.resize(size);
  return data;
}

void PrintTo(const Record& record, std::ostream* out) {
  *out << "{kind " << int{record.kind} << ", word " << record.word << ", " << record.payload.size() << " bytes}";
}

uct::WorkerId random_id() { return {ucs::random_word(), ucs::random_word()}; }

End::End(Node& node, std::unique_ptr<uct::Lane> owned, uct::LaneKey lane_key)
    : lane(std::move(owned)), key(lane_key), node_(node) {
  lane->set_owner(*this);
}

// The word uses all 64 bits.
Record End::next(size_t size, uct::Kind kind) const { return {kind, ~sent.size(), pattern(sent.size(), size)}; }

bool End::send(size_t size, uct::Kind kind) {
  Record record = next(size, kind);
  if (!lane->send(record.kind, record.word, record.payload)) return false;
  sent.push_back(std::move(record));
  return true;
}

bool End::build_in_place(size_t reserved, size_t size) {
  std::byte* room = lane->reserve(reserved);
  if (room == nullptr) return false;
  const Record& record = sent.emplace_back(next(size, 3));
  ucs::copy(room, record.payload);
  lane->commit(record.kind, record.word, size);
  return true;
}

void End::fill() {
  size_t total = 0;
  while (send(lane->traits().max_record)) {
    ASSERT_LT(total += lane->traits().max_record, size_t{256} << 20) << "the lane never pushes back";
  }
}

void End::resume(ucs::Bytes unreceived) {
  resuming_ = true;
  for (size_t size = 1; !unreceived.empty(); size = size * 3 % 5003) {
    const ucs::Bytes piece = unreceived.first(std::min(size, unreceived.size()));
    remains->resume(piece, *this);
    unreceived = unreceived.subspan(piece.size());
  }
  resuming_ = false;
}

void End::on_record(uct::Kind kind, uint64_t word, ucs::Bytes payload) {
  EXPECT_TRUE(resuming_ || node_.in_progress()) << "called back from inside a lane's call";
  EXPECT_TRUE(resuming_ || !failure) << "a record came after the failure";
  if (when_received) when_received(payload);
  if (kind != uct::kBulk || received.empty() || received.back().word != word) received.push_back({kind, word, {}});
  received.back().payload.insert(received.back().payload.end(), payload.begin(), payload.end());
}

void End::on_failure(ucs_status_t status, std::string_view reason) {
  EXPECT_TRUE(node_.in_progress()) << "called back from inside a lane's call";
  EXPECT_FALSE(failure) << "failed twice";
  EXPECT_FALSE(reason.empty());
  failure = status;
  failure_reason = reason;
  remains = lane->salvage();
}

Node::Node(const uct::Component& component, const NodeOptions& options) : options_(options) {
  settings_.peer_timeout = options.peer_timeout;
  settings_.net_devices = {.negated = false, .names = options.devices};
  if (options.tune) options.tune(settings_);
  transport_ = component.open(*this, component.devices(settings_));
}

End& Node::connect(uct::WorkerId peer, uint64_t pair, ucs::Bytes address) {
  return ends_.emplace_back(*this, transport_->connect(peer, pair, address), uct::LaneKey{peer.uid, pair});
}

void Node::adopt(std::unique_ptr<uct::Lane> lane, uct::LaneKey key) {
  EXPECT_TRUE(in_progress_);
  adopted.push_back(&ends_.emplace_back(*this, std::move(lane), key));
}

unsigned Node::step() {
  if (asleep_ && !reactor_.ready()) return 0;
  in_progress_ = true;
  unsigned events = reactor_.dispatch();
  if (transport_->active()) events += transport_->progress();
  in_progress_ = false;
  asleep_ = may_sleep() && events == 0 && transport_->arm();
  return events;
}

}  // namespace unit_test
