"""What the tests of `sluice top` and `sluice tune` share: processes to look at."""

import json
import subprocess
import time
from typing import Any, Callable, Optional, TypeVar

from support import BUILD, PATIENCE, SLUICE, ToolTest

T = TypeVar("T")


def eventually(condition: Callable[[], Optional[T]]) -> T:
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError("it never happened")
        time.sleep(0.02)
    return result


class Subject(subprocess.Popen[bytes]):
    def tell(self, line: str) -> None:
        assert self.stdin
        self.stdin.write(f"{line}\n".encode())
        self.stdin.flush()

    def do(self, line: str) -> str:
        assert self.stdout
        self.tell(line)
        output = b""
        while (answer := self.stdout.readline()) != b"done\n":
            assert answer, "the subject has ended"
            output += answer
        return output.decode()

    def protocols(self) -> str:
        return next(line for line in self.do("describe 0").splitlines() if "tag_send" in line).split(": ")[1]

    def log(self) -> str:
        return self.communicate(timeout=PATIENCE)[1].decode()


class SubjectTest(ToolTest):
    def subject(self, *arguments: bytes, program: bytes = b"subject", **environment: str) -> Subject:
        subject = Subject([program, *(arguments or [b"first"])], executable=BUILD / "test/tools/subject",
                          cwd=self.directory, env={**self.environment, **environment},
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        self.addCleanup(subject.__exit__, None, None, None)
        self.addCleanup(subject.kill)
        subject.do("send 8")
        return subject

    def answered(self, arguments: str) -> str:
        """The output of a command that asks processes, which a busy machine may keep from answering in time."""
        def attempt() -> Optional[str]:
            done = subprocess.run([SLUICE, *arguments.split()], cwd=self.directory, env=self.environment, text=True,
                                  capture_output=True, timeout=PATIENCE)
            if "does not answer" in done.stderr:
                return None
            self.assertEqual(0, done.returncode, done.stderr)
            return done.stdout
        return eventually(attempt)

    def rows(self, subject: Subject, kind: str) -> list[dict[str, Any]]:
        rows = [json.loads(line) for line in self.answered(f"top --json -i 0.02 -p {subject.pid}").splitlines()]
        return sorted((row for row in rows if row["kind"] == kind), key=lambda row: -row.get("sent_messages", 0))
