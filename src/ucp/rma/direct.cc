#include "ucp/rma/direct.h"

namespace ucp {
namespace {

// It has no number in RmaOrder, so when it goes by records it waits for an answer of its own.
template <typename Base>
class DirectAccess : public Base, protected uct::Completion {
 public:
  bool ignores_hold() const override { return true; }

  // No count shows that it was lost, and a piece of a longer access has no request.
  void finish(ucs_status_t status) override {
    if (!this->observed() && status != UCS_ERR_CANCELED) endpoint().rma().note_fault(status);
    Task::finish(status);
  }

 protected:
  using Base::endpoint;

  DirectAccess(Endpoint& endpoint, const Target& target, auto local)
      : Base(endpoint, target, local), key_(target.key.registration()) {
    endpoint.rma().issue_direct();
  }
  ~DirectAccess() override {
    endpoint().rma().end_direct(started_);
    endpoint().on_exchange_over();
  }

  // Takes the lane's answer to get() or put(), and returns it.
  ucs_status_t follow(ucs_status_t status) {
    if (status == UCS_INPROGRESS) endpoint().track(*this);
    if (status == UCS_ERR_UNSUPPORTED) zero_copy_ = false;
    return status;
  }
  void start() {
    if (!std::exchange(started_, true)) endpoint().rma().start_direct();
  }

  uct::MemoryKey key_;
  bool zero_copy_ = true;

 private:
  void on_complete(ucs_status_t status) override {
    if (status == UCS_OK) return finish(status);
    zero_copy_ = false;
    key_ = {};
    endpoint().outbox().resubmit(*this);
  }

  bool started_ = false;
};

class DirectPut final : public DirectAccess<Writing> {
 public:
  DirectPut(Endpoint& endpoint, const Target& to, ucs::Bytes data) : DirectAccess(endpoint, to, data) {}
  ~DirectPut() override {
    if (holding_) endpoint().outbox().end_hold();
  }

  ucs_status_t advance(uct::Lane& lane) override {
    start();
    if (zero_copy_ && local_.size() > lane.traits().eager_limit) {
      const ucs_status_t status = follow(lane.put({address_, key_}, local_, *this));
      if (status == UCS_INPROGRESS) {
        holding_ = true;
        endpoint().outbox().hold();
      }
      if (zero_copy_) return status;
    }
    while (!local_.empty()) {
      const PutPiece sent = send_put(endpoint(), lane, token_, address_, local_, &key_);
      if (sent.size == 0) return UCS_ERR_NO_RESOURCE;
      any_record_ = any_record_ || sent.by_record;
      skip(sent.size);
    }
    return any_record_ ? ask(lane, wire::kFlush, 0, {}) : UCS_OK;
  }

 private:
  bool holding_ = false;
  bool any_record_ = false;
};

class DirectGet final : public DirectAccess<Reading> {
 public:
  DirectGet(Endpoint& endpoint, const Target& from, std::span<std::byte> into) : DirectAccess(endpoint, from, into) {}

  // It would overtake a put that is spread over several rails.
  bool ignores_hold() const override { return !zero_copy_; }

  ucs_status_t advance(uct::Lane& lane) override {
    start();
    if (zero_copy_) {
      const ucs_status_t status = follow(lane.get(local_, {address_, key_}, *this));
      if (zero_copy_) return status;
    }
    return ask_for_bytes(lane);
  }
};

}  // namespace

Operation& make_direct_put(const Target& to, ucs::Bytes data) { return Task::make<DirectPut>(to.endpoint, to, data); }

Operation& make_direct_get(const Target& from, std::span<std::byte> into) {
  return Task::make<DirectGet>(from.endpoint, from, into);
}

}  // namespace ucp
