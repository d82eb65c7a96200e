// The C entry points for workers: their life, address, progress, flushing and sleep.
#include <thread>

#include "ucp/api/shell.h"
#include "ucp/core/describe.h"
#include "ucp/core/flush.h"
#include "ucp/wireup/address.h"
#include "ucs/sys/cpu.h"

using namespace ucp;

namespace {

Wakeup& wakeup_of(const Worker& worker) {
  require_feature(worker, UCP_FEATURE_WAKEUP);
  return *worker.wakeup();
}

}  // namespace

ucs_status_t ucp_worker_create(ucp_context_h context, const ucp_worker_params_t* params, ucp_worker_h* worker_p) {
  return guarded(__func__, [&] {
    if (context_of(context).inherited()) {
      throw ucs::Error(UCS_ERR_INVALID_PARAM, "the context is the parent's; after fork(), call ucp_init for a new one");
    }
    required(worker_p, "worker_p");
    *worker_p = new Worker(context_of(context), required(params, "params"));
    return UCS_OK;
  });
}

void ucp_worker_destroy(ucp_worker_h worker) {
  guarded(__func__, [&] {
    if (worker_of(worker).context().inherited()) return;
    if (worker_of(worker).in_callback())
      throw ucs::Error(UCS_ERR_BUSY, "a worker cannot be destroyed from its own callback");
    delete &worker_of(worker);
  });
}

ucs_status_t ucp_worker_query(ucp_worker_h worker, ucp_worker_attr_t* attr) {
  return locked(__func__, worker, [&](Worker& self) {
    if (has(required(attr, "attr"), UCP_WORKER_ATTR_FIELD_THREAD_MODE)) attr->thread_mode = self.thread_mode();
    if (has(*attr, UCP_WORKER_ATTR_FIELD_MAX_AM_HEADER)) attr->max_am_header = wire::kMaxAmHeader;
    if (has(*attr, UCP_WORKER_ATTR_FIELD_NAME)) copy_name(attr->name, self.name());
    if (has(*attr, UCP_WORKER_ATTR_FIELD_MAX_INFO_STRING)) attr->max_debug_string = kMaxRequestDescription;
    if (has(*attr, UCP_WORKER_ATTR_FIELD_ADDRESS)) {
      const uint32_t flags = field_or(*attr, UCP_WORKER_ATTR_FIELD_ADDRESS_FLAGS, &ucp_worker_attr_t::address_flags);
      const auto address = pack_address(self, (flags & UCP_WORKER_ADDRESS_FLAG_NET_ONLY) != 0);
      attr->address = static_cast<ucp_address_t*>(hand_over(address, kMaxAddress));
      attr->address_length = address.size();
    }
    return UCS_OK;
  });
}

void ucp_worker_release_address(ucp_worker_h /*worker*/, ucp_address_t* address) { std::free(address); }

ucs_status_t ucp_worker_address_query(ucp_address_t* address, ucp_worker_address_attr_t* attr) {
  return guarded(__func__, [&] {
    const uint64_t uid = Address(address).worker().uid;
    if (has(required(attr, "attr"), UCP_WORKER_ADDRESS_ATTR_FIELD_UID)) attr->worker_uid = uid;
    return UCS_OK;
  });
}

void ucp_worker_print_info(ucp_worker_h worker, FILE* stream) {
  locked(__func__, worker, [&](Worker& self) { print(stream, describe(self)); });
}

[[gnu::cold, gnu::noinline]] static unsigned refuse_progress() {
  ucs::log::error("ucp_worker_progress: the worker is NULL");
  return 0;
}

unsigned ucp_worker_progress(ucp_worker_h worker) {
  return worker != nullptr ? Worker::of(worker).progress() : refuse_progress();
}

ucs_status_t ucp_worker_fence(ucp_worker_h worker) {
  return locked(__func__, worker, [](Worker& self) {
    ucs::full_fence();  // For mapped memory.
    self.fence();
    return UCS_OK;
  });
}

ucs_status_ptr_t ucp_worker_flush_nbx(ucp_worker_h worker, const ucp_request_param_t* param) {
  return locked(__func__, worker, [&](Worker& self) {
    return with_request(self, checked(self, 0, param), Request::Style::kSend,
                        [&](Request& request) { return flush_worker(self, request); });
  });
}

ucs_status_t ucp_worker_get_efd(ucp_worker_h worker, int* fd) {
  return guarded(__func__, [&] {
    const Wakeup& wakeup = wakeup_of(worker_of(worker));
    if (wakeup.in_users_set())
      throw ucs::Error(UCS_ERR_UNSUPPORTED, "the worker reports to the event_fd it was made with");
    required(fd, "fd") = wakeup.fd();
    return UCS_OK;
  });
}

ucs_status_t ucp_worker_arm(ucp_worker_h worker) {
  return locked(__func__, worker, [](Worker& self) {
    wakeup_of(self);
    return self.arm() ? UCS_OK : UCS_ERR_BUSY;
  });
}

ucs_status_t ucp_worker_wait(ucp_worker_h worker) {
  const ucs_status_t status = ucp_worker_arm(worker);
  if (status != UCS_OK) return status == UCS_ERR_BUSY ? UCS_OK : status;
  const Wakeup& wakeup = *Worker::of(worker).wakeup();
  wakeup.sleep();
  wakeup.take_signal();
  return UCS_OK;
}

ucs_status_t ucp_worker_signal(ucp_worker_h worker) {
  return guarded(__func__, [&] {
    wakeup_of(worker_of(worker)).signal();
    return UCS_OK;
  });
}

// A store by a peer raises no event to sleep on, and the write may be one that only the caller's next
// progress call brings. So this is one turn of a polite spin.
void ucp_worker_wait_mem(ucp_worker_h /*worker*/, void* /*address*/) {
  ucs::IdlePolicy::should_yield(false) ? ucs::IdlePolicy::yield() : ucs::relax();
}
