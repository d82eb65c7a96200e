/* Workers: their addresses, progress, ordering and sleep. */
#ifndef UCP_WORKER_H_
#define UCP_WORKER_H_

#include <stdio.h>
#include <ucp/api/ucp_request.h>
#include <ucs/type/cpu_set.h>
#include <ucs/type/thread_mode.h>

BEGIN_C_DECLS

/* The events that should wake a sleeping worker. It may also wake for others. */
typedef enum ucp_wakeup_event_types {
  UCP_WAKEUP_RMA = UCS_BIT(0),      /* A put or get completed. */
  UCP_WAKEUP_AMO = UCS_BIT(1),      /* An atomic completed. */
  UCP_WAKEUP_TAG_SEND = UCS_BIT(2), /* A tagged send completed. */
  UCP_WAKEUP_TAG_RECV = UCS_BIT(3), /* A tagged message arrived. */
  UCP_WAKEUP_TX = UCS_BIT(10),      /* Any outgoing operation completed. */
  UCP_WAKEUP_RX = UCS_BIT(11),      /* Anything arrived. */
  UCP_WAKEUP_EDGE = UCS_BIT(16)     /* Report new events only, as EPOLLET does. */
} ucp_wakeup_event_t;

typedef enum {
  UCP_WORKER_FLAG_IGNORE_REQUEST_LEAK = UCS_BIT(0) /* Do not warn of requests that were never freed. */
} ucp_worker_flags_t;

/* The fields of ucp_worker_params_t. */
enum ucp_worker_params_field {
  UCP_WORKER_PARAM_FIELD_THREAD_MODE = UCS_BIT(0),
  UCP_WORKER_PARAM_FIELD_CPU_MASK = UCS_BIT(1),
  UCP_WORKER_PARAM_FIELD_EVENTS = UCS_BIT(2),
  UCP_WORKER_PARAM_FIELD_USER_DATA = UCS_BIT(3),
  UCP_WORKER_PARAM_FIELD_EVENT_FD = UCS_BIT(4),
  UCP_WORKER_PARAM_FIELD_FLAGS = UCS_BIT(5),
  UCP_WORKER_PARAM_FIELD_NAME = UCS_BIT(6),
  UCP_WORKER_PARAM_FIELD_AM_ALIGNMENT = UCS_BIT(7),
  UCP_WORKER_PARAM_FIELD_CLIENT_ID = UCS_BIT(8)
};

typedef struct ucp_worker_params {
  uint64_t field_mask;           /* Bits of ucp_worker_params_field. */
  ucs_thread_mode_t thread_mode; /* How threads will share the worker; single by default. */
  ucs_cpu_set_t cpu_mask;        /* Hint: the processors on which it will run. */
  unsigned events;               /* Bits of ucp_wakeup_event_t; every event by default. */
  void* user_data;               /* The epoll data of the worker's events in `event_fd`. */
  int event_fd;                  /* The caller's epoll set, to use instead of ucp_worker_get_efd(). */
  uint64_t flags;                /* Bits of ucp_worker_flags_t. */
  const char* name;              /* A name for logs and reports. */
  size_t am_alignment;           /* A power of two to which active-message payloads are aligned. */
  uint64_t client_id;            /* Shown to servers; see UCP_EP_PARAMS_FLAGS_SEND_CLIENT_ID. */
} ucp_worker_params_t;

typedef enum {
  UCP_WORKER_ADDRESS_FLAG_NET_ONLY = UCS_BIT(0) /* The address is only for peers on other hosts. */
} ucp_worker_address_flags_t;

/* The fields of ucp_worker_attr_t. */
enum ucp_worker_attr_field {
  UCP_WORKER_ATTR_FIELD_THREAD_MODE = UCS_BIT(0),
  UCP_WORKER_ATTR_FIELD_ADDRESS = UCS_BIT(1), /* `address` and `address_length`. */
  UCP_WORKER_ATTR_FIELD_ADDRESS_FLAGS = UCS_BIT(2),
  UCP_WORKER_ATTR_FIELD_MAX_AM_HEADER = UCS_BIT(3),
  UCP_WORKER_ATTR_FIELD_NAME = UCS_BIT(4),
  UCP_WORKER_ATTR_FIELD_MAX_INFO_STRING = UCS_BIT(5) /* `max_debug_string`. */
};

