/* Prints the texts of libucs that every version of UCX shares. */
#include <stdio.h>
#include <ucs/memory/memory_type.h>
#include <ucs/type/status.h>
#include <ucs/type/thread_mode.h>

int main(void) {
  for (int status = UCS_ERR_LAST; status <= UCS_INPROGRESS; ++status) puts(ucs_status_string((ucs_status_t)status));
  for (int mode = 0; mode < UCS_THREAD_MODE_LAST; ++mode) puts(ucs_thread_mode_names[mode]);
  for (int type = 0; type <= UCS_MEMORY_TYPE_ROCM_MANAGED; ++type) puts(ucs_memory_type_names[type]);
  return 0;
}
