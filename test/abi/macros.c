/* Prints what the function-like macros compute. Programs carry these results in their own code, so they are part of
 * the binary interface, yet debug information does not record them. */
#include <ucp/api/ucp.h>

#define SHOW(expression) printf("%s = %ld\n", #expression, (long)(expression))

static void show_status(int status) {
  void* ptr = UCS_STATUS_PTR(status);
  SHOW(ptr);
  SHOW(UCS_PTR_IS_ERR(ptr));
  SHOW(UCS_PTR_IS_PTR(ptr));
  SHOW(UCS_PTR_RAW_STATUS(ptr));
  SHOW(UCS_PTR_STATUS(ptr));
  SHOW(UCS_STATUS_IS_ERR(status));
  SHOW(UCS_IS_ENDPOINT_ERROR(status));
}

static void show_cpu(int cpu) {
  ucs_cpu_set_t set;
  UCS_CPU_ZERO(&set);
  UCS_CPU_SET(cpu, &set);
  SHOW(set.ucs_bits[UCS_CPUELT(cpu % UCS_CPU_SETSIZE)]);
  SHOW(ucs_cpu_is_set(cpu, &set));
  SHOW(ucs_cpu_set_find_lcs(&set));
  UCS_CPU_CLR(cpu, &set);
  SHOW(ucs_cpu_is_set(cpu, &set));
}

int main(void) {
  for (int status = UCS_ERR_LAST - 2; status <= UCS_INPROGRESS + 1; ++status) {
    show_status(status);
  }
  for (int cpu = 0; cpu < UCS_CPU_SETSIZE + 100; cpu += 31) {
    show_cpu(cpu);
  }
  for (int bit = 0; bit < 64; ++bit) {
    SHOW(UCS_BIT(bit));
    SHOW(UCS_MASK(bit));
    SHOW(ucp_dt_make_contig(UCS_BIT(bit)));
  }
  SHOW(ucp_dt_make_iov());
  SHOW(UCP_VERSION(3, 17));
  return 0;
}
