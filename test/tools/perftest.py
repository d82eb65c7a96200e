#!/usr/bin/env -S python3 -B
"""Runs ucx_perftest, from the current directory, as a user would. Nothing here depends on how fast it is."""

import csv
import json
import os
import re
import socket
import subprocess

import support

COLUMNS = "iterations,50.0_percentile_lat,avg_lat,overall_lat,avg_bw,overall_bw,avg_mr,overall_mr".split(",")
MESSAGES = [f"{kind}_{what}" for kind in ("tag", "tag_sync", "ucp_am", "stream") for what in ("lat", "bw")]
TRANSFERS = ["ucp_put_lat", "ucp_put_bw", "ucp_get"]
ATOMICS = ["ucp_add", "ucp_fadd", "ucp_swap", "ucp_cswap"]


class ToolTest(support.ToolTest):
    command = [str(support.BUILD / "ucx_perftest")]

    def rows(self, arguments: str) -> list[dict[str, str]]:
        return list(csv.DictReader(self.run_tool(f"{arguments} -f -v").splitlines()))

    def verify_all(self, mode: str, lines: list[str]) -> None:
        self.write("batch", "".join(f"{line.replace(' ', '')} -t {line}\n" for line in lines))
        rows = self.rows(f"{mode} -b batch -n 40 -w 2 --verify")
        self.assertEqual([(line.replace(" ", ""), "40") for line in lines],
                         [(row["batch"], row["iterations"]) for row in rows])


class Tests(ToolTest):
    def test_every_test_in_one_process_and_in_two(self) -> None:
        lines = [f"{test} -s {size}" for test in MESSAGES + TRANSFERS for size in (1, "300K")]
        lines += [f"{test} -s {size}" for test in ATOMICS for size in (4, 8)]
        for mode in ("-l", "--local"):
            with self.subTest(mode):
                self.verify_all(mode, lines)

    def test_options(self) -> None:
        pieces = "-s 3,0,5000:3,70K -i 80K"
        self.verify_all("--local", [
            "tag_lat -s 0", "tag_bw -C", "tag_lat -C -U", "tag_bw -U -s 100K -O 3", "tag_bw -z -B -m host,host",
            f"tag_bw {pieces} -D iov", f"tag_lat {pieces} -D contig,iov", f"stream_bw {pieces} -D iov,iov -O 4",
            f"ucp_am_bw {pieces} -D iov,iov", "ucp_am_lat -H 24 -s 0", "ucp_am_bw -y -s 100 -H 8",
            "stream_bw -r recv_data -s 20001", "stream_lat -r recv_data", "ucp_put_bw -o", "ucp_fadd -O 8",
            "tag_lat -e", "tag_lat -E sleep", "ucp_am_bw -I -E sleep -s 100K", "ucp_put_lat -E sleep",
            "tag_lat -M multi", "tag_bw -T 2", "ucp_fadd -T 2 -M multi"])

    def test_verification_notices_damage(self) -> None:
        self.use_damaging_library()
        for test in ["tag_lat", "tag_bw", "ucp_am_bw", "ucp_am_bw -s 1M", "stream_bw", "stream_bw -r recv_data",
                     *TRANSFERS, *ATOMICS]:
            with self.subTest(test):
                errors = self.run_tool(f"--local -t {test} -n 4 --verify", 1)
                self.assertIn("verification failed", errors)


