// Keeps the records of finished calls, so that a small call allocates nothing.
#pragma once

#include <deque>
#include <string>
#include <vector>

namespace sluice::detail {

template <typename Record>
class Recycler {
 public:
  // A new record is made from `owner` and its index.
  template <typename Owner>
  Record& take(Owner& owner) {
    if (spare_.empty()) return all_.emplace_back(owner, all_.size());
    Record& record = *spare_.back();
    spare_.pop_back();
    return record;
  }
  void give_back(Record& record) { spare_.push_back(&record); }
  Record* at(size_t index) { return index < all_.size() ? &all_[index] : nullptr; }

 private:
  std::deque<Record> all_;
  std::vector<Record*> spare_;
};

// Empties a record's buffer, and keeps its memory only if that is small.
inline void recycle(std::string& buffer) {
  constexpr size_t kMostKept = 4096;
  buffer.capacity() > kMostKept ? std::string().swap(buffer) : buffer.clear();
}

}  // namespace sluice::detail
