"""Fits hunks to a file: exact context, any offset, no fuzz."""

import io
import re
from codecs import BOM_UTF8 as BOM
from itertools import islice, pairwise
from typing import NamedTuple

from patchctl.diffs.section import USUAL_CONTEXT, Hunk

PLACES_TO_NAME = 4
FEW_CANDIDATES = 16
ALREADY_THERE = "this hunk is in the file already"
UNANCHORED = "it has no context, and the file's lines may have moved; give it some context"


def split_lines(data: bytes) -> list[bytes]:
    """Splits at LF alone, as diff does."""
    return io.BytesIO(data).readlines()


def comparable(lines: list[bytes]) -> list[bytes]:
    """Lines as they are matched: whatever their line ends, and with no BOM."""
    plain = (line[:-2] + b"\n" if line.endswith(b"\r\n") else line for line in lines)
    return [line.removeprefix(BOM) for line in plain]


class Misfit(NamedTuple):
    number: int
    hunk: Hunk
    cause: str
    """Empty if its lines are nowhere in the file."""


class Fit(NamedTuple):
    places: dict[int, int]
    """Where each hunk that fits starts, by its number."""
    misfits: list[Misfit]
    unmoved: bool


class _Change(NamedTuple):
    """An unbroken run of changed lines in a hunk, and the file's lines that it replaces."""

    start: int
    end: int
    number: int
    added: list[bytes]


