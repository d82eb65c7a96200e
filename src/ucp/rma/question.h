// Operations that wait for the target to answer. Answers come in order, so they carry no id.
#pragma once

#include "ucp/core/task.h"
#include "ucp/proto/copy_tuner.h"
#include "ucp/proto/debts.h"
#include "ucp/rma/order.h"

namespace ucp {

class Question : public Operation {
 public:
  // It has left the list of questions by now. By default this is the end of it.
  virtual void on_answer(ucs_status_t status, uint64_t value);

  // Its answer would say no more than that everything before it has arrived.
  virtual bool only_confirms() const { return false; }

  // For a get.
  virtual void on_data(ucs::Bytes /*data*/) { wire::reject(); }
  virtual std::span<std::byte> landing() { return {}; }
  // Tries to do without the target. conclude_unaided() must follow success.
  virtual bool read_unaided(uct::Lane& /*lane*/) { return false; }
  void conclude_unaided() { finish(UCS_OK); }

 protected:
  explicit Question(Endpoint& endpoint);

  // The last one-sided operation that its answer confirms.
  uint64_t sequence() const { return sequence_; }

  // Each returns what advance() should: the first gives up its place in line, and the second keeps it.
  ucs_status_t ask(uct::Lane& lane, wire::Kind kind, uint64_t word, ucs::Bytes payload);
  ucs_status_t ask_and_hold(uct::Lane& lane, wire::Kind kind, uint64_t word, ucs::Bytes payload);

 private:
  uint64_t sequence_;
};

class Questions {
 public:
  bool empty() const { return asked_.empty(); }
  void add(Question& question) {
    if (empty()) debts_.renew_patience();
    asked_.push_back(question);
  }

  void on_answer(ucs_status_t status, uint64_t value) {
    if (target_is_away()) return debts_.end_oldest();
    Question& question = oldest();
    asked_.pop_front();
    debts_.renew_patience();
    question.on_answer(status, value);
  }
  void on_data(ucs::Bytes data) {
    debts_.renew_patience();
    target_is_away() ? debts_.drop(data.size()) : oldest().on_data(data);
  }
  std::span<std::byte> landing() { return empty() || target_is_away() ? std::span<std::byte>() : oldest().landing(); }

  // For a target that will never answer. `has_taken_all` is asked each time, since a callback may send more.
  template <typename Condition>
  void answer_flushes(Condition has_taken_all) {
    debts_.forgive();
    while (!empty() && oldest().only_confirms() && has_taken_all()) on_answer(UCS_OK, 0);
  }

  unsigned finish_unaided(uct::Lane* const& lane, bool only_if_silent) {
    const unsigned finished = debts_.finish_unaided(asked_, lane, only_if_silent);
    if (finished != 0) get_tuner_.give_up_records();
    return finished;
  }
  CopyTuner& get_tuner() { return get_tuner_; }
  // It still owes answers to gets that were finished without it.
  bool target_is_away() const { return debts_.any_unwanted(); }

  void abort(ucs_status_t status) {
    ucs::drain(asked_, [status](Question& question) { question.finish(status); });
  }

 private:
  Question& oldest() {
    wire::expect(!empty());
    return asked_.front();
  }

  ucs::List<Question, Task> asked_;
  Debts debts_;
  CopyTuner get_tuner_;
};

// Sends as much of a long put, or of a get's answer, as the lane will take, and tells how much that was.
size_t send_bulk(uct::Lane& lane, wire::Flow flow, ucs::Bytes bytes);

// Keeps the target's refusal of an access for the next flush. Only the first is logged, as a put may be many records.
void note_refusal(RmaOrder& order, ucs_status_t status);

}  // namespace ucp
