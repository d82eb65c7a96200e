/* Memory events, as Open MPI reports them. UCX needs to hear of every unmapping to keep its cached registrations valid.
 * Sluice keeps nothing that an unreported unmapping could spoil, so it hooks no call and subscribes to no event.
 * Link with libucm. */
#ifndef UCM_H_
#define UCM_H_

#include <stddef.h>
#include <ucs/type/status.h>

BEGIN_C_DECLS

typedef enum ucm_event_type {
  UCM_EVENT_NONE = 0,
  UCM_EVENT_VM_MAPPED = UCS_BIT(16),  /* Address space was added, by whatever call. */
  UCM_EVENT_VM_UNMAPPED = UCS_BIT(17) /* Address space was released, by whatever call. */
} ucm_event_type_t;

#pragma GCC visibility push(default)

/* Promises that the program reports these events itself, so that the library need not hook them. */
void ucm_set_external_event(int events);

/* Reports an unmapping. It neither allocates nor locks, so an allocator's hook may call it. */
void ucm_vm_munmap(void* addr, size_t length);

/* UCS_OK if the library is safe from missing these events, through its own hooks or the program's reports. */
ucs_status_t ucm_test_events(int events);
ucs_status_t ucm_test_external_events(int events);

#pragma GCC visibility pop

END_C_DECLS

#endif