class Lines:
    def __init__(self, data: bytes) -> None:
        self.raw = split_lines(data)
        self.keys = comparable(self.raw)
        self._indexes: dict[int, dict[int, list[int]]] = {}

    def holds(self, wanted: list[bytes], at: int) -> bool:
        return 0 <= at <= len(self.keys) and self.keys[at : at + len(wanted)] == wanted

    def fit(self, hunks: list[Hunk], *, is_origin: bool = False) -> Fit:
        """`is_origin` says that the hunks were made from this very file."""
        places: dict[int, int] = {}
        causes: dict[int, str] = {}
        unanchored: list[int] = []
        offset = 0
        for number, hunk in enumerate(hunks, 1):
            old = comparable(hunk.old)
            expected = hunk.old_index + offset
            if (not old or not offset) and self.holds(old, expected):
                found = [expected]
            else:
                found = self.find(old)
            if len(found) != 1:
                lines = ", ".join(str(place + 1) for place in found)
                causes[number] = lines and (
                    f"it has moved, and fits at lines {lines}; give it more context"
                )
                continue
            if not is_origin and (doubt := self._doubt(hunk, found[0], expected)):
                causes[number] = doubt
                continue
            places[number] = found[0]
            # A hunk with no old lines has only the hunks around it to say where it goes.
            if found[0] != expected:
                causes.update(dict.fromkeys(unanchored, UNANCHORED))
            if old:
                unanchored.clear()
            elif hunk.old_index:
                unanchored.append(number)
            offset = found[0] - hunk.old_index
        for above, below in pairwise(_changes(hunks, places)):
            if below.start < above.end or below[:2] == above[:2]:
                causes[below.number] = f"hunk {above.number} changes the same lines"
        misfits = [Misfit(number, hunks[number - 1], causes[number]) for number in sorted(causes)]
        unmoved = places == {number: hunk.old_index for number, hunk in enumerate(hunks, 1)}
        return Fit(places, misfits, unmoved)

    def _doubt(self, hunk: Hunk, at: int, expected: int) -> str:
        """Why a hunk must not go at `at`, though its old lines stand there."""
        marks, new = hunk.marks, comparable(hunk.new)
        end = at + len(marks) - marks.count("+")
        if " " in marks:
            # What is added at a hunk's edge leaves its old lines whole, and so does a twin.
            is_added = marks.strip("+").isspace() and marks.strip("+") != marks
            if is_added and self.holds(new, at - marks.index(" ")):
                return ALREADY_THERE
            if at != expected and "+" in marks and self.holds(new, expected):
                return ALREADY_THERE
        appends = marks.rstrip("+").endswith(" " * USUAL_CONTEXT) and marks.endswith("+")
        if end < len(self.keys) and (
            (appends and not hunk.is_trimmed) or (new and not new[-1].endswith(b"\n"))
        ):
            return f"it was made for the end of the file, which now goes on after line {end}"
        if at == end > 0 and not self.keys[end - 1].endswith(b"\n"):
            return f"it adds lines after line {end}, which has no newline"
        return ""

    def find(self, wanted: list[bytes], most: int = PLACES_TO_NAME) -> list[int]:
        """The first places where `wanted` stands.

        It is looked up by its rarest line, or failing that its rarest run of 2, 4, 8... lines.
        """
        if not wanted:
            return []
        width, hashes = 1, list(map(hash, wanted))
        while True:
            index = self._index(width)
            anchor = min(range(len(hashes)), key=lambda n: len(index.get(hashes[n], ())))
            candidates = index.get(hashes[anchor], [])
            if len(candidates) <= FEW_CANDIDATES or 2 * width > len(wanted):
                break
            width, hashes = 2 * width, _widened(hashes, width)
        starts = (position - anchor for position in candidates)
        return list(islice((at for at in starts if self.holds(wanted, at)), most))

    def _index(self, width: int) -> dict[int, list[int]]:
        """Where each run of `width` lines starts, by its hash. Widths are asked for in order."""
        if width not in self._indexes:
            self._hashes: list[int] = (
                _widened(self._hashes, width // 2) if width > 1 else list(map(hash, self.keys))
            )
            index = self._indexes[width] = {}
            for position, value in enumerate(self._hashes):
                index.setdefault(value, []).append(position)
        return self._indexes[width]

    def patched(self, hunks: list[Hunk], fit: Fit, *, verbatim: bool = False) -> bytes:
        """The new contents.

        Added lines end as their neighbours do, unless `verbatim` is set or the hunk's old lines
        match to the byte: a hunk may be meant to change line ends, or a BOM.
        """
        as_given = {
            number: verbatim or self._has_bytes(hunks[number - 1].old, at)
            for number, at in fit.places.items()
        }
        changes = _changes(hunks, fit.places)
        decides_bom = any(change.start == 0 and as_given[change.number] for change in changes)
        bom = BOM if self.raw and self.raw[0].startswith(BOM) and not decides_bom else b""
        raw = [self.raw[0].removeprefix(bom), *self.raw[1:]] if bom else self.raw
        pieces = [bom]
        done = 0
        for start, end, number, added in changes:
            pieces += raw[done:start]
            pieces += added if as_given[number] else self._restyled(added, start)
            done = end
        return b"".join(pieces + raw[done:])

    def _has_bytes(self, old: list[bytes], at: int) -> bool:
        is_telling = bool(old) and (old[0].endswith(b"\n") or old[0].startswith(BOM))
        return is_telling and self.raw[at : at + len(old)] == old

    def _restyled(self, added: list[bytes], at: int) -> list[bytes]:
        neighbours = self.raw[at : at + 1] + self.raw[max(at - 2, 0) : at][::-1]
        model = next((line for line in neighbours if line.endswith(b"\n")), None)
        if model is None:
            return added
        ending = b"\r\n" if model.endswith(b"\r\n") else b"\n"
        restyled = [re.sub(rb"\r?\n", ending, line) for line in added]
        return [line.removeprefix(BOM) for line in restyled] if at == 0 else restyled


def _widened(hashes: list[int], width: int) -> list[int]:
    """From the hashes of runs of `width` lines, those of runs twice as long."""
    return list(map(hash, zip(hashes, hashes[width:], strict=False)))


def _changes(hunks: list[Hunk], places: dict[int, int]) -> list[_Change]:
    changes = []
    for number, place in places.items():
        hunk = hunks[number - 1]
        added_above = 0
        for run in re.finditer("[-+]+", hunk.marks):
            added = [hunk.texts[n] for n in range(*run.span()) if hunk.marks[n] == "+"]
            start = place + run.start() - added_above
            changes.append(_Change(start, start + len(run[0]) - len(added), number, added))
            added_above += len(added)
    return sorted(changes)
