/* Status codes, and the pointer that carries either a status or a request. */
#ifndef UCS_TYPES_STATUS_H_
#define UCS_TYPES_STATUS_H_

#include <stdint.h>
#include <ucs/sys/compiler_def.h>

BEGIN_C_DECLS

/* The outcome of a call or an operation. It is one byte wide, and every error is negative. */
typedef enum {
  UCS_OK = 0,         /* Finished successfully. */
  UCS_INPROGRESS = 1, /* Started, and not finished yet. */

  UCS_ERR_NO_MESSAGE = -1,            /* Nothing has arrived. */
  UCS_ERR_NO_RESOURCE = -2,           /* A resource is short for now; retry after progress. */
  UCS_ERR_IO_ERROR = -3,              /* A system call or a device failed. */
  UCS_ERR_NO_MEMORY = -4,             /* An allocation failed. */
  UCS_ERR_INVALID_PARAM = -5,         /* An argument breaks the call's contract. */
  UCS_ERR_UNREACHABLE = -6,           /* No transport reaches the peer or its memory. */
  UCS_ERR_INVALID_ADDR = -7,          /* A memory or network address is not usable. */
  UCS_ERR_NOT_IMPLEMENTED = -8,       /* The library has no such operation. */
  UCS_ERR_MESSAGE_TRUNCATED = -9,     /* The message is longer than the receive buffer. */
  UCS_ERR_NO_PROGRESS = -10,          /* Nothing could be advanced. */
  UCS_ERR_BUFFER_TOO_SMALL = -11,     /* The result does not fit the buffer given. */
  UCS_ERR_NO_ELEM = -12,              /* The item asked for does not exist. */
  UCS_ERR_SOME_CONNECTS_FAILED = -13, /* Only some of the connections were made. */
  UCS_ERR_NO_DEVICE = -14,            /* No device or transport matches the settings. */
  UCS_ERR_BUSY = -15,                 /* In use, or work is waiting to be handled first. */
  UCS_ERR_CANCELED = -16,             /* Withdrawn before it finished. */
  UCS_ERR_SHMEM_SEGMENT = -17,        /* Shared memory could not be made or attached. */
  UCS_ERR_ALREADY_EXISTS = -18,       /* The item is already there. */
  UCS_ERR_OUT_OF_RANGE = -19,         /* An index or offset is outside its bounds. */
  UCS_ERR_TIMED_OUT = -20,            /* The time allowed ran out. */
  UCS_ERR_EXCEEDS_LIMIT = -21,        /* A configured or system limit was reached. */
  UCS_ERR_UNSUPPORTED = -22,          /* Not possible with this hardware or configuration. */
  UCS_ERR_REJECTED = -23,             /* The server turned the connection down. */
  UCS_ERR_NOT_CONNECTED = -24,        /* There is no connection, or nobody is listening. */
  UCS_ERR_CONNECTION_RESET = -25,     /* The peer closed the connection or died. */

  UCS_ERR_FIRST_LINK_FAILURE = -40,     /* Start of the codes for a failed link. */
  UCS_ERR_LAST_LINK_FAILURE = -59,      /* End of those codes. */
  UCS_ERR_FIRST_ENDPOINT_FAILURE = -60, /* Start of the codes for a failed endpoint. */
  UCS_ERR_ENDPOINT_TIMEOUT = -80,       /* The peer stopped answering. */
  UCS_ERR_LAST_ENDPOINT_FAILURE = -89,  /* End of those codes. */

  UCS_ERR_LAST = -100 /* No status is lower. */
} UCS_S_PACKED ucs_status_t;

/* Whether a status is an error, and whether it lies in one of the two failure ranges. */
#define UCS_STATUS_IS_ERR(status) ((status) < UCS_OK)
#define UCS_IS_LINK_ERROR(status) (UCS_ERR_LAST_LINK_FAILURE <= (status) && (status) <= UCS_ERR_FIRST_LINK_FAILURE)
#define UCS_IS_ENDPOINT_ERROR(status) \
  (UCS_ERR_LAST_ENDPOINT_FAILURE <= (status) && (status) <= UCS_ERR_FIRST_ENDPOINT_FAILURE)

/* What a non-blocking call returns: NULL if it is already done, an error status cast to a pointer, or a handle. */
typedef void* ucs_status_ptr_t;

/* Casts between a status and a status pointer that is not a handle. */
#define UCS_STATUS_PTR(status) ((ucs_status_ptr_t)(intptr_t)(status))
#define UCS_PTR_RAW_STATUS(ptr) ((ucs_status_t)(intptr_t)(ptr))

/* Whether a status pointer is an error. Errors sit in the topmost addresses, where no object lives. */
#define UCS_PTR_IS_ERR(ptr) ((uintptr_t)(ptr) >= (uintptr_t)UCS_ERR_LAST)

/* Whether it is a handle. Subtracting one wraps NULL round to the errors, so `ptr` is evaluated once. */
#define UCS_PTR_IS_PTR(ptr) ((uintptr_t)(ptr)-1 < (uintptr_t)UCS_ERR_LAST - 1)

/* The status that any status pointer stands for; a handle gives UCS_INPROGRESS. Evaluates `ptr` twice. */
#define UCS_PTR_STATUS(ptr) (UCS_PTR_IS_PTR(ptr) ? UCS_INPROGRESS : UCS_PTR_RAW_STATUS(ptr))

#pragma GCC visibility push(default)

/* A short description of `status`, never NULL and not to be freed. Link with libucs. */
const char* ucs_status_string(ucs_status_t status);

#pragma GCC visibility pop

END_C_DECLS

#endif
