#!/usr/bin/env -S python3 -B
"""Each public header compiles by itself, twice over and without a warning, as C99 and as C++11."""

import os
import shlex
import subprocess
import sys

import interface

COMPILERS = ([*interface.CC, "-xc", "-std=c99"], [*shlex.split(os.environ.get("CXX", "c++")), "-xc++", "-std=c++11"])
FLAGS = ["-Wall", "-Wextra", "-pedantic", "-Werror", "-fsyntax-only", f"-I{interface.SOURCE}", "-"]

failed = False
for header in interface.public_headers():
    for compiler in COMPILERS:
        source = f"#include <{header}>\n" * 2 + "extern int not_empty;\n"
        if subprocess.run(compiler + FLAGS, input=source, text=True, check=False).returncode != 0:
            print(f"{header} does not compile with {shlex.join(compiler)}")
            failed = True
sys.exit(failed)
