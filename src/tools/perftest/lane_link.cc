#include "tools/perftest/lane_link.h"

#include <fmt/core.h>

#include "tools/perftest/one_sided.h"
#include "ucs/config/value.h"

namespace tools::perftest {
namespace {

ucs::Settings settings_for(const Params& params) {
  ucs::Config config = read_config();
  for (const auto& [name, value] : params.settings()) check(config.modify(name, value), "apply -x and -d");
  return config.settings();
}

// The best that there is, but self only if nothing else will do.
uct::Selected choose_transport(const ucs::Settings& settings, const Params& params, Role role) {
  std::vector<uct::Selected> all = uct::select_components(settings);
  std::erase_if(all, [&](const uct::Selected& selected) {
    const bool lacks_device = !params.device.empty() && (selected.devices[0] == "memory") != params.in_memory();
    return lacks_device || (selected.component->name == "self" && (all.size() > 1 || role.client != role.server));
  });
  if (all.empty()) {
    fail(fmt::format("no transport fits -x {} -d {}, and self needs -l; this host has:{}",
                     ucs::value::format_names(settings.transports), params.device.empty() ? "all" : params.device,
                     uct::describe_host_transports(settings)));
  }
  return all.front();
}

std::string text_of(ucs::Bytes bytes) { return {reinterpret_cast<const char*>(bytes.data()), bytes.size()}; }

class LaneMessages {
 public:
  explicit LaneMessages(const Pass& pass) : link_(static_cast<LaneLink&>(pass.link)), pass_(pass) {
    link_.expect_messages(pass.payload);
  }

  void send() {
    if (pass_.payload != nullptr) link_.outgoing().store(0, pass_.payload->message(sent_++, pass_.params.size()));
    link_.send(0);
  }
  void receive() { ++expected_; }
  void received() {
    link_.wait_until([this] { return link_.arrived() >= expected_; });
  }
  void sent() {}

 private:
  LaneLink& link_;
  const Pass& pass_;
  uint64_t sent_ = 0, expected_ = 0;
};

class LaneAccesses {
 public:
  explicit LaneAccesses(const Pass& pass) : link_(static_cast<LaneLink&>(pass.link)), params_(pass.params) {}

  void send(size_t slot = 0) {
    link_.settle(params_.window - 1);
    if (params_.test->is_atomic()) return link_.atomic(1, 1);
    params_.test->operation == Operation::kPut ? link_.put(slot) : link_.get(slot);
  }
  void sent() { link_.settle(0); }

  template <typename Word>
  void perform(const Word& operand, Word& reply) {
    link_.atomic(operand, reply);
    sent();
    reply = static_cast<Word>(link_.last_result());
  }

 private:
  LaneLink& link_;
  const Params& params_;
};

// A ping-pong of additions, in which each side watches the lowest byte of its word count up.
class LaneAdditions {
 public:
  explicit LaneAdditions(const Pass& pass)
      : link_(static_cast<LaneLink&>(pass.link)), counter_(*link_.incoming().start(0)) {
    counter_ = {};
  }

  void send() { link_.atomic(1, 1); }
  void receive() { ++expected_; }
  void received() {
    link_.wait_until([this] { return counter_ == std::byte{expected_}; });
  }
  void sent() { link_.flush(); }

