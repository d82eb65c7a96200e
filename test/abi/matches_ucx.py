#!/usr/bin/env -S python3 -B
"""Our headers describe the same binary interface as UCX's, in UCX_INCLUDE_DIR or else /usr/include."""

import os
import sys
import tempfile
from pathlib import Path

import interface


def macro_results(include_dir):
    with tempfile.TemporaryDirectory() as scratch:
        program = f"{scratch}/macros"
        interface.output(*interface.CC, f"-I{include_dir}", Path(__file__).with_name("macros.c"), "-o", program)
        return interface.output(program).splitlines()


def main():
    chosen = os.environ.get("UCX_INCLUDE_DIR")
    ucx = Path(chosen or "/usr/include")
    if not (ucx / "ucp/api/ucp.h").exists():
        print(f"no UCX headers in {ucx}: install libucx-dev, or point UCX_INCLUDE_DIR at them")
        return 1 if chosen else 77
    ours, theirs = interface.read(interface.SOURCE), interface.read(ucx)
    if interface.version(theirs) > interface.version(ours):
        print(f"the headers in {ucx} are of a later UCP version than the one that Sluice implements")
        return 77
    found = list(interface.differences(ours, theirs))
    results = zip(macro_results(interface.SOURCE), macro_results(ucx), strict=True)
    found += [f"macro {mine}, but {other} in UCX" for mine, other in results if mine != other]
    compared = len(ours.keys() & theirs.keys())
    print(*found, f"{compared} declarations compared with UCX %d.%d" % interface.version(theirs), sep="\n")
    return 1 if found else 0


sys.exit(main())
