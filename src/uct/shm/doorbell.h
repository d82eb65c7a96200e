// A worker's bitmap, shared with all its peers, in which they mark lanes that it has stopped polling.
#pragma once

#include <array>
#include <atomic>
#include <bit>

#include "ucs/sys/cpu.h"

namespace uct::shm {

class Doorbell {
 public:
  // Lanes whose numbers are equal modulo this share a bell.
  static constexpr uint32_t kBells = 64 * 64;

  // Tells whether the owner is asleep; the caller must then wake it.
  [[nodiscard]] bool ring(uint32_t lane) {
    const uint32_t row = lane % kBells / 64;
    rows_[row].fetch_or(uint64_t{1} << lane % 64);
    rung_rows_.fetch_or(uint64_t{1} << row);
    return sleeping_.load() && sleeping_.exchange(false);
  }

  // Zero unless a bell has rung.
  const std::atomic<uint64_t>& rung() const { return rung_rows_; }

  template <typename Visit>
  void answer(Visit visit) {
    for (uint64_t rows = rung_rows_.exchange(0); rows != 0; rows &= rows - 1) {
      const int row = std::countr_zero(rows);
      for (uint64_t bells = rows_[row].exchange(0); bells != 0; bells &= bells - 1) {
        visit(static_cast<uint32_t>(row * 64 + std::countr_zero(bells)));
      }
    }
  }

  // False if a bell has rung. This and ring() are sequentially consistent, so one sees the other.
  [[nodiscard]] bool fall_asleep() {
    sleeping_.store(true);
    return rung_rows_.load() == 0;
  }

 private:
  std::atomic<uint64_t> rung_rows_;
  std::atomic<bool> sleeping_;
  alignas(ucs::kApart) std::array<std::atomic<uint64_t>, 64> rows_;
};

}  // namespace uct::shm
