// Owners of UCP's objects. A failure to make one ends the process.
#pragma once

#include <memory>

#include "tools/common/error.h"
#include "ucp/api/ucp.h"

namespace tools {

template <auto kDestroy>
struct Deleter {
  void operator()(auto* handle) const { kDestroy(handle); }
};

using Context = std::unique_ptr<ucp_context, Deleter<ucp_cleanup>>;
using Worker = std::unique_ptr<ucp_worker, Deleter<ucp_worker_destroy>>;

struct Setting {
  std::string name, value;
};

// With the user's settings, and then these.
Context make_context(uint64_t features, const std::vector<Setting>& changes = {});
Worker make_worker(ucp_context_h context, ucs_thread_mode_t mode = UCS_THREAD_MODE_SINGLE);

// As bytes.
std::string address_of(ucp_worker_h worker, uint32_t flags = 0);

// With a handler, the endpoint handles errors. It lasts as long as the worker unless it is closed.
ucp_ep_h connect_to(ucp_worker_h worker, const std::string& address, ucp_err_handler_t on_error = {});

// Such as "tcp/eth0", with spaces between several.
std::string transports_of(ucp_ep_h endpoint);

// Memory that is the caller's to unmap, where it starts, and its packed key.
ucp_mem_h allocate(ucp_context_h context, size_t size, unsigned flags = 0);
std::byte* start_of(ucp_mem_h memory);
std::string key_of(ucp_context_h context, ucp_mem_h memory);

// Takes the result of a non-blocking call through to success, with progress on the worker and on any other.
void complete(ucp_worker_h worker, ucs_status_ptr_t request, const char* action, ucp_worker_h other = nullptr);

// The absolute name of the libucp.so.0 that this process has loaded.
std::string library_path();

}  // namespace tools