typedef struct ucp_worker_attr {
  uint64_t field_mask;            /* Bits of ucp_worker_attr_field. */
  ucs_thread_mode_t thread_mode;  /* How threads may share the worker. */
  uint32_t address_flags;         /* Input: bits of ucp_worker_address_flags_t. */
  ucp_address_t* address;         /* Bytes to send to peers. Free with ucp_worker_release_address(). */
  size_t address_length;          /* How many there are. */
  size_t max_am_header;           /* The longest header that ucp_am_send_nbx() takes. */
  char name[UCP_ENTITY_NAME_MAX]; /* The worker's name. */
  size_t max_debug_string;        /* Room enough for the text of ucp_request_query(). */
} ucp_worker_attr_t;

/* The fields of ucp_worker_address_attr_t. */
enum ucp_worker_address_attr_field { UCP_WORKER_ADDRESS_ATTR_FIELD_UID = UCS_BIT(0) };

typedef struct ucp_worker_address_attr {
  uint64_t field_mask; /* Bits of ucp_worker_address_attr_field. */
  uint64_t worker_uid; /* Identifies the worker; the same in each of its addresses. */
} ucp_worker_address_attr_t;

#pragma GCC visibility push(default)

/* Makes a worker. Workers of one context progress independently. */
ucs_status_t ucp_worker_create(ucp_context_h context, const ucp_worker_params_t* params, ucp_worker_h* worker_p);

/* Destroys a worker with its remaining endpoints and requests. Not to be called from a callback. */
void ucp_worker_destroy(ucp_worker_h worker);

/* Describes a worker, and makes a copy of its address if asked. */
ucs_status_t ucp_worker_query(ucp_worker_h worker, ucp_worker_attr_t* attr);

/* Writes a report on a worker, for people to read. */
void ucp_worker_print_info(ucp_worker_h worker, FILE* stream);

/* Frees an address that this worker gave out. */
void ucp_worker_release_address(ucp_worker_h worker, ucp_address_t* address);

/* Describes the address of any worker, local or remote. */
ucs_status_t ucp_worker_address_query(ucp_address_t* address, ucp_worker_address_attr_t* attr);

/* Advances the worker's operations and runs their callbacks, without blocking. Returns 0 if there was no work. */
unsigned ucp_worker_progress(ucp_worker_h worker);

/* On each endpoint, makes earlier puts, gets and atomics take effect before later ones. */
ucs_status_t ucp_worker_fence(ucp_worker_h worker);

/* ucp_ep_flush_nbx() for every endpoint of the worker, including those being closed. Completes through cb.send. */
ucs_status_ptr_t ucp_worker_flush_nbx(ucp_worker_h worker, const ucp_request_param_t* param);

/* The calls below need UCP_FEATURE_WAKEUP, except ucp_worker_wait_mem(). */

/* Gives a descriptor to poll after ucp_worker_arm(). The worker owns it. Fails if the worker has an `event_fd`. */
ucs_status_t ucp_worker_get_efd(ucp_worker_h worker, int* fd);

/* Prepares to sleep. After UCS_OK, the next event makes the descriptor readable. UCS_ERR_BUSY means that work is
 * waiting: progress until that returns 0, and arm again. */
ucs_status_t ucp_worker_arm(ucp_worker_h worker);

/* Arms the worker and sleeps until it has an event or is signalled. It may return early, and runs no callbacks. */
ucs_status_t ucp_worker_wait(ucp_worker_h worker);

/* Ends the current or the next sleep. Any thread may call it, in every thread mode. */
ucs_status_t ucp_worker_signal(ucp_worker_h worker);

/* Pauses in a loop that waits for a peer to write to `address`. It may return before any write. */
void ucp_worker_wait_mem(ucp_worker_h worker, void* address);

#pragma GCC visibility pop

END_C_DECLS

#endif
