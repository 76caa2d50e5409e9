"""Fits hunks to a file: exact context, any offset, no fuzz."""

import io
import re
from bisect import bisect_left
from codecs import BOM_UTF8 as BOM
from functools import cached_property
from itertools import islice, pairwise
from typing import NamedTuple

from patchctl.diffs.section import USUAL_CONTEXT, Hunk

PLACES_TO_NAME = 4
FEW_CANDIDATES = 16
# A hunk that fits in more places than this is ambiguous, whatever its heading.
MOST_TWINS = 200
HEADING_KEY_BYTES = 36
ALREADY_THERE = "this hunk seems to be in the file already"
NO_CONTEXT = (
    "it has no context, and the file is not known to be the one that the diff was made from\n"
    "give it some context, or keep the patch to the one release that it was made from"
)
_UNINDENTED = re.compile(rb"[A-Za-z_$]")
_DEFINITION = re.compile(rb"\s*(async\s+def|def|class)\s")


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

    def as_stated(self, hunks: list[Hunk]) -> dict[int, int] | None:
        """The hunks' own line numbers, if the old lines of every one stand there."""
        if all(self.holds(comparable(hunk.old), hunk.old_index) for hunk in hunks):
            return {number: hunk.old_index for number, hunk in enumerate(hunks, 1)}
        return None

    def fit(self, hunks: list[Hunk], *, by_number: bool = False, is_source: bool = False) -> Fit:
        """Finds each hunk's one place.

        `by_number` lets line numbers choose it. `is_source` says that git's hash names this file.
        """
        stated = self.as_stated(hunks) if by_number or is_source or not self.keys else None
        places: dict[int, int] = {}
        causes: dict[int, str] = {}
        for number, hunk in enumerate(hunks, 1):
            place = stated[number] if stated else self._only_place(hunk)
            if isinstance(place, str):
                causes[number] = place
            elif not (stated and is_source) and (doubt := self._doubt(hunk, place)):
                causes[number] = doubt
            else:
                places[number] = place
        for above, below in pairwise(_changes(hunks, places)):
            if below.start < above.end or below[:2] == above[:2]:
                causes[below.number] = f"hunk {above.number} changes the same lines"
        return Fit(places, [Misfit(n, hunks[n - 1], causes[n]) for n in sorted(causes)])

    def places_of(self, lines: list[bytes], heading: bytes) -> list[int]:
        """Where `lines` stand. The heading of the hunk that they come from settles a tie."""
        found = self.find(lines, MOST_TWINS if heading else PLACES_TO_NAME)
        if 1 < len(found) < MOST_TWINS and heading:
            return [at for at in found if self._is_under(heading, at)] or found
        return found

    def _only_place(self, hunk: Hunk) -> int | str:
        """The place, found without line numbers; or why there is none."""
        old, new, heading = comparable(hunk.old), comparable(hunk.new), hunk.heading
        if not old:
            return NO_CONTEXT
        found = self.places_of(old, heading)
        # Bare context at one side of a removal is too little to look for.
        is_telling = "+" in hunk.marks or hunk.marks[0] == hunk.marks[-1] == " "
        results = self.places_of(new, heading) if is_telling and new != old else []
        if not found:
            return ALREADY_THERE if results and " " in hunk.marks else ""
        if len(found) > 1:
            lines = ", ".join(str(at + 1) for at in found[:PLACES_TO_NAME])
            return f"it fits at lines {lines}; give it more context"
        (at,) = found
        if self._is_under(heading, at):
            results = [each for each in results if self._is_under(heading, each)]
        elif self._is_in_other_function(hunk):
            name = heading.decode("latin-1")
            return f"it fits only at line {at + 1}, which is not under `{name}`"
        # If the hunk's own place has the change already, this one is a twin.
        if others := [each for each in results if not at <= each <= at + len(old) - len(new)]:
            return f"{ALREADY_THERE}, at line {others[0] + 1}, and also fits at line {at + 1}"
        return at

    def is_misplaced(self, hunk: Hunk, at: int) -> bool:
        """Whether `at` is outside the function that the hunk's heading names."""
        return not self._is_under(hunk.heading, at) and self._is_in_other_function(hunk)

    def _is_in_other_function(self, hunk: Hunk) -> bool:
        """For a hunk that is not under its heading. One that shows a `def` says where it goes."""
        names_function = _DEFINITION.match(hunk.heading) and self._heading_lines(hunk.heading)
        return bool(names_function) and not any(map(_DEFINITION.match, hunk.old))

    def _is_under(self, heading: bytes, at: int) -> bool:
        """Whether diff would give a hunk at `at` this heading."""
        lines = self._heading_lines(heading) if heading else []
        above = bisect_left(lines, at)
        if not above:
            return False
        start = lines[above - 1]
        # By default a heading is a line that starts with a letter. git can also name a method.
        others = self._definitions if self.keys[start][:1].isspace() else self._unindented
        return bisect_left(others, start + 1) == bisect_left(others, at)

    @cached_property
    def _definitions(self) -> list[int]:
        return [at for at, line in enumerate(self.keys) if _DEFINITION.match(line)]

    @cached_property
    def _unindented(self) -> list[int]:
        return [at for at, line in enumerate(self.keys) if _UNINDENTED.match(line)]

    def _heading_lines(self, heading: bytes) -> list[int]:
        """diff cuts a heading at 40 bytes, and git at 80."""
        candidates = self._by_start.get(heading[:HEADING_KEY_BYTES].rstrip(), [])
        return [at for at in candidates if self.keys[at].lstrip().startswith(heading)]

    @cached_property
    def _by_start(self) -> dict[bytes, list[int]]:
        index: dict[bytes, list[int]] = {}
        for at, line in enumerate(self.keys):
            index.setdefault(line.lstrip()[:HEADING_KEY_BYTES].rstrip(), []).append(at)
        return index

    def _doubt(self, hunk: Hunk, at: int) -> str:
        """Why a hunk must not go at `at`, though its old lines stand there."""
        marks, new = hunk.marks, comparable(hunk.new)
        end = at + len(marks) - marks.count("+")
        # Lines that are added at a hunk's edge leave its old lines whole.
        adds_at_edge = marks.strip("+").isspace() and marks.strip("+") != marks
        if adds_at_edge and self.holds(new, at - marks.index(" ")):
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

    def patched(
        self, hunks: list[Hunk], places: dict[int, int], *, verbatim: bool = False
    ) -> bytes:
        """The new contents.

        Added lines end as their neighbours do, unless `verbatim` is set or the hunk's old lines
        match to the byte: a hunk may be meant to change line ends, or a BOM.
        """
        as_given = {
            number: verbatim or self._has_bytes(hunks[number - 1].old, at)
            for number, at in places.items()
        }
        changes = _changes(hunks, places)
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
