#include "ucs/util/error.h"

#include <sys/resource.h>

#include <cerrno>
#include <system_error>

#include "ucs/log/log.h"

namespace ucs {

std::string errno_text(int error) {
  std::string text = std::generic_category().message(error);
  rlimit limit{};
  if (error == EMFILE && getrlimit(RLIMIT_NOFILE, &limit) == 0) {
    text += fmt::format(" (the descriptor limit RLIMIT_NOFILE is {}; raise it with 'ulimit -n')", limit.rlim_cur);
  }
  if (error == ENOMEM && getrlimit(RLIMIT_AS, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY) {
    text += fmt::format(" (the address space limit RLIMIT_AS is {} bytes; raise it with 'ulimit -v')", limit.rlim_cur);
  }
  return text;
}

void throw_errno(std::string_view what) {
  const int error = errno;
  ucs_status_t status = UCS_ERR_IO_ERROR;
  if (error == ENOMEM) status = UCS_ERR_NO_MEMORY;
  if (error == EMFILE || error == ENFILE) status = UCS_ERR_EXCEEDS_LIMIT;
  throw Error(status, "{}: {}", what, errno_text(error));
}

ucs_status_t report_exception(std::string_view context) noexcept {
  try {
    throw;
  } catch (const Error& error) {
    return fail(error.status(), "{}: {}", context, error.what());
  } catch (const std::bad_alloc&) {
    return fail(UCS_ERR_NO_MEMORY, "{}: out of memory", context);
  } catch (const std::exception& error) {
    return fail(UCS_ERR_IO_ERROR, "{}: {}", context, error.what());
  } catch (...) {
    return fail(UCS_ERR_IO_ERROR, "{}: a callback threw an exception", context);
  }
}

}  // namespace ucs
