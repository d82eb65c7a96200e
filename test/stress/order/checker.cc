#include "checker.h"

#include <algorithm>
#include <array>
#include <boost/container/static_vector.hpp>
#include <cinttypes>
#include <cstring>
#include <fstream>
#include <map>
#include <optional>
#include <sstream>
#include <utility>
#include <vector>

// Not relacy.hpp, which redefines keywords. These must come last, and in this order.
// clang-format off
#include <relacy/base.hpp>
#include <relacy/context.hpp>
#include <relacy/context_base_impl.hpp>
#include <relacy/backoff.hpp>
#include <relacy/atomic_fence.hpp>
#include <relacy/atomic.hpp>
#include <relacy/var.hpp>
#include <relacy/stdlib/mutex.hpp>
#include <relacy/stdlib/condition_variable.hpp>
#include <relacy/stdlib/semaphore.hpp>
#include <relacy/stdlib/event.hpp>
// clang-format on

namespace order {
namespace {

// Relacy takes over the allocator while it runs, and would report these as leaks.
template <typename T, size_t kCapacity = 256>
using Fixed = boost::container::static_vector<T, kCapacity>;

const rl::debug_info kHere;

// A file that is mapped twice, as if by two processes, is known by its first mapping.
class SharedMemory {
 public:
  SharedMemory() {
    std::map<uint64_t, uintptr_t> first_of_inode;
    std::ifstream maps("/proc/self/maps");
    for (std::string line; std::getline(maps, line);) {
      std::istringstream fields(line);
      uintptr_t begin = 0, end = 0;
      uint64_t inode = 0;
      char dash = 0;
      std::string rights, offset, device;
      fields >> std::hex >> begin >> dash >> end >> rights >> offset >> device >> std::dec >> inode;
      if (rights == "rw-s") views_.push_back({begin, end, first_of_inode.emplace(inode, begin).first->second});
    }
  }

  // Zero if the address is private.
  uintptr_t find(const volatile void* pointer) const {
    const auto address = reinterpret_cast<uintptr_t>(pointer);
    for (const View& view : views_) {
      if (address >= view.begin && address < view.end) return address - view.begin + view.first;
    }
    return 0;
  }
  uintptr_t name(const volatile void* pointer) const {
    const uintptr_t shared = find(pointer);
    return shared != 0 ? shared : reinterpret_cast<uintptr_t>(pointer);
  }

 private:
  struct View {
    uintptr_t begin, end, first;
  };
  std::vector<View> views_;
};

struct Place {
  uintptr_t address;
  size_t size;

  bool operator==(const Place&) const = default;
  uint64_t read() const {
    uint64_t value = 0;
    std::memcpy(&value, reinterpret_cast<void*>(address), size);
    return value;
  }
  void write(uint64_t value) const { std::memcpy(reinterpret_cast<void*>(address), &value, size); }
};

// What lasts from one execution to the next.
struct Exploration {
  Exploration(Model& explored, const Weakening& weakened) : model(explored), weakening(weakened) {}

  void undo() {
    for (; !overwritten.empty(); overwritten.pop_back()) overwritten.back().first.write(overwritten.back().second);
  }

  Model& model;
  Weakening weakening;
  SharedMemory shared;
  // A place needs its shadow before the threads start. The search begins again whenever a new one is met.
  Fixed<Place> atomics, words;
  bool met_new_place = false;
  Fixed<std::pair<Place, uint64_t>, 16384> overwritten;
};

Exploration* exploration = nullptr;

class Execution;

struct Thread {
  Execution& execution;
  unsigned number;
  const void* stack_base;
  uintptr_t last_loaded = 0;
  unsigned repeats = 0;
};

// Set only while a model's own code runs.
thread_local Thread* current = nullptr;

// The first of Relacy's threads only sets the initial values, since one that has yielded is never shown them again.
class Execution : public rl::test_suite<Execution, kMostThreads + 1> {
 public:
  void before() {
    exploration->undo();
    for (const Place& place : exploration->atomics) atomics_.emplace_back(place.read());
    for (size_t i = 0; i < exploration->words.size(); ++i) words_.emplace_back(0);
  }

  void thread(unsigned index) {
    if (index == 0 || index > exploration->model.threads()) return;
    Thread self{*this, index - 1, __builtin_frame_address(0)};
    current = &self;
    exploration->model.run(self.number);
    current = nullptr;
  }

  static void after() { exploration->model.conclude(); }

  rl::atomic<uint64_t>& atomic(Place place) { return atomics_[index_of(exploration->atomics, place)]; }
  rl::var<int>& word(uintptr_t address) { return words_[index_of(exploration->words, {address / 8 * 8, 8})]; }

