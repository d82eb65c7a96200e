// The C entry points for requests.
#include "ucp/api/shell.h"
#include "ucp/core/describe.h"

using namespace ucp;

namespace {

[[gnu::cold, gnu::noinline]] ucs_status_t refuse(const char* call, void* request) {
  return ucs::fail(UCS_ERR_INVALID_PARAM, "{}: {} is a status, not a request", call, request);
}

[[gnu::noinline]] void release_slowly(void* handle, bool keep_callback) noexcept {
  if (!UCS_PTR_IS_PTR(handle)) return void(refuse("ucp_request_free", handle));
  Request& request = Request::of(handle);
  const Worker::Guard guard(request.worker());
  request.release(keep_callback);
}

[[gnu::noinline]] void release_under_lock(void* handle, bool keep_callback) {
  constexpr uint64_t kAnyFeature = UINT64_MAX;
  const auto attempt = [handle]() __attribute__((always_inline)) { return Request::of(handle).release_completed(); };
  if (!Request::of(handle).worker().quickly(kAnyFeature, attempt)) release_slowly(handle, keep_callback);
}

[[gnu::always_inline]] inline void release(void* handle, bool keep_callback) {
  if (UCS_PTR_IS_PTR(handle)) [[likely]] {
    if (Request::of(handle).pool().locked()) return release_under_lock(handle, keep_callback);
    if (Request::of(handle).release_completed()) [[likely]]
      return;
  }
  release_slowly(handle, keep_callback);
}

}  // namespace

ucs_status_t ucp_request_check_status(void* request) {
  return UCS_PTR_IS_PTR(request) ? Request::of(request).status() : refuse(__func__, request);
}

ucs_status_t ucp_tag_recv_request_test(void* request, ucp_tag_recv_info_t* info) {
  if (!UCS_PTR_IS_PTR(request)) return refuse(__func__, request);
  const ucs_status_t status = Request::of(request).status();
  if (status != UCS_INPROGRESS && info != nullptr) *info = Request::of(request).info;
  return status;
}

ucs_status_t ucp_stream_recv_request_test(void* request, size_t* length_p) {
  ucp_tag_recv_info_t info{};
  const ucs_status_t status = ucp_tag_recv_request_test(request, &info);
  if (status != UCS_INPROGRESS && length_p != nullptr) *length_p = info.length;
  return status;
}

ucs_status_t ucp_request_query(void* request, ucp_request_attr_t* attr) {
  if (!UCS_PTR_IS_PTR(request)) return refuse(__func__, request);
  return locked(__func__, &Request::of(request).worker(), [&](Worker& /*worker*/) {
    if (has(required(attr, "attr"), UCP_REQUEST_ATTR_FIELD_STATUS)) attr->status = Request::of(request).status();
    if (has(*attr, UCP_REQUEST_ATTR_FIELD_MEM_TYPE)) attr->mem_type = UCS_MEMORY_TYPE_HOST;
    if (!has(*attr, UCP_REQUEST_ATTR_FIELD_INFO_STRING)) return UCS_OK;
    if (!has(*attr, UCP_REQUEST_ATTR_FIELD_INFO_STRING_SIZE)) {
      throw ucs::Error(UCS_ERR_INVALID_PARAM, "the description needs UCP_REQUEST_ATTR_FIELD_INFO_STRING_SIZE");
    }
    std::snprintf(&required(attr->debug_string, "debug_string"), attr->debug_string_size, "%s",
                  describe(Request::of(request)).c_str());
    return UCS_OK;
  });
}

void ucp_request_cancel(ucp_worker_h worker, void* request) {
  if (!UCS_PTR_IS_PTR(request)) return void(refuse(__func__, request));
  locked(__func__, worker, [&](Worker& self) {
    Request& victim = Request::of(request);
    // MPICH 5.0 passes stale pointers here, so nothing in it is followed before it proves to be ours.
    if (!victim.is_from(self.requests()))
      return ucs::log::diag("ucp_request_cancel: {} is no request of this worker", request);
    if (victim.status() != UCS_INPROGRESS) return;
    victim.posting == Request::Posting::kSending ? victim.send->cancel() : self.tags().cancel(victim);
  });
}

void ucp_request_free(void* request) { release(request, false); }

void ucp_request_release(void* request) { release(request, true); }

void* ucp_request_alloc(ucp_worker_h worker) {
  void* request = locked(__func__, worker, [](Worker& self) { return self.requests().lend().handle(); });
  return UCS_PTR_IS_ERR(request) ? nullptr : request;
}
