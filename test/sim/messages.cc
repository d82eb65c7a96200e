// Tagged messages, active messages and streams: what arrives is intact, in order and there once.
#include "test/sim/side.h"

namespace sim {
namespace {

using enum ucp::Request::Style;

enum PatternKind : size_t { kTagged = 1, kActive, kStreamed };
enum AmId : unsigned { kLent, kKept, kEcho };

// A tag is the sender's number and then the message's.
constexpr ucp_tag_t kSenderMask = 0xff00'0000;

struct AmHeader {
  Side* receiver;
  size_t index;
};

}  // namespace

void Side::send_tag() {
  Op& op = prepare("a tagged send", any_size());
  pattern(kTagged, tags_.size()).fill(op.payload.bytes());
  const ucp_tag_t tag = number_ << 24 | tags_.size();
  tags_.push_back(&messages_.emplace_back(Message{&op}));
  const auto send = one_in(5) ? ucp_tag_send_sync_nbx : ucp_tag_send_nbx;
  process_.post(op, kSend,
                [&](auto& param) { return send(endpoint_, op.payload.data(), op.payload.count(), tag, &param); });
}

void Side::receive_tag() {
  Op& op = prepare("a tagged receive", one_in(16) ? any_size() : largest_);
  op.then = [this](Op& done) { on_tag(done); };
  op.polled = one_in(4);
  op.is_open_ended = op.unmatched_is_dropped = true;
  op.info.sender_tag = UINT64_MAX;
  tag_receives_.push_back(&op);
  ucp::Worker& worker = process_.worker();
  const ucp_tag_t tag = peer_->number_ << 24;
  ucp_tag_recv_info_t info;
  ucp_tag_message_h probed = one_in(4) ? ucp_tag_probe_nb(&worker, tag, kSenderMask, 1, &info) : nullptr;
  if (probed != nullptr) process_.secure_request();
  process_.post(op, kTagReceive, [&](auto& param) {
    return probed != nullptr
               ? ucp_tag_msg_recv_nbx(&worker, op.payload.data(), op.payload.count(), probed, &param)
               : ucp_tag_recv_nbx(&worker, op.payload.data(), op.payload.count(), tag, kSenderMask, &param);
  });
}

void Side::on_tag(Op& receive) {
  if (!receive.succeeded() && receive.status != UCS_ERR_MESSAGE_TRUNCATED) {
    if (!has_hung_up()) expect_success(receive);
    // Unless it was cancelled in time, it has used up a message.
    const size_t index = receive.info.sender_tag & ~kSenderMask;
    if (index < peer_->tags_.size() && receive.info.length != 0) peer_->tags_[index]->arrived = true;
    return;
  }
  const size_t index = receive.info.sender_tag & ~kSenderMask;
  require(receive.info.sender_tag >> 24 == peer_->number_ && index < peer_->tags_.size(), "a tag was never sent");
  Message& message = *peer_->tags_[index];
  const size_t size = message.send->payload.bytes().size();
  require(!std::exchange(message.arrived, true), "a tagged message arrived twice");
  require(receive.info.length == size, "a tagged message has the wrong length");
  require(receive.succeeded() == (size <= receive.payload.bytes().size()), "a truncation is misreported");
  if (!receive.succeeded()) return;
  note_receipt(message);
  require(peer_->pattern(kTagged, index).matches(receive.payload.bytes().first(size)), "a tagged message is damaged");
}

void Side::note_receipt(Message& message) const {
  message.receipt_due = !message.send->is_over() && !has_hung_up() && process_.is_alive();
}

void Side::send_am() {
  Op& op = prepare("an active send", any_size());
  pattern(kActive, ams_.size()).fill(op.payload.bytes());
  const AmHeader header{peer_, ams_.size()};
  ams_.push_back(&messages_.emplace_back(Message{&op}));
  process_.post(op, kSend, [&](auto& param) {
    param.flags =
        std::array<uint32_t, 5>{0, 0, UCP_AM_SEND_FLAG_EAGER, UCP_AM_SEND_FLAG_RNDV, UCP_AM_SEND_FLAG_REPLY}.at(
            below(5));
    return ucp_am_send_nbx(endpoint_, one_in(2) ? kLent : kKept, &header, sizeof header, op.payload.data(),
                           op.payload.count(), &param);
  });
}

void Side::set_handlers(Process& process) {
  ucp_am_handler_param_t handler{};
  handler.field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID | UCP_AM_HANDLER_PARAM_FIELD_CB | UCP_AM_HANDLER_PARAM_FIELD_FLAGS;
  handler.cb = [](void* /*argument*/, const void* header, size_t header_size, void* data, size_t size,
                  const ucp_am_recv_param_t* param) {
    if (header_size == 0) return UCS_OK;  // An echo.
    const Running ours;
    require(header_size == sizeof(AmHeader), "an active message's header has the wrong length");
    const auto [receiver, index] = ucs::load<AmHeader>(header);
    return receiver->on_am(index, data, size, *param);
  };
  for (const AmId id : {kLent, kKept, kEcho}) {
    handler.id = id;
    handler.flags = id == kKept ? UCP_AM_FLAG_PERSISTENT_DATA : 0;
    require(ucp_worker_set_am_recv_handler(&process.worker(), &handler) == UCS_OK, "a handler was refused");
  }
}

ucs_status_t Side::on_am(size_t index, void* data, size_t size, const ucp_am_recv_param_t& param) {
  trace("host {} handles active message {} on side {}", process_.host(), index, number_);
  require(index >= next_am_, "an active message arrived twice, or late");
  for (; next_am_ < index; ++next_am_)
    require(UCS_STATUS_IS_ERR(peer_->ams_[next_am_]->send->status), "an active message was skipped");
  Message& message = *peer_->ams_.at(next_am_++);
  message.arrived = true;
  require(size == message.send->payload.bytes().size(), "an active message has the wrong length");
  const bool rendezvous = (param.recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV) != 0;
  require(rendezvous || peer_->pattern(kActive, index).matches(ucs::bytes_at(data, size)),
          "an active message is damaged");
  if (!process_.is_alive()) return UCS_OK;

  // The endpoint may be one that no user holds, which ends when its peer closes.
  if ((param.recv_attr & UCP_AM_RECV_ATTR_FIELD_REPLY_EP) != 0) {
    process_.post(process_.prepare("an echo"), kSend,
                  [&](auto& how) { return ucp_am_send_nbx(param.reply_ep, kEcho, nullptr, 0, nullptr, 0, &how); });
  }
  process_.in_callback();
  if ((!rendezvous && (param.recv_attr & UCP_AM_RECV_ATTR_FLAG_DATA) == 0) || one_in(4)) return UCS_OK;
  const HeldAm held{data, index, size, rendezvous};
  rendezvous&& one_in(2) ? fetch_am(held) : held_.push_back(held);
  return UCS_INPROGRESS;
}

void Side::finish_held_am() {
  if (held_.empty()) return;
  std::swap(held_[below(held_.size())], held_.back());
  const HeldAm held = held_.back();
  held_.pop_back();
  require(held.rendezvous || peer_->pattern(kActive, held.index).matches(ucs::bytes_at(held.data, held.size)),
          "an active message changed while it was held");
  if (held.rendezvous && !one_in(4)) return fetch_am(held);
  process_.call([&] { ucp_am_data_release(&process_.worker(), held.data); });
}

void Side::fetch_am(const HeldAm& held) {
  Op& op = prepare("an active receive", held.size);
  op.then = [this, index = held.index](Op& done) {
    if (!has_hung_up()) expect_success(done);
    if (done.succeeded()) note_receipt(*peer_->ams_[index]);
    require(!done.succeeded() || peer_->pattern(kActive, index).matches(done.payload.bytes()),
            "an active rendezvous is damaged");
  };
  process_.secure_request();
  process_.post(op, kLength, [&](auto& param) {
    return ucp_am_recv_data_nbx(&process_.worker(), held.data, op.payload.data(), op.payload.count(), &param);
  });
}

void Side::send_stream() {
  if (peer_->state_ >= State::kClosing) return;
  const size_t size = any_size();
  Op& op = prepare("a stream send", size);
  Pattern{pattern(kStreamed, 0).number, stream_sent_}.fill(op.payload.bytes());
  stream_sent_ += size;
  ++stream_sends_;
  op.then = [this, size](Op& done) {
    --stream_sends_;
    if (done.posting && !done.succeeded()) stream_sent_ -= size;
    if (peer_->state_ < State::kClosing) expect_success(done);
  };
  process_.post(op, kSend, [&](auto& param) {
    return ucp_stream_send_nbx(endpoint_, op.payload.data(), op.payload.count(), &param);
  });
}

void Side::receive_stream() {
  Op& op = prepare("a stream receive", std::max<size_t>(any_size(), 1));
  const bool wait_for_all = one_in(4);
  op.is_open_ended = true;
  ++stream_receives_;
  op.then = [this, wait_for_all](Op& done) {
    --stream_receives_;
    if (done.succeeded()) {
      require(done.info.length == done.payload.bytes().size() || (!wait_for_all && done.info.length != 0),
              "a stream receive completed early");
      return on_stream(done.payload.bytes().first(done.info.length));
    }
    stream_read_ += done.info.length;
    if (state_ == State::kOpen && peer_->state_ < State::kClosing) expect_success(done);
  };
  process_.post(op, kLength, [&](auto& param) {
    param.flags = wait_for_all ? UCP_STREAM_RECV_FLAG_WAITALL : 0;
    return ucp_stream_recv_nbx(endpoint_, op.payload.data(), op.payload.count(), &op.info.length, &param);
  });
  stream_awaited_ = stream_awaited_ || (wait_for_all && !op.is_over());
}

void Side::take_stream_data() {
  size_t size = 0;
  void* data = process_.call([&] { return ucp_stream_recv_data_nb(endpoint_, &size); });
  if (!UCS_PTR_IS_PTR(data)) return;
  on_stream(ucs::bytes_at(data, size));
  process_.call([&] { ucp_stream_data_release(endpoint_, data); });
}

void Side::on_stream(ucs::Bytes bytes) {
  require(Pattern{peer_->pattern(kStreamed, 0).number, stream_read_}.matches(bytes), "a stream is damaged");
  stream_read_ += bytes.size();
  require(stream_read_ <= peer_->stream_sent_, "a stream has bytes that were never sent");
}

bool Side::take_everything() {
  const auto state = [this] { return std::tuple(tag_receives_.size(), held_.size(), stream_read_); };
  const auto before = state();
  while (!held_.empty()) finish_held_am();
  ucp_tag_recv_info_t info;
  for (size_t left = peer_->tags_.size(); left != 0; --left) {
    if (ucp_tag_probe_nb(&process_.worker(), peer_->number_ << 24, kSenderMask, 0, &info) == nullptr) break;
    receive_tag();
  }
  if (state_ == State::kOpen && stream_receives_ == 0 && stream_read_ != peer_->stream_sent_) take_stream_data();
  return state() != before;
}

std::string Side::missing_message() const {
  if (process_.starved || forced_ || has_hung_up()) return {};
  for (const Message& message : peer_->messages_) {
    if (message.arrived || !message.send->succeeded()) continue;
    if (!is_excused() || message.flushed)
      return fmt::format("{} {} has not reached side {}", message.send->what, message.send->number, number_);
  }
  // A receive that waits for all may hold bytes that it has not reported.
  const bool readable = state_ == State::kOpen && !is_excused() && !(stream_awaited_ && stream_receives_ != 0);
  if (readable && stream_read_ != peer_->stream_sent_) return fmt::format("side {} lacks part of its stream", number_);
  return {};
}

void Side::check_messages() const {
  size_t next = 0;
  const bool saw_all = std::ranges::all_of(tag_receives_, &Op::is_over) && !process_.starved;
  for (const Op* receive : tag_receives_) {
    if (!receive->succeeded()) continue;
    const size_t index = receive->info.sender_tag & ~kSenderMask;
    require(index >= next, "tagged messages were matched out of order");
    for (; next < index; ++next) {
      const Message& earlier = *peer_->tags_[next];
      require(earlier.arrived || !earlier.send->succeeded() || !saw_all, "a tagged message was skipped");
    }
    ++next;
  }
  // A receiver that leaves in good order has told of every body that it took.
  const Weather& weather = Network::current().faults;
  if (is_shaken() || weather.stalls || weather.breaks != 0 || weather.rails_fail || weather.adapters_refuse ||
      weather.partitions)
    return;
  for (const Message& message : messages_) {
    require(!message.receipt_due || message.send->succeeded() || message.send->outlived_its_user,
            "{} {} was received, and is reported as failed", message.send->what, message.send->number);
  }
}

}  // namespace sim
