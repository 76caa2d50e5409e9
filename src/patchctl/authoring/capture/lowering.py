"""Moves edits that were made on top of a stack to a place below some of its patches."""

from __future__ import annotations

import shlex
from collections.abc import Sequence

from patchctl.diffs.hunks import split_lines
from patchctl.diffs.matching import LineMatcher
from patchctl.engine.planning.layer import Layer
from patchctl.errors import StateError
from patchctl.files.node import Node, with_execute_bits
from patchctl.files.tree import Edits


def lowered(edits: Edits, id: str, above: Sequence[Layer]) -> Edits:
    """The same edits, made to the files as they are before the layers `above` the patch `id`."""
    edits = dict(edits)
    for layer in reversed(above):
        for path in sorted(edits.keys() & layer.edits.keys()):
            (under, _), (over, edited) = layer.edits[path], edits[path]
            node = _without_layer(under, over, edited)
            if node is None:
                cause = f"in {path}, they overlap what {layer.patch.id} changes after it"
                raise cannot_lower(id, layer.patch.id, cause)
            edits[path] = (under, node)
    return edits


def cannot_lower(id: str, upper: str, cause: str) -> StateError:
    return StateError(
        f"your edits cannot go into {id}\n{cause}",
        "Nothing was changed, and your edits are still in the files.\n"
        f"To put them into {upper} instead: patchctl new {shlex.quote(upper)} --update",
    )


def _without_layer(under: Node | None, over: Node | None, edited: Node | None) -> Node | None:
    """The edited file less a layer's change from `under` to `over`, or None if the two overlap."""
    if not (under and over and edited and all(each.is_file for each in (under, over, edited))):
        return None
    data = _moved(*(split_lines(each.read()) for each in (under, over, edited)))
    if data is None:
        return None
    mode = under.mode
    if edited.executable != over.executable:
        mode = with_execute_bits(mode, edited.executable)
    return Node.file(data).with_mode(mode)


def _moved(under: list[bytes], over: list[bytes], edited: list[bytes]) -> bytes | None:
    """Makes each change from `over` to `edited` in `under`, among the lines that those share.

    git's merge is no use here, since it takes changes to neighbouring lines for a conflict.
    """
    shared = LineMatcher(under, over).get_matching_blocks()[:-1]
    result = list(under)
    for tag, start, end, new_start, new_end in reversed(LineMatcher(over, edited).get_opcodes()):
        if tag == "equal":
            continue
        shifts = [old - new for old, new, size in shared if new <= start and end <= new + size]
        # A line that is added just where the layer removed some has two places.
        if len(shifts) != 1:
            return None
        result[start + shifts[0] : end + shifts[0]] = edited[new_start:new_end]
    return b"".join(result)
