#include "uct/ib/rc/lane.h"

namespace uct::ib {
namespace {

// Both count those that failed.
constexpr size_t kMostStripes = 2 * kMostRails;
constexpr unsigned kMostWidenings = 4;
// For this long after asking for a stripe, a transfer leaves parts for it.
constexpr std::chrono::milliseconds kStripeWait{500};

}  // namespace

RcLane::RcLane(Engine& engine, LaneKey key) : RecordLane(engine, Purpose::kRcLane, key, kRcTraits) {
  ++engine.switchboard().rc_lanes;
}

// The leases outlive the queue pairs, and end without the lock.
RcLane::~RcLane() {
  const std::lock_guard held(engine().lock());
  close(UCS_ERR_CANCELED, {});
  stripes_.clear();
  drop_channel();
  transfers_.release_idle_chunk();
  retire();
}

void RcLane::on_open() {
  engine().tick_soon();
  BasicLane::on_open();
}

void RcLane::on_closed() {
  --engine().switchboard().rc_lanes;
  close_channel(engine());
  for (const auto& stripe : stripes_) stripe->close(UCS_ERR_CANCELED, {});
  BasicLane::on_closed();
}

bool RcLane::is_quiet() const {
  return state() == State::kClosed && is_drained() &&
         std::ranges::all_of(stripes_, [](const auto& stripe) { return stripe->is_drained(); });
}

void RcLane::on_retired() {
  heard_ = true;
  on_advance();
  if (transfers_.has_unissued() && issue_transfers()) post_everywhere();
}

void RcLane::on_drained() {
  if (state() == State::kClosed) return engine().notify(*this);
  stripes_expected_until_ = {};
  if (issue_transfers()) post_everywhere();
}

void RcLane::on_part_ended(const Work& work, bool succeeded) {
  if (transfers_.on_part_ended(work, succeeded)) engine().notify(*this);
}

// An idle queue pair would never notice that its peer has died. The probe also frees what was sent unsignalled.
void RcLane::keep_alive() {
  if (channel()->is_idle()) {
    release_idle_chunk();
    transfers_.release_idle_chunk();
  }
  if (!std::exchange(heard_, false) || !channel()->is_idle()) channel()->probe();
}

ud::Time RcLane::on_open_tick(ud::Time now) {
  if (issue_transfers()) post_everywhere();
  const bool lacks_chunks = transfers_.has_unissued() && !rail().chunks().has_chunk();
  return lacks_chunks ? now : watch_for_chunks(now);
}

void RcLane::hold_unacknowledged(StreamRemains& remains) {
  if (channel() != nullptr) channel()->hold_unacknowledged(remains);
}

bool RcLane::commit_write(Kind kind, uint64_t word, size_t size, size_t prefix, FarPlace to) {
  const std::lock_guard held(engine().lock());
  const auto key = remote_key(to.key, channel()->peer_slot());
  if (!key) return false;
  channel()->add(
      {.local = {cursor_.chunk(), seal_record(kind, word, size), static_cast<uint32_t>(sizeof(RecordHeader) + size)},
       .remote_address = to.address,
       .remote_key = *key,
       .prefix = static_cast<uint32_t>(sizeof(RecordHeader) + prefix),
       .op = Work::Op::kWrite});
  transmit_or_gather();
  return true;
}

// With the lane's rails, and for a large one also with those that stripes are likely to take.
ucs::Lease RcLane::register_memory(ucs::Bytes memory, unsigned access) {
  unsigned rails = 0;
  {
    const std::lock_guard held(engine().lock());
    if (state() != State::kOpen) return {};
    rails = 1U << path().rail;
    if (memory.size() >= Transfers::kLeastStriped && engine().rails_per_lane() > 1) {
      for (const auto& stripe : stripes_) rails |= stripe->is_closed() ? 0 : 1U << stripe->path().rail;
      for (size_t rail = 0; static_cast<size_t>(std::popcount(rails)) < engine().rails_per_lane(); ++rail)
        rails |= 1U << rail;
    }
  }
  return engine().registrations().acquire(memory, access, rails);
}

ucs::Lease RcLane::expose(ucs::Bytes memory, MemoryKey& key) {
  static_assert(kMostRails < kExposedKeyWords);
  ucs::Lease lease = register_memory(memory, IBV_ACCESS_REMOTE_READ);
  if (lease) key = Registrations::pinning_of(lease).key();
  return lease;
}

ucs_status_t RcLane::get(std::span<std::byte> to, FarPlace from, Completion& completion) {
  return begin(to, from, completion, /*is_get=*/true);
}

ucs_status_t RcLane::put(FarPlace to, ucs::Bytes from, Completion& completion) {
  return begin({const_cast<std::byte*>(from.data()), from.size()}, to, completion, /*is_get=*/false);
}

ucs_status_t RcLane::begin(std::span<std::byte> local, FarPlace far, Completion& completion, bool is_get) {
  // Copying a small one costs less than making sure of its registration.
  ucs::Lease lease =
      is_get && local.size() <= kMaxSend ? nullptr : register_memory(local, is_get ? IBV_ACCESS_LOCAL_WRITE : 0);
  const std::lock_guard held(engine().lock());
  if (state() != State::kOpen) return UCS_ERR_NO_RESOURCE;
  if (local.empty() || (!lease && !is_get) || !remote_key(far.key, channel()->peer_slot())) return UCS_ERR_UNSUPPORTED;
  if (local.size() >= Transfers::kLeastStriped) {
    widen();
    if (live_stripes() != 0 && has_unconfirmed_write()) channel()->confirm();
  }
  transfers_.add({&completion, std::move(lease), local, far.address, far.key, is_get});
  ++transfers_begun_;
  issue_transfers();
  local.size() <= kMaxSend ? transmit_or_gather() : post_everywhere();
  return UCS_INPROGRESS;
}

bool RcLane::issue_transfers() {
  if (state() != State::kOpen || !transfers_.has_unissued()) return false;
  std::array<Channel*, kMostStripes + 1> channels{channel()};
  size_t count = 1;
  for (const auto& stripe : stripes_) {
    if (stripe->is_open()) channels[count++] = stripe->channel();
  }
  const bool more_may_come = count < engine().rails_per_lane() && ucs::Clock::now() < stripes_expected_until_;
  const bool any = transfers_.issue(std::span(channels).first(count), rail().chunks(), more_may_come);
  if (transfers_.has_unissued() && !rail().chunks().has_chunk()) engine().tick_soon(*this);
  return any;
}

void RcLane::post_everywhere() {
  channel()->post();
  for (const auto& stripe : stripes_) {
    if (stripe->is_open()) stripe->channel()->post();
  }
}

unsigned RcLane::report_transfers() {
  unsigned reported = 0;
  for (; transfers_.oldest_is_done() || (!transfers_.empty() && is_quiet()); ++reported) {
    const ucs_status_t status = transfers_.oldest_is_done() ? UCS_OK : ending().status;
    Transfer transfer = transfers_.take_oldest();
    ++transfers_reported_;
    const ucs::BriefLock::Released released(engine().lock());
    transfer.lease.reset();
    transfer.completion->on_complete(status);
  }
  return reported;
}

size_t RcLane::live_stripes() const {
  return std::ranges::count_if(stripes_, [](const auto& stripe) { return !stripe->is_closed(); });
}

// Only the side that called is sure to have the other's address.
void RcLane::widen() {
  if (widenings_ == kMostWidenings || live_stripes() + 1 >= engine().rails_per_lane()) return;
  const ud::Time now = ucs::Clock::now();
  if (now < stripes_expected_until_) return;
  ++widenings_;
  stripes_expected_until_ = now + kStripeWait;
  is_caller() ? dial_stripe() : send_control(PacketType::kWiden);
}

// Each stripe has a port of its own at both ends.
void RcLane::dial_stripe() {
  while (is_caller() && stripes_.size() < kMostStripes && live_stripes() + 1 < engine().rails_per_lane()) {
    Call stripe_call{call()->peer, call()->paths, peer_id()};
    const auto avoid = [&](const Path& used) {
      std::erase_if(stripe_call.paths,
                    [&](const Path& path) { return path.rail == used.rail || path.remote_rail == used.remote_rail; });
    };
    std::erase_if(stripe_call.paths, [&](const Path& other) { return other.gigabits < path().gigabits / 2; });
    avoid(path());
    for (const auto& stripe : stripes_) avoid(stripe->path());
    if (stripe_call.paths.empty()) {
      if (live_stripes() == 0) stripes_expected_until_ = {};
      return;
    }
    stripes_.push_back(std::make_unique<Stripe>(engine(), key(), static_cast<ChannelOwner&>(*this)));
    stripes_.back()->dial(std::move(stripe_call));
  }
}

bool RcLane::answer_stripe(const Control& hello, const Path& path) {
  if (state() != State::kOpen || stripes_.size() == kMostStripes || live_stripes() + 1 >= engine().rails_per_lane())
    return false;
  stripes_.push_back(std::make_unique<Stripe>(engine(), key(), static_cast<ChannelOwner&>(*this)));
  stripes_.back()->answer(hello, path);
  return true;
}

}  // namespace uct::ib