class Output(ToolTest):
    def test_the_figures_agree_with_each_other(self) -> None:
        for row in self.rows("-l -t tag_bw -n 50 --sweep 64K:1M:4"):
            self.assertEqual(["size", *COLUMNS], list(row))
            rate = float(row["overall_mr"])
            self.assertAlmostEqual(1e6 / float(row["overall_lat"]), rate, delta=1 + rate / 50)
            self.assertAlmostEqual(float(row["overall_bw"]) * 2**20 / int(row["size"]), rate, delta=1)

    def test_the_table_has_the_columns_of_ucx(self) -> None:
        lines = self.run_tool("-l -t tag_lat -n 1200 -N -R 99").splitlines()
        self.assertIn("|    Stage     | # iterations | 99.0%ile | average | overall |  average |  overall |"
                      "  average  |  overall  |", lines)
        self.assertRegex(lines[-1], r"^Final: {17}1,200( +\d+\.\d{3}){3}( +\d+\.\d\d){2}( +[\d,]+){2}$")

    def test_transports_can_be_shown(self) -> None:
        self.assertRegex(self.rows("-l -t tag_lat -n 1 -X")[0]["transports"], r"\bself/")

    def test_a_sweep_covers_its_range(self) -> None:
        sizes = [row["size"] for row in self.rows("-l -t tag_bw -n 5 --sweep 0:100:4")]
        self.assertEqual(["0", "1", "4", "16", "64"], sizes)

    def test_help_and_the_manual_name_the_same_options_and_tests(self) -> None:
        self.check_manual("perftest/ucx_perftest.1")

    def test_json_has_every_percentile(self) -> None:
        self.write("batch", '"one" -t tag_lat\n')
        row = json.loads(self.run_tool("-l -b batch -s 1K -n 500 --json"))
        self.assertEqual((['"one"'], "tag_lat", 1024, 500, "self/memory", False),
                         tuple(row[name] for name in "names test size iterations transports verified".split()))
        ranked = [row[f"p{rank}_usec"] for rank in (50, 90, 99, 99.9, 100)]
        self.assertEqual(sorted(ranked), ranked)
        self.assertGreater(ranked[-1], ranked[0])
        self.assertAlmostEqual(1024, row["bytes_per_second"] / row["messages_per_second"])

    def test_further_percentiles_follow_the_columns_of_ucx(self) -> None:
        self.assertEqual([*COLUMNS, "99.99_percentile_lat"], list(self.rows("-l -t tag_lat -n 9 -R 50,99.99")[0]))

    def test_a_name_is_no_formula(self) -> None:
        self.write("batch", "=1+1 -t tag_lat\n")
        self.assertEqual("'=1+1", self.rows("-l -b batch -n 1")[0]["batch"])

    def test_a_terminal_sees_progress(self) -> None:
        master, terminal = os.openpty()
        self.prepare = lambda: os.dup2(terminal, 2)
        self.start("-l -t tag_lat -n 1000000000000 -w 0 -f")
        os.close(terminal)
        seen = b""
        while not re.search(rb"test 1 of 1, timing: 0%, about \d+ s left", seen):
            self.assertLess(len(seen), 200, seen)
            seen += os.read(master, 100)


