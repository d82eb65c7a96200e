#!/usr/bin/env -S python3 -B
"""Runs ucx_perftest, from the current directory, as a user would. Nothing here depends on how fast it is."""

import csv
import os
import re
import shlex
import socket
import subprocess
import tempfile
import unittest
from pathlib import Path

HERE = Path(__file__).resolve().parent
TOOL = Path("ucx_perftest").resolve()
ENVIRONMENT = {**os.environ, "UCX_NET_DEVICES": "lo"}
PATIENCE = 120

COLUMNS = "iterations,50.0_percentile_lat,avg_lat,overall_lat,avg_bw,overall_bw,avg_mr,overall_mr".split(",")
MESSAGES = [f"{kind}_{what}" for kind in ("tag", "tag_sync", "ucp_am", "stream") for what in ("lat", "bw")]
TRANSFERS = ["ucp_put_lat", "ucp_put_bw", "ucp_get"]
ATOMICS = ["ucp_add", "ucp_fadd", "ucp_swap", "ucp_cswap"]


class ToolTest(unittest.TestCase):
    def setUp(self):
        scratch = tempfile.TemporaryDirectory()
        self.addCleanup(scratch.cleanup)
        self.directory = Path(scratch.name)

    def start(self, arguments, **environment):
        process = subprocess.Popen([TOOL, *arguments.split()], cwd=self.directory, env={**ENVIRONMENT, **environment},
                                   stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
        self.addCleanup(process.communicate)
        self.addCleanup(process.kill)
        return process

    def finish(self, process, status=0):
        out, errors = process.communicate(timeout=PATIENCE)
        self.assertEqual(status, process.returncode, out + errors)
        return errors if status else out

    def run_tool(self, arguments, status=0, **environment):
        """Standard output, or the errors if it is meant to fail."""
        return self.finish(self.start(arguments, **environment), status)

    def rows(self, arguments):
        return list(csv.DictReader(self.run_tool(f"{arguments} -f -v").splitlines()))

    def write(self, name, text):
        (self.directory / name).write_bytes(text.encode())

    def verify_all(self, mode, lines):
        self.write("batch", "".join(f"{line.replace(' ', '')} -t {line}\n" for line in lines))
        rows = self.rows(f"{mode} -b batch -n 40 -w 2 --verify")
        self.assertEqual([(line.replace(" ", ""), "40") for line in lines],
                         [(row["batch"], row["iterations"]) for row in rows])


class Tests(ToolTest):
    def test_every_test_in_one_process_and_in_two(self):
        lines = [f"{test} -s {size}" for test in MESSAGES + TRANSFERS for size in (1, "300K")]
        lines += [f"{test} -s {size}" for test in ATOMICS for size in (4, 8)]
        for mode in ("-l", "--local"):
            with self.subTest(mode):
                self.verify_all(mode, lines)

    def test_options(self):
        pieces = "-s 3,0,5000:3,70K -i 80K"
        self.verify_all("--local", [
            "tag_lat -s 0", "tag_bw -C", "tag_lat -C -U", "tag_bw -U -s 100K -O 3", "tag_bw -z -B -m host,host",
            f"tag_bw {pieces} -D iov", f"tag_lat {pieces} -D contig,iov", f"stream_bw {pieces} -D iov,iov -O 4",
            f"ucp_am_bw {pieces} -D iov,iov", "ucp_am_lat -H 24 -s 0", "ucp_am_bw -y -s 100 -H 8",
            "stream_bw -r recv_data -s 20001", "stream_lat -r recv_data", "ucp_put_bw -o", "ucp_fadd -O 8",
            "tag_lat -e", "tag_lat -E sleep", "ucp_am_bw -I -E sleep -s 100K", "ucp_put_lat -E sleep",
            "tag_lat -M multi", "tag_bw -T 2", "ucp_fadd -T 2 -M multi"])

    def test_verification_notices_damage(self):
        shim = self.directory / "corrupt.so"
        subprocess.run([*shlex.split(os.environ.get("CC", "cc")), "-shared", "-fPIC", f"-I{HERE.parents[1]}/src",
                        HERE / "corrupt.c", "-o", shim, "-ldl"], check=True)
        for test in ["tag_lat", "tag_bw", "ucp_am_bw", "ucp_am_bw -s 1M", "stream_bw", "stream_bw -r recv_data",
                     *TRANSFERS, *ATOMICS]:
            with self.subTest(test):
                errors = self.run_tool(f"--local -t {test} -n 4 --verify", 1, LD_PRELOAD=str(shim),
                                       ASAN_OPTIONS="verify_asan_link_order=0")
                self.assertIn("verification failed", errors)


class Output(ToolTest):
    def test_the_figures_agree_with_each_other(self):
        for row in self.rows("-l -t tag_bw -n 50 --sweep 64K:1M:4"):
            self.assertEqual(["size", *COLUMNS], list(row))
            rate = float(row["overall_mr"])
            self.assertAlmostEqual(1e6 / float(row["overall_lat"]), rate, delta=1 + rate / 50)
            self.assertAlmostEqual(float(row["overall_bw"]) * 2**20 / int(row["size"]), rate, delta=1)

    def test_the_table_has_the_columns_of_ucx(self):
        lines = self.run_tool("-l -t tag_lat -n 1200 -N -R 99").splitlines()
        self.assertIn("|    Stage     | # iterations | 99.0%ile | average | overall |  average |  overall |"
                      "  average  |  overall  |", lines)
        self.assertRegex(lines[-1], r"^Final: {17}1,200( +\d+\.\d{3}){3}( +\d+\.\d\d){2}( +[\d,]+){2}$")

    def test_transports_can_be_shown(self):
        self.assertRegex(self.rows("-l -t tag_lat -n 1 -X")[0]["transports"], r"\bself/")

    def test_a_sweep_covers_its_range(self):
        sizes = [row["size"] for row in self.rows("-l -t tag_bw -n 5 --sweep 0:100:4")]
        self.assertEqual(["0", "1", "4", "16", "64"], sizes)

    def test_help_and_the_manual_name_the_same_options_and_tests(self):
        text = self.run_tool("-h")
        manual = (HERE.parents[1] / "src/tools/perftest/ucx_perftest.1").read_text().replace("\\-", "-")
        names = re.findall(r"^  (--?\w+)", text, re.MULTILINE)
        self.assertIn("--verify", names)
        for name in names + MESSAGES + TRANSFERS + ATOMICS:
            self.assertIn(name, text)
            self.assertRegex(manual, rf"(?m)^\.B.* {name}( |$)")


class Input(ToolTest):
    def test_batch_files_combine_and_forgive_their_layout(self):
        self.write("tests", "\ufeff# two tests\r\n\r\n  lat\t-t  tag_lat   # quick\r\n \t\r\nb,w -t tag_bw -n 010")
        self.write("sizes", "  8 -s 8\n\n 64 -s64\n")
        rows = [(row["tests"], row["sizes"], row["iterations"]) for row in self.rows("-l -n 3 -b tests -b sizes")]
        self.assertEqual([("lat", "8", "3"), ("lat", "64", "3"), ("b,w", "8", "10"), ("b,w", "64", "10")], rows)

    def test_a_bad_batch_file_is_explained(self):
        for text, message in {
            "a -t tag_lat\n\nb -t tag_lat -n x\n": "batch:3: -n: 'x'",
            "-t tag_lat\n": "batch:1: a line must start with a name",
            "a -t tag_lat -p 1\n": "batch:1: .* -p",
            "a -t tag_lat\rb -t tag_bw\r": "batch:1: .*line ends",
            "a -s 8\n": "a: choose a test",
            "# nothing\n": "names no test",
        }.items():
            with self.subTest(text):
                self.write("batch", text)
                self.assertRegex(self.run_tool("-l -b batch", 2), message)

    def test_a_bad_option_is_explained(self):
        for arguments, message in {
            "": "choose a test", "-t tag": "not one of: tag_lat", "-t put_bw": "try ucp_put_bw", "--fast": "--fast",
            "-n -1": "-n: '-1'", "-n 0": "-n: '0'", "-n": "-n", "-s 1x": "-s: '1x'", "-s 8,": "-s: ''",
            "-s 9999999G": "not a size", "-p 70000": "-p: '70000'", "-R nan": "-R: 'nan'", "-D zcopy": "contig, iov",
            "-m cuda": "only host", "-x rc": "UCX_TLS", "-a cuda": "accelerator", "-g 127.0.0.1": "DPU",
            "-t ucp_fadd -s 16": "4 or 8", "-t stream_bw -s 0": "at least 1", "-t tag_lat -o": "-o does not apply",
            "-t tag_bw -s 8,64 -i 16": "largest piece", "--sweep 8": "MIN:MAX", "--sweep 8:64 -s 8": "only one",
            "-b missing": "cannot open batch file missing", "-l": "excludes", "-t tag_lat -c 0": "-c 0,1",
        }.items():
            with self.subTest(arguments):
                self.assertIn(message, self.run_tool(f"--local {arguments}", 2))

    def test_what_this_host_cannot_do_is_explained(self):
        for arguments, message in {"-s 1024G": "do not fit", "-H 64M": "longest", "-c 1023": "processor 1023"}.items():
            with self.subTest(arguments):
                self.assertIn(message, self.run_tool(f"-l -t ucp_am_bw {arguments}", 1))
        self.assertEqual("", self.run_tool("-l -t tag_bw -s 1024G -q", 1))


class TwoCommands(ToolTest):
    def start_server(self):
        server = self.start("--bind 127.0.0.1 -p 0")
        return server, int(server.stdout.readline().rpartition(":")[2])

    def test_the_client_chooses_the_test(self):
        server, port = self.start_server()
        self.assertEqual(["20"], [row["iterations"] for row in self.rows(f"127.0.0.1 -p {port} -t tag_bw -s 1K -n 20")])
        self.assertRegex(self.finish(server), r"Message size: 1024 ")

    def test_a_killed_server_ends_the_client(self):
        server, port = self.start_server()
        client = self.start(f"127.0.0.1 -p {port} -t tag_lat -n 1000000000 -w 0")
        next(line for line in client.stdout if line.startswith("[thread 0]"))
        server.kill()
        self.assertRegex(self.finish(client, 1), "went away|cannot (send|receive)")

    def test_a_stranger_is_named_as_one(self):
        server, port = self.start_server()
        with socket.create_connection(("127.0.0.1", port)) as stranger:
            stranger.sendall(b"GET /index.html HTTP/1.0\r\n\r\n")
            self.assertIn("run the same one on both sides", self.finish(server, 1))

    def test_a_port_with_no_server(self):
        with socket.socket() as holder:
            holder.bind(("127.0.0.1", 0))
            port = holder.getsockname()[1]
            self.assertIn("start ucx_perftest there first", self.run_tool(f"127.0.0.1 -p {port} -t tag_lat", 1))
            self.assertIn("-p chooses another", self.run_tool(f"--bind 127.0.0.1 -p {port}", 1))


unittest.main()
