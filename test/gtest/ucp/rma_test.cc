// Puts, gets and atomics on each kind of memory: results, ordering, and access that must be refused.
#include <algorithm>
#include <array>
#include <cstring>

#include "support/am_inbox.h"
#include "support/region.h"

namespace api_test {
namespace {

enum Storage : uint8_t { kAllocated, kHeap, kStatic };
using Place = std::tuple<Transport, Storage>;

std::string place_suffix(const testing::TestParamInfo<Place>& info) {
  static constexpr const char* kNames[] = {"_allocated", "_heap", "_static"};
  return std::string(name_of(std::get<0>(info.param))) + kNames[std::get<1>(info.param)];
}

constexpr size_t kWindow = kMiB + 64;
constexpr size_t kGuard = 64;
alignas(8) uint8_t static_memory[kWindow + 2 * kGuard];

class Rma : public testing::TestWithParam<Place> {
 protected:
  Rma() { std::fill_n(window_.bytes().data(), kWindow, 0); }

  // User memory has unmapped guard bytes on both sides.
  ucp_mem_map_params_t storage() {
    const Storage kind = std::get<1>(GetParam());
    return kind == kAllocated ? allocation(kWindow)
                              : map_params((kind == kHeap ? heap_.data() : static_memory) + kGuard, kWindow);
  }

