#include "ucp/stream/stream.h"

#include "ucp/core/worker.h"

namespace ucp {
namespace {

// A stream receive has no tag, so that field holds how many bytes it needs at least.
size_t& least_bytes(Request& request) { return request.tag; }

ucs_status_t status_of(Request& request) {
  const Buffer& buffer = request.buffer;
  const bool enough =
      buffer.left() == 0 || (buffer.done() >= least_bytes(request) && buffer.done() % buffer.element_size() == 0);
  return enough ? UCS_OK : UCS_INPROGRESS;
}

// Moves what the receive can use from the front of `bytes`, and returns its status.
ucs_status_t fill(Request& request, ucs::Bytes& bytes) {
  Buffer& buffer = request.buffer;
  size_t size = std::min(bytes.size(), buffer.left());
  if (buffer.element_size() > 1) {
    // Part of an element is left for the next receive, if this one can complete without it.
    const size_t spare = (buffer.done() + size) % buffer.element_size();
    if (spare <= size && buffer.done() + size - spare >= least_bytes(request)) size -= spare;
  }
  const ucs_status_t status = buffer.unpack(bytes.first(size));
  bytes = bytes.subspan(size);
  return status != UCS_OK ? status : status_of(request);
}

}  // namespace

// Into the first receive, or into a message of the inbox.
class Stream::Transfer final : public Fetch {
 public:
  Transfer(Endpoint& endpoint, const wire::Offer& offer, Request& receive) : Fetch(endpoint, offer, receive.buffer) {}
  Transfer(Endpoint& endpoint, Message& filling) : Fetch(endpoint, filling), filling_(&filling) {}

  void finish(ucs_status_t status) override {
    Stream& stream = endpoint().stream();
    Message* filled = filling_;
    destroy();
    stream.on_fetched(filled, status);
  }

 private:
  Message* filling_ = nullptr;
};

void Stream::on_whole(Endpoint& from, ucs::Bytes bytes) {
  while (!bytes.empty() && !receives_.empty() && inbox_.empty() && !direct_ && status_ == UCS_OK) {
    const ucs_status_t status = fill(receives_.front(), bytes);
    if (status != UCS_INPROGRESS) complete_first(status);
  }
  if (!bytes.empty()) on_message(worker_.messages().copy(from, wire::kStream, 0, {}, bytes));
}

void Stream::on_message(MessagePtr message) {
  if (status_ != UCS_OK || message->length() == 0) return message->acknowledge(status_);
  if (message->state == Message::State::kOffered) offered_.push_back(message.get());
  inbox_.adopt(std::move(message));
  serve();
}

ucs_status_t Stream::fill_from_inbox(Request& request) {
  while (request.buffer.left() != 0 && is_readable()) {
    Message& first = inbox_.front();
    ucs::Bytes bytes = first.body().subspan(read_of_first_);
    const ucs_status_t status = fill(request, bytes);
    read_of_first_ = bytes.empty() ? 0 : first.length() - bytes.size();
    if (bytes.empty()) MessageList::take(first);
    if (!bytes.empty() || UCS_STATUS_IS_ERR(status)) return status;
  }
  const ucs_status_t status = status_of(request);
  return status == UCS_INPROGRESS && is_over() ? status_ : status;
}

ucs_status_t Stream::receive(Request& request, bool wait_for_all, bool may_wait) {
  const Buffer& buffer = request.buffer;
  least_bytes(request) = wait_for_all ? buffer.size() : std::min(buffer.size(), buffer.element_size());
  if (!may_wait &&
      !(receives_.empty() && is_readable() && inbox_.front().length() - read_of_first_ >= least_bytes(request))) {
    return UCS_ERR_NO_RESOURCE;
  }
  const ucs_status_t status = receives_.empty() ? fill_from_inbox(request) : UCS_INPROGRESS;
  if (status == UCS_INPROGRESS) receives_.push_back(request);
  request.info.length = buffer.done();
  refresh();
  return status;
}

ucs_status_ptr_t Stream::take_data(size_t& length) {
  ucs_status_ptr_t data = is_over() ? UCS_STATUS_PTR(status_) : nullptr;
  if (receives_.empty() && is_readable()) {
    Message& first = worker_.messages().lend(MessageList::take(inbox_.front()));
    length = first.length() - read_of_first_;
    data = first.handle_at(std::exchange(read_of_first_, 0));
  } else if (receives_.empty() && first_is_offered() && offerer() != nullptr) {
    fetch_into_memory();  // Over budget or not: the user is asking for it.
  }
  refresh();
  return data;
}

// A callback may call anything here, so each turn starts from the state as it is.
void Stream::serve() {
  while (!receives_.empty() && !direct_) {
    const ucs_status_t status = fill_from_inbox(receives_.front());
    if (status == UCS_INPROGRESS) break;
    complete_first(status);
  }
  refresh();
}

void Stream::complete_first(ucs_status_t status) {
  Request& request = receives_.front();
  receives_.pop_front();
  request.info.length = request.buffer.done();
  request.complete(status);
}

void Stream::refresh() {
  if (Endpoint* from = offerer()) from->fail_if_throws([this] { start_fetches(); });
  if (!receives_.empty() || endpoint_ == nullptr || !endpoint_->is_open() || !(is_readable() || first_is_offered())) {
    unlink();
  } else if (!is_linked()) {
    worker_.ready_streams().push_back(*this);
  }
}

void Stream::start_fetches() {
  while (receives_.empty() && offerer() != nullptr && worker_.messages().has_room(offered_.front()->length()))
    fetch_into_memory();
  if (!receives_.empty() && !direct_ && first_is_offered() && offerer() != nullptr) {
    inbox_.front().length() <= receives_.front().buffer.left() ? fetch_into_first_receive() : fetch_into_memory();
  }
}

// For the oldest offer, whose place in the inbox the new message takes.
void Stream::fetch_into_memory() {
  Message& offer = *offered_.front();
  Endpoint& from = *offerer();
  MessagePtr filling = worker_.messages().make(from, wire::kStream, 0, offer.offer, {}, Message::State::kFilling);
  Task::make<Transfer>(from, *filling).start();
  ++transfers_;
  inbox_.insert(MessageList::s_iterator_to(offer), *filling.release());
  offered_.pop_front();
  MessageList::take(offer);
}

void Stream::fetch_into_first_receive() {
  Task::make<Transfer>(*offerer(), inbox_.front().offer, receives_.front()).start();
  ++transfers_;
  direct_ = true;
  offered_.pop_front();
  MessageList::take(inbox_.front());
}

void Stream::on_fetched(Message* filled, ucs_status_t status) {
  --transfers_;
  if (status_ == UCS_OK) status_ = status;
  if (filled == nullptr) {
    direct_ = false;
    gap_ = gap_ || status != UCS_OK;
    if (status != UCS_OK) complete_first(status);
  } else if (status == UCS_OK) {  // Otherwise it stays unreadable, and hides what follows it.
    filled->state = Message::State::kHere;
  }
  status_ == UCS_OK ? serve() : end(status_);
}

void Stream::end(ucs_status_t status) {
  if (status_ == UCS_OK) status_ = status;
  for (; !offered_.empty(); offered_.pop_front()) offered_.front()->acknowledge(status_);
  if (gap_ && transfers_ == 0) inbox_.release_all();
  serve();
}

void Stream::close() {
  endpoint_ = nullptr;
  gap_ = true;
  status_ = UCS_ERR_CANCELED;
  end(status_);
}

}  // namespace ucp
