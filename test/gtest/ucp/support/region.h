// Owners of mapped memory and remote keys.
#pragma once

#include "op.h"

namespace api_test {

inline ucp_mem_map_params_t map_params(void* address, size_t length, unsigned flags = 0) {
  ucp_mem_map_params_t params{};
  params.field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS | UCP_MEM_MAP_PARAM_FIELD_LENGTH | UCP_MEM_MAP_PARAM_FIELD_FLAGS;
  params.address = address;
  params.length = length;
  params.flags = flags;
  return params;
}

inline ucp_mem_map_params_t allocation(size_t length) { return map_params(nullptr, length, UCP_MEM_MAP_ALLOCATE); }
inline ucp_mem_map_params_t existing(Data data) { return map_params(data.buffer, data.count); }

class Region : Pinned {
 public:
  Region(const Worker& owner, const ucp_mem_map_params_t& params) : context_(owner.context()), size_(params.length) {
    require(ucp_mem_map(context_, &params, &handle_), "ucp_mem_map");
    attr.field_mask = UCP_MEM_ATTR_FIELD_ADDRESS | UCP_MEM_ATTR_FIELD_LENGTH | UCP_MEM_ATTR_FIELD_MEM_TYPE;
    require(ucp_mem_query(handle_, &attr), "ucp_mem_query");
  }
  ~Region() { unmap(); }

  void unmap() {
    if (handle_ == nullptr) return;
    EXPECT_EQ(ucp_mem_unmap(context_, std::exchange(handle_, nullptr)), UCS_OK);
  }

  Bytes packed_key() const {
    void* buffer = nullptr;
    size_t size = 0;
    require(ucp_rkey_pack(context_, handle_, &buffer, &size), "ucp_rkey_pack");
    Bytes copy = copy_of(view(buffer, size));
    ucp_rkey_buffer_release(buffer);
    return copy;
  }

  operator ucp_mem_h() const { return handle_; }
  std::span<uint8_t> bytes() const { return {static_cast<uint8_t*>(attr.address), size_}; }
  uint64_t& word(size_t index = 0) const { return static_cast<uint64_t*>(attr.address)[index]; }
  uint64_t address() const { return reinterpret_cast<uintptr_t>(attr.address); }

  ucp_mem_attr_t attr{};

 private:
  ucp_context_h context_;
  size_t size_;
  ucp_mem_h handle_ = nullptr;
};

class RemoteKey : Pinned {
 public:
  RemoteKey(ucp_ep_h ep, View packed) {
    require(ucp_ep_rkey_unpack(ep, packed.data(), &handle_), "ucp_ep_rkey_unpack");
  }
  ~RemoteKey() { ucp_rkey_destroy(handle_); }
  operator ucp_rkey_h() const { return handle_; }

 private:
  ucp_rkey_h handle_ = nullptr;
};

// Memory of a pair's receiver, with a key to it for the sender.
struct Window : Region {
  Window(const Pair& pair, const ucp_mem_map_params_t& params)
      : Region(pair.receiver, params), key(pair.ep, packed_key()) {}

  RemoteKey key;
};

}  // namespace api_test
