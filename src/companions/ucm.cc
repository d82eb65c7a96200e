// libucm. Sluice has no subscriber to memory events (see the header), so a report needs no action and none can be
// missed.
#include "ucm/api/ucm.h"

void ucm_set_external_event(int /*events*/) {}

void ucm_vm_munmap(void* /*addr*/, size_t /*length*/) {}

ucs_status_t ucm_test_events(int /*events*/) { return UCS_OK; }

ucs_status_t ucm_test_external_events(int /*events*/) { return UCS_OK; }