class Input(ToolTest):
    def test_batch_files_combine_and_forgive_their_layout(self) -> None:
        self.write("tests", "\ufeff# two tests\r\n\r\n  lat\t-t  tag_lat   # quick\r\n \t\r\nb,w -t tag_bw -n 010")
        self.write("sizes", "  8\u00a0-s 8\r\r 64 -s64 -m HOST\rgpu -m cuda\r")
        rows = [(row["tests"], row["sizes"], row["iterations"]) for row in self.rows("-l -n 3 -b tests -b sizes")]
        self.assertEqual([("lat", "8", "3"), ("lat", "64", "3"), ("b,w", "8", "10"), ("b,w", "64", "10")], rows)

    def test_a_line_for_other_hardware_is_skipped_with_a_notice(self) -> None:
        self.write("batch", "gpu -t tag_lat -m cuda,cuda\ncpu -t tag_lat\n")
        out, errors = self.outputs(self.start("-l -b batch -n 1 -f"))
        self.assertRegex(out, r"\+\ncpu +1 .*\n$")
        self.assertIn("skipping batch:1: -m: only host", errors)

    def test_too_many_combinations_are_refused(self) -> None:
        self.write("batch", "a -s 8\n" * 47)
        self.assertIn("limited to 100000", self.run_tool("-l" + " -b batch" * 3, 2))

    def test_a_bad_batch_file_is_explained(self) -> None:
        for text, message in {
            "a -t tag_lat\n\nb -t tag_lat -n x\n": "batch:3: -n: 'x'",
            "-t tag_lat\n": "batch:1: a line must start with a name",
            "a -t tag_lat -p 1\n": "batch:1: .* -p",
            "a -t tag_lat\0": "not plain text",
            "a -s 8\n": "a: choose a test",
            "# nothing\n": "names no test",
        }.items():
            with self.subTest(text):
                self.write("batch", text)
                self.assertRegex(self.run_tool("-l -b batch", 2), message)

    def test_a_bad_option_is_explained(self) -> None:
        for arguments, message in {
            "": "choose a test", "-t tag": "not one of: tag_lat", "-v --json": "only one", "--fast": "--fast",
            "-n -1": "-n: '-1'", "-n 0": "-n: '0'", "-n": "-n", "-s 1x": "-s: '1x'", "-s 8,": "-s: ''",
            "-s 9999999G": "not a size", "-p 70000": "-p: '70000'", "-R nan": "-R: 'nan'", "-D fast": "contig, iov",
            "-m cuda": "only host", "-a cuda": "accelerator", "-g 127.0.0.1": "DPU",
            "-t ucp_fadd -s 16": "4 or 8", "-t stream_bw -s 0": "at least 1", "-t tag_lat -o": "-o does not apply",
            "-t tag_bw -s 8,64 -i 16": "largest piece", "--sweep 8": "MIN:MAX", "--sweep 8:64 -s 8": "only one",
            "-b missing": "cannot read batch file missing", "-l": "excludes", "-t tag_lat -c 0": "-c 0,1",
        }.items():
            with self.subTest(arguments):
                self.assertIn(message, self.run_tool(f"--local {arguments}", 2))

    def test_what_this_host_cannot_do_is_explained(self) -> None:
        for arguments, message in {"-s 1024G": "do not fit", "-H 64M": "longest", "-c 1023": "processor 1023"}.items():
            with self.subTest(arguments):
                self.assertIn(message, self.run_tool(f"-l -t ucp_am_bw {arguments}", 1))
        self.assertEqual("", self.run_tool("-l -t tag_bw -s 1024G -q", 1))


class TwoCommands(ToolTest):
    def start_server(self) -> tuple["subprocess.Popen[str]", int]:
        server = self.start("--bind 127.0.0.1 -p 0")
        assert server.stdout
        return server, int(server.stdout.readline().rpartition(":")[2])

    def test_the_client_chooses_the_test(self) -> None:
        server, port = self.start_server()
        self.assertEqual(["20"], [row["iterations"] for row in self.rows(f"127.0.0.1 -p {port} -t tag_bw -s 1K -n 20")])
        self.assertRegex(self.finish(server), r"Message size: 1024 ")

    def test_a_killed_server_ends_the_client(self) -> None:
        server, port = self.start_server()
        client = self.start(f"127.0.0.1 -p {port} -t tag_lat -n 1000000000 -w 0")
        assert client.stdout
        next(line for line in client.stdout if line.startswith("[thread 0]"))
        server.kill()
        self.assertRegex(self.finish(client, 1), "went away|cannot (send|receive)")

    def test_a_stranger_is_named_as_one(self) -> None:
        server, port = self.start_server()
        with socket.create_connection(("127.0.0.1", port)) as stranger:
            stranger.sendall(b"GET /index.html HTTP/1.0\r\n\r\n")
            self.assertIn("run the same one on both sides", self.finish(server, 1))

    def test_a_port_with_no_server(self) -> None:
        with socket.socket() as holder:
            holder.bind(("127.0.0.1", 0))
            port = holder.getsockname()[1]
            self.assertIn("start ucx_perftest there first", self.run_tool(f"127.0.0.1 -p {port} -t tag_lat", 1))
            self.assertIn("-p chooses another", self.run_tool(f"--bind 127.0.0.1 -p {port}", 1))


support.main()
