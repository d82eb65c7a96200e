#include "ucp/am/active_messages.h"

#include <bit>

#include "ucp/core/endpoint.h"
#include "ucs/log/log.h"

namespace ucp {
namespace {

// `attributes` says whether the handler may keep `data`, or must fetch it.
[[gnu::always_inline]] inline ucs_status_t call(const ActiveMessages::Handler& handler, Endpoint& from,
                                                wire::AmWord word, ucs::Bytes header, void* data, size_t length,
                                                uint64_t attributes) {
  ucp_am_recv_param_t param{attributes, nullptr};
  if (word.wants_reply != 0) param = {attributes | UCP_AM_RECV_ATTR_FIELD_REPLY_EP, from.lend()};
  if (handler.callback != nullptr) [[likely]] {
    return handler.callback(handler.arg, header.empty() ? nullptr : header.data(), header.size(), data, length, &param);
  }
  if (handler.old_callback != nullptr) {
    return handler.old_callback(handler.arg, data, length, param.reply_ep,
                                attributes != 0 ? UCP_CB_PARAM_FLAG_DATA : 0);
  }
  ucs::log::warn("dropped an active message with id {}, for which no handler is set", word.id);
  return UCS_OK;
}

void let_go(Message& message) {
  message.spent = true;
  if (!message.in_handler) MessageList::take(message);
}

}  // namespace

void ActiveMessages::set_handler(uint16_t id, const Handler& handler) {
  if (id >= handlers_.size()) handlers_.resize(id + 1);
  ids_ = handlers_.size();
  handlers_[id] = handler;
  handlers_[id].borrows = handler.callback != nullptr && !handler.keeps_data && store_.am_alignment() == 1;
}

[[gnu::noinline]] void ActiveMessages::on_any_whole(Endpoint& from, uint64_t word, ucs::Bytes payload) {
  const auto fields = std::bit_cast<wire::AmWord>(word);
  wire::expect(fields.header_length <= payload.size());
  const ucs::Bytes body = payload.first(payload.size() - fields.header_length);
  const ucs::Bytes header = payload.subspan(body.size());
  const Handler handler = handler_for(fields);
  if (handler.keeps_data || (reinterpret_cast<uintptr_t>(body.data()) & (store_.am_alignment() - 1)) != 0) {
    return on_message(from, store_.copy(from, wire::kAm, word, header, body));
  }
  if (call(handler, from, fields, header, const_cast<std::byte*>(body.data()), body.size(), 0) == UCS_INPROGRESS) {
    complain_of_keeping();
  }
}

void ActiveMessages::complain_of_keeping() {
  ucs::log::error("an active message handler kept data that it was only lent; set it with UCP_AM_FLAG_PERSISTENT_DATA");
}

void ActiveMessages::on_message(Endpoint& from, MessagePtr message) {
  const auto fields = std::bit_cast<wire::AmWord>(message->word);
  const Handler handler = handler_for(fields);
  const bool offered = message->state == Message::State::kOffered;
  // The old kind of handler knows no rendezvous.
  if (offered && (handler.old_callback != nullptr || (message->offer.flags & wire::Offer::kEager) != 0))
    return store_.assemble_in_turn(std::move(message));

  message->in_handler = true;
  const ucs_status_t status = call(handler, from, fields, message->header(), message->body().data(), message->length(),
                                   offered ? UCP_AM_RECV_ATTR_FLAG_RNDV : UCP_AM_RECV_ATTR_FLAG_DATA);
  message->in_handler = false;
  if (message->spent) return;
  if (status == UCS_INPROGRESS) {
    store_.lend(std::move(message));
  } else {
    message->acknowledge(status);
  }
}

ucs_status_t ActiveMessages::receive(Message& message, Request& request) {
  const ucs_status_t status = receive_message(message, request);
  let_go(message);
  return status;
}

void ActiveMessages::release(Message& message) {
  message.acknowledge(UCS_OK);
  let_go(message);
}

}  // namespace ucp
