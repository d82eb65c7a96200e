#!/usr/bin/env -S python3 -B
"""Runs `sluice tune`. Real measurements are checked for their form, and decisions are checked on made-up times."""

import re
import subprocess
import time

from subjects import SubjectTest, eventually
from support import PATIENCE, SLUICE, main

DEFAULT = "0..<one record>..32769..<rendezvous, direct copy>..(inf)"
HINTS = "shm 16K 32K rendezvous\nshm 32K 128K eager read\nshm 1M inf pull\n"
HINTED = ("0..<one record>..16385..<rendezvous, direct copy>..32769..<one record>..32897..<eager fragments>.."
          "131073..<rendezvous, direct copy>..1048577..<rendezvous>..(inf)")


def stamp(seconds_ahead: float) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() + seconds_ahead))


def costs(size: str, *eager: str) -> str:
    return "".join(f"cost shm {size} default 100 100 100 100 eager {times}\n" for times in eager)


class Tune(SubjectTest):
    command = [str(SLUICE), "tune"]

    def heading(self, machine: str = "", seconds_left: float = 9999) -> str:
        if not machine:
            self.write("other", self.heading("other"))
            machine = re.findall(r"\(other, not (\w+)\)", self.run_tool("--check other", 2))[0]
        return f"sluice-hints 1\nmachine {machine}\nwritten {stamp(-99)}\nexpires {stamp(seconds_left)}\n"

    def policies(self, record: str, options: str = "--seed 1") -> dict[str, float]:
        self.write("record", "sluice-record 1\n" + record)
        report = self.run_tool(f"--simulate --replay record {options}")
        return {name: float(gain) for name, gain in re.findall(r"(?m)^([a-z, ]+?) +[\d.]+ +([\d.]+) +\d+$", report)}

    def test_it_measures_and_writes_hints_that_a_program_takes(self) -> None:
        tune = self.start("--all --lane shm --sizes 256K --rounds 5 -o found --record kept")
        out, errors = tune.communicate(timeout=PATIENCE)
        if "the cores were busy" in out:
            self.assertEqual((1, True), (tune.returncode, "other work kept taking the cores" in errors))
            self.assertEqual([], list(self.directory.iterdir()))
            return
        self.assertEqual(0, tune.returncode, errors)
        self.assertRegex(out, r"shm +256K +eager [\d.]+x +pull [\d.]+x +read [\d.]+x +-> \w+\n")
        self.assertEqual((self.directory / "found").read_text(), self.run_tool("--check found"))
        self.assertEqual("", self.subject(UCX_HINTS="found").log())
        self.assertIn("best in hindsight", self.run_tool("--simulate --replay kept"))

    def test_a_file_ranks_the_protocols_however_it_is_typed_but_a_setting_wins(self) -> None:
        clean = self.heading() + HINTS + "tcp 8K 1M rendezvous\n"
        self.write("clean", clean)
        self.write("typed", "\ufeff# mine\r\n\r\n" + clean.upper().replace(" ", " \t").replace("\n", " # so\r\n "))
        self.assertEqual(self.run_tool("--check clean"), self.run_tool("--check typed"))
        self.assertEqual(DEFAULT, self.subject().protocols())
        self.assertEqual(HINTED, self.subject(UCX_HINTS="typed").protocols())
        self.assertEqual("0..<one record>..20000..<rendezvous, direct copy>..1048577..<rendezvous>..(inf)",
                         self.subject(UCX_HINTS="clean", UCX_RNDV_THRESH="20000").protocols())

    def test_bad_hints_are_dropped_with_the_reason(self) -> None:
        good = self.heading()
        for text, reason in (
                (self.heading(seconds_left=-1) + HINTS, "they expired at"),
                (self.heading("elsewhere") + HINTS, "another host or kernel"),
                (good.replace("hints 1", "hints 2") + HINTS, "version 2"),
                (re.sub("expires .*", "expires 2099-02-30T00:00:00Z", good) + HINTS, "is not a time"),
                (re.sub("expires .*", "expires soon", good) + HINTS, "'soon' is not a time"),
                (re.sub("written .*", f"written {stamp(8000)}", good) + HINTS, "in the future"),
                (HINTS, "expected 'sluice-hints' and its value on line 1"),
                (good + HINTS * 99, "more than 256"),
                (good + "shm 4K 32K rendezvous", "bad:5: dropping this hint: '4K' is neither"),
                (good + "shm 64K 32K eager", "must be the larger"),
                (good + "smh 32K 64K eager", "'smh' is not one of"),
                (good + "shm 32K 64K eagre", "'eagre' is not one of"),
                (good + "shm 32K", "expected a lane"),
                (good + "shm 32K inf eager", "bad:5: dropping 'eager'"),
                (good + "tcp 32K 64K read eager", "dropping 'read': only shm")):
            with self.subTest(reason):
                self.write("bad", text)
                self.assertIn(reason, self.run_tool("--check bad", 2))
                subject = self.subject(UCX_HINTS="bad")
                self.assertEqual(DEFAULT, subject.protocols())
                self.assertIn(reason, subject.log())
        self.write("mixed", good + "shm 1 2 eager\n" + HINTS)
        self.assertEqual(HINTED, self.subject(UCX_HINTS="mixed").protocols())
        self.assertIn("absent: cannot read the hints", self.subject(UCX_HINTS="absent").log())

    def test_running_processes_take_hints_unless_their_user_has_chosen(self) -> None:
        self.write("good", self.heading() + HINTS)
        willing, unwilling = self.subject(), self.subject(UCX_HINTS="none")
        self.assertIn("took them", self.answered(f"tune --apply good -p {willing.pid}"))
        self.assertEqual(HINTED, willing.protocols())
        self.assertEqual(3, self.rows(willing, "worker")[0]["hints"])
        eventually(lambda: "refused them" in self.outputs(self.start(f"--apply good -p {unwilling.pid}"), 1)[0])
        self.assertEqual(DEFAULT, unwilling.protocols())

    def test_serving_follows_the_traffic_and_ends_with_its_process(self) -> None:
        self.write("good", self.heading() + HINTS)
        subject = self.subject(UCX_TLS="tcp")
        self.answered(f"tune --apply good -p {subject.pid}")
        subject.do("send 12000")

        def serve() -> "subprocess.Popen[str] | None":
            started = self.start(f"--serve --interval 0.05 --rounds 5 -p {subject.pid} --record kept")
            return started if started.stdout and started.stdout.readline() else None
        tune = eventually(serve)
        assert tune.stdout
        self.assertRegex(tune.stdout.readline(), r"tcp/lo +16K 100% of bytes")
        eventually(lambda: self.rows(subject, "worker")[0]["hints"] <= 1)
        eventually(lambda: subject.do("send 30000") or
                   (self.directory / "kept").exists() and "sent tcp/lo 32K" in (self.directory / "kept").read_text())
        subject.kill()
        self.finish(tune)

    def test_only_a_clear_win_overrides_the_default(self) -> None:
        steady = "step 10\nsent shm 64K 1000000\n" * 50
        for eager, wins in ((["50 50 50 50"] * 5, True), (["95 95 95 95"] * 5, False), (["50 50 50 50"] * 4, False),
                            (["20 20 20 110"] * 5, False), (["20 20 20 20", "101 101 101 101"] * 20, False)):
            with self.subTest(eager):
                self.assertEqual(wins, self.policies(costs("64K", *eager) + steady)["tuned once"] != 1)

    def test_the_recent_past_counts_most(self) -> None:
        record = costs("64K", *["100 100 100 100"] * 5) + costs("1M", *["50 50 50 50"] * 5)
        gains = self.policies(record + "step 10\nsent shm 64K 99999999\n" + "step 10\nsent shm 1M 999\n" * 50)
        self.assertEqual({"defaults", "always eager", "tuned once", "serving, all history", "serving, recent past",
                          "best in hindsight"}, set(gains))
        report = self.run_tool("--simulate --replay record")
        self.assertRegex(report, r"(?s)A recorded workload of 51 steps.*all history .* 1\n.*recent past .* 2\n")

    def test_the_printed_seed_repeats_a_simulation(self) -> None:
        self.policies(costs("64K", *["50 60 70 80", "99 60 70 80"] * 3) + costs("1M", *["200 200 200 200"] * 5))
        (self.directory / "it's kept").symlink_to("record")
        first = self.run_tool('--simulate --replay "it\'s kept"')
        self.assertEqual(first, self.run_tool(first.split("sluice tune ")[-1]))
        self.assertNotEqual(*(self.run_tool(f"--simulate --replay record --seed {n}").splitlines()[2] for n in (1, 2)))

    def test_usage(self) -> None:
        self.check_manual("sluice/tune/sluice-tune.1")
        self.write("record", "sluice-record 1\ncost shm 64K eager 1 1 1 1\n")
        for arguments, message in (
                ("--srve", "--srve"), ("--seed 1", "needs --simulate"), ("--serve -o x", "does not go with"),
                ("--sizes 4K", "over 8K"), ("--lane tcp/eth0", "'tcp/eth0' is not"), ("-o no/where", "cannot write"),
                ("--check absent", "No such file"), ("--simulate --replay record", "record:2: each cost line")):
            self.assertIn(message, self.run_tool(arguments, 2))
        self.assertIn("cannot run on core 1023", self.run_tool("--all --cpus 1023", 1))


if __name__ == "__main__":
    main()