 private:
  static size_t index_of(Fixed<Place>& places, Place place) {
    const auto found = std::ranges::find(places, place);
    if (found == places.end()) {
      places.push_back(place);
      exploration->met_new_place = true;
      check(false);
    }
    return found - places.begin();
  }

  Fixed<rl::atomic<uint64_t>> atomics_;
  Fixed<rl::var<int>> words_;
};

// One access by a model's thread. Others may run during it.
class Step {
 public:
  Step() : thread_(*std::exchange(current, nullptr)) {}
  ~Step() { current = &thread_; }

  void plain(const void* pointer, size_t size, bool writes) const {
    const auto begin = reinterpret_cast<uintptr_t>(pointer);
    const bool on_stack = pointer >= __builtin_frame_address(0) && pointer < thread_.stack_base;
    for (size_t done = 0; writes && !on_stack && done < size; done += 8) {
      remember({begin + done, std::min<size_t>(size - done, 8)});
    }
    const uintptr_t shared = exploration->shared.find(pointer);
    for (uintptr_t address = shared / 8 * 8; shared != 0 && address < shared + size; address += 8) {
      rl::var<int>& word = thread_.execution.word(address);
      writes ? word(kHere).store(0) : void(word(kHere).load());
    }
  }

  // `operation` gets the shadow and the order, and returns what the caller is to see.
  template <typename Operation>
  uint64_t atomic(Access access, const volatile void* pointer, size_t size, int order, Operation operation) const {
    const Place place{exploration->shared.name(pointer), size};
    // Such a spin ends only if the other threads get their turn.
    const bool again = access == Access::kLoad && std::exchange(thread_.last_loaded, place.address) == place.address;
    thread_.repeats = again ? thread_.repeats + 1 : 0;
    if (thread_.repeats > 2) rl::yield(1, kHere);
    rl::atomic<uint64_t>& shadow = thread_.execution.atomic(place);
    const uint64_t result = operation(shadow, weakened(access, place.address) ? rl::mo_relaxed : translate(order));
    if (access != Access::kLoad) {
      remember(place);
      place.write(shadow.debug_value());
    }
    // It races with a plain write, as when a header was payload in the lap before.
    if (exploration->shared.find(pointer) != 0) thread_.execution.word(place.address)(kHere).load();
    return result;
  }

  void fence(int order) const {
    if (!weakened(Access::kFence, 0)) rl::atomic_thread_fence(translate(order), kHere);
  }

 private:
  static void remember(Place place) { exploration->overwritten.emplace_back(place, place.read()); }

  static rl::memory_order translate(int order) {
    return std::array{rl::mo_relaxed, rl::mo_consume, rl::mo_acquire, rl::mo_release, rl::mo_acq_rel, rl::mo_seq_cst}
        .at(order);
  }

  bool weakened(Access access, uintptr_t address) const {
    const Weakening& weakening = exploration->weakening;
    return weakening.thread == thread_.number && weakening.access == access &&
           (access == Access::kFence || address - exploration->shared.name(weakening.object) < weakening.size);
  }

