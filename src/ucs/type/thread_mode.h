/* How threads may share an object. */
#ifndef UCS_TYPE_THREAD_MODE_H
#define UCS_TYPE_THREAD_MODE_H

#include <ucs/sys/compiler_def.h>

BEGIN_C_DECLS

typedef enum {
  UCS_THREAD_MODE_SINGLE,     /* Only the thread that created it. */
  UCS_THREAD_MODE_SERIALIZED, /* Any thread, one at a time; the caller does the locking. */
  UCS_THREAD_MODE_MULTI,      /* Any number of threads at once. */
  UCS_THREAD_MODE_LAST        /* The number of modes. */
} ucs_thread_mode_t;

#pragma GCC visibility push(default)

/* The name of each mode, indexed by its value. Link with libucs. */
extern const char* ucs_thread_mode_names[];

#pragma GCC visibility pop

END_C_DECLS

#endif
