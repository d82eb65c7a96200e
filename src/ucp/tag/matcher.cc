#include "ucp/tag/matcher.h"

#include "ucp/core/endpoint.h"
#include "ucp/proto/fetch.h"

namespace ucp {

[[gnu::noinline]] void TagMatcher::keep(Endpoint& from, ucp_tag_t tag, ucs::Bytes body) {
  unexpected_.add(store_.copy_tagged(from, tag, body));
}

void TagMatcher::on_message(MessagePtr message) {
  Request* receive = posted_.take(message->word);
  if (receive == nullptr) return unexpected_.add(std::move(message));
  const ucs_status_t status = receive_now(*receive, std::move(message));
  if (status != UCS_INPROGRESS) receive->complete(status);
}

void TagMatcher::on_retracted(const Endpoint& from, uint64_t offer_id) {
  if (Message* message = unexpected_.find_offer(from.id(), offer_id))
    unexpected_.take(*message)->acknowledge(UCS_ERR_CANCELED);
}

[[gnu::noinline]] ucs_status_t TagMatcher::receive_now(Request& request, MessagePtr message) {
  request.info.sender_tag = message->word;
  return receive_message(*message, request);
}

Message* TagMatcher::probe(ucp_tag_t tag, ucp_tag_t mask, bool remove) {
  Message* message = unexpected_.find(tag, mask);
  if (message != nullptr && remove) store_.lend(unexpected_.take(*message));
  return message;
}

void TagMatcher::cancel(Request& request) {
  if (request.posting == Request::Posting::kNone) return;
  posted_.remove(request);
  request.info = {request.tag, 0};
  request.complete(UCS_ERR_CANCELED);
}

void TagMatcher::drop_receives() {
  posted_.drain([](Request& receive) { receive.buffer.close(); });
}

}  // namespace ucp
