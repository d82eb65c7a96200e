#include "ucp/rma/question.h"

#include "ucp/core/endpoint.h"
#include "ucs/log/log.h"

namespace ucp {
namespace {

void log_refusal(ucs_status_t status) {
  ucs::log::error("the target refused a put, get or atomic: {}",
                  status == UCS_ERR_REJECTED ? "the region's protection does not allow it"
                                             : "its key is stale or another worker's, or it is out of bounds");
}

}  // namespace

Question::Question(Endpoint& endpoint) : Operation(endpoint), sequence_(endpoint.rma().issued()) {}

void Question::on_answer(ucs_status_t status, uint64_t /*value*/) {
  Endpoint& origin = endpoint();
  origin.rma().confirm(sequence_);
  if (status != UCS_OK) log_refusal(status);
  if (!observed()) origin.rma().note_fault(status);
  const bool held_the_line = ucs::Link<Operation>::is_linked();
  finish(status);
  if (held_the_line) origin.outbox().pump();
}

ucs_status_t Question::ask(uct::Lane& lane, wire::Kind kind, uint64_t word, ucs::Bytes payload) {
  if (!lane.send(kind, word, payload)) return UCS_ERR_NO_RESOURCE;
  endpoint().questions().add(*this);
  return UCS_INPROGRESS;
}

ucs_status_t Question::ask_and_hold(uct::Lane& lane, wire::Kind kind, uint64_t word, ucs::Bytes payload) {
  const bool asked = ucs::Link<Task>::is_linked() || ask(lane, kind, word, payload) == UCS_INPROGRESS;
  return asked ? UCS_ERR_BUSY : UCS_ERR_NO_RESOURCE;
}

size_t send_bulk(uct::Lane& lane, wire::Flow flow, ucs::Bytes bytes) {
  size_t sent = 0;
  while (sent != bytes.size()) {
    const ucs::Bytes piece = bytes.subspan(sent, std::min(bytes.size() - sent, lane.traits().max_bulk));
    if (!lane.send(wire::kData, flow, piece)) break;
    sent += piece.size();
  }
  return sent;
}

void note_refusal(RmaOrder& order, ucs_status_t status) {
  if (status != UCS_OK && !order.has_fault()) log_refusal(status);
  order.note_fault(status);
}

}  // namespace ucp
