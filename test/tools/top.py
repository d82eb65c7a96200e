#!/usr/bin/env -S python3 -B
"""Runs `sluice top` on processes of its own. test/gtest/ucp/monitor_test.cc checks each counter."""

import fcntl
import os
import re
import select
import signal
import socket
import struct
import subprocess
import termios
from pathlib import Path

from subjects import Subject, SubjectTest, eventually
from support import PATIENCE, SLUICE, main

NOBODY = 65534


def sockets_of(subject: Subject) -> list[str]:
    listing = "".join(Path("/proc/net/unix").read_text(errors="replace") for _ in range(2))  # One may skip a line.
    return list(set(re.findall(rf"@(sluice-monitor/\d+/{subject.pid}/\w+)", listing)))


class Top(SubjectTest):
    command = [str(SLUICE), "top"]

    def test_a_process_that_makes_no_progress(self) -> None:
        for transport, lane in ("shm", "shm/memory"), ("tcp", "tcp/lo"):
            subject = self.subject(UCX_TLS=transport)
            subject.do("send 300000")
            sender, receiver = self.rows(subject, "peer")
            self.assertEqual((lane, subject.pid, receiver["worker"]),
                             (sender["lane"], sender["peer_pid"], sender["peer"]))
            self.assertEqual((2, 300008), (sender["sent_messages"], sender["sent_bytes"]))
            self.assertEqual((2, 300008), (receiver["received_messages"], receiver["received_bytes"]))
            self.assertEqual(0, sender.get("sent_bytes_per_second", 0))
            self.assertEqual(transport == "tcp", "retransmits" in sender and "127.0.0.1:" in sender["peer_address"])
            self.assertRegex(self.answered(f"top -i 0.02 -p {subject.pid}"), rf"{subject.pid} +{subject.pid} +{lane} ")

    def test_a_busy_process_has_rates_and_a_lossy_link_has_retransmits(self) -> None:
        self.use_test_devices("devices=1,loss=0.05")
        subject = self.subject(UCX_TLS="ud", LD_PRELOAD=self.environment.pop("LD_PRELOAD"))
        subject.tell("flood 20000")
        eventually(lambda: [row for row in self.rows(subject, "peer")
                            if row["retransmits"] and row.get("sent_messages_per_second")])

    def test_names_stay_text(self) -> None:
        odd = 'é\x1b[2J"\\\n}'
        subject = self.subject(odd.encode() + b"\xff", program=odd.encode())
        worker = next(row for row in self.rows(subject, "worker") if row["name"] != "second")
        self.assertEqual((odd, odd + "\ufffd"), (worker["program"], worker["name"]))
        self.assertRegex(self.answered(f"top -i 0.02 -p {subject.pid}"), r"\A([ -~]*\n){7}\Z")
        metrics = self.answered(f"top --prometheus -p {subject.pid}")
        label = r'\w+="([ !#-\[\]-~]|\\["\\])*"'
        for line in metrics.splitlines():
            self.assertRegex(line, r"^(# (HELP|TYPE) sluice_\w+ .*|sluice_\w+\{(%s,?)+\} \d+)$" % label)
        self.assertRegex(metrics, r'sluice_sent_bytes_total\{.*lane="shm/memory"\} 8\n')

    def test_a_stopped_process_is_named_and_is_not_harmed(self) -> None:
        subject = self.subject()
        subject.send_signal(signal.SIGSTOP)
        os.waitpid(subject.pid, os.WUNTRACED)
        self.assertIn(f"process {subject.pid} does not answer", self.run_tool(f"--prometheus -p {subject.pid}", 1))
        subject.send_signal(signal.SIGCONT)
        subject.do("send 8")
        self.assertEqual(2, self.rows(subject, "peer")[0]["sent_messages"])

    def test_a_killed_process_leaves_nothing_even_with_a_child(self) -> None:
        subject = self.subject()
        subject.do("fork 0")
        self.assertEqual(1, len(sockets_of(subject)))
        subject.kill()
        subject.wait()
        eventually(lambda: not sockets_of(subject))
        self.assertIn(f"no process {subject.pid} of this user", self.run_tool(f"-p {subject.pid}", 1))
        self.assertEqual([], list(self.directory.iterdir()))

    def test_another_users_process_is_neither_shown_nor_readable(self) -> None:
        if os.geteuid() != 0:
            self.skipTest("only root can start a process of another user")
        subject = self.subject(b"first", b"%d" % NOBODY)
        self.assertIn("no process", self.run_tool(f"-p {subject.pid}", 1))
        with socket.socket(type=socket.SOCK_DGRAM, family=socket.AF_UNIX) as stranger:
            stranger.bind("")
            stranger.connect("\0" + sockets_of(subject)[0])
            stranger.settimeout(PATIENCE)
            stranger.send(struct.pack("QQ", 1, 0))
            # Questions are taken in order, so the first answer shows which was the first to deserve one.
            owner = (socket.SOL_SOCKET, socket.SCM_CREDENTIALS, struct.pack("iII", os.getpid(), NOBODY, 0))
            stranger.sendmsg([struct.pack("QQ", 1, 99)], [owner])
            self.assertIn(b"second", stranger.recv(32768))

    def test_on_a_terminal(self) -> None:
        subject = self.subject()
        for ending in b"q", b"\x03":
            master, slave = os.openpty()
            self.addCleanup(os.close, master)
            self.addCleanup(os.close, slave)
            modes = termios.tcgetattr(slave)
            top = subprocess.Popen([*self.command, "-i", "0.05", "-p", str(subject.pid)], stdin=slave, stdout=slave,
                                   env={**self.environment, "TERM": "xterm"}, start_new_session=True,
                                   preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0))
            self.addCleanup(top.wait)
            self.addCleanup(top.kill)

            def expect(pattern: bytes) -> None:
                shown = b""
                while not re.search(pattern, shown):
                    self.assertTrue(select.select([master], [], [], PATIENCE)[0] and len(shown) < 1 << 20, shown[-999:])
                    shown += os.read(master, 4096)

            expect(rb"(?s)\[\?1049h.*shm/memory")
            self.assertNotEqual(modes, termios.tcgetattr(slave))
            fcntl.ioctl(master, termios.TIOCSWINSZ, struct.pack("4H", 10, 10, 0, 0))
            expect(rb"Ksluice\x1b")
            os.write(master, ending)
            expect(rb"\[\?25h\x1b\[\?1049l")
            self.assertEqual(0, top.wait(PATIENCE))
            self.assertEqual(modes, termios.tcgetattr(slave))

    def test_usage(self) -> None:
        self.check_manual("sluice/top/sluice-top.1")
        for arguments, message in (("-i 0", "--interval"), ("-p 1,x", "'x'"), ("--jsn", "--jsn"),
                                   ("--json --prometheus", "goes with none")):
            self.assertIn(message, self.run_tool(arguments, 2))


if __name__ == "__main__":
    main()
