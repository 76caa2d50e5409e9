"""Writes changes as a diff that patchctl and `git apply` both read."""

from __future__ import annotations

import os
import re
import stat
from collections.abc import Iterator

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


def render(edits: Edits) -> bytes:
    pieces: list[bytes] = []
    for path, sides in sorted(edits.items()):
        old, new = (None if node is None or node.is_folder else node for node in sides)
        if old and new and old.is_file != new.is_file:
            pieces += [*_section(path, old, None), *_section(path, None, new)]
        elif as_diffed(old) != as_diffed(new):
            pieces += _section(path, old, new)
    return b"".join(pieces)


def _section(path: str, old: Node | None, new: Node | None) -> Iterator[bytes]:
    old_name, new_name = (_quoted(side + path.lstrip("/")) for side in ("a/", "b/"))
    yield b"diff --git %s %s\n" % (old_name, new_name)
    if old and new and _mode(old) != _mode(new):
        yield b"old mode %o\nnew mode %o\n" % (_mode(old), _mode(new))
    elif new and not old:
        yield b"new file mode %o\n" % _mode(new)
    elif old and not new:
        yield b"deleted file mode %o\n" % _mode(old)
    if old and new and old.fingerprint == new.fingerprint:
        return
    if any(node and node.size > LARGEST_SHOWN for node in (old, new)):
        yield b"Binary files %s and %s differ\n" % (old_name, new_name)
        return

    before, after = _contents(old), _contents(new)
    blobs = (blob_id(before) if old else ABSENT_BLOB, blob_id(after) if new else ABSENT_BLOB)
    mode = b" %o" % _mode(old) if old and new and _mode(old) == _mode(new) else b""
    yield b"index %s%s\n" % ("..".join(blobs).encode(), mode)
    if b"\0" in before or b"\0" in after:
        yield b"GIT binary patch\n" + write_block(after) + write_block(before)
    elif before != after:
        for mark, name, node in ((b"---", old_name, old), (b"+++", new_name, new)):
            end = b"\t" if b" " in name else b""
            yield b"%s %s\n" % (mark, name + end if node else b"/dev/null")
        yield from _hunks(split_lines(before), split_lines(after))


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
            yield from _marked(b" " if tag == "equal" else b"-", old[old_start:old_end])
            if tag != "equal":
                yield from _marked(b"+", new[new_start:new_end])


def _marked(mark: bytes, lines: list[bytes]) -> Iterator[bytes]:
    for line in lines:
        yield mark + line + (b"" if line.endswith(b"\n") else b"\n\\ No newline at end of file\n")


def _contents(node: Node | None) -> bytes:
    if node is None:
        return b""
    return b"".join(node.chunks()) if node.link_target is None else os.fsencode(node.link_target)


def _mode(node: Node) -> int:
    return stat.S_IFREG | node.plain_mode if node.is_file else LINK_MODE


def _quoted(name: str) -> bytes:
    raw = os.fsencode(name)
    escaped = re.sub(rb'[^ -~]|["\\]', lambda byte: b"\\%03o" % byte[0][0], raw)
    return raw if escaped == raw else b'"%s"' % escaped
