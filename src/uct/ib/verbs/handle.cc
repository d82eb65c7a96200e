#include "uct/ib/verbs/handle.h"

#include <fcntl.h>
#include <sys/resource.h>

#include "ucs/util/error.h"

namespace uct::ib {
namespace {

rlim_t locked_memory_limit() {
  rlimit limit{};
  getrlimit(RLIMIT_MEMLOCK, &limit);
  return limit.rlim_cur;
}

}  // namespace

void throw_verbs_error(int error, std::string_view what, size_t bytes) {
  std::string text = ucs::errno_text(error);
  if (const rlim_t limit = locked_memory_limit(); limit != RLIM_INFINITY && (error == ENOMEM || error == EPERM)) {
    text += fmt::format(" (the locked-memory limit RLIMIT_MEMLOCK is {} KiB", limit >> 10);
    if (bytes != 0) text += fmt::format(", and this needed {} KiB more", (bytes + 1023) >> 10);
    text += "; raise it with 'ulimit -l unlimited')";
  }
  throw ucs::Error(UCS_ERR_NO_DEVICE, "{}: {}", what, text);
}

Owned<ibv_qp> make_queue_pair(ibv_pd* domain, ibv_qp_init_attr& wanted) {
  const ibv_qp_cap asked = wanted.cap;
  for (const uint32_t size : {124U, 60U, 28U}) {
    wanted.cap.max_inline_data = size;
    if (ibv_qp* pair = ibv_create_qp(domain, &wanted)) return Owned<ibv_qp>(pair);
    wanted.cap = asked;
  }
  return made(ibv_create_qp(domain, &wanted), "cannot create a queue pair");
}

bool must_be_frugal() { return locked_memory_limit() < (rlim_t{64} << 20); }

void make_nonblocking(int descriptor) {
  if (fcntl(descriptor, F_SETFL, fcntl(descriptor, F_GETFL) | O_NONBLOCK) != 0) {
    throw_verbs_error(errno, "cannot set up an event descriptor");
  }
}

}  // namespace uct::ib
