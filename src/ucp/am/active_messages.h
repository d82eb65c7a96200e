// A worker's active message handlers.
#pragma once

#include <vector>

#include "ucp/core/request.h"
#include "ucp/proto/message.h"

namespace ucp {

class ActiveMessages {
 public:
  // At most one of the two callbacks is set.
  struct alignas(32) Handler {
    ucp_am_recv_callback_t callback = nullptr;
    ucp_am_callback_t old_callback = nullptr;
    void* arg = nullptr;
    bool keeps_data = false;  // It must be able to keep any message.
    bool borrows = false;     // `callback` can be lent a body wherever that lies.
  };

  explicit ActiveMessages(MessageStore& store) : store_(store) {}

  void set_handler(uint16_t id, const Handler& handler);

  [[gnu::always_inline]] void on_whole(Endpoint& from, uint64_t word, ucs::Bytes payload) {
    // The commonest kind has no header and wants no reply, so its word is its id.
    if (word >= ids_ || !handlers_[word].borrows) [[unlikely]]
      return on_any_whole(from, word, payload);
    static constexpr ucp_am_recv_param_t kLent{};
    const Handler& handler = handlers_[word];
    void* data = const_cast<std::byte*>(payload.data());
    if (handler.callback(handler.arg, nullptr, 0, data, payload.size(), &kLent) == UCS_INPROGRESS) [[unlikely]]
      complain_of_keeping();
  }
  void on_message(Endpoint& from, MessagePtr message);

  // Both end the user's hold on a message that a handler was given. receive() returns UCS_INPROGRESS
  // if it will complete the request, and otherwise its final status.
  static ucs_status_t receive(Message& message, Request& request);
  static void release(Message& message);

 private:
  void on_any_whole(Endpoint& from, uint64_t word, ucs::Bytes payload);
  [[gnu::cold]] static void complain_of_keeping();
  Handler handler_for(wire::AmWord word) const { return word.id < handlers_.size() ? handlers_[word.id] : Handler{}; }

  std::vector<Handler> handlers_;
  size_t ids_ = 0;  // Its size, which spares the data path a subtraction and a shift.
  MessageStore& store_;
};

}  // namespace ucp
