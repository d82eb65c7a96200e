#!/usr/bin/env -S python3 -B
"""ucx_perftest on bare transports."""

import json

import support

MOVES = ["am_lat", "am_bw", "put_lat", "put_bw", "get", "get_bw"]
ATOMICS = ["add_lat", "add_mr", "fadd", "swap", "cswap"]
EVERYTHING = [f"{test} -D {layout} -s {size}" for test in MOVES
              for layout, size in (("short", 1), ("bcopy", "70K"), ("zcopy", "300K"))]
EVERYTHING += [f"{test} -s {size}" for test in ATOMICS for size in (4, 8)]
EVERYTHING += ["am_bw -W 3 -H 8 -D shortiov -s 8,16 -A thread_mutex", "am_bw -s 0", "put_bw -s 0", "get -s 0"]


class Transports(support.ToolTest):
    command = [str(support.BUILD / "ucx_perftest")]

    def verify(self, options: str, lines: list[str]) -> dict[str, str]:
        """Returns the way that each went."""
        self.write("batch", "".join(f"{number} -t {line}\n" for number, line in enumerate(lines)))
        rows = [json.loads(row) for row in self.run_tool(f"{options} -b batch -n 12 --verify --json").splitlines()]
        self.assertEqual([12] * len(lines), [row["iterations"] for row in rows])
        return {line: row["transports"] for line, row in zip(lines, rows)}

    def test_self(self) -> None:
        self.assertEqual("self/memory by records", self.verify("-l -x self -d memory", EVERYTHING)["fadd -s 8"])

    def test_shared_memory(self) -> None:
        ways = self.verify("--local -x posix -d memory", EVERYTHING + ["am_bw -T 2"])
        self.assertEqual("shm/memory by records", ways["get -D short -s 1"])
        self.assertEqual({"get": "shm/memory by records"}, self.verify("-l", ["get"]))

    def test_tcp(self) -> None:
        self.assertEqual({"tcp/lo by records"}, set(self.verify("--local -x tcp -d lo", EVERYTHING).values()))

    def test_rc(self) -> None:
        self.use_test_devices()
        for line, way in self.verify("-l -x rc_verbs -d test0:1", EVERYTHING).items():
            is_rdma = line.startswith(("put", "get")) and "-s 0" not in line
            self.assertEqual(f"rc_verbs/test0:1 by {'RDMA' if is_rdma else 'records'}", way, line)

    def test_ud_under_loss(self) -> None:
        self.use_test_devices("devices=1,loss=0.01")
        lines = ["am_lat", "am_bw -s 20K", "put_bw -s 20K", "get -s 20K", "cswap"]
        self.assertEqual({"ud_verbs/test0:1 by records"}, set(self.verify("-l -x ud", lines).values()))

    def test_the_same_options_steer_ucp(self) -> None:
        self.assertEqual({"tag_lat": "tcp/lo"}, self.verify("--local -x tcp -d lo", ["tag_lat"]))

    def test_a_server_keeps_its_own_device(self) -> None:
        server = self.start("--bind 127.0.0.1 -p 0 -d absent0")
        assert server.stdout
        client = self.start(f"127.0.0.1 -p {server.stdout.readline().rpartition(':')[2]} -t am_lat -x tcp -d lo")
        self.assertIn("-d absent0", self.finish(server, 1))
        self.assertIn("went away", self.finish(client, 1))

    def test_what_cannot_be_done_is_explained(self) -> None:
        for arguments, status, message in [
                ("-x pigeon", 2, "unknown transport 'pigeon'"), ("-E sleep", 2, "polling"), ("-A signal", 2, "-A"),
                ("-H 9", 2, "fits in the size"), ("-x self", 1, "self needs -l"), ("-x tcp -d memory", 1, "tcp/lo"),
                ("-x cuda_ipc", 1, "this host has: self/memory")]:
            with self.subTest(arguments):
                self.assertIn(message, self.run_tool(f"--local -t am_lat {arguments}", status))


support.main()