  Thread& thread_;
};

void plain(const void* address, size_t size, bool writes) {
  if (current != nullptr) Step().plain(address, size, writes);
}

template <typename T>
T load(const volatile T* address, int order) {
  if (current == nullptr) return __atomic_load_n(address, __ATOMIC_SEQ_CST);
  return Step().atomic(Access::kLoad, address, sizeof(T), order,
                       [](auto& shadow, rl::memory_order mo) { return shadow.load(mo, kHere); });
}

template <typename T>
void store(volatile T* address, T value, int order) {
  if (current == nullptr) return __atomic_store_n(address, value, __ATOMIC_SEQ_CST);
  Step().atomic(Access::kStore, address, sizeof(T), order, [&](auto& shadow, rl::memory_order mo) {
    shadow.store(value, mo, kHere);
    return 0;
  });
}

template <rl::rmw_type_e kKind, typename T>
T update(volatile T* address, T operand, int order) {
  if (current != nullptr) {
    return Step().atomic(Access::kUpdate, address, sizeof(T), order, [&](auto& shadow, rl::memory_order mo) {
      return shadow.rmw(rl::rmw_type_t<kKind>(), uint64_t{operand}, mo, kHere);
    });
  }
  T before = *address;
  while (!__atomic_compare_exchange_n(address, &before, rl::perform_rmw(rl::rmw_type_t<kKind>(), before, operand), true,
                                      __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST)) {
  }
  return before;
}

bool compare_exchange(volatile uint64_t* address, uint64_t* expected, uint64_t value, int order, int failure_order) {
  if (current == nullptr) {
    return __atomic_compare_exchange_n(address, expected, value, false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);
  }
  return Step().atomic(Access::kUpdate, address, sizeof value, order, [&](auto& shadow, rl::memory_order mo) {
    const bool relaxed = mo == rl::mo_relaxed || failure_order == __ATOMIC_RELAXED;
    return shadow.compare_exchange_strong(*expected, value, mo, kHere, relaxed ? rl::mo_relaxed : rl::mo_acquire,
                                          kHere);
  }) != 0;
}

// Adds to the verdict, and tells whether all went well.
bool search(rl::scheduler_type_e scheduler, Effort effort, Verdict& verdict) {
  for (;;) {
    rl::ostringstream report;
    rl::test_params params;
    params.search_type = scheduler;
    params.context_bound = effort.preemptions;
    params.iteration_count = effort.random_runs;
    params.collect_history = true;  // Otherwise it would replay a failure, which a newly met place has changed.
    params.output_stream = params.progress_stream = &report;
    exploration->met_new_place = false;
    const bool passed = rl::simulate<Execution>(params);
    exploration->undo();
    if (exploration->met_new_place) continue;
    verdict.executions += params.stop_iteration;
    if (passed) return true;
    verdict.fault = rl::test_result_str(params.test_result);
    verdict.history = report.str().c_str();
    return false;
  }
}

}  // namespace

void check(bool holds) {
  if (holds) return;
  if (!rl::is_ctx()) std::abort();
  current = nullptr;
  rl::ctx().fail_test("a check failed", rl::test_result_user_assert_failed, kHere);
}

Verdict explore(Model& model, Effort effort, const Weakening& weakening) {
  const auto state = std::make_unique<Exploration>(model, weakening);
  exploration = state.get();
  Verdict verdict;
  // Random runs come first because they are quicker to meet every place.
  if (search(rl::sched_random, effort, verdict)) search(rl::sched_bound, effort, verdict);
  return verdict;
}

// What GCC's instrumentation calls.
// NOLINTBEGIN(readability-identifier-naming)
extern "C" {
void __tsan_init() {}
void __tsan_vptr_update(void* /*address*/, void* /*value*/) {}
void __tsan_read1(void* address) { plain(address, 1, false); }
void __tsan_read2(void* address) { plain(address, 2, false); }
void __tsan_read4(void* address) { plain(address, 4, false); }
void __tsan_read8(void* address) { plain(address, 8, false); }
void __tsan_read16(void* address) { plain(address, 16, false); }
void __tsan_read_range(void* address, size_t size) { plain(address, size, false); }
void __tsan_write1(void* address) { plain(address, 1, true); }
void __tsan_write2(void* address) { plain(address, 2, true); }
void __tsan_write4(void* address) { plain(address, 4, true); }
void __tsan_write8(void* address) { plain(address, 8, true); }
void __tsan_write16(void* address) { plain(address, 16, true); }
void __tsan_write_range(void* address, size_t size) { plain(address, size, true); }

uint8_t __tsan_atomic8_load(const volatile uint8_t* address, int order) { return load(address, order); }
uint32_t __tsan_atomic32_load(const volatile uint32_t* address, int order) { return load(address, order); }
uint64_t __tsan_atomic64_load(const volatile uint64_t* address, int order) { return load(address, order); }
void __tsan_atomic8_store(volatile uint8_t* address, uint8_t value, int order) { store(address, value, order); }
void __tsan_atomic32_store(volatile uint32_t* address, uint32_t value, int order) { store(address, value, order); }
void __tsan_atomic64_store(volatile uint64_t* address, uint64_t value, int order) { store(address, value, order); }
uint8_t __tsan_atomic8_exchange(volatile uint8_t* address, uint8_t value, int order) {
  return update<rl::rmw_type_swap>(address, value, order);
}
uint64_t __tsan_atomic64_exchange(volatile uint64_t* address, uint64_t value, int order) {
  return update<rl::rmw_type_swap>(address, value, order);
}
uint32_t __tsan_atomic32_fetch_add(volatile uint32_t* address, uint32_t value, int order) {
  return update<rl::rmw_type_add>(address, value, order);
}
uint64_t __tsan_atomic64_fetch_or(volatile uint64_t* address, uint64_t value, int order) {
  return update<rl::rmw_type_or>(address, value, order);
}
bool __tsan_atomic64_compare_exchange_strong(volatile uint64_t* address, uint64_t* expected, uint64_t value, int order,
                                             int failure_order) {
  return compare_exchange(address, expected, value, order, failure_order);
}
bool __tsan_atomic64_compare_exchange_weak(volatile uint64_t* address, uint64_t* expected, uint64_t value, int order,
                                           int failure_order) {
  return compare_exchange(address, expected, value, order, failure_order);
}
void __tsan_atomic_thread_fence(int order) { current != nullptr ? Step().fence(order) : __sync_synchronize(); }
}
// NOLINTEND(readability-identifier-naming)

}  // namespace order
