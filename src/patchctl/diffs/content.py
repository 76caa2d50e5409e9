"""Applies one section to one file's bytes, or finds that its change is there already."""

from __future__ import annotations

import hashlib
from functools import cached_property

from patchctl.diffs.hunks import ALREADY_THERE, UNANCHORED, Fit, Lines, Misfit, comparable
from patchctl.diffs.section import USUAL_CONTEXT, Hunk, Section
from patchctl.errors import Conflict, PartlyPresent

MISFITS_TO_EXPLAIN = 3
SHA256_DIGITS = 64


def blob_id(data: bytes, algorithm: str = "sha1") -> str:
    digest = hashlib.new(algorithm, b"blob %d\0" % len(data), usedforsecurity=False)
    digest.update(data)
    return digest.hexdigest()


class Content:
    """One file, held against one section.

    A diff that was edited by hand keeps its hashes, so they only settle what the hunks leave open.
    """

    def __init__(self, section: Section, data: bytes) -> None:
        self.section = section
        self.data = data
        self.is_old = self._is_blob(data, section.old_blob) if section.old_path else not data
        is_new = self._is_blob(data, section.new_blob) if section.new_path else not data
        self.is_new = is_new and not self.is_old

    def unpatched(self) -> bytes | None:
        """What the file was before the section, or None unless it clearly has the change."""
        if self.section.binary:
            return self._binary(1) if self.is_new else None
        if not self._has_change():
            return None
        verbatim = self.is_new and self.section.own_line_ends
        return self._lines.patched(self._reversed, self._backward, verbatim=verbatim)

    @property
    def is_evidence(self) -> bool:
        """Whether a change that can be undone was made. Lines that are gone do not show it."""
        return self.is_new or any(
            hunk.marks.strip("-") and comparable(hunk.old) != comparable(hunk.new)
            for hunk in self.section.hunks
        )

    def patched(self, path: str, origin: str, *, explains: bool) -> bytes:
        """The new contents. A conflict that will not be shown need not be explained."""
        section, hunks = self.section, self.section.hunks
        where = f"{origin}:{section.line}"
        if section.binary:
            if not self.is_old:
                raise Conflict(f"{where}: {path} is not the file that the binary patch changes")
            return self._binary(0)
        if self._forward.misfits:
            raise self._conflict(path, origin, MISFITS_TO_EXPLAIN * explains)
        if not hunks:
            return self.data
        if not self._forward.unmoved and self.is_evidence and self._fits_backward():
            raise Conflict(
                f"{where}: {path} holds both the old lines and the new; give the diff more context"
            )
        verbatim = self.is_old and section.own_line_ends
        data = self._lines.patched(hunks, self._forward, verbatim=verbatim)
        must_match = verbatim and section.new_blob and hunks[-1].is_trimmed
        if must_match and not self._is_blob(data, section.new_blob):
            raise Conflict(
                f"{where}: the diff is cut short: its last hunk is incomplete, and {path} does "
                "not come out as the `index` line says\nIf it was edited by hand, delete that line."
            )
        return data

    def _has_change(self) -> bool:
        hunks = self.section.hunks
        if not hunks:
            return True
        if (self.is_old and not self._forward.misfits) or self._backward.misfits:
            return False
        if self.is_new or self.section.old_path is None:
            return True
        if not self._fits_backward():
            return False
        if any(misfit.cause in ("", ALREADY_THERE) for misfit in self._forward.misfits):
            return True
        # The old lines are all still there too, so only the line numbers can tell.
        if not self._backward.unmoved:
            return False
        if not self._forward.unmoved:
            return sum(len(hunk.new) for hunk in hunks) > USUAL_CONTEXT
        # Hunks with no context fit both ways, and so do changes of line ends alone.
        marks = "".join(hunk.marks for hunk in hunks)
        is_longer = " " not in marks and marks.count("+") > marks.count("-")
        return is_longer or self._lines.patched(hunks, self._forward) == self.data

    def _fits_backward(self) -> bool:
        hunks, fit = self.section.hunks, self._backward
        return not fit.misfits and all(
            self._shows(hunks[n - 1], at) for n, at in fit.places.items()
        )

    def _shows(self, hunk: Hunk, at: int) -> bool:
        """Whether the new lines at `at` show that the hunk was made. Its open edges may not."""
        marks, keys = hunk.marks, self._lines.keys
        end = at + len(marks) - marks.count("-")
        removed = comparable(hunk.marked("-"))
        if " " not in marks:
            is_left = bool(removed) and self._lines.holds(removed, end)
            return at == hunk.new_index and not is_left
        above, below = marks.partition(" ")[0], marks.rpartition(" ")[2]
        return not any(
            "-" in edge and beyond and ("+" not in edge or beyond[0] in removed)
            for edge, beyond in ((above, keys[max(at - 1, 0) : at]), (below, keys[end : end + 1]))
        )

    def _conflict(self, path: str, origin: str, shown: int) -> Conflict:
        from patchctl.diffs.explain import explain

        misfits = [
            misfit._replace(cause=ALREADY_THERE) if self._is_there(misfit) else misfit
            for misfit in self._forward.misfits
        ]
        lines = []
        for misfit in misfits[:shown]:
            lines.append(f"{origin}:{misfit.hunk.line}, hunk {misfit.number} of {path}")
            lines += explain(misfit, self._lines)
        if len(misfits) > shown:
            lines.append(f"and {len(misfits) - shown} more hunks of {path}")
        is_partial = any(misfit.cause == ALREADY_THERE for misfit in misfits)
        return (PartlyPresent if is_partial else Conflict)("\n".join(lines))

    def _is_there(self, misfit: Misfit) -> bool:
        at = self._backward.places.get(misfit.number)
        return at is not None and bool(misfit.hunk.new) and self._shows(misfit.hunk, at)

    @cached_property
    def _forward(self) -> Fit:
        hunks = self.section.hunks
        fit = self._lines.fit(hunks, is_origin=self.is_old)
        # With no old line to go by, line numbers hold only in the file that the hash names.
        if self.section.old_blob and not self.is_old and not any(hunk.old for hunk in hunks):
            same_lines = self._is_blob(b"".join(self._lines.keys), self.section.old_blob)
            blind = [Misfit(n, h, UNANCHORED) for n, h in enumerate(hunks, 1) if h.old_index]
            return fit if same_lines or not blind else fit._replace(misfits=blind)
        return fit

    @cached_property
    def _backward(self) -> Fit:
        return self._lines.fit(self._reversed, is_origin=self.is_new)

    @cached_property
    def _reversed(self) -> list[Hunk]:
        return [hunk.reversed() for hunk in self.section.hunks]

    @cached_property
    def _lines(self) -> Lines:
        return Lines(self.data)

    def _binary(self, block: int) -> bytes:
        from patchctl.diffs.binary import apply_block

        blocks = self.section.binary
        return apply_block(blocks[block], self.data) if block < len(blocks) else b""

    @staticmethod
    def _is_blob(data: bytes, blob: str) -> bool:
        algorithm = "sha256" if len(blob) == SHA256_DIGITS else "sha1"
        return bool(blob) and blob_id(data, algorithm).startswith(blob)
