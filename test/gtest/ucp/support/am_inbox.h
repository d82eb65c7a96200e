// Collects the active messages of one id.
#pragma once

#include <deque>

#include "op.h"

namespace api_test {

struct AmMessage {
  bool rendezvous() const { return (attributes & UCP_AM_RECV_ATTR_FLAG_RNDV) != 0; }
  bool may_hold() const { return (attributes & UCP_AM_RECV_ATTR_FLAG_DATA) != 0; }

  Bytes header;
  Bytes payload;  // a copy; empty until a rendezvous has been fetched
  void* data = nullptr;
  size_t length = 0;
  uint64_t attributes = 0;
  ucp_ep_h reply_ep = nullptr;
};

class AmInbox : Pinned {
 public:
  AmInbox(ucp_worker_h worker, unsigned id, uint32_t flags = UCP_AM_FLAG_WHOLE_MSG) : worker_(worker), id_(id) {
    require(install(on_message, flags), "ucp_worker_set_am_recv_handler");
  }
  ~AmInbox() { EXPECT_EQ(install(nullptr, 0), UCS_OK); }

  // The next message as the handler left it.
  AmMessage next() {
    progress_until([this] { return !messages.empty(); });
    AmMessage message = std::move(messages.front());
    messages.pop_front();
    return message;
  }

  // The next message with its payload, however it was sent.
  AmMessage take() {
    AmMessage message = next();
    if (message.rendezvous()) {
      message.payload.resize(message.length);
      am_fetch(worker_, message.data, message.payload).finish();
    }
    return message;
  }

  // Gives the handler's result. By default only a rendezvous is kept.
  std::function<ucs_status_t(AmMessage&)> handler = [](AmMessage& message) {
    return message.rendezvous() ? UCS_INPROGRESS : UCS_OK;
  };
  std::deque<AmMessage> messages;

 private:
  ucs_status_t install(ucp_am_recv_callback_t callback, uint32_t flags) {
    const ucp_am_handler_param_t param{UCP_AM_HANDLER_PARAM_FIELD_ID | UCP_AM_HANDLER_PARAM_FIELD_FLAGS |
                                           UCP_AM_HANDLER_PARAM_FIELD_CB | UCP_AM_HANDLER_PARAM_FIELD_ARG,
                                       id_, flags, callback, this};
    return ucp_worker_set_am_recv_handler(worker_, &param);
  }

  static ucs_status_t on_message(void* arg, const void* header, size_t header_length, void* data, size_t length,
                                 const ucp_am_recv_param_t* param) {
    auto* self = static_cast<AmInbox*>(arg);
    AmMessage& message = self->messages.emplace_back();
    message.header = copy_of(view(header, header_length));
    message.data = data;
    message.length = length;
    message.attributes = param->recv_attr;
    if (!message.rendezvous()) message.payload = copy_of(view(data, length));
    if ((param->recv_attr & UCP_AM_RECV_ATTR_FIELD_REPLY_EP) != 0) message.reply_ep = param->reply_ep;
    return self->handler(message);
  }

  ucp_worker_h worker_;
  unsigned id_;
};

}  // namespace api_test
