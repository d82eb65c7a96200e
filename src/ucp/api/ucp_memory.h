/* Mapped memory, and the keys with which peers access it. */
#ifndef UCP_MEMORY_H_
#define UCP_MEMORY_H_

#include <stdio.h>
#include <ucp/api/ucp_def.h>

BEGIN_C_DECLS

/* The flags of a mapping. */
enum {
  UCP_MEM_MAP_NONBLOCK = UCS_BIT(0), /* Hint: pages may be brought in on first use. */
  UCP_MEM_MAP_ALLOCATE = UCS_BIT(1), /* Allocate the memory. Peers on this host reach such memory fastest. */
  UCP_MEM_MAP_FIXED = UCS_BIT(2),    /* Allocate exactly at the page-aligned `address`, replacing what is there. */
  UCP_MEM_MAP_SYMMETRIC_RKEY = UCS_BIT(3), /* Hint: every process maps alike, so keys may compare equal. */
  UCP_MEM_MAP_LOCK = UCS_BIT(4)            /* Hint: keep the pages resident. */
};

/* The accesses that a mapping allows. */
enum {
  UCP_MEM_MAP_PROT_LOCAL_READ = UCS_BIT(0),  /* Source of this process's sends and puts. */
  UCP_MEM_MAP_PROT_LOCAL_WRITE = UCS_BIT(1), /* Destination of its receives and gets. */
  UCP_MEM_MAP_PROT_REMOTE_READ = UCS_BIT(8), /* Peers may read it. */
  UCP_MEM_MAP_PROT_REMOTE_WRITE = UCS_BIT(9) /* Peers may write it. */
};

/* The fields of ucp_mem_map_params_t. */
enum ucp_mem_map_params_field {
  UCP_MEM_MAP_PARAM_FIELD_ADDRESS = UCS_BIT(0),
  UCP_MEM_MAP_PARAM_FIELD_LENGTH = UCS_BIT(1),
  UCP_MEM_MAP_PARAM_FIELD_FLAGS = UCS_BIT(2),
  UCP_MEM_MAP_PARAM_FIELD_PROT = UCS_BIT(3),
  UCP_MEM_MAP_PARAM_FIELD_MEMORY_TYPE = UCS_BIT(4),
  UCP_MEM_MAP_PARAM_FIELD_EXPORTED_MEMH_BUFFER = UCS_BIT(5)
};

typedef struct ucp_mem_map_params {
  uint64_t field_mask;              /* Bits of ucp_mem_map_params_field. */
  void* address;                    /* The caller's memory, or where it would like an allocation. */
  size_t length;                    /* In bytes. Required, and may be 0. */
  unsigned flags;                   /* UCP_MEM_MAP_* flags. */
  unsigned prot;                    /* UCP_MEM_MAP_PROT_* bits; all of them by default. */
  ucs_memory_type_t memory_type;    /* Where the memory lives, or is to be allocated. */
  const void* exported_memh_buffer; /* A handle packed with UCP_MEMH_PACK_FLAG_EXPORT; not supported. */
} ucp_mem_map_params_t;

/* The fields of ucp_mem_attr_t. */
enum ucp_mem_attr_field {
  UCP_MEM_ATTR_FIELD_ADDRESS = UCS_BIT(0),
  UCP_MEM_ATTR_FIELD_LENGTH = UCS_BIT(1),
  UCP_MEM_ATTR_FIELD_MEM_TYPE = UCS_BIT(2)
};

typedef struct ucp_mem_attr {
  uint64_t field_mask;        /* Bits of ucp_mem_attr_field. */
  void* address;              /* The start of the region. */
  size_t length;              /* Its size, at least what was asked for. */
  ucs_memory_type_t mem_type; /* Where it lives. */
} ucp_mem_attr_t;

typedef enum ucp_mem_advice {
  UCP_MADV_NORMAL = 0, /* Nothing special. */
  UCP_MADV_WILLNEED    /* The range will be used soon. */
} ucp_mem_advice_t;

