#!/usr/bin/env -S python3 -B
"""ucx_info, searched as scripts search UCX's."""

import re

import support


class Info(support.ToolTest):
    command = [str(support.BUILD / "ucx_info")]

    def field(self, label: str, arguments: str, **environment: str) -> list[str]:
        return re.findall(rf"(?m)^# +{re.escape(label)}: +(.*)$", self.run_tool(arguments, 0, **environment))

    def test_version_system_and_build(self) -> None:
        self.assertEqual(["1.22.0"], self.field("Library version", "-v"))
        self.assertEqual([str((support.BUILD / ".libs/libucp.so.0").resolve())], self.field("Library path", "-v"))
        self.assertRegex(self.field("Processors", "-s")[0], r"^[1-9]")
        self.assertRegex(self.run_tool("-b"), r"#define ENABLE_MT +1\n")

    def test_devices_are_listed_whatever_the_settings(self) -> None:
        self.assertLessEqual({"self", "shm", "tcp"}, set(self.field("Transport", "-d", UCX_TLS="self")))
        self.assertIn("lo", self.field("Device", "-d -t TCP"))
        self.assertEqual(["intra-node"], self.field("Type", "-d -t posix"))

    def test_rdma(self) -> None:
        self.use_test_devices("devices=2")
        self.assertEqual(["test0:1", "test1:1"], self.field("Device", "-d -t rc_verbs"))
        self.assertEqual(["rc_verbs/test0:1"], self.field("lane[0]", "-e -u r -P inter"))

    def test_the_settings_are_those_of_the_reference(self) -> None:
        del self.environment["UCX_NET_DEVICES"]
        reference = re.findall(r"(?m)^\| `(UCX_\w+)` \| (.*?) \| (?:`(.*?)`|none) \| (.*) \|$",
                               (support.SOURCE / "docs/settings.md").read_text())
        shown = re.findall(r"(?m)^# (.*)\n# syntax: (.*)\n(\w+)=(.*)$", self.run_tool("-f"))
        self.assertIn("UCX_TLS", [row[0] for row in reference])
        self.assertEqual(reference, [(name, syntax, value, doc) for doc, syntax, name, value in shown])

    def test_the_settings_read_back(self) -> None:
        changes = {"UCX_TLS": "sm, TCP", "UCX_RNDV_THRESH": "intra:4k,inter:1mb"}
        wanted = self.run_tool("-c", 0, **changes)
        self.assertIn("UCX_RNDV_THRESH=intra:4K,inter:1M\n", wanted)
        self.write("ucx.conf", self.run_tool("-f -C", 0, **changes))
        self.assertEqual((wanted, ""), self.outputs(self.start("-c")))
        self.assertEqual("UCX_TLS=sm,tcp\n", self.run_tool("-F ucx_tls"))

    def test_an_endpoint_takes_the_lane_for_its_peer(self) -> None:
        for options, lane in {"": "self/memory", "-P intra": "shm/memory", "-P inter -n 8": "tcp/lo",
                              "-D shm": "shm/memory", "-D net -u e": "tcp/lo", "-A 127.0.0.1": "shm/memory",
                              "-A 127.0.0.1 -D net": "tcp/lo"}.items():
            with self.subTest(options):
                self.assertEqual([lane], self.field("lane[0]", f"-e {options} -u tarsmwe"))

    def test_an_endpoint_shows_what_the_log_does(self) -> None:
        out, log = self.outputs(self.start("-e -u t -P intra", UCX_RNDV_THRESH="5000", UCX_PROTO_INFO="y"))
        ranges = "0..<one record>..5000..<rendezvous, direct copy>..(inf)"
        self.assertIn(f"tag_send: {ranges}\n", out)
        self.assertIn(f"over shm/memory: messages {ranges}", log)

    def test_the_log_names_a_network_lanes_device(self) -> None:
        self.environment["UCX_PROTO_INFO"] = "y"
        self.assertRegex(self.outputs(self.start("-e -u t -P inter"))[1], r"connected to 127.0.0.1:\d+ by tcp/lo\n")
        self.use_test_devices()
        self.assertRegex(self.outputs(self.start("-e -u t -P inter"))[1], r"connected to .* by rc_verbs/test0:1\n")

    def test_context_worker_and_memory(self) -> None:
        out, errors = self.outputs(self.start("-p -w -m 4K,host -u tr", UCX_TLS="tcp,self"))
        self.assertEqual(["self/memory", "tcp/lo"], re.findall(r"resource \d+ .* flags -- (.*)", out))
        self.assertRegex(out, r"(?s)allocated: 4096 bytes.*# UCP worker '.*address: \d+ bytes")
        self.assertEqual("", errors)

    def test_mistakes_are_explained(self) -> None:
        for arguments, message in {"": "choose what to show", "-Z": "-Z", "-e": "need -u", "-p -u w": "need -u",
                                   "-p -u tx": "'x'", "-v -t tcp": "needs -d", "-T": "lstopo", "-m 1,cuda": "host",
                                   "-P far": "intra", "-m 4x": "not a size", "-v extra": "extra"}.items():
            with self.subTest(arguments):
                self.assertIn(message, self.run_tool(arguments, 2))
        self.assertIn("UCX_TLS", self.run_tool("-c", 1, UCX_TLS="pigeon"))
        self.assertIn("this host has: self/memory", self.run_tool("-d -t pigeon", 1))

    def test_the_manual(self) -> None:
        self.check_manual("info/ucx_info.1")


support.main()
