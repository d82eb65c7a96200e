/* A set of processor numbers, with a fixed layout that needs no _GNU_SOURCE. */
#ifndef UCS_TYPE_CPU_SET_H
#define UCS_TYPE_CPU_SET_H

#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* One word of a set. */
typedef unsigned long ucs_cpu_mask_t;

/* The processors in a set, and in one word. */
#define UCS_CPU_SETSIZE 1024
#define UCS_NCPUBITS (sizeof(ucs_cpu_mask_t) * 8)

/* The word that holds a processor, and its bit in that word. */
#define UCS_CPUELT(cpu) ((cpu) / UCS_NCPUBITS)
#define UCS_CPUMASK(cpu) (1UL << ((cpu) % UCS_NCPUBITS))

typedef struct {
  ucs_cpu_mask_t ucs_bits[UCS_CPUELT(UCS_CPU_SETSIZE)];
} ucs_cpu_set_t;

/* Empty a set, add a processor, and remove one. A number outside the set's range is ignored. */
#define UCS_CPU_ZERO(set) ((void)memset((set), 0, sizeof(ucs_cpu_set_t)))
#define UCS_CPU_SET(cpu, set) ucs_cpu_set_assign((cpu), (set), 1)
#define UCS_CPU_CLR(cpu, set) ucs_cpu_set_assign((cpu), (set), 0)

static inline void ucs_cpu_set_assign(size_t cpu, ucs_cpu_set_t* set, int member) {
  if (cpu < UCS_CPU_SETSIZE) {
    ucs_cpu_mask_t* word = &set->ucs_bits[UCS_CPUELT(cpu)];
    *word = member != 0 ? *word | UCS_CPUMASK(cpu) : *word & ~UCS_CPUMASK(cpu);
  }
}

/* Non-zero if `cpu` is in the set. */
static inline int ucs_cpu_is_set(int cpu, const ucs_cpu_set_t* set) {
  const size_t index = (size_t)cpu;
  return index < UCS_CPU_SETSIZE && (set->ucs_bits[UCS_CPUELT(index)] & UCS_CPUMASK(index)) != 0 ? 1 : 0;
}

/* The lowest processor in the set, or 0 if it is empty. */
static inline int ucs_cpu_set_find_lcs(const ucs_cpu_set_t* set) {
  int cpu = 0;
  while (cpu < UCS_CPU_SETSIZE && ucs_cpu_is_set(cpu, set) == 0) {
    ++cpu;
  }
  return cpu % UCS_CPU_SETSIZE;
}

/* Non-zero if the set has no processor. */
static inline int ucs_cpu_set_is_empty(const ucs_cpu_set_t* set) {
  return 1 - ucs_cpu_is_set(ucs_cpu_set_find_lcs(set), set);
}

#endif
