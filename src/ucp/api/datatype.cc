// The C entry points for datatypes.
#include "ucp/api/shell.h"

using namespace ucp;

ucs_status_t ucp_dt_create_generic(const ucp_generic_dt_ops_t* ops, void* context, ucp_datatype_t* datatype_p) {
  return guarded(__func__, [&] {
    required(datatype_p, "datatype_p");
    *datatype_p = reinterpret_cast<uintptr_t>(new GenericType{required(ops, "ops"), context}) | UCP_DATATYPE_GENERIC;
    return UCS_OK;
  });
}

void ucp_dt_destroy(ucp_datatype_t datatype) {
  if (class_of(datatype) == UCP_DATATYPE_GENERIC) delete GenericType::of(datatype);
}

ucs_status_t ucp_dt_query(ucp_datatype_t datatype, ucp_datatype_attr_t* attr) {
  return guarded(__func__, [&] {
    if (!has(required(attr, "attr"), UCP_DATATYPE_ATTR_FIELD_PACKED_SIZE)) return UCS_OK;
    const bool contiguous = class_of(datatype) == UCP_DATATYPE_CONTIG;
    if (!contiguous && !has(*attr, UCP_DATATYPE_ATTR_FIELD_BUFFER)) {
      throw ucs::Error(UCS_ERR_INVALID_PARAM,
                       "the size of an iov or generic datatype needs UCP_DATATYPE_ATTR_FIELD_BUFFER");
    }
    Buffer buffer;
    // A contiguous buffer is only measured, so any address will do.
    buffer.open({contiguous ? attr : attr->buffer,
                 field_or(*attr, UCP_DATATYPE_ATTR_FIELD_COUNT, &ucp_datatype_attr_t::count, 1), datatype},
                Buffer::Use::kPack);
    attr->packed_size = buffer.size();
    return UCS_OK;
  });
}
