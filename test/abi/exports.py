#!/usr/bin/env -S python3 -B
"""libucp.so.0 exports exactly the functions in our headers, unversioned, and needs no other UCX library.

That is what lets it be preloaded alone under a program that also has UCX's own libucs and libuct loaded.
"""

import re
import sys

import interface

library = sys.argv[1] if len(sys.argv) > 1 else ".libs/libucp.so.0"


def symbols(which):
    return {line.split()[0] for line in interface.output("nm", "-D", "-P", which, library).splitlines()}


declared = {name for name in interface.functions(interface.SOURCE) if name.startswith("ucp_")}
exported = symbols("--defined-only")
dynamic = interface.output("readelf", "--dynamic", library)

problems = [f"declared but not exported: {name}" for name in sorted(declared - exported)]
problems += [f"exported but not declared: {name}" for name in sorted(exported - declared)]
problems += [f"imports {name}" for name in sorted(symbols("--undefined-only")) if re.match("uc[mpst]_", name)]
problems += [f"needs {name}" for name in re.findall(r"\(NEEDED\).*\[(libuc[mst]\..*)\]", dynamic)]
if not re.search(r"\(SONAME\).*\[libucp\.so\.0\]", dynamic):
    problems.append("the SONAME is not libucp.so.0")
print(*problems, f"{len(declared)} functions declared, {len(exported)} symbols exported", sep="\n")
sys.exit(bool(problems))
