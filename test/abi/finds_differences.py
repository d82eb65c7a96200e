#!/usr/bin/env -S python3 -B
"""The comparison of interfaces notices each kind of break, planted in a copy of our own headers."""

import tempfile
import unittest
from pathlib import Path

import interface

ORIGINAL = interface.read(interface.SOURCE)
NEWER = (f"UCP_API_MINOR {interface.version(ORIGINAL)[1]}", "UCP_API_MINOR 99")
APPENDED = ("} ucp_params_t;", "int extra; } ucp_params_t;")

BREAKS = {
    "constant UCS_ERR_BUSY": ("UCS_ERR_BUSY = -15", "UCS_ERR_BUSY = -35"),
    "constant UCP_VERSION_MINOR_SHIFT": ("MINOR_SHIFT 16", "MINOR_SHIFT 8"),
    "enum ucs_status_t: sizeof": ("} UCS_S_PACKED ucs_status_t", "} ucs_status_t"),
    "struct ucp_params: mt_workers_shared": ("int mt_workers_shared", "unsigned mt_workers_shared"),
    "struct ucp_params: in_padding": ("int mt_workers_shared;", "int mt_workers_shared, in_padding;"),
    "struct ucp_request_param_t: recv_info.length": ("size_t* length;", "int* length;"),
    "function ucp_worker_progress: signature": ("unsigned ucp_worker_progress", "void ucp_worker_progress"),
    "function ucp_worker_fence: missing": ("ucp_worker_fence(ucp", "ucp_worker_wall(ucp"),
    "typedef ucp_send_callback_t": ("(*ucp_send_callback_t)(void*", "(*ucp_send_callback_t)(int, void*"),
}


def differences_after(*edits):
    with tempfile.TemporaryDirectory() as scratch:
        for header in interface.public_headers():
            text = (interface.SOURCE / header).read_text()
            for old, new in edits:
                text = text.replace(old, new)
            copy = Path(scratch, header)
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_text(text)
        return "\n".join(interface.differences(interface.read(scratch), ORIGINAL))


class PlantedDifferences(unittest.TestCase):
    def test_a_break_is_named_even_in_a_later_version(self):
        for report, edit in BREAKS.items():
            with self.subTest(report):
                self.assertIn(report, differences_after(edit, NEWER))

    def test_only_a_later_version_may_append_a_field(self):
        self.assertIn("struct ucp_params: extra", differences_after(APPENDED))
        self.assertEqual("", differences_after(APPENDED, NEWER))


unittest.main()
