/* UCP, the C interface of Sluice. Include this header, and link with `pkg-config --libs ucx`.
 *
 * A context holds settings and mapped memory. A worker, made from a context, sends, receives and makes progress.
 * An endpoint connects a worker to one other worker.
 *
 * These rules hold throughout:
 * - A structure with a `field_mask` is read or written only where the mask has the field's bit, and unknown bits
 *   are ignored. That is how a program built for an older or newer version keeps working. Queries keep the mask.
 * - Parameter structures are not used after the call returns, so they may be temporaries.
 * - Callbacks run inside the application's own calls, mostly ucp_worker_progress(), never on a library thread.
 *   They may post operations, free requests, and create or close endpoints, but must not progress the worker.
 * - ucp_request.h gives the results of a non-blocking call, and says who owns a request and its buffers.
 */
#ifndef UCP_H_
#define UCP_H_

#include <ucp/api/ucp_am.h>
#include <ucp/api/ucp_compat.h>
#include <ucp/api/ucp_context.h>
#include <ucp/api/ucp_datatype.h>
#include <ucp/api/ucp_def.h>
#include <ucp/api/ucp_endpoint.h>
#include <ucp/api/ucp_listener.h>
#include <ucp/api/ucp_memory.h>
#include <ucp/api/ucp_request.h>
#include <ucp/api/ucp_rma.h>
#include <ucp/api/ucp_stream.h>
#include <ucp/api/ucp_tag.h>
#include <ucp/api/ucp_version.h>
#include <ucp/api/ucp_worker.h>

#endif
