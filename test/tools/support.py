"""Runs the tools of the build in the current directory as a user would, in a scratch directory and on loopback."""

import os
import re
import shlex
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path
from typing import Callable, Optional

HERE = Path(__file__).resolve().parent
SOURCE = HERE.parents[1]
BUILD = Path.cwd()
SLUICE = BUILD / "src/tools/sluice/sluice"
PATIENCE = 120


class ToolTest(unittest.TestCase):
    command: list[str] = []

    def setUp(self) -> None:
        scratch = tempfile.TemporaryDirectory()
        self.addCleanup(scratch.cleanup)
        self.directory = Path(scratch.name)
        self.environment = {name: value for name, value in os.environ.items() if "UCX_" not in name}
        self.environment.update(UCX_NET_DEVICES="lo", HOME=scratch.name, TMPDIR=scratch.name)
        self.prepare: Optional[Callable[[], object]] = None  # Runs in the child, before the tool.

    def start(self, arguments: str, **environment: str) -> "subprocess.Popen[str]":
        process = subprocess.Popen([*self.command, *shlex.split(arguments)], cwd=self.directory, text=True,
                                   env={**self.environment, **environment}, preexec_fn=self.prepare,
                                   stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        self.addCleanup(process.communicate)
        self.addCleanup(process.kill)
        return process

    def outputs(self, process: "subprocess.Popen[str]", status: int = 0) -> tuple[str, str]:
        out, errors = process.communicate(timeout=PATIENCE)
        self.assertEqual(status, process.returncode, out + errors)
        return out, errors

    def finish(self, process: "subprocess.Popen[str]", status: int = 0) -> str:
        """Standard output, or the errors if it is meant to fail."""
        return self.outputs(process, status)[status != 0]

    def run_tool(self, arguments: str, status: int = 0, **environment: str) -> str:
        return self.finish(self.start(arguments, **environment), status)

    def write(self, name: str, text: str) -> None:
        (self.directory / name).write_bytes(text.encode())

    def need_preloading(self) -> None:
        if os.environ.get("SANITIZER_FLAGS"):
            self.skipTest("a library built with a sanitizer cannot be preloaded into other programs")

    def use_test_devices(self, plan: str = "devices=1") -> None:
        """Gives the tool RDMA devices, which are joined within one process."""
        self.need_preloading()
        library = BUILD / "test/gtest/ib/.libs/libtest_verbs.so"
        if not library.exists():
            self.skipTest("the verbs module is not built")
        self.environment.update(LD_PRELOAD=str(library), TEST_VERBS=plan, UCX_NET_DEVICES="test0")

    def use_damaging_library(self) -> None:
        shim = self.directory / "corrupt.so"
        subprocess.run([*shlex.split(os.environ.get("CC", "cc")), "-shared", "-fPIC", f"-I{SOURCE}/src",
                        HERE / "corrupt.c", "-o", shim, "-ldl"], check=True)
        self.environment.update(LD_PRELOAD=str(shim), ASAN_OPTIONS="verify_asan_link_order=0")

    def check_manual(self, page: str) -> None:
        """Every option or test that the help lists has an entry in the manual."""
        manual = (SOURCE / "src/tools" / page).read_text().replace("\\-", "-")
        names = re.findall(r"^  (--?\w+|\w+(?=  +[a-z]))", self.run_tool("--help"), re.MULTILINE)
        self.assertGreater(len(names), 2)
        for name in names:
            self.assertRegex(manual, rf"(?m)^\.B.* {name}( |$)")


def main() -> None:
    """If any case was skipped, so is the script, which is what the count of tests sees."""
    result = unittest.main(exit=False).result
    if not result.wasSuccessful():
        sys.exit(1)
    if result.skipped:
        print("; ".join(sorted({reason for _, reason in result.skipped})))
        sys.exit(77)
