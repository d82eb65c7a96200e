#!/usr/bin/env -S python3 -B
"""sluice doctor, on a sound host and under real restrictions."""

import ctypes
import errno
import json
import platform
import re
import resource
import struct
from pathlib import Path

import support

CALLS = {"x86_64": {"process_vm_readv": 310, "memfd_create": 319},
         "aarch64": {"process_vm_readv": 270, "memfd_create": 279}}[platform.machine()]
REFUSE, KILL, ALLOW = 0x50000 | errno.EPERM, 0x80000000, 0x7fff0000
YAMA = Path("/proc/sys/kernel/yama/ptrace_scope")


def filter_call(call: str, action: int) -> None:
    load_number, jump_if_equal, give = 0x20, 0x15, 0x06
    steps = [(load_number, 0, 0, 0), (jump_if_equal, 0, 1, CALLS[call]), (give, 0, 0, action), (give, 0, 0, ALLOW)]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    no_new_privileges, seccomp, filter_mode = 38, 22, 2
    prctl, word = ctypes.CDLL(None).prctl, ctypes.c_ulong
    assert prctl(no_new_privileges, word(1), word(0), word(0), word(0)) == 0
    assert prctl(seccomp, word(filter_mode), struct.pack("HP", len(steps), ctypes.addressof(code))) == 0
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))


class Doctor(support.ToolTest):
    command = [str(support.SLUICE), "doctor"]

    def examine(self, status: int, **environment: str) -> str:
        """A line for each finding: verdict, subject, finding and remedy."""
        out, _ = self.outputs(self.start("--json", **environment), status)
        return "\n".join(" | ".join(json.loads(line).values()) for line in out.splitlines())

    def test_a_sound_host(self) -> None:
        self.environment["UCX_TLS"] = "self,tcp"
        rows = [line.split()[:2] for line in self.run_tool("").splitlines()]
        self.assertEqual([["ok", "library"], ["ok", "settings"], ["ok", "devices"], ["ok", "self/memory"],
                          ["ok", "tcp/lo"], ["absent", "RDMA"]], rows)

    def test_shared_memory_is_as_this_host_allows(self) -> None:
        # Whatever runs the tests may itself refuse the copy.
        out, _ = self.start("", UCX_TLS="sm").communicate(timeout=support.PATIENCE)
        has_yama = YAMA.exists() and int(YAMA.read_text()) != 0
        is_free = "Seccomp:\t0" in Path("/proc/self/status").read_text() and not has_yama
        self.assertRegex(out, r"(?m)^ok +shm/memory" if is_free else r"(?m)^(ok|degraded) +shm/memory")

    def test_a_refused_copy(self) -> None:
        self.prepare = lambda: filter_call("process_vm_readv", REFUSE)
        out, _ = self.outputs(self.start(""), 3)
        self.assertRegex(out, r"degraded +shm/memory +cannot read from process .*\n +Remedy: .*ptrace_scope")
        self.assertRegex(out, r"\nok +tcp/lo")

    def test_a_filter_that_kills(self) -> None:
        self.prepare = lambda: filter_call("process_vm_readv", KILL)
        self.assertRegex(self.examine(1), r"(?s)failed \| shm/memory .*ok \| tcp/lo")

    def test_no_shared_memory(self) -> None:
        self.prepare = lambda: filter_call("memfd_create", REFUSE)
        self.assertRegex(self.examine(3), r"degraded \| devices \| shared memory is off.* \| Allow memfd_create")

    def test_damage_is_noticed(self) -> None:
        self.use_damaging_library()
        self.assertRegex(self.examine(1), r"failed \| tcp/lo \| a message of 8 bytes arrived damaged")

    def test_mistaken_settings(self) -> None:
        self.assertRegex(self.examine(3, UCX_TSL="tcp"), r"degraded \| settings \| .*did you mean UCX_TLS")
        self.assertRegex(self.examine(3, UCX_NET_DEVICES="absent0"), r"degraded \| devices \| .*names 'absent0'")
        self.assertRegex(self.examine(1, UCX_TLS="pigeon"), r"failed \| settings \| .*unknown transport")
        self.assertRegex(self.examine(1, UCX_TLS="cuda"), r"failed \| devices \| .*allow none")

    def test_a_port_that_is_down_beside_one_that_works(self) -> None:
        self.use_test_devices("devices=1,port=2")
        report = self.examine(3, UCX_TLS="ib")
        self.assertRegex(report, r"degraded \| devices \| test0:1 is not active \| Check the cable")
        self.assertEqual({"rc", "ud"}, set(re.findall(r"(?:ok|degraded) \| (..)_verbs/test0:2", report)))

    def test_no_usable_gid(self) -> None:
        self.use_test_devices("devices=1,roce=1")
        self.assertRegex(self.examine(3, UCX_IB_GID_INDEX="9", UCX_TLS="self,ib"),
                         r"(?s)degraded \| devices \| test0:1 has no GID .*ibv_devinfo.*absent \| RDMA")

    def test_little_locked_memory(self) -> None:
        self.prepare = lambda: resource.setrlimit(resource.RLIMIT_MEMLOCK, (65536, 65536))
        self.use_test_devices()
        self.assertRegex(self.examine(3, UCX_TLS="rc"), r"degraded \| rc_verbs/test0:1 \| .*ulimit -l")
        self.use_test_devices("devices=1,locked_limit=65536")
        self.assertRegex(self.examine(1, UCX_TLS="rc"), r"failed \| rc_verbs/test0:1 \| .* is 64 KiB.*limits.conf")

    def test_a_fabric_that_loses_everything(self) -> None:
        self.use_test_devices("devices=1,loss=1")
        out, _ = self.outputs(self.start("--timeout 1", UCX_TLS="ud", UCX_PEER_TIMEOUT="inf"), 1)
        self.assertIn("no result within 1 s", out)

    def test_the_options(self) -> None:
        self.assertIn("--timeout: '0'", self.run_tool("--timeout 0", 2))
        self.assertIn("elsewhere", self.run_tool("elsewhere", 2))
        self.check_manual("sluice/sluice-doctor.1")


support.main()
