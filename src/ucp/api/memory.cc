// The C entry points for mapped memory and its keys.
#include <tuple>

#include "ucp/api/shell.h"
#include "ucp/core/describe.h"
#include "ucp/rma/key.h"
#include "ucs/config/text.h"
#include "ucs/config/value.h"

using namespace ucp;

namespace {

Region& region_of(ucp_mem_h memh) {
  auto& region = static_cast<Region&>(required(memh, "the memory handle"));
  if (region.token.load() == 0) throw ucs::Error(UCS_ERR_INVALID_PARAM, "the memory has been unmapped");
  return region;
}

const RemoteKey& key_of(ucp_rkey_h rkey) { return RemoteKey::of(&required(rkey, "the key")); }

}  // namespace

ucs_status_t ucp_mem_map(ucp_context_h context, const ucp_mem_map_params_t* params, ucp_mem_h* memh_p) {
  return guarded(__func__, [&] {
    required(memh_p, "memh_p");
    if (has(required(params, "params"), UCP_MEM_MAP_PARAM_FIELD_MEMORY_TYPE)) {
      context_of(context).require_host_memory(params->memory_type);
    }
    *memh_p = &context_of(context).regions().map(*params);
    return UCS_OK;
  });
}

ucs_status_t ucp_mem_unmap(ucp_context_h context, ucp_mem_h memh) {
  return guarded(__func__, [&] {
    if (!context_of(context).inherited()) context_of(context).regions().unmap(region_of(memh));
    return UCS_OK;
  });
}

ucs_status_t ucp_mem_query(ucp_mem_h memh, ucp_mem_attr_t* attr) {
  return guarded(__func__, [&] {
    const Extent& extent = region_of(memh).extent;
    if (has(required(attr, "attr"), UCP_MEM_ATTR_FIELD_ADDRESS)) attr->address = reinterpret_cast<void*>(extent.base);
    if (has(*attr, UCP_MEM_ATTR_FIELD_LENGTH)) attr->length = extent.length;
    if (has(*attr, UCP_MEM_ATTR_FIELD_MEM_TYPE)) attr->mem_type = UCS_MEMORY_TYPE_HOST;
    return UCS_OK;
  });
}

ucs_status_t ucp_mem_advise(ucp_context_h /*context*/, ucp_mem_h memh, ucp_mem_advise_params_t* params) {
  return guarded(__func__, [&] {
    constexpr uint64_t kAll =
        UCP_MEM_ADVISE_PARAM_FIELD_ADDRESS | UCP_MEM_ADVISE_PARAM_FIELD_LENGTH | UCP_MEM_ADVISE_PARAM_FIELD_ADVICE;
    if ((required(params, "params").field_mask & kAll) != kAll ||
        static_cast<unsigned>(params->advice) > UCP_MADV_WILLNEED) {
      throw ucs::Error(UCS_ERR_INVALID_PARAM, "an address, a length and a known advice are required");
    }
    const auto address = reinterpret_cast<uintptr_t>(params->address);
    if (!region_of(memh).extent.holds(address, params->length)) {
      throw ucs::Error(UCS_ERR_INVALID_PARAM, "the range is not inside the mapping");
    }
    // Advice that the kernel cannot take is no failure.
    const size_t into_page = address % ucs::page_size();
    madvise(reinterpret_cast<void*>(address - into_page), into_page + params->length,
            params->advice == UCP_MADV_WILLNEED ? MADV_WILLNEED : MADV_NORMAL);
    return UCS_OK;
  });
}

void ucp_mem_print_info(const char* mem_spec, ucp_context_h context, FILE* stream) {
  guarded(__func__, [&] {
    const std::string spec = ucs::text::to_lower(&required(mem_spec, "mem_spec"));
    const auto items = ucs::text::split_list(spec);
    if (items.empty() || items.size() > 2 || (items.size() == 2 && items[1] != "host")) {
      throw ucs::Error(UCS_ERR_INVALID_PARAM, "'{}' is not SIZE or SIZE,host", mem_spec);
    }
    ucp_mem_map_params_t params{};
    params.field_mask = UCP_MEM_MAP_PARAM_FIELD_LENGTH | UCP_MEM_MAP_PARAM_FIELD_FLAGS;
    params.length = ucs::value::parse_size(items[0]);
    params.flags = UCP_MEM_MAP_ALLOCATE;
    required(stream, "the stream");
    RegionTable& regions = context_of(context).regions();
    Region& region = regions.map(params);
    print(stream, describe(region));
    regions.unmap(region);
  });
}

ucs_status_t ucp_memh_pack(ucp_mem_h memh, const ucp_memh_pack_params_t* params, void** buffer_p,
                           size_t* buffer_size_p) {
  return guarded(__func__, [&] {
    const uint64_t flags =
        field_or(required(params, "params"), UCP_MEMH_PACK_PARAM_FIELD_FLAGS, &ucp_memh_pack_params_t::flags);
    if ((flags & UCP_MEMH_PACK_FLAG_EXPORT) != 0) {
      throw ucs::Error(UCS_ERR_UNSUPPORTED, "exporting memory needs a DPU, which Sluice does not drive");
    }
    const auto key = pack_key(region_of(memh));
    required(buffer_size_p, "the pointer for the size") = key.size();
    required(buffer_p, "the pointer for the buffer");
    *buffer_p = hand_over(key);
    return UCS_OK;
  });
}

void ucp_memh_buffer_release(void* buffer, const ucp_memh_buffer_release_params_t* /*params*/) { std::free(buffer); }

ucs_status_t ucp_ep_rkey_unpack(ucp_ep_h ep, const void* rkey_buffer, ucp_rkey_h* rkey_p) {
  return locked(__func__, ep, [&](Endpoint& endpoint) {
    required(rkey_p, "rkey_p");
    const uct::LaneTraits* lane = endpoint.traits();
    *rkey_p = new RemoteKey(rkey_buffer, lane != nullptr && lane->same_host);
    if (RemoteKey::of(*rkey_p).registered()) endpoint.rma().may_write_directly = true;
    return UCS_OK;
  });
}

ucs_status_t ucp_rkey_ptr(ucp_rkey_h rkey, uint64_t raddr, void** addr_p) {
  return guarded(__func__, [&] {
    const RemoteKey& key = key_of(rkey);
    if (!key.mapped()) return UCS_ERR_UNREACHABLE;  // An ordinary answer, so not logged.
    key.require(raddr, 1, 0);
    required(addr_p, "addr_p") = key.local(raddr);
    return UCS_OK;
  });
}

ucs_status_t ucp_rkey_compare(ucp_worker_h /*worker*/, ucp_rkey_h rkey1, ucp_rkey_h rkey2,
                              const ucp_rkey_compare_params_t* params, int* result) {
  return guarded(__func__, [&] {
    if (required(params, "params").field_mask != 0) throw ucs::Error(UCS_ERR_INVALID_PARAM, "field_mask must be zero");
    const auto identity = [](const RemoteKey& key) { return std::tuple(key.token(), key.extent().base, key.mapped()); };
    const auto order = identity(key_of(rkey1)) <=> identity(key_of(rkey2));
    required(result, "result") = std::is_lt(order) ? -1 : std::is_gt(order) ? 1 : 0;
    return UCS_OK;
  });
}

void ucp_rkey_destroy(ucp_rkey_h rkey) { delete static_cast<RemoteKey*>(rkey); }
