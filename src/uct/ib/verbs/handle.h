// Ownership of verbs objects, and the errors of making them.
#pragma once

#include <infiniband/verbs.h>

#include <memory>
#include <string_view>

namespace uct::ib {

struct Destroy {
  void operator()(ibv_device** list) const { ibv_free_device_list(list); }
  void operator()(ibv_context* context) const { ibv_close_device(context); }
  void operator()(ibv_pd* domain) const { ibv_dealloc_pd(domain); }
  void operator()(ibv_mr* region) const { ibv_dereg_mr(region); }
  void operator()(ibv_comp_channel* channel) const { ibv_destroy_comp_channel(channel); }
  void operator()(ibv_cq* queue) const { ibv_destroy_cq(queue); }
  void operator()(ibv_srq* queue) const { ibv_destroy_srq(queue); }
  void operator()(ibv_qp* pair) const { ibv_destroy_qp(pair); }
  void operator()(ibv_ah* address) const { ibv_destroy_ah(address); }
};

template <typename Object>
using Owned = std::unique_ptr<Object, Destroy>;

// Throws UCS_ERR_NO_DEVICE. Where the locked-memory limit may be the cause, the text names it, and `bytes` if given.
[[noreturn]] void throw_verbs_error(int error, std::string_view what, size_t bytes = 0);

// For a call that returns null and sets errno.
template <typename Object>
Owned<Object> made(Object* object, std::string_view what) {
  if (object == nullptr) throw_verbs_error(errno, what);
  return Owned<Object>(object);
}

// For a call that returns an errno value.
inline void check(int error, std::string_view what) {
  if (error != 0) throw_verbs_error(error > 0 ? error : errno, what);
}

// Takes as much inline data as the device grants, which no query tells. `wanted` is left with what was granted.
Owned<ibv_qp> make_queue_pair(ibv_pd* domain, ibv_qp_init_attr& wanted);

// Whether the locked-memory limit calls for small queues.
bool must_be_frugal();

void make_nonblocking(int descriptor);

}  // namespace uct::ib
