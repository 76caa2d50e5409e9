"""Applies one section's hunks to one file's bytes, or finds that they are there already."""

from __future__ import annotations

import hashlib

from patchctl.diffs.hunks import Fit, Lines
from patchctl.diffs.section import Section
from patchctl.errors import Conflict, NoTrace, PartlyPresent

MISFITS_TO_EXPLAIN = 3


def blob_id(data: bytes) -> str:
    return hashlib.sha1(b"blob %d\0" % len(data) + data, usedforsecurity=False).hexdigest()


def patched(section: Section, data: bytes, path: str, origin: str) -> bytes | None:
    """The new contents, or None if `data` has the change already."""
    if not section.hunks and not section.binary:
        return data
    blob = blob_id(data) if section.old_blob else None
    is_old = bool(blob and blob.startswith(section.old_blob))
    is_new = bool(blob and blob.startswith(section.new_blob)) and not is_old
    if section.binary:
        if is_new:
            return None
        if section.old_path is not None and not is_old:
            raise Conflict(
                f"{origin}:{section.line}: {path} is not the file that the patch changes"
            )
        from patchctl.diffs.binary import apply_block

        return apply_block(section.binary[0], data)

    file = Lines(data)
    forward = file.fit(section.hunks)
    # A diff edited by hand keeps its hashes, so they only settle what the hunks leave open.
    if forward.misfits or not (is_old or not data):
        backward = file.fit([hunk.reversed() for hunk in section.hunks])
        if not backward.misfits and (is_new or _is_likelier(backward, forward)):
            return None
        if forward.misfits:
            raise _conflict(file, forward, backward, path, origin)
    verbatim = section.own_line_ends and (is_old or not data or None)
    return file.patched(section.hunks, forward.places, verbatim=verbatim)


def unpatched(section: Section, data: bytes) -> bytes | None:
    """What `data` was before the section, or None if the section's change is not in it."""
    if section.binary:
        if not blob_id(data).startswith(section.new_blob) or len(section.binary) < 2:
            return None
        from patchctl.diffs.binary import apply_block

        return apply_block(section.binary[1], data)
    hunks = [hunk.reversed() for hunk in section.hunks]
    file = Lines(data)
    fit = file.fit(hunks)
    return None if fit.misfits else file.patched(hunks, fit.places, verbatim=None)


def _is_likelier(backward: Fit, forward: Fit) -> bool:
    """Whether the change is there already. Both can fit, as when lines are added at the end."""
    if not backward.matched_lines:
        return False
    if forward.misfits:
        return True
    return (backward.unmoved, backward.matched_lines) > (forward.unmoved, forward.matched_lines)


def _conflict(file: Lines, forward: Fit, backward: Fit, path: str, origin: str) -> Conflict:
    from patchctl.diffs.explain import explain

    not_there = {misfit.number for misfit in backward.misfits}
    there = [
        misfit.number
        for misfit in forward.misfits
        if misfit.number not in not_there and misfit.hunk.reversed().old
    ]
    lines = []
    for misfit in forward.misfits[:MISFITS_TO_EXPLAIN]:
        lines.append(f"{origin}:{misfit.hunk.line}, hunk {misfit.number} of {path}")
        is_there = misfit.number in there
        lines += ["this hunk is in the file already"] if is_there else explain(misfit, file)
    if len(forward.misfits) > MISFITS_TO_EXPLAIN:
        lines.append(f"and {len(forward.misfits) - MISFITS_TO_EXPLAIN} more hunks of {path}")
    kind = PartlyPresent if there else Conflict if backward.misfits else NoTrace
    return kind("\n".join(lines))
