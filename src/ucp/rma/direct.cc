#include "ucp/rma/direct.h"

namespace ucp {
namespace {

// It has no number in RmaOrder, so when it goes by records it waits for an answer of its own.
class DirectAccess : public Question, protected uct::Completion {
 public:
  bool ignores_hold() const override { return true; }

  // No count shows that it was lost, and a piece of a longer access has no request.
  void finish(ucs_status_t status) override {
    if (!observed() && status != UCS_ERR_CANCELED) endpoint().rma().note_fault(status);
    Task::finish(status);
  }

 protected:
  DirectAccess(Endpoint& endpoint, const Target& target)
      : Question(endpoint), token_(target.key.token()), address_(target.address), key_(target.key.registration()) {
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

  uint64_t token_;
  uint64_t address_;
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

class DirectPut final : public DirectAccess {
 public:
  DirectPut(Endpoint& endpoint, const Target& to, ucs::Bytes data) : DirectAccess(endpoint, to), data_(data) {}
  ~DirectPut() override {
    if (holding_) endpoint().outbox().end_hold();
  }

  ucs_status_t advance(uct::Lane& lane) override {
    start();
    if (zero_copy_ && data_.size() > lane.traits().eager_limit) {
      const ucs_status_t status = follow(lane.put({address_, key_}, data_, *this));
      if (status == UCS_INPROGRESS) {
        holding_ = true;
        endpoint().outbox().hold();
      }
      if (zero_copy_) return status;
    }
    while (!data_.empty()) {
      const PutPiece sent = send_put(endpoint(), lane, token_, address_, data_, &key_);
      if (sent.size == 0) return UCS_ERR_NO_RESOURCE;
      any_record_ = any_record_ || sent.by_record;
      address_ += sent.size;
      data_ = data_.subspan(sent.size);
    }
    return any_record_ ? ask(lane, wire::kFlush, 0, {}) : UCS_OK;
  }

 private:
  ucs::Bytes data_;
  bool holding_ = false;
  bool any_record_ = false;
};

class DirectGet final : public DirectAccess {
 public:
  DirectGet(Endpoint& endpoint, const Target& from, std::span<std::byte> into)
      : DirectAccess(endpoint, from), into_(into) {}

  // It would overtake a put that is spread over several rails.
  bool ignores_hold() const override { return !zero_copy_; }

  ucs_status_t advance(uct::Lane& lane) override {
    start();
    if (zero_copy_) {
      const ucs_status_t status = follow(lane.get(into_, {address_, key_}, *this));
      if (zero_copy_) return status;
    }
    return ask(lane, wire::kGet, token_, ucs::bytes_of(wire::Range{address_, into_.size()}));
  }

  void on_answer(ucs_status_t status, uint64_t value) override {
    wire::expect(status != UCS_OK);
    Question::on_answer(status, value);
  }

  std::span<std::byte> landing() override { return into_; }

  void on_data(ucs::Bytes data) override {
    land(into_, data);
    if (into_.empty()) Question::on_answer(UCS_OK, 0);
  }

 private:
  std::span<std::byte> into_;  // What is still to come.
};

}  // namespace

Operation& make_direct_put(const Target& to, ucs::Bytes data) { return Task::make<DirectPut>(to.endpoint, to, data); }

Operation& make_direct_get(const Target& from, std::span<std::byte> into) {
  return Task::make<DirectGet>(from.endpoint, from, into);
}

}  // namespace ucp
