// Mapping memory in every form, and its keys.
#include <deque>

#include "support/region.h"

namespace api_test {
namespace {

class Memory : public TransportTest {
 protected:
  // Writes the last bytes of a window, and reads them back.
  void expect_usable(const Region& region, ucp_rkey_h key) const {
    const Bytes source = pattern(8, region.address());
    const uint64_t last = region.address() + region.bytes().size() - source.size();
    put(pair_.ep, source, last, key).finish();
    flush(pair_.ep).finish();
    EXPECT_TRUE(same(region.bytes().last(source.size()), source));
    Bytes landed(source.size());
    get(pair_.ep, landed, last, key).finish();
    EXPECT_TRUE(same(landed, source));
  }

  const Pair pair_{GetParam()};
};

TEST_P(Memory, AllocationInEveryMode) {
  for (const unsigned flags : {0U, unsigned{UCP_MEM_MAP_NONBLOCK}, unsigned{UCP_MEM_MAP_SYMMETRIC_RKEY}}) {
    for (const size_t size : {size_t{9}, size_t{4097}, 3 * kMiB}) {
      const Window window(pair_, map_params(nullptr, size, UCP_MEM_MAP_ALLOCATE | flags));
      ASSERT_NE(window.attr.address, nullptr);
      EXPECT_GE(window.attr.length, size);
      EXPECT_EQ(window.attr.mem_type, UCS_MEMORY_TYPE_HOST);
      ucp_mem_advise_params_t advice{
          UCP_MEM_ADVISE_PARAM_FIELD_ADDRESS | UCP_MEM_ADVISE_PARAM_FIELD_LENGTH | UCP_MEM_ADVISE_PARAM_FIELD_ADVICE,
          window.attr.address, size, UCP_MADV_WILLNEED};
      EXPECT_EQ(ucp_mem_advise(pair_.receiver.context(), window, &advice), UCS_OK);
      expect_usable(window, window.key);
    }
  }
}

// OpenSHMEM reserves the range of its heap first, and needs it to be reachable by pointer on the same host.
TEST_P(Memory, FixedAllocationReplacesAReservation) {
  const Pages reserved(kMiB, PROT_NONE);
  const Window window(pair_, map_params(reserved.data(), kMiB, UCP_MEM_MAP_ALLOCATE | UCP_MEM_MAP_FIXED));
  ASSERT_EQ(window.attr.address, reserved.data());
  expect_usable(window, window.key);
  void* local = nullptr;
  EXPECT_EQ(ucp_rkey_ptr(window.key, window.address(), &local) == UCS_OK, maps_peer_memory(GetParam()));
}

TEST_P(Memory, UserMemoryKeepsItsAddressAndContents) {
  Bytes heap = pattern(10'000);
  ucp_mem_map_params_t params = map_params(&heap[3], 9000);
  params.field_mask |= UCP_MEM_MAP_PARAM_FIELD_MEMORY_TYPE;
  params.memory_type = UCS_MEMORY_TYPE_UNKNOWN;
  {
    const Window window(pair_, params);
    EXPECT_EQ(window.attr.address, &heap[3]);
    EXPECT_GE(window.attr.length, 9000U);
    EXPECT_EQ(window.attr.mem_type, UCS_MEMORY_TYPE_HOST);
  }
  EXPECT_TRUE(same(heap, pattern(10'000)));
}

TEST_P(Memory, EmptyMappingHasAUsableKey) {
  for (const unsigned flags : {0U, unsigned{UCP_MEM_MAP_ALLOCATE}}) {
    const Window window(pair_, map_params(nullptr, 0, flags));
    EXPECT_EQ(window.attr.length, 0U);
    EXPECT_FALSE(window.packed_key().empty());
    EXPECT_EQ(put(pair_.ep, {}, 0, window.key).wait(), UCS_OK);
    EXPECT_EQ(get(pair_.ep, {}, 0, window.key).wait(), UCS_OK);
    EXPECT_EQ(flush(pair_.ep).wait(), UCS_OK);
  }
}

TEST_P(Memory, OverlappingMappingsAreIndependent) {
  Bytes heap(8192);
  Window outer(pair_, existing(heap));
  const Window twin(pair_, existing(heap));
  const Window inner(pair_, map_params(&heap[100], 100));
  outer.unmap();
  expect_usable(twin, twin.key);
  expect_usable(inner, inner.key);
}

TEST_P(Memory, PackedKeyIsShortAndMayBeUnaligned) {
  const Region region(pair_.receiver, allocation(4096));
  Bytes shifted = region.packed_key();
  EXPECT_LE(shifted.size(), 1024U);
  shifted.insert(shifted.begin(), 0);

  const RemoteKey key(pair_.ep, View(shifted).subspan(1));
  fill_pattern(shifted, 0);
  expect_usable(region, key);
}

TEST_P(Memory, NewerPackingCallGivesAKeyToo) {
  const Region region(pair_.receiver, allocation(4096));
  const ucp_memh_pack_params_t pack{};
  const ucp_memh_buffer_release_params_t release{};
  void* packed = nullptr;
  size_t size = 0;
  ASSERT_EQ(ucp_memh_pack(region, &pack, &packed, &size), UCS_OK);
  const RemoteKey key(pair_.ep, copy_of(view(packed, size)));
  ucp_memh_buffer_release(packed, &release);
  expect_usable(region, key);
}

TEST_P(Memory, KeyPointerAliasesTheAllocationOnTheSameHost) {
  const Window window(pair_, allocation(8192));
  void* local = nullptr;
  const ucs_status_t status = ucp_rkey_ptr(window.key, window.address() + 4104, &local);
  ASSERT_EQ(status == UCS_OK, maps_peer_memory(GetParam()));
  if (status != UCS_OK) return;
  window.word(513) = 11;
  EXPECT_EQ(std::exchange(*static_cast<volatile uint64_t*>(local), 12), 11U);
  EXPECT_EQ(window.word(513), 12U);
  const StderrCapture quiet;
  EXPECT_LT(ucp_rkey_ptr(window.key, window.address() + kGiB, &local), UCS_OK);
}

TEST_P(Memory, KeysAreTotallyOrderedAndEqualOnlyIfInterchangeable) {
  std::deque<Window> windows;
  for (int i = 0; i < 4; ++i) windows.emplace_back(pair_, allocation(4096));
  const auto compare = [&](ucp_rkey_h a, ucp_rkey_h b) {
    const ucp_rkey_compare_params_t params{};
    int result = 0;
    require(ucp_rkey_compare(pair_.sender, a, b, &params, &result), "ucp_rkey_compare");
    return result;
  };
  for (const Window& a : windows) {
    EXPECT_EQ(compare(a.key, a.key), 0);
    for (const Window& b : windows) {
      EXPECT_EQ(compare(a.key, b.key) < 0, compare(b.key, a.key) > 0);
      if (compare(a.key, b.key) == 0) expect_usable(b, a.key);
      for (const Window& c : windows) {
        EXPECT_TRUE(compare(a.key, b.key) >= 0 || compare(b.key, c.key) >= 0 || compare(a.key, c.key) < 0);
      }
    }
  }
}

TEST_P(Memory, HandleMayAccompanyTheBufferOfAnOperation) {
  const Region source(pair_.sender, allocation(kMiB));
  const Window window(pair_, allocation(kMiB));
  const Data from(source.attr.address, kMiB);
  fill_pattern(source.bytes(), 1);
  const Op sent = send(pair_.ep, from, 1, {.memh = source});
  receive(pair_.receiver, {window.attr.address, kMiB}, 1, kExact, {.memh = window}).finish();
  sent.finish();
  EXPECT_TRUE(same(window.bytes(), source.bytes()));

  fill_pattern(source.bytes(), 2);
  put(pair_.ep, from, window.address(), window.key, {.memh = source}).finish();
  flush(pair_.ep).finish();
  EXPECT_TRUE(same(window.bytes(), source.bytes()));
}

TEST_P(Memory, MapAndUnmapRoundsLeaveNothingBehind) {
  const auto use_one = [&] {
    const Window window(pair_, allocation(64 * kKiB));
    expect_usable(window, window.key);
  };
  use_one();
  const size_t descriptors = open_descriptors();
  const size_t mappings = memory_mappings();
  for (size_t i = 0; i < scaled(200); ++i) use_one();
  EXPECT_LE(open_descriptors(), descriptors + 4);
  EXPECT_LE(memory_mappings(), mappings + 4);
}

INSTANTIATE_TEST_SUITE_P(Api, Memory, every_transport(), transport_suffix);

}  // namespace
}  // namespace api_test