/* The fields of ucp_mem_advise_params_t. All are required. */
enum ucp_mem_advise_params_field {
  UCP_MEM_ADVISE_PARAM_FIELD_ADDRESS = UCS_BIT(0),
  UCP_MEM_ADVISE_PARAM_FIELD_LENGTH = UCS_BIT(1),
  UCP_MEM_ADVISE_PARAM_FIELD_ADVICE = UCS_BIT(2)
};

typedef struct ucp_mem_advise_params {
  uint64_t field_mask;     /* Bits of ucp_mem_advise_params_field. */
  void* address;           /* The start of a range within the mapping. */
  size_t length;           /* Its size in bytes. */
  ucp_mem_advice_t advice; /* How it will be used. */
} ucp_mem_advise_params_t;

enum ucp_memh_pack_flags {
  UCP_MEMH_PACK_FLAG_EXPORT = UCS_BIT(0) /* Pack the handle itself for a DPU, not a key; not supported. */
};

/* The fields of ucp_memh_pack_params_t. */
enum ucp_memh_pack_params_field { UCP_MEMH_PACK_PARAM_FIELD_FLAGS = UCS_BIT(0) };

typedef struct ucp_memh_pack_params {
  uint64_t field_mask; /* Bits of ucp_memh_pack_params_field. */
  uint64_t flags;      /* Bits of ucp_memh_pack_flags. */
} ucp_memh_pack_params_t;

typedef struct ucp_memh_buffer_release_params {
  uint64_t field_mask; /* No fields are defined; pass 0. */
} ucp_memh_buffer_release_params_t;

typedef struct ucp_rkey_compare_params {
  uint64_t field_mask; /* No fields are defined; pass 0. */
} ucp_rkey_compare_params_t;

#pragma GCC visibility push(default)

/* Makes the caller's memory, or a new allocation, available to puts, gets and atomics on any worker of `context`. */
ucs_status_t ucp_mem_map(ucp_context_h context, const ucp_mem_map_params_t* params, ucp_mem_h* memh_p);

/* Ends a mapping, and frees the memory if the library allocated it. Peers must have finished with its keys. */
ucs_status_t ucp_mem_unmap(ucp_context_h context, ucp_mem_h memh);

/* Describes a mapping. This is how the address of an allocation is found. */
ucs_status_t ucp_mem_query(ucp_mem_h memh, ucp_mem_attr_t* attr);

/* Says how part of a mapping will be used. Its contents do not change. */
ucs_status_t ucp_mem_advise(ucp_context_h context, ucp_mem_h memh, ucp_mem_advise_params_t* params);

/* Makes a trial allocation and writes a report on it. `mem_spec` is "size" or "size,type", such as "1m,host". */
void ucp_mem_print_info(const char* mem_spec, ucp_context_h context, FILE* stream);

/* Packs a mapping's key into bytes to send to peers. Free them with ucp_memh_buffer_release(). */
ucs_status_t ucp_memh_pack(ucp_mem_h memh, const ucp_memh_pack_params_t* params, void** buffer_p,
                           size_t* buffer_size_p);

/* Frees a packed key. Copies of it stay valid. */
void ucp_memh_buffer_release(void* buffer, const ucp_memh_buffer_release_params_t* params);

/* Turns a peer's packed key, at any alignment, into a key for use on `ep`. The bytes may be freed afterwards. */
ucs_status_t ucp_ep_rkey_unpack(ucp_ep_h ep, const void* rkey_buffer, ucp_rkey_h* rkey_p);

/* Gives a local pointer to the peer's address `raddr`, valid until the key is destroyed. Fails with
 * UCS_ERR_UNREACHABLE if that memory cannot be mapped into this process. */
ucs_status_t ucp_rkey_ptr(ucp_rkey_h rkey, uint64_t raddr, void** addr_p);

/* Orders two keys of one worker: `*result` is negative, zero or positive. Equal keys are interchangeable. */
ucs_status_t ucp_rkey_compare(ucp_worker_h worker, ucp_rkey_h rkey1, ucp_rkey_h rkey2,
                              const ucp_rkey_compare_params_t* params, int* result);

/* Frees a key that no operation is using. Do so before its worker is destroyed. */
void ucp_rkey_destroy(ucp_rkey_h rkey);

#pragma GCC visibility pop

END_C_DECLS

#endif
