// Operations that wait for the target to answer. Answers come in order, so they carry no id.
#pragma once

#include "ucp/core/task.h"
#include "ucp/proto/unwanted.h"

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
  // Tries to do without the target. If it returns true, the caller finishes it.
  virtual bool read_unaided(uct::Lane& /*lane*/) { return false; }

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
    heard_ = heard_ || empty();
    asked_.push_back(question);
  }

  void on_answer(ucs_status_t status, uint64_t value) {
    if (target_is_away()) return unwanted_.end_oldest();
    Question& question = oldest();
    asked_.pop_front();
    heard_ = true;
    question.on_answer(status, value);
  }
  void on_data(ucs::Bytes data) {
    heard_ = true;
    target_is_away() ? unwanted_.drop(data.size()) : oldest().on_data(data);
  }
  std::span<std::byte> landing() { return empty() || target_is_away() ? std::span<std::byte>() : oldest().landing(); }

  // For a target that has taken everything before them, and will never answer.
  void answer_flushes() {
    unwanted_.clear();
    while (!empty() && oldest().only_confirms()) on_answer(UCS_OK, 0);
  }

  // Whether the target has said nothing since the last such call.
  bool target_was_silent() { return !std::exchange(heard_, false); }
  // Finishes the oldest gets by reading the target's memory, and counts them. Runs callbacks.
  unsigned finish_unaided(const Endpoint& origin);
  // It still owes answers to gets that were finished without it.
  bool target_is_away() const { return unwanted_.any(); }

  void abort(ucs_status_t status) {
    ucs::drain(asked_, [status](Question& question) { question.finish(status); });
  }

 private:
  Question& oldest() {
    wire::expect(!empty());
    return asked_.front();
  }

  ucs::List<Question, Task> asked_;
  UnwantedData unwanted_;
  bool heard_ = false;
};

// Logs the target's refusal of an access, and returns its status.
ucs_status_t report_refusal(ucs_status_t status);

}  // namespace ucp
