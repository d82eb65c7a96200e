/* The library's version, its settings, and contexts. */
#ifndef UCP_CONTEXT_H_
#define UCP_CONTEXT_H_

#include <stdio.h>
#include <ucp/api/ucp_def.h>
#include <ucp/api/ucp_version.h>
#include <ucs/type/thread_mode.h>

BEGIN_C_DECLS

/* The groups of operations that a context is made for. */
enum ucp_feature {
  UCP_FEATURE_TAG = UCS_BIT(0),           /* Tagged messages. */
  UCP_FEATURE_RMA = UCS_BIT(1),           /* Put and get. */
  UCP_FEATURE_AMO32 = UCS_BIT(2),         /* 32-bit atomics. */
  UCP_FEATURE_AMO64 = UCS_BIT(3),         /* 64-bit atomics. */
  UCP_FEATURE_WAKEUP = UCS_BIT(4),        /* Sleeping until a worker has events. */
  UCP_FEATURE_STREAM = UCS_BIT(5),        /* Byte streams. */
  UCP_FEATURE_AM = UCS_BIT(6),            /* Active messages. */
  UCP_FEATURE_EXPORTED_MEMH = UCS_BIT(7), /* Lending memory handles to a DPU; not supported. */
  UCP_FEATURE_DEVICE = UCS_BIT(8)         /* Communication started by GPU code; not supported. */
};

/* The fields of ucp_params_t. */
enum ucp_params_field {
  UCP_PARAM_FIELD_FEATURES = UCS_BIT(0),
  UCP_PARAM_FIELD_REQUEST_SIZE = UCS_BIT(1),
  UCP_PARAM_FIELD_REQUEST_INIT = UCS_BIT(2),
  UCP_PARAM_FIELD_REQUEST_CLEANUP = UCS_BIT(3),
  UCP_PARAM_FIELD_TAG_SENDER_MASK = UCS_BIT(4),
  UCP_PARAM_FIELD_MT_WORKERS_SHARED = UCS_BIT(5),
  UCP_PARAM_FIELD_ESTIMATED_NUM_EPS = UCS_BIT(6),
  UCP_PARAM_FIELD_ESTIMATED_NUM_PPN = UCS_BIT(7),
  UCP_PARAM_FIELD_NAME = UCS_BIT(8),
  UCP_PARAM_FIELD_NODE_LOCAL_ID = UCS_BIT(9)
};

typedef struct ucp_params {
  uint64_t field_mask;                            /* Bits of ucp_params_field. */
  uint64_t features;                              /* Bits of ucp_feature. Required. */
  size_t request_size;                            /* Bytes of user area at each request handle; 0 by default. */
  ucp_request_init_callback_t request_init;       /* Prepares a user area; may be NULL. */
  ucp_request_cleanup_callback_t request_cleanup; /* Disposes of a user area; may be NULL. */
  uint64_t tag_sender_mask;                       /* Hint: the tag bits that identify the sender. */
  int mt_workers_shared;                          /* Non-zero if several threads use the context at once. */
  size_t estimated_num_eps;                       /* Hint: how many endpoints there will be. */
  size_t estimated_num_ppn;                       /* Hint: how many processes share this host. */
  const char* name;                               /* A name for logs and reports. */
  size_t node_local_id;                           /* Hint: this process's index on its host. */
} ucp_params_t;

/* The fields of ucp_lib_attr_t. */
enum ucp_lib_attr_field { UCP_LIB_ATTR_FIELD_MAX_THREAD_LEVEL = UCS_BIT(0) };

typedef struct ucp_lib_attr {
  uint64_t field_mask;                /* Bits of ucp_lib_attr_field. */
  ucs_thread_mode_t max_thread_level; /* The most permissive mode that a worker can have. */
} ucp_lib_attr_t;

/* The fields of ucp_context_attr_t. */
enum ucp_context_attr_field {
  UCP_ATTR_FIELD_REQUEST_SIZE = UCS_BIT(0),
  UCP_ATTR_FIELD_THREAD_MODE = UCS_BIT(1),
  UCP_ATTR_FIELD_MEMORY_TYPES = UCS_BIT(2),
  UCP_ATTR_FIELD_NAME = UCS_BIT(3),
  UCP_ATTR_FIELD_DEVICE_COUNTER_SIZE = UCS_BIT(4)
};

typedef struct ucp_context_attr {
  uint64_t field_mask;            /* Bits of ucp_context_attr_field. */
  size_t request_size;            /* Bytes that the library needs below a caller-supplied request. */
  ucs_thread_mode_t thread_mode;  /* How threads may share the context. */
  uint64_t memory_types;          /* A bit for each usable ucs_memory_type_t. */
  char name[UCP_ENTITY_NAME_MAX]; /* The context's name. */
  size_t device_counter_size;     /* Bytes in a counter for UCP_FEATURE_DEVICE. */
} ucp_context_attr_t;

#pragma GCC visibility push(default)

/* The UCP version that the loaded library implements, which may differ from that of the headers. */
void ucp_get_version(unsigned* major_version, unsigned* minor_version, unsigned* release_number);

/* The same as "major.minor.release", in static storage. */
const char* ucp_get_version_string(void);

/* Describes the library. Needs no context. */
ucs_status_t ucp_lib_query(ucp_lib_attr_t* attr);

/* Reads the settings. Later sources win: defaults, ucx.conf files, UCX_NAME variables, then <env_prefix>_UCX_NAME
 * variables. `env_prefix` and `filename` may be NULL. Free the result with ucp_config_release(). */
ucs_status_t ucp_config_read(const char* env_prefix, const char* filename, ucp_config_t** config_p);

/* Frees settings. Contexts made from them are not affected. */
void ucp_config_release(ucp_config_t* config);

/* Changes one setting, named without "UCX_". A value that does not parse is an error and changes nothing. */
ucs_status_t ucp_config_modify(ucp_config_t* config, const char* name, const char* value);

/* Writes the settings to `stream`. With UCS_CONFIG_PRINT_CONFIG alone, every line is UCX_NAME=value. */
void ucp_config_print(const ucp_config_t* config, FILE* stream, const char* title,
                      ucs_config_print_flags_t print_flags);

/* ucp_init() for a caller built against the given version of the headers. */
ucs_status_t ucp_init_version(unsigned api_major_version, unsigned api_minor_version, const ucp_params_t* params,
                              const ucp_config_t* config, ucp_context_h* context_p);

/* Makes a context; a process may hold several. A NULL `config` reads the settings as ucp_config_read() does.
 * Fails if the settings leave no usable transport. */
static inline ucs_status_t ucp_init(const ucp_params_t* params, const ucp_config_t* config, ucp_context_h* context_p) {
  return ucp_init_version(UCP_API_MAJOR, UCP_API_MINOR, params, config, context_p);
}

/* Destroys a context. Destroy its workers and unmap its memory first. */
void ucp_cleanup(ucp_context_h context);

/* Describes a context. */
ucs_status_t ucp_context_query(ucp_context_h context, ucp_context_attr_t* attr);

/* Writes a report with a "resource" line for each transport/device pair. Open MPI parses those lines. */
void ucp_context_print_info(ucp_context_h context, FILE* stream);

#pragma GCC visibility pop

END_C_DECLS

#endif
