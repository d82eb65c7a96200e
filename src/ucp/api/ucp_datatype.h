/* Datatypes: how a buffer and a count describe the bytes of a message. The two sides need not use the same one. */
#ifndef UCP_DATATYPE_H_
#define UCP_DATATYPE_H_

#include <ucp/api/ucp_def.h>

BEGIN_C_DECLS

/* The class of a datatype, held in its low bits. */
enum ucp_dt_type {
  UCP_DATATYPE_CONTIG = 0,                               /* Adjacent elements of one size. */
  UCP_DATATYPE_STRIDED = 1,                              /* Reserved. */
  UCP_DATATYPE_IOV = 2,                                  /* An array of ucp_dt_iov_t. */
  UCP_DATATYPE_SGL = 4,                                  /* Parallel arrays of buffers and lengths. */
  UCP_DATATYPE_GENERIC = 7,                              /* Packed and unpacked by callbacks. */
  UCP_DATATYPE_SHIFT = 3,                                /* The number of class bits. */
  UCP_DATATYPE_CLASS_MASK = UCS_MASK(UCP_DATATYPE_SHIFT) /* Selects them. */
};

/* The buffer is `count` adjacent elements of `size` bytes. */
#define ucp_dt_make_contig(size) (UCP_DATATYPE_CONTIG | (ucp_datatype_t)(size) << UCP_DATATYPE_SHIFT)

/* The buffer is an array of `count` ucp_dt_iov_t, which must last until the operation completes. */
#define ucp_dt_make_iov() ((ucp_datatype_t)UCP_DATATYPE_IOV)

/* The buffer is a ucp_dt_local_sgl_t, or the target a ucp_dt_remote_sgl_t, whose arrays have `count` entries. */
#define ucp_dt_make_sgl() ((ucp_datatype_t)UCP_DATATYPE_SGL)

/* One piece of a message. */
typedef struct ucp_dt_iov {
  void* buffer;  /* Not touched if the piece is empty. */
  size_t length; /* In bytes. */
} ucp_dt_iov_t;

/* The fields of ucp_dt_local_sgl_t. */
enum ucp_dt_local_sgl_field {
  UCP_DT_LOCAL_SGL_FIELD_BUFFERS = UCS_BIT(0),
  UCP_DT_LOCAL_SGL_FIELD_LENGTHS = UCS_BIT(1),
  UCP_DT_LOCAL_SGL_FIELD_MEMHS = UCS_BIT(2),
  UCP_DT_LOCAL_SGL_FIELD_COUNTS = UCS_BIT(3),
  UCP_DT_LOCAL_SGL_FIELD_STRIDES = UCS_BIT(4)
};

/* The local pieces of a scattered put. */
typedef struct {
  uint64_t field_mask;    /* Bits of ucp_dt_local_sgl_field. */
  void* const* buffers;   /* Where each piece starts. */
  const size_t* lengths;  /* Its size in bytes. */
  const ucp_mem_h* memhs; /* A mapping that covers it. */
  const size_t* counts;   /* How many blocks it has, if it is strided. */
  const size_t* strides;  /* The bytes from one block to the next. */
} ucp_dt_local_sgl_t;

/* The fields of ucp_dt_remote_sgl_t. */
enum ucp_dt_remote_sgl_field {
  UCP_DT_REMOTE_SGL_FIELD_REMOTE_ADDRS = UCS_BIT(0),
  UCP_DT_REMOTE_SGL_FIELD_LENGTHS = UCS_BIT(1),
  UCP_DT_REMOTE_SGL_FIELD_RKEYS = UCS_BIT(2)
};

/* Where those pieces go. */
typedef struct {
  uint64_t field_mask;          /* Bits of ucp_dt_remote_sgl_field. */
  const uint64_t* remote_addrs; /* Each piece's address at the peer. */
  const size_t* lengths;        /* Its size in bytes. */
  const ucp_rkey_h* rkeys;      /* A key that covers it. */
} ucp_dt_remote_sgl_t;

/* The callbacks of a generic datatype. Offsets count bytes of the packed message. */
typedef struct ucp_generic_dt_ops {
  /* Begin a send or a receive, inside the call that posts it. The result is the `state` of the others. */
  void* (*start_pack)(void* context, const void* buffer, size_t count);
  void* (*start_unpack)(void* context, void* buffer, size_t count);

  /* The bytes that the whole buffer packs into. */
  size_t (*packed_size)(void* state);

  /* Writes up to `max_length` bytes, starting from `offset`, and returns how many it wrote. */
  size_t (*pack)(void* state, size_t offset, void* dest, size_t max_length);

  /* Takes `length` bytes that belong at `offset`. An error fails the receive. */
  ucs_status_t (*unpack)(void* state, size_t offset, const void* src, size_t length);

  /* Ends the operation: exactly once, whatever its outcome. It may destroy the datatype. */
  void (*finish)(void* state);
} ucp_generic_dt_ops_t;

/* The fields of ucp_datatype_attr_t. */
enum ucp_datatype_attr_field {
  UCP_DATATYPE_ATTR_FIELD_PACKED_SIZE = UCS_BIT(0),
  UCP_DATATYPE_ATTR_FIELD_BUFFER = UCS_BIT(1),
  UCP_DATATYPE_ATTR_FIELD_COUNT = UCS_BIT(2)
};

typedef struct ucp_datatype_attr {
  uint64_t field_mask; /* Bits of ucp_datatype_attr_field. */
  size_t packed_size;  /* The bytes that sending `buffer` would carry. */
  const void* buffer;  /* Input: needed for iov and generic datatypes. */
  size_t count;        /* Input: its number of elements; 1 by default. */
} ucp_datatype_attr_t;

#pragma GCC visibility push(default)

/* Makes a generic datatype from a copy of `ops`. `context` is passed to start_pack and start_unpack. */
ucs_status_t ucp_dt_create_generic(const ucp_generic_dt_ops_t* ops, void* context, ucp_datatype_t* datatype_p);

/* Frees a generic datatype that no operation is using. Does nothing to the other classes. */
void ucp_dt_destroy(ucp_datatype_t datatype);

/* Measures a buffer of this datatype. */
ucs_status_t ucp_dt_query(ucp_datatype_t datatype, ucp_datatype_attr_t* attr);

#pragma GCC visibility pop

END_C_DECLS

#endif
