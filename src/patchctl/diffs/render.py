"""Writes changes as a diff that patchctl and `git apply` both read."""

from __future__ import annotations

import os
import re
import stat
from collections.abc import Iterator
from typing import NamedTuple

from patchctl import limits
from patchctl.diffs.binary import write_block
from patchctl.diffs.content import blob_id
from patchctl.diffs.hunks import is_heading, split_lines
from patchctl.diffs.matching import LineMatcher
from patchctl.diffs.section import LINK_MODE, USUAL_CONTEXT
from patchctl.files.node import Node, as_diffed
from patchctl.files.tree import Edits

LARGEST_SHOWN = 16 * limits.MIB
HEADING_BYTES = 80
ABSENT_BLOB = "0" * 40


class _Side(NamedTuple):
    """A file or link as a diff shows it. The defaults stand for an absent one."""

    data: bytes = b""
    blob: str = ABSENT_BLOB
    label: bytes = b"/dev/null"
    """The name on its `---` or `+++` line."""


def render(edits: Edits) -> bytes:
    pieces: list[bytes] = []
    for path, sides in sorted(edits.items()):
        old, new = map(_unless_folder, sides)
        if old and new and old.is_file != new.is_file:
            pieces += [*_section(path, old, None), *_section(path, None, new)]
        elif as_diffed(old) != as_diffed(new):
            pieces += _section(path, old, new)
    return b"".join(pieces)


def _unless_folder(node: Node | None) -> Node | None:
    if node and node.is_folder:
        return None
    return node


def _section(path: str, old: Node | None, new: Node | None) -> Iterator[bytes]:
    old_name, new_name = (_quoted(side + path.lstrip("/")) for side in ("a/", "b/"))
    old_mode, new_mode = _mode(old), _mode(new)
    yield b"diff --git %s %s\n" % (old_name, new_name)
    kept_mode = b""
    if not old:
        yield b"new file mode %o\n" % new_mode
    elif not new:
        yield b"deleted file mode %o\n" % old_mode
    elif old_mode != new_mode:
        yield b"old mode %o\nnew mode %o\n" % (old_mode, new_mode)
    else:
        kept_mode = b" %o" % old_mode
    if old and new and old.fingerprint == new.fingerprint:
        return
    if any(node and node.size > LARGEST_SHOWN for node in (old, new)):
        yield b"Binary files %s and %s differ\n" % (old_name, new_name)
        return

    before, after = _side(old, old_name), _side(new, new_name)
    yield f"index {before.blob}..{after.blob}".encode() + kept_mode + b"\n"
    if b"\0" in before.data or b"\0" in after.data:
        yield b"GIT binary patch\n" + write_block(after.data) + write_block(before.data)
    elif before.data != after.data:
        yield b"--- %s\n+++ %s\n" % (before.label, after.label)
        yield from _hunks(split_lines(before.data), split_lines(after.data))


def _side(node: Node | None, name: bytes) -> _Side:
    if node is None:
        return _Side()
    if b" " in name:
        name += b"\t"
    data = _contents(node)
    return _Side(data, blob_id(data), name)


def _hunks(old: list[bytes], new: list[bytes]) -> Iterator[bytes]:
    heading, searched = b"", 0
    for group in LineMatcher(old, new).get_grouped_opcodes(USUAL_CONTEXT):
        spans = [(group[0][1], group[-1][2]), (group[0][3], group[-1][4])]
        counts = [(start + (end > start), end - start) for start, end in spans]
        heading = next(filter(is_heading, reversed(old[searched : spans[0][0]])), heading)
        searched = spans[0][0]
        line = b"@@ -%d,%d +%d,%d @@ %s" % (*counts[0], *counts[1], heading.strip()[:HEADING_BYTES])
        yield line.rstrip() + b"\n"
        for tag, old_start, old_end, new_start, new_end in group:
            if tag == "equal":
                yield from _marked(b" ", old[old_start:old_end])
            else:
                yield from _marked(b"-", old[old_start:old_end])
                yield from _marked(b"+", new[new_start:new_end])


def _marked(mark: bytes, lines: list[bytes]) -> Iterator[bytes]:
    for line in lines:
        yield mark + line
        if not line.endswith(b"\n"):
            yield b"\n\\ No newline at end of file\n"


def _contents(node: Node) -> bytes:
    if node.link_target is not None:
        return os.fsencode(node.link_target)
    return b"".join(node.chunks())


def _mode(node: Node | None) -> int:
    if node is None:
        return 0
    if node.is_file:
        return stat.S_IFREG | node.plain_mode
    return LINK_MODE


def _quoted(name: str) -> bytes:
    raw = os.fsencode(name)
    escaped = re.sub(rb'[^ -~]|["\\]', lambda byte: b"\\%03o" % byte[0][0], raw)
    if escaped == raw:
        return raw
    return b'"%s"' % escaped