  Bytes heap_ = Bytes(kWindow + 2 * kGuard);
  const Pair pair_{std::get<0>(GetParam())};
  Window window_{pair_, storage()};
  const uint64_t base_ = window_.address();
};

TEST_P(Rma, PutAndGetEverySizeAtOddOffsets) {
  for (const size_t size : sizes_up_to(scaled(kMiB))) {
    SCOPED_TRACE(size);
    const size_t offset = 1 + size % 7;
    const View around = window_.bytes().first(offset + size + 8);
    Bytes source = pattern(size, size);
    Bytes wanted = copy_of(around);
    std::copy(source.begin(), source.end(), &wanted[offset]);

    put(pair_.ep, source, base_ + offset, window_.key).finish();
    fill_pattern(source, 0);  // Local completion gives the buffer back.
    flush(pair_.ep).finish();
    ASSERT_TRUE(same(around, wanted));

    Bytes landed(size + 1, 0xee);
    get(pair_.ep, {landed.data(), size}, base_ + offset, window_.key).finish();
    ASSERT_TRUE(same(View(landed).first(size), around.subspan(offset, size)));
    ASSERT_EQ(landed.back(), 0xee);
  }
}

TEST_P(Rma, PutAndGetGatherAndScatterIovEntries) {
  const Bytes source = pattern(300 * kKiB + 5);
  Buffer gathered(Layout::kIov, source);
  put(pair_.ep, gathered, base_ + 3, window_.key).finish();
  flush(pair_.ep).finish();
  ASSERT_TRUE(same(window_.bytes().subspan(3, source.size()), source));

  Buffer scattered(Layout::kIov, Bytes(source.size()));
  get(pair_.ep, scattered, base_ + 3, window_.key).finish();
  EXPECT_TRUE(same(scattered.contents(), source));
}

TEST_P(Rma, PutTakesAScatterGatherList) {
  Bytes source = pattern(64);
  const std::array<void*, 2> buffers{&source[0], &source[40]};
  const std::array<size_t, 2> lengths{8, 24};
  const std::array<uint64_t, 2> addresses{base_ + 100, base_};
  const std::array<ucp_rkey_h, 2> keys{window_.key, window_.key};
  const ucp_dt_local_sgl_t local{UCP_DT_LOCAL_SGL_FIELD_BUFFERS | UCP_DT_LOCAL_SGL_FIELD_LENGTHS,
                                 buffers.data(),
                                 lengths.data(),
                                 nullptr,
                                 nullptr,
                                 nullptr};
  const ucp_dt_remote_sgl_t remote{UCP_DT_REMOTE_SGL_FIELD_REMOTE_ADDRS | UCP_DT_REMOTE_SGL_FIELD_RKEYS,
                                   addresses.data(), nullptr, keys.data()};
  ucp_request_param_t param{};
  param.op_attr_mask = UCP_OP_ATTR_FIELD_DATATYPE | UCP_OP_ATTR_FIELD_REMOTE_DATATYPE | UCP_OP_ATTR_FIELD_REMOTE;
  param.datatype = param.remote_datatype = ucp_dt_make_sgl();
  param.remote = &remote;
  ASSERT_EQ(wait(ucp_put_nbx(pair_.ep, &local, 2, UCP_REMOTE_ADDR_INVALID, UCP_RKEY_INVALID, &param)), UCS_OK);
  flush(pair_.ep).finish();
  EXPECT_TRUE(same(window_.bytes().subspan(100, 8), View(source).first(8)));
  EXPECT_TRUE(same(window_.bytes().first(24), View(source).subspan(40)));
}

// OpenSHMEM's non-blocking calls do this.
TEST_P(Rma, FlushCoversOperationsWhoseRequestsWereFreed) {
  const size_t count = scaled(10'000);
  std::vector<uint64_t> words(count);
  for (size_t i = 0; i < count; ++i) {
    words[i] = i + 1;
    ASSERT_GE(put(pair_.ep, words[i], base_ + 8 * i, window_.key).status(), UCS_OK);
  }
  flush(pair_.sender).finish();
  const View wanted = view(words.data(), 8 * count);
  ASSERT_TRUE(same(window_.bytes().first(wanted.size()), wanted));

  std::vector<uint64_t> landed(count);
  for (size_t i = 0; i < count; ++i) ASSERT_GE(get(pair_.ep, landed[i], base_ + 8 * i, window_.key).status(), UCS_OK);
  flush(pair_.ep).finish();
  EXPECT_TRUE(same(view(landed.data(), 8 * count), wanted));
}

uint64_t applied(ucp_atomic_op_t code, uint64_t target, uint64_t operand, uint64_t replacement) {
  switch (code) {
    case UCP_ATOMIC_OP_ADD:
      return target + operand;
    case UCP_ATOMIC_OP_AND:
      return target & operand;
    case UCP_ATOMIC_OP_OR:
      return target | operand;
    case UCP_ATOMIC_OP_XOR:
      return target ^ operand;
    case UCP_ATOMIC_OP_CSWAP:
      return target == operand ? replacement : target;
    default:
      return operand;
  }
}

TEST_P(Rma, EveryAtomicAtBothWidths) {
  constexpr uint64_t kBefore = 0xf0f0'1234'fff0'5678;
  constexpr uint64_t kReplacement = 0x1111'2222'3333'4444;
  for (const size_t width : {4, 8}) {
    // A narrow operation changes the low half of the word alone, also when it overflows.
    const uint64_t mask = width == 8 ? ~uint64_t{0} : UINT32_MAX;
    const auto merged = [&](uint64_t kept, uint64_t changed) { return (kept & ~mask) | (changed & mask); };
    for (const ucp_atomic_op_t code : {UCP_ATOMIC_OP_ADD, UCP_ATOMIC_OP_AND, UCP_ATOMIC_OP_OR, UCP_ATOMIC_OP_XOR,
                                       UCP_ATOMIC_OP_SWAP, UCP_ATOMIC_OP_CSWAP}) {
      for (const uint64_t operand : {kBefore, uint64_t{0x3c3c'00ff'8001'0ff0}}) {
        for (const bool fetch : {true, false}) {
          if (!fetch && (code == UCP_ATOMIC_OP_SWAP || code == UCP_ATOMIC_OP_CSWAP)) continue;
          SCOPED_TRACE(testing::Message() << "operation " << code << ", width " << width << ", fetch " << fetch);
          window_.word(1) = kBefore;
          uint64_t reply = kReplacement;
          atomic(pair_.ep, code, {&operand, width}, base_ + 8, window_.key, fetch ? &reply : nullptr).finish();
          EXPECT_EQ(reply, fetch ? merged(kReplacement, kBefore) : kReplacement);
          flush(pair_.ep).finish();
          EXPECT_EQ(window_.word(1), merged(kBefore, applied(code, kBefore & mask, operand & mask, kReplacement)));
        }
      }
    }
  }
  EXPECT_EQ(window_.word(0) | window_.word(2), 0U);
}

// Even with no connection yet and no send space: OpenSHMEM neither waits for this nor keeps the operand.
TEST_P(Rma, AtomicWithoutFetchCopiesItsOperandAndReturnsNull) {
  const uint64_t count = scaled(50'000);
  for (uint64_t i = 1; i <= count; ++i) {
    const Op added = atomic(pair_.ep, UCP_ATOMIC_OP_ADD, i, base_, window_.key);
    ASSERT_TRUE(added.immediate() && added.status() == UCS_OK) << i;
  }
  flush(pair_.ep).finish();
  EXPECT_EQ(window_.word(), count * (count + 1) / 2);
}

// Open MPI completes MPI_Rput and MPI_Rget by a fence and an atomic on another region.
TEST_P(Rma, FenceOrdersPutsAndGetsBeforeAnAtomic) {
  uint64_t heap_word = 0;
  const Window on_heap(pair_, existing(heap_word));
  const Window allocated(pair_, allocation(8));
  for (const Window* state : {&on_heap, &allocated}) {
    const auto fence_and_fetch = [&] {
      const uint64_t zero = 0;
      uint64_t reply = 0;
      require(ucp_worker_fence(pair_.sender), "ucp_worker_fence");
      atomic(pair_.ep, UCP_ATOMIC_OP_ADD, zero, state->address(), state->key, &reply).finish();
    };
    for (const size_t size : {size_t{8}, size_t{5000}, kMiB}) {
      const Bytes source = pattern(size, size + state->address());
      const Op written = put(pair_.ep, source, base_, window_.key);
      fence_and_fetch();
      EXPECT_TRUE(same(window_.bytes().first(size), source));
      Bytes landed(size);
      const Op read = get(pair_.ep, landed, base_, window_.key);
      fence_and_fetch();
      EXPECT_TRUE(same(landed, source));
      written.finish();
      read.finish();
    }
  }
}

// Small and large puts take different paths, and neither may overtake the other.
TEST_P(Rma, FenceOrdersPutsOfDifferentSizes) {
  const Bytes large = pattern(kMiB, 1);
  const Bytes small = pattern(8, 2);
  for (const bool small_first : {true, false}) {
    const auto write = [&](const Bytes& bytes) {
      return put(pair_.ep, bytes, base_ + kMiB - bytes.size(), window_.key);
    };
    const Op first = write(small_first ? small : large);
    ASSERT_EQ(ucp_worker_fence(pair_.sender), UCS_OK);
    write(small_first ? large : small).finish();
    first.finish();
    flush(pair_.ep).finish();
    EXPECT_TRUE(same(window_.bytes().subspan(kMiB - 8, 8), View(small_first ? large : small).last(8)));
  }
}

// A word goes a short way of its own once an endpoint has taken one, and that way too must heed fences and bounds.
TEST_P(Rma, WordsStayBehindAFenceAndInsideTheirRegion) {
  const Window flags(pair_, allocation(16));
  const Bytes source = pattern(5000);
  for (uint64_t word = 1; word <= 3; ++word) put(pair_.ep, word, flags.address(), flags.key).finish();
  const Op written = put(pair_.ep, source, base_, window_.key);
  ASSERT_EQ(ucp_worker_fence(pair_.sender), UCS_OK);
  const uint64_t done = 4;
  const Op flagged = put(pair_.ep, done, flags.address(), flags.key);
  if (flags.word() == done) {
    EXPECT_TRUE(same(window_.bytes().first(source.size()), source));
  }
  written.finish();
  flagged.finish();
  flush(pair_.ep).finish();
  EXPECT_EQ(flags.word(), done);

  const StderrCapture quiet;
  const uint64_t last = flags.address() + flags.attr.length - sizeof done;
  for (int i = 0; i < 2; ++i) put(pair_.ep, done, last, flags.key).finish();
  EXPECT_EQ(put(pair_.ep, done, last + 1, flags.key).wait(), UCS_ERR_INVALID_ADDR);
}

TEST_P(Rma, PutIsVisibleBeforeALaterSendIsDelivered) {
  AmInbox inbox(pair_.receiver, 1);
  for (const size_t size : {size_t{8}, size_t{5000}, kMiB}) {
    for (const bool by_tag : {true, false}) {
      const Bytes source = pattern(size, by_tag ? 1 : 2);
      const auto check = [&] { EXPECT_TRUE(same(window_.bytes().first(size), source)); };
      inbox.handler = [&](AmMessage&) {
        check();
        return UCS_OK;
      };
      const Op received = by_tag ? receive(pair_.receiver, {}, 1, kExact, {.then = check}) : Op();
      const Op written = put(pair_.ep, source, base_, window_.key);
      (by_tag ? send(pair_.ep, {}, 1) : am_send(pair_.ep, 1, {}, {})).finish();
      by_tag ? received.finish() : static_cast<void>(inbox.next());
      written.finish();
    }
  }
}

TEST_P(Rma, OlderNonBlockingCalls) {
  const Bytes source = pattern(100'000);
  Bytes landed(source.size());
  const size_t half = source.size() / 2;
  ASSERT_GE(ucp_put_nbi(pair_.ep, source.data(), half, base_ + 8, window_.key), UCS_OK);
  ASSERT_EQ(wait(ucp_put_nb(pair_.ep, &source[half], half, base_ + 8 + half, window_.key, ignore_completion)), UCS_OK);
  ASSERT_EQ(wait(ucp_ep_flush_nb(pair_.ep, 0, ignore_completion)), UCS_OK);
  ASSERT_GE(ucp_get_nbi(pair_.ep, landed.data(), half, base_ + 8, window_.key), UCS_OK);
  ASSERT_EQ(wait(ucp_get_nb(pair_.ep, &landed[half], half, base_ + 8 + half, window_.key, ignore_completion)), UCS_OK);
  ASSERT_EQ(wait(ucp_worker_flush_nb(pair_.sender, 0, ignore_completion)), UCS_OK);
  EXPECT_TRUE(same(landed, source));

  // The older enumerations number the operations differently.
  const auto post = [&](ucp_atomic_post_op_t code, uint64_t value) {
    EXPECT_EQ(ucp_atomic_post(pair_.ep, code, value, 8, base_, window_.key), UCS_OK);
    flush(pair_.ep).finish();
    return window_.word();
  };
  EXPECT_EQ(post(UCP_ATOMIC_POST_OP_ADD, 0x0f), 0x0fU);
  EXPECT_EQ(post(UCP_ATOMIC_POST_OP_AND, 0x3c), 0x0cU);
  EXPECT_EQ(post(UCP_ATOMIC_POST_OP_OR, 0x14), 0x1cU);
  EXPECT_EQ(post(UCP_ATOMIC_POST_OP_XOR, 0x11), 0x0dU);
  const auto fetch = [&](ucp_atomic_fetch_op_t code, uint64_t value, uint64_t result = 0) {
    EXPECT_EQ(wait(ucp_atomic_fetch_nb(pair_.ep, code, value, &result, 8, base_, window_.key, ignore_completion)),
              UCS_OK);
    return result;
  };
  EXPECT_EQ(fetch(UCP_ATOMIC_FETCH_OP_FADD, 0x01), 0x0dU);
  EXPECT_EQ(fetch(UCP_ATOMIC_FETCH_OP_FAND, 0x17), 0x0eU);
  EXPECT_EQ(fetch(UCP_ATOMIC_FETCH_OP_FOR, 0x12), 0x06U);
  EXPECT_EQ(fetch(UCP_ATOMIC_FETCH_OP_FXOR, 0x03), 0x16U);
  EXPECT_EQ(fetch(UCP_ATOMIC_FETCH_OP_CSWAP, 0x15, 0x77), 0x15U);
  EXPECT_EQ(fetch(UCP_ATOMIC_FETCH_OP_SWAP, 0x88), 0x77U);
  EXPECT_EQ(window_.word(), 0x88U);
}

INSTANTIATE_TEST_SUITE_P(Api, Rma, testing::Combine(every_transport(), testing::Values(kAllocated, kHeap, kStatic)),
                         place_suffix);

class BadAccess : public Rma {
 protected:
  enum Access : uint8_t { kPut, kGet, kAdd, kFetchAdd };

  // Each attempt has an endpoint of its own, because the library may fail the one that made a bad access.
  // Returns the first error of the call, its request and a flush.
  ucs_status_t attempt(Access access, View packed_key, uint64_t address, size_t size = 8) {
    const Endpoint ep(pair_.sender, pair_.receiver.address());
    const RemoteKey key(ep, packed_key);
    if (before_access_) before_access_();
    Bytes local(size, 0x01);
    const ucs_status_t status =
        (access == kPut   ? put(ep, local, address, key)
         : access == kGet ? get(ep, local, address, key)
                          : atomic(ep, UCP_ATOMIC_OP_ADD, local, address, key, access == kAdd ? nullptr : local.data()))
            .wait();
    const ucs_status_t flushed = flush(ep).wait();
    return status != UCS_OK ? status : flushed;
  }

  void TearDown() override {
    EXPECT_TRUE(same(heap_, Bytes(heap_.size())));
    expect_delivery(pair_.ep, pair_.receiver);
  }

  static constexpr Access kAccesses[] = {kPut, kGet, kAdd, kFetchAdd};
  const StderrCapture quiet_;
  std::function<void()> before_access_;
};

TEST_P(BadAccess, OutsideTheRegionTouchesNothing) {
  const Bytes key = window_.packed_key();
  const uint64_t end = base_ + window_.attr.length;
  for (const Access access : kAccesses) {
    for (const uint64_t address : {uint64_t{0}, base_ - 8, end, UINT64_MAX - 7}) {
      EXPECT_LT(attempt(access, key, address), UCS_OK) << "access " << int{access} << " at " << address - base_;
    }
  }
  // Not even the part that lies inside.
  EXPECT_LT(attempt(kPut, key, end - 7), UCS_OK);
  for (const Access access : {kPut, kGet}) {
    for (const size_t size : {size_t{16}, kMiB}) EXPECT_LT(attempt(access, key, end + 8 - size, size), UCS_OK) << size;
  }
  EXPECT_TRUE(same(window_.bytes(), Bytes(kWindow)));
}

TEST_P(BadAccess, RightsAreEnforced) {
  constexpr unsigned kLocal = UCP_MEM_MAP_PROT_LOCAL_READ | UCP_MEM_MAP_PROT_LOCAL_WRITE;
  ucp_mem_map_params_t params = storage();
  params.field_mask |= UCP_MEM_MAP_PARAM_FIELD_PROT;
  for (const Access allowed : {kGet, kPut}) {
    params.prot = kLocal | (allowed == kGet ? UCP_MEM_MAP_PROT_REMOTE_READ : UCP_MEM_MAP_PROT_REMOTE_WRITE);
    const Region region(pair_.receiver, params);
    const Bytes key = region.packed_key();
    for (const size_t size : {size_t{8}, kMiB}) {
      EXPECT_EQ(attempt(allowed, key, region.address(), size), UCS_OK);
      std::fill_n(region.bytes().data(), kWindow, 0);
      EXPECT_LT(attempt(allowed == kGet ? kPut : kGet, key, region.address(), size), UCS_OK) << size;
      EXPECT_LT(attempt(kFetchAdd, key, region.address()), UCS_OK);
      EXPECT_TRUE(same(region.bytes(), Bytes(kWindow)));
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Api, BadAccess, testing::Combine(every_transport(), testing::Values(kAllocated, kHeap)),
                         place_suffix);

using StaleKey = BadAccess;

TEST_P(StaleKey, FailsThoughTheMemoryIsMappedAgain) {
  for (const Access access : kAccesses) {
    for (const size_t size : {size_t{8}, access <= kGet ? kMiB : 4}) {
      Region old(pair_.receiver, storage());
      std::unique_ptr<Region> successor;
      before_access_ = [&] {
        old.unmap();
        successor = std::make_unique<Region>(pair_.receiver, storage());
      };
      EXPECT_LT(attempt(access, old.packed_key(), base_, size), UCS_OK) << "access " << int{access} << " of " << size;
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Api, StaleKey, testing::Combine(every_transport(), testing::Values(kHeap)), place_suffix);

using Unmapping = BadAccess;

TEST_P(Unmapping, StopsAPutThatIsUnderWay) {
  const Bytes source(scaled(8 * kMiB), 1);
  Bytes memory(source.size());
  Region region(pair_.receiver, map_params(memory.data(), memory.size()));
  const Endpoint ep(pair_.sender, pair_.receiver.address());
  const RemoteKey key(ep, region.packed_key());
  const Op written = put(ep, source, region.address(), key);
  progress_until([&] { return memory.front() != 0; });
  region.unmap();
  const bool whole = same(memory, source);
  std::ranges::fill(memory, 0);
  const ucs_status_t status = written.wait();
  EXPECT_EQ(flush(ep).wait() == UCS_OK && status == UCS_OK, whole);
  EXPECT_TRUE(same(memory, Bytes(memory.size())));
}

INSTANTIATE_TEST_SUITE_P(Api, Unmapping, testing::Combine(remote_transports(), testing::Values(kHeap)), place_suffix);

// These calls progress only their own worker, so the target is that worker.
TEST(BlockingCalls, CompleteBeforeTheyReturn) {
  Pair pair(Transport::kSelf);
  uint64_t words[3]{};
  const Region region(pair.receiver, map_params(words, sizeof(words)));
  {
    const RemoteKey key(pair.ep, region.packed_key());
    const uint64_t wide = region.address();
    const uint64_t narrow = wide + 8;
    uint64_t result64 = 0;
    uint32_t result32 = 0;
    EXPECT_EQ(ucp_atomic_add64(pair.ep, 1ULL << 40, wide, key), UCS_OK);
    EXPECT_EQ(ucp_atomic_add32(pair.ep, 10, narrow, key), UCS_OK);
    EXPECT_EQ(ucp_ep_flush(pair.ep), UCS_OK);
    EXPECT_EQ(ucp_atomic_fadd64(pair.ep, 1, wide, key, &result64), UCS_OK);
    EXPECT_EQ(result64, 1ULL << 40);
    EXPECT_EQ(ucp_atomic_swap64(pair.ep, 2, wide, key, &result64), UCS_OK);
    EXPECT_EQ(result64, (1ULL << 40) + 1);
    EXPECT_EQ(ucp_atomic_cswap64(pair.ep, 2, 3, wide, key, &result64), UCS_OK);
    EXPECT_EQ(result64, 2U);
    EXPECT_EQ(ucp_atomic_fadd32(pair.ep, 1, narrow, key, &result32), UCS_OK);
    EXPECT_EQ(result32, 10U);
    EXPECT_EQ(ucp_atomic_swap32(pair.ep, 20, narrow, key, &result32), UCS_OK);
    EXPECT_EQ(result32, 11U);
    EXPECT_EQ(ucp_atomic_cswap32(pair.ep, 20, 30, narrow, key, &result32), UCS_OK);
    EXPECT_EQ(result32, 20U);

    EXPECT_EQ(ucp_get(pair.ep, &result64, 8, narrow, key), UCS_OK);
    EXPECT_EQ(ucp_put(pair.ep, &result64, 8, wide + 16, key), UCS_OK);
    EXPECT_EQ(ucp_worker_flush(pair.sender), UCS_OK);
    EXPECT_EQ(words[0], 3U);
    EXPECT_EQ(words[2], 30U);
  }
  const Bytes source = pattern(100, 1);
  const Op sent = send(pair.ep, source, 1);
  ucp_ep_destroy(pair.ep.release());
  EXPECT_EQ(sent.status(), UCS_OK);
  expect_pattern(pair.receiver, 100, 1);
}

}  // namespace
}  // namespace api_test