 private:
  LaneLink& link_;
  std::byte& counter_;
  uint8_t expected_ = 0;
};

}  // namespace

LaneLink::LaneLink(const Params& params, Role role)
    : Link(nullptr, params),
      role_(role),
      settings_(settings_for(params)),
      selected_(choose_transport(settings_, params, role)),
      station_(settings_, selected_, this) {
  if (role.client && role.server && selected_.component->name != "self") {
    twin_.emplace(settings_, selected_, static_cast<uct::LaneOwner*>(this));
  }
}

Words LaneLink::describe() {
  uct::MemoryKey key{};
  if (selected_.component->expose != nullptr && params().test->is_one_sided()) {
    exposure_ = selected_.component->expose(selected_.devices, exposed().whole(), true, true, key);
  }
  return {std::string(selected_.component->name),
          std::to_string(target().id().uid),
          std::to_string(target().id().secret),
          text_of(target().transport().address()),
          std::to_string(reinterpret_cast<uintptr_t>(exposed().start(0))),
          text_of(ucs::bytes_of(key))};
}

void LaneLink::connect(const Words& peer) {
  const std::string_view name = selected_.component->name;
  if (peer.at(0) != name) fail(fmt::format("this side chose {} and the peer {}; name one with -x", name, peer[0]));
  far_address_ = std::stoull(peer.at(4));
  peer.at(5).copy(reinterpret_cast<char*>(far_key_.data()), sizeof(far_key_));
  if (!role_.client) return;
  const uct::WorkerId id{std::stoull(peer[1]), std::stoull(peer[2])};
  const ucs::Bytes address = std::as_bytes(std::span(peer[3]));
  if (const std::string why = station_.transport().obstacle(id.uid, address); !why.empty()) {
    fail(fmt::format("{} cannot reach the peer: {}; choose another with -x", name, why));
  }
  station_.adopt(station_.transport().connect(id, 0, address), {});
}

bool LaneLink::close() { return closing_ = true; }

Figures LaneLink::run(const Pass& pass) {
  if (operation_ == Operation::kAm) return run_two_sided<LaneMessages>(pass);
  if (operation_ == Operation::kAdd && params().test->pattern == Pattern::kPingPong && pass.payload == nullptr) {
    return ping_pong<LaneAdditions>(pass);
  }
  return run_one_sided<LaneAccesses, LaneAccesses, LaneAccesses>(pass);
}

std::string LaneLink::transports() const {
  const uct::LaneTraits& traits = station_.lane()->traits();
  return fmt::format("{}/{} by {}", traits.transport, traits.device, method_);
}

void LaneLink::progress() {
  const unsigned events = station_.progress() + (twin_ ? twin_->progress() : 0);
  while (!replies_.empty() && try_reply(replies_.front())) replies_.pop_front();
  if (ucs::IdlePolicy::should_yield(events != 0)) ucs::IdlePolicy::yield();
}

// The server's comes with the client's first record.
uct::Lane& LaneLink::lane() {
  wait_until([this] { return station_.lane() != nullptr; });
  return *station_.lane();
}

// Calls one of the lane's operations until it has room. False if the lane cannot do it.
bool LaneLink::start(auto operation) {
  ucs_status_t status = UCS_OK;
  wait_until([&] { return (status = operation(static_cast<uct::Completion&>(*this))) != UCS_ERR_NO_RESOURCE; });
  if (status == UCS_ERR_UNSUPPORTED) return false;
  if (status == UCS_INPROGRESS) return ++unfinished_ != 0;
  check(status, "use the lane");
  return true;
}

void LaneLink::flush() {
  if (station_.lane() == nullptr) return;
  start([this](auto& done) { return lane().flush(uct::FlushMode::kLocal, done); });
  if (std::exchange(unconfirmed_, false)) {
    ++unfinished_;
    send_record(kEcho, 0);
  }
  settle(0);
}

void LaneLink::notify() { send_record(kNotice, 0); }

void LaneLink::await() {
  wait_until([this] { return notices_ != 0; });
  --notices_;
}

void LaneLink::expect_messages(const Payload* payload) {
  payload_ = payload;
  earlier_ = arrived_;
}

void LaneLink::send_record(Kind kind, uint64_t word, ucs::Bytes payload) {
  wait_until([&, &to = lane()] { return to.send(kind, word, payload); });
}

// Sends what there is room for of the rest of a message, and tells whether that was all.
bool LaneLink::try_data(uct::Lane& lane, size_t slot, size_t& sent, bool by_rdma) {
  const Layout layout = params().layout;
  const bool bulk = layout == Layout::kZcopy && !by_rdma && size_ != 0;
  do {
    const ucs::Bytes part(outgoing().start(slot) + sent,
                          std::min(size_ - sent, bulk ? lane.traits().max_bulk : lane.traits().max_record));
    if (by_rdma || layout == Layout::kBcopy) {
      std::byte* room = lane.reserve(part.size());
      if (room == nullptr) return false;
      ucs::copy(room, part);
      if (!by_rdma) {
        lane.commit(kData, slot, part.size());
      } else if (!lane.commit_write(kData, slot, part.size(), 0, far_place(slot * size_ + sent))) {
        fail("the peer's key does not allow an RDMA write");
      }
    } else if (!lane.send(bulk ? uct::kBulk : uct::Kind{kData}, slot, part)) {
      return false;
    }
    sent += part.size();
  } while (sent < size_);
  return true;
}

void LaneLink::send(size_t slot) {
  if (params().flow_window != 0) wait_until([this] { return sent_ - acknowledged_ < params().flow_window; });
  ++sent_;
  size_t sent = 0;
  wait_until([&, &to = lane()] { return try_data(to, slot, sent); });
}

void LaneLink::put(size_t slot) {
  uct::Lane& to = lane();
  if (!to.traits().direct || far_key_[0] == 0 || size_ == 0) {
    unconfirmed_ = true;
    return send(slot);
  }
  method_ = "RDMA";
  const auto zero_copy = [&](auto& done) {
    return to.put(far_place(slot * size_), {outgoing().start(slot), size_}, done);
  };
  if (params().layout == Layout::kZcopy && start(zero_copy)) return;
  size_t sent = 0;
  wait_until([&] { return try_data(to, slot, sent, /*by_rdma=*/true); });
}

void LaneLink::get(size_t slot) {
  uct::Lane& from = lane();
  const std::span to(incoming().start(slot), size_);
  if (from.traits().direct && start([&](auto& done) { return from.get(to, far_place(slot * size_), done); })) {
    method_ = "RDMA";
  } else if (from.traits().reads && params().layout == Layout::kZcopy &&
             start([&](auto& /*done*/) { return from.read(to, far_address_ + slot * size_); })) {
    method_ = "direct copy";
  } else {
    ++unfinished_;
    send_record(kGet, slot);
  }
}

void LaneLink::atomic(uint64_t operand, uint64_t replacement) {
  if (operation_ == Operation::kAdd) {
    unconfirmed_ = true;
  } else {
    ++unfinished_;
  }
  send_record(kAtomic, operand, ucs::bytes_of(replacement).first(operation_ == Operation::kCompareSwap ? 8 : 0));
}

bool LaneLink::try_reply(Reply& reply) {
  uct::Lane& back = *target().lane();
  return reply.kind == kData ? try_data(back, reply.word, reply.sent) : back.send(reply.kind, reply.word, {});
}

void LaneLink::on_record(uct::Kind kind, uint64_t word, ucs::Bytes payload) {
  if ((kind == uct::kBulk || kind == kData || kind == kGet) &&
      (word >= params().slots() || payload.size() > size_ - offset_)) [[unlikely]] {
    fail("the peer sent a record that is no part of this test");
  }
  switch (kind) {
    case kGet:
      return replies_.push_back({kData, word});
    case kAtomic:
      return on_atomic(word, payload);
    case kEcho:
      return replies_.push_back({kResult, 0});
    case kResult:
      result_ = word;
      return on_complete(UCS_OK);
    case kCredit:
      acknowledged_ = word;
      return;
    case kNotice:
      ++notices_;
      return;
    default:
      return on_data(word, payload);
  }
}

std::span<std::byte> LaneLink::landing(uint64_t word) {
  if (word >= params().slots()) return {};
  return {incoming().start(word) + offset_, size_ - offset_};
}

void LaneLink::on_data(size_t slot, ucs::Bytes bytes) {
  if (payload_ != nullptr) payload_->verify(arrived(), offset_, bytes);
  std::byte* place = incoming().start(slot) + offset_;
  if ((operation_ != Operation::kAm || params().am_copy) && bytes.data() != place) ucs::copy(place, bytes);
  if ((offset_ += bytes.size()) != size_) return;
  offset_ = 0;
  ++arrived_;
  if (operation_ == Operation::kGet) --unfinished_;
  if (const uint64_t window = params().flow_window; window != 0 && arrived_ % ((window + 1) / 2) == 0) {
    replies_.push_back({kCredit, arrived_});
  }
}

// Only this thread touches the word, and the host is little-endian.
void LaneLink::on_atomic(uint64_t operand, ucs::Bytes replacement) {
  const std::span word(incoming().start(0), std::min(size_, sizeof(uint64_t)));
  uint64_t old = 0;
  std::memcpy(&old, word.data(), word.size());
  uint64_t next = operation_ == Operation::kSwap ? operand : old + operand;
  if (operation_ == Operation::kCompareSwap && !(old == operand && ucs::take(replacement, next))) next = old;
  std::memcpy(word.data(), &next, word.size());
  if (operation_ != Operation::kAdd) replies_.push_back({kResult, old});
}

void LaneLink::on_complete(ucs_status_t status) {
  check(status, "complete an operation");
  --unfinished_;
}

void LaneLink::on_failure(ucs_status_t /*status*/, std::string_view reason) {
  if (!closing_) fail(fmt::format("cannot reach the peer: {}", reason));
}

}  // namespace tools::perftest
