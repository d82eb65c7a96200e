#!/bin/bash
# The headers have what Open MPI's --with-ucx asks of them beyond UCP.
# shellcheck source=test/install/common.sh
. "$(dirname "$0")/common.sh"

compile -x c -fsyntax-only -I"$root/include" -MD -MF headers - <<'END'
#include <ucm/api/ucm.h>
#include <ucp/api/ucp.h>
#include <uct/api/version.h>

/* Its btl/uct needs UCT's messaging calls. Open MPI 4 builds that up to version 1.8, and 5 from 1.9. */
#if UCT_VERNO_MINOR <= 8 || UCT_VERNO_MAJOR >= 1
#error "btl/uct would be built"
#endif

void use(void) { UCS_STATIC_ASSERT(sizeof(ucp_tag_t) == 8); }
END
if tr ' ' '\n' <headers | grep '/uc[mpst]/' | grep -v "^$root/"; then fail "these headers are not ours"; fi
