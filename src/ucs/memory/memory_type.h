/* Where a buffer lives. Sluice moves host memory only; the other kinds are named so that programs compile. */
#ifndef UCS_MEMORY_TYPE_H_
#define UCS_MEMORY_TYPE_H_

#include <ucs/sys/compiler_def.h>

BEGIN_C_DECLS

typedef enum ucs_memory_type {
  UCS_MEMORY_TYPE_HOST,                          /* Ordinary process memory. */
  UCS_MEMORY_TYPE_CUDA,                          /* On an NVIDIA GPU. */
  UCS_MEMORY_TYPE_CUDA_MANAGED,                  /* Migrates between the host and an NVIDIA GPU. */
  UCS_MEMORY_TYPE_ROCM,                          /* On an AMD GPU. */
  UCS_MEMORY_TYPE_ROCM_MANAGED,                  /* Migrates between the host and an AMD GPU. */
  UCS_MEMORY_TYPE_RDMA,                          /* On a network adapter. */
  UCS_MEMORY_TYPE_ZE_HOST,                       /* Host memory from Level Zero. */
  UCS_MEMORY_TYPE_ZE_DEVICE,                     /* On a Level Zero device. */
  UCS_MEMORY_TYPE_ZE_MANAGED,                    /* Migrates between the host and a Level Zero device. */
  UCS_MEMORY_TYPE_GAUDI,                         /* On a Gaudi accelerator. */
  UCS_MEMORY_TYPE_LAST,                          /* The number of kinds, which grows with the API version. */
  UCS_MEMORY_TYPE_UNKNOWN = UCS_MEMORY_TYPE_LAST /* The caller does not know. */
} ucs_memory_type_t;

#pragma GCC visibility push(default)

/* The name of each kind, indexed by its value. Link with libucs. */
extern const char* ucs_memory_type_names[];

#pragma GCC visibility pop

END_C_DECLS

#endif
