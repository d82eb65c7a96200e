/* Open MPI's configure takes a prefix for UCX's only if this header is there. The minor number is that of the UCP
 * interface. The major one is zero because UCT's messaging calls are not offered, and so Open MPI leaves out the
 * component that would need them. */
#ifndef UCT_VERSION_H_
#define UCT_VERSION_H_

#include <ucp/api/ucp_version.h>

#define UCT_VERNO_MAJOR 0
#define UCT_VERNO_MINOR UCP_API_MINOR

#endif
