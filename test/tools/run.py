#!/usr/bin/env -S python3 -B
"""The sluice command, and sluice run with ordinary programs."""

import os
import select
import signal
import subprocess

import support

INFO = support.BUILD / "ucx_info"
COUNT_INTERRUPTS = """
import signal
wanted = {signal.SIGINT, signal.SIGUSR1}
signal.pthread_sigmask(signal.SIG_BLOCK, wanted)
print(flush=True)
while signal.sigwait(wanted) == signal.SIGINT:
    print("interrupt", flush=True)
"""


def take_terminal(terminal: int) -> None:
    os.setsid()
    os.open(os.ttyname(terminal), os.O_RDWR)


class Command(support.ToolTest):
    command = [str(support.SLUICE)]

    def test_it_lists_its_commands(self) -> None:
        self.assertRegex(self.run_tool("--help"), r"\n  run +Run.*\n  doctor +Try")
        self.assertRegex(self.run_tool("--version"), r"^sluice \(Sluice \d")
        self.assertIn("name a command", self.run_tool("", 2))
        self.assertIn("'walk' is not one of: run, doctor", self.run_tool("walk", 2))


class Run(support.ToolTest):
    command = [str(support.SLUICE), "run"]

    def setUp(self) -> None:
        self.need_preloading()
        super().setUp()

    def start_waiting(self, script: str) -> "subprocess.Popen[str]":
        # In short naps, since Python runs a handler only between calls.
        naps = "[time.sleep(0.05) for _ in range(12000)]"
        process = self.start(f"-q python3 -c 'import signal, sys, time; {script}; print(flush=True); {naps}'")
        assert process.stdout
        process.stdout.readline()
        return process

    def test_it_says_how_far_the_program_went(self) -> None:
        self.assertIn("true never used Sluice", self.outputs(self.start("true"))[1])
        self.assertIn("made no endpoint", self.outputs(self.start(f"{INFO} -p -u t"))[1])
        self.assertEqual("", self.outputs(self.start(f"sh -c '{INFO} -e -u t; true'"))[1])
        self.assertEqual(("", ""), self.outputs(self.start("--quiet true")))
        self.assertEqual([], list(self.directory.iterdir()))

    def test_a_program_built_for_ucx_gets_sluice(self) -> None:
        if not os.path.exists("/usr/bin/ucx_perftest"):
            self.skipTest("UCX is not installed (package ucx-utils)")
        _, errors = self.outputs(self.start("env -u LD_LIBRARY_PATH /usr/bin/ucx_perftest -l -t tag_lat -n 9 -w 1",
                                            UCX_PROTO_INFO="y"))
        self.assertRegex(errors, r"^.* sluice INFO .* over self/memory.*\n$")

    def test_arguments_and_status_are_kept(self) -> None:
        self.assertEqual("[-q][a  b][$HOME][][--]", self.run_tool("-- printf [%s] -q 'a  b' '$HOME' '' --"))
        self.outputs(self.start("sh -c 'exit 42'"), 42)
        self.prepare = lambda: signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        self.outputs(self.start("sh -c 'exit 42'"), 42)

    def test_the_users_variables_are_kept(self) -> None:
        out = self.run_tool("printenv LD_PRELOAD MPIR_CVAR_NOLOCAL OMPI_MCA_pml", LD_PRELOAD="libm.so.6",
                            MPIR_CVAR_NOLOCAL="0")
        self.assertRegex(out, r"^libm.so.6:/\S*/libucp.so.0\S*\n0\nucx\n$")

    def test_a_dry_run_is_a_line_for_a_shell(self) -> None:
        line = self.run_tool("""-n sh -c 'echo "$OMPI_MCA_pml $0"' "it's; *" """)
        self.assertEqual("ucx it's; *\n", subprocess.check_output(line, shell=True, text=True))

    def test_signals_are_passed_on(self) -> None:
        process = self.start_waiting("signal.signal(signal.SIGUSR1, lambda *_: sys.exit(7))")
        process.send_signal(signal.SIGUSR1)
        self.outputs(process, 7)
        for number in signal.SIGTERM, signal.SIGKILL:
            process = self.start_waiting("pass")
            process.send_signal(number)
            self.outputs(process, -number)  # Which waits until the program, too, has closed the pipes.

    def test_an_interrupt_from_the_terminal_arrives_once(self) -> None:
        master, terminal = os.openpty()
        self.prepare = lambda: take_terminal(terminal)
        self.write("count.py", COUNT_INTERRUPTS)
        process = self.start("-q python3 count.py")
        assert process.stdout
        process.stdout.readline()
        # Stopped, sluice could pass a copy on only after the program has taken the first.
        process.send_signal(signal.SIGSTOP)
        os.waitpid(process.pid, os.WUNTRACED)
        os.write(master, b"\x03")
        self.assertTrue(select.select([process.stdout], [], [], support.PATIENCE)[0])
        self.assertEqual("interrupt\n", process.stdout.readline())
        os.kill(process.pid, signal.SIGUSR1)
        os.kill(process.pid, signal.SIGCONT)
        self.assertEqual("", self.finish(process))

    def test_mistakes_are_explained(self) -> None:
        self.assertIn("name a command to run", self.run_tool("-q", 2))
        self.assertIn("--fast", self.run_tool("--fast true", 2))
        self.assertEqual("sluice: cannot run absent: No such file or directory\n", self.run_tool("absent", 127))
        self.assertIn("Permission denied", self.run_tool("/dev/null", 126))
        self.check_manual("sluice/sluice-run.1")


support.main()
