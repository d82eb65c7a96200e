"""Reads the binary interface out of a tree of UCP headers.

The compiler does the parsing: a probe that mentions every function and constant is built with debug information,
which then gives each size, offset, value and signature. Nothing is listed by hand.
"""

import os
import re
import shlex
import subprocess
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[2] / "src"
CC = shlex.split(os.environ.get("CC", "cc"))
INCLUDE = "#include <ucp/api/ucp.h>\n"
RECORDS = ("structure_type", "union_type")


def output(*command, source=None):
    env = {**os.environ, "LC_ALL": "C"}
    return subprocess.run(command, input=source, env=env, stdout=subprocess.PIPE, text=True, check=True).stdout


def public_headers():
    """The headers that `make install` installs, as a program names them."""
    return re.findall(r"src/(\S+\.h)\b", (SOURCE / "ucp/api/Makefile.mk").read_text())


def preprocess(include_dir, flag):
    return output(*CC, f"-I{include_dir}", "-E", flag, "-xc", "-", source=INCLUDE)


def functions(include_dir):
    """The functions that the headers expect a library to define."""
    text = preprocess(include_dir, "-P")
    named = re.findall(r"\b(uc[ps]_\w+)\s*\((?!\s*\*)", text)
    return set(named) - set(re.findall(r"\bstatic\b[^;{(]*\b(\w+)\s*\(", text))


def numeric_macros(include_dir):
    text = preprocess(include_dir, "-dM")
    return re.findall(r"^#define (UC[PS]_\w+) +(?!__attribute__|inline|static|\{)\S", text, re.MULTILINE)


@dataclass
class Entry:
    """One entry of debug information."""

    tag: str
    attrs: dict = field(default_factory=dict)
    children: list = field(default_factory=list)
    type: "Entry | None" = None
    name: str = ""

    def number(self, attr):
        return int(self.attrs.get(attr, "0"), 0)


def debug_entries(include_dir, source):
    with tempfile.TemporaryDirectory() as scratch:
        probe = f"{scratch}/probe.o"
        flags = ["-gdwarf-4", "-fno-eliminate-unused-debug-types", "-w", "-c", "-xc"]
        output(*CC, f"-I{include_dir}", *flags, "-", "-o", probe, source=source)
        dump = output("readelf", "--debug-dump=info", probe)
    entries, parents = {}, []
    for line in dump.splitlines():
        if match := re.match(r"\s*<(\d+)><(\w+)>:.*\(DW_TAG_(\w+)\)", line):
            entry = entries[int(match[2], 16)] = Entry(match[3])
            parents[int(match[1]):] = [entry]
            if len(parents) > 1:
                parents[-2].children.append(entry)
        elif match := re.match(r"\s*<\w+>\s+DW_AT_(\w+)\s*: (?:\(.*\): )?(\S.*?)\s*$", line):
            parents[-1].attrs[match[1]] = match[2]
    for entry in entries.values():
        entry.name = entry.attrs.get("name", "")
        if "type" in entry.attrs:
            entry.type = entries[int(entry.attrs["type"].strip("<>"), 16)]
    # `typedef struct {...} name` is known by that name.
    for entry in entries.values():
        if entry.tag == "typedef" and entry.type and entry.type.tag in (*RECORDS, "enumeration_type"):
            entry.type.name = entry.type.name or entry.name
    return entries.values()


def spell(entry, top_level=False):
    """A type with its typedefs resolved. A parameter's own const is no part of a signature."""
    if entry is None:
        return "void"
    if entry.tag == "typedef" or (entry.tag == "const_type" and top_level):
        return spell(entry.type, top_level)
    if entry.tag == "const_type":
        return f"{spell(entry.type)} const"
    if entry.tag == "pointer_type":
        return f"{spell(entry.type)}*"
    if entry.tag == "array_type":
        bounds = entry.children[0]
        return f"{spell(entry.type)}[{bounds.number('count') or bounds.number('upper_bound') + 1}]"
    if entry.tag == "subroutine_type":
        return f"{spell(entry.type)}({', '.join(spell(child.type, True) for child in entry.children)})"
    return entry.name or entry.tag


def members(record, prefix="", base=0):
    """The name, offset and type of each field, looking inside unnamed structures and unions."""
    for member in record.children:
        if member.tag != "member":
            continue
        offset = base + member.number("data_member_location")
        if member.type.tag in RECORDS and not member.type.name:
            yield from members(member.type, f"{prefix}{member.name}.", offset)
        else:
            yield prefix + member.name, (offset, spell(member.type))


def read(include_dir):
    """Maps (kind, name) to a dictionary of what is known about it."""
    source = INCLUDE
    source += "".join(f"__typeof__({name})* function_{name};\n" for name in functions(include_dir))
    source += "".join(f"enum {{ macro_{name} = (long)({name}) }};\n" for name in numeric_macros(include_dir))
    facts = {}
    for entry in debug_entries(include_dir, source):
        is_ours = entry.name.lower().startswith(("ucp_", "ucs_"))
        if entry.tag == "variable" and entry.name.startswith("function_"):
            facts["function", entry.name.removeprefix("function_")] = {"signature": spell(entry.type.type)}
        elif entry.tag == "enumerator" and (is_ours or entry.name.startswith("macro_")):
            facts["constant", entry.name.removeprefix("macro_")] = {"value": entry.number("const_value")}
        elif is_ours and entry.tag == "typedef":
            facts["typedef", entry.name] = {"type": spell(entry.type)}
        elif is_ours and entry.tag == "enumeration_type":
            values = {child.name: "present" for child in entry.children}
            facts["enum", entry.name] = {"sizeof": entry.number("byte_size"), **values}
        elif is_ours and entry.tag in RECORDS and "byte_size" in entry.attrs:
            facts["struct", entry.name] = {"sizeof": entry.number("byte_size"), **dict(members(entry))}
    return facts


def version(facts):
    return tuple(facts["constant", f"UCP_API_{part}"]["value"] for part in ("MAJOR", "MINOR"))


def without_additions(kind, ours, theirs):
    """What is left of one of our types once the things that a later version may add are taken away."""
    added = ours.keys() - theirs.keys()
    if kind == "struct":
        last = max(value[0] for key, value in theirs.items() if key != "sizeof")
        added = {key for key in added if ours[key][0] > last}
    kept = {key: value for key, value in ours.items() if key not in added}
    return {**kept, "sizeof": theirs["sizeof"]} if kind == "struct" and added else kept


def differences(ours, theirs):
    """One line for each way in which a program built on `theirs` could be let down by `ours`."""
    older = version(theirs) < version(ours)
    moved = {"UCP_API_MINOR", "UCP_API_VERSION", "UCS_MEMORY_TYPE_LAST", "UCS_MEMORY_TYPE_UNKNOWN"} if older else set()
    for kind, name in sorted(ours.keys() | theirs.keys()):
        mine, other = ours.get((kind, name)), theirs.get((kind, name))
        if mine is None:
            # Of UCS we declare only what UCP programs use; a type that UCP refers to cannot be left out unnoticed.
            if name.lower().startswith("ucp_"):
                yield f"{kind} {name}: missing"
        elif other is None:
            if not older:
                yield f"{kind} {name}: not in UCX"
        elif name not in moved:
            mine = without_additions(kind, mine, other) if older else mine
            for key in sorted(mine.keys() | other.keys()):
                if mine.get(key) != other.get(key):
                    yield f"{kind} {name}: {key} is {mine.get(key)}, but {other.get(key)} in UCX"
