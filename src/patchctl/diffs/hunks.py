"""Fits hunks to a file: exact context, any offset, no fuzz."""

import io
import re
from array import array
from bisect import bisect_left
from codecs import BOM_UTF8 as BOM
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import compress, count, islice, pairwise
from typing import NamedTuple, TypeVar

from patchctl.diffs.lines import ComparableLines, comparable_line
from patchctl.diffs.section import USUAL_CONTEXT, Hunk

Key = TypeVar("Key")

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
_DEFINITION = re.compile(rb"\s*(?:async\s+def|def|class)\s+(\w*)")


def split_lines(data: bytes) -> list[bytes]:
    """Splits at LF alone, as diff does."""
    return io.BytesIO(data).readlines()


def comparable(lines: list[bytes]) -> list[bytes]:
    return list(map(comparable_line, lines))


def is_heading(line: bytes) -> bool:
    """Whether an `@@` line may name this line, as the start of what the hunk lies in."""
    return bool(_UNINDENTED.match(line) or _DEFINITION.match(line))


class Misfit(NamedTuple):
    number: int
    hunk: Hunk
    cause: str
    """Why the hunk does not fit. It is empty if the hunk's old lines are not in the file."""


class Fit(NamedTuple):
    places: dict[int, int]
    """Maps the number of each placed hunk to the index of the line where it starts."""
    misfits: list[Misfit]


class _Change(NamedTuple):
    """An unbroken run of changed lines in a hunk, and the file's lines that it replaces."""

    start: int
    end: int
    number: int
    added: list[bytes]


class Lines:
    def __init__(self, data: bytes, hunks: list[Hunk] | None = None) -> None:
        """Given `hunks`, it can search only for their lines, and its indexes stay small."""
        self.keys = ComparableLines(data)
        self._hunks = hunks
        self._indexes: dict[int, dict[int, list[int]]] = {}

    def holds(self, wanted: list[bytes], at: int) -> bool:
        return 0 <= at <= len(self.keys) and self.keys[at : at + len(wanted)] == wanted

    def as_stated(self, hunks: list[Hunk]) -> dict[int, int] | None:
        """Returns each hunk's stated position, or None unless every hunk's old lines are there."""
        if all(self.holds(comparable(hunk.old), hunk.old_index) for hunk in hunks):
            return {number: hunk.old_index for number, hunk in enumerate(hunks, 1)}
        return None

    def fit(self, hunks: list[Hunk], *, by_number: bool = False, is_source: bool = False) -> Fit:
        """Finds the one position at which each hunk applies, or the reason that there is none.

        The hunks' line numbers are trusted if `by_number` or `is_source` is set. `is_source` says
        that git's hash proves that the diff was made from this file.
        """
        stated = None
        if by_number or is_source or not self.keys:
            stated = self.as_stated(hunks)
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
        """Returns where `lines` occur. If there are several, prefer those under `heading`."""
        if not heading:
            return self.find(lines)
        found = self.find(lines, MOST_TWINS)
        if 1 < len(found) < MOST_TWINS:
            return [at for at in found if self._is_under(heading, at)] or found
        return found

    def _only_place(self, hunk: Hunk) -> int | str:
        """Returns the hunk's position, ignoring line numbers, or a string that says why not."""
        old, new, heading = comparable(hunk.old), comparable(hunk.new), hunk.heading
        if not old:
            return NO_CONTEXT
        found = self.places_of(old, heading)
        results = self._places_of_result(hunk, old, new)
        if not found:
            if results and " " in hunk.marks:
                return ALREADY_THERE
            return ""
        if len(found) > 1:
            lines = ", ".join(str(at + 1) for at in found[:PLACES_TO_NAME])
            return f"it fits at lines {lines}; give it more context"
        (at,) = found
        if self._is_under(heading, at):
            results = [each for each in results if self._is_under(heading, each)]
        elif self._is_in_other_function(hunk):
            return _not_under(heading, at)
        # If the hunk's result is elsewhere in the file, the hunk may have been applied there, and
        # the match at `at` may be only similar code.
        if others := [each for each in results if not at <= each <= at + len(old) - len(new)]:
            return f"{ALREADY_THERE}, at line {others[0] + 1}, and also fits at line {at + 1}"
        return at

    def _places_of_result(self, hunk: Hunk, old: list[bytes], new: list[bytes]) -> list[int]:
        """Where the hunk may have been applied already."""
        # If a hunk only removes lines and lacks context on one side, the rest may match by chance.
        is_telling = "+" in hunk.marks or hunk.marks[0] == hunk.marks[-1] == " "
        if not is_telling or new == old:
            return []
        return self.places_of(new, hunk.heading)

    def is_misplaced(self, hunk: Hunk, at: int) -> bool:
        """Whether `at` is outside the function that the hunk's heading names."""
        if self._is_under(hunk.heading, at):
            return False
        return self._is_in_other_function(hunk) or self._is_in_twin(hunk, at)

    def _is_in_twin(self, hunk: Hunk, at: int) -> bool:
        """Whether the hunk changes the body of a function, and `at` is in one of another name."""
        named, first = _DEFINITION.match(hunk.heading), len(hunk.marks) - len(hunk.marks.lstrip())
        if not named or any(map(_DEFINITION.match, hunk.texts[:first])):
            return False
        pairs = zip(hunk.marks, hunk.texts, strict=True)
        changed = next((text for mark, text in pairs if mark != " " and text.strip()), b"")
        if not re.match(rb"\s+[^\s@]", changed) or _DEFINITION.match(changed):
            return False
        # diff names the last unindented line, and git may name the last definition.
        found = [
            _DEFINITION.match(self.keys[lines[above - 1]])
            for lines in (self._unindented, self._definitions)
            if (above := bisect_left(lines, at))
        ]
        # diff cuts a heading short, so the name may be too.
        is_cut = named.end() == len(hunk.heading)
        return not any(
            each and (each[1] == named[1] or (is_cut and each[1].startswith(named[1])))
            for each in found
        )

    def _is_in_other_function(self, hunk: Hunk) -> bool:
        """Whether a hunk that matched outside its heading is in the wrong function.

        It is if the heading names a def or class of this file, unless the hunk's own lines include
        a `def` or `class` line, which identifies the place.
        """
        names_function = _DEFINITION.match(hunk.heading) and self._heading_lines(hunk.heading)
        return bool(names_function) and not any(map(_DEFINITION.match, hunk.old))

    def _is_under(self, heading: bytes, at: int) -> bool:
        """Whether diff would give a hunk at `at` this heading."""
        if not heading:
            return False
        lines = self._heading_lines(heading)
        above = bisect_left(lines, at)
        if not above:
            return False
        start = lines[above - 1]
        # No other possible heading may lie between `start` and `at`. By default, that is any line
        # that starts with a letter. If git named an indented method, it is any def or class.
        others = self._definitions if self.keys[start][:1].isspace() else self._unindented
        return bisect_left(others, start + 1) == bisect_left(others, at)

    @cached_property
    def _definitions(self) -> Sequence[int]:
        return array("Q", compress(count(), map(_DEFINITION.match, self.keys)))

    @cached_property
    def _unindented(self) -> Sequence[int]:
        return array("Q", compress(count(), map(_UNINDENTED.match, self.keys)))

    def _heading_lines(self, heading: bytes) -> list[int]:
        """Returns the lines that start with `heading`, which diff cuts to 40 bytes, git to 80."""
        candidates = self._by_start.get(_heading_key(heading), [])
        return [at for at in candidates if self.keys[at].lstrip().startswith(heading)]

    @cached_property
    def _by_start(self) -> dict[bytes, list[int]]:
        sought = None
        if self._hunks is not None:
            sought = {_heading_key(hunk.heading) for hunk in self._hunks}
        return _positions(map(_heading_key, map(bytes.lstrip, self.keys)), sought)

    def _doubt(self, hunk: Hunk, at: int) -> str:
        """Returns why the hunk must not be applied at `at` although it matches there, or ""."""
        marks, new = hunk.marks, comparable(hunk.new)
        end = at + len(marks) - marks.count("+")
        # A hunk that only adds lines before or after its context still matches once it is applied.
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
        if self._is_in_twin(hunk, at):
            return _not_under(hunk.heading, at)
        return ""

    def find(self, wanted: list[bytes], most: int = PLACES_TO_NAME) -> list[int]:
        """Returns up to `most` positions at which the lines `wanted` occur.

        The search starts from the rarest line of `wanted`. If that line is too common, it uses the
        rarest run of 2, 4, 8... lines.
        """
        if not wanted:
            return []
        width, hashes = 1, _hashed(wanted)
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
        """Maps the hash of each run of `width` lines to the positions where that run starts.

        Each index is built from the previous one, so ask for the widths in order: 1, 2, 4...
        """
        if width not in self._indexes:
            if width == 1:
                self._hashes = _hashed(self.keys)
                sides = (side for hunk in self._hunks or () for side in (hunk.old, hunk.new))
                self._sought = _hashed(comparable_line(line) for side in sides for line in side)
            else:
                self._hashes = _widened(self._hashes, width // 2)
                self._sought = _widened(self._sought, width // 2)
            sought = None if self._hunks is None else set(self._sought)
            self._indexes[width] = _positions(self._hashes, sought)
        return self._indexes[width]

    def patched(
        self, hunks: list[Hunk], places: dict[int, int], *, verbatim: bool = False
    ) -> bytes:
        """Returns the file's contents with the hunks applied at `places`.

        Added lines get the line endings of their neighbours. They are written as given if
        `verbatim` is set or the hunk's old lines match byte for byte, because the hunk may be meant
        to change line endings or a BOM.
        """
        as_given = {
            number: verbatim or self._has_bytes(hunks[number - 1].old, at)
            for number, at in places.items()
        }
        changes = _changes(hunks, places)
        decides_bom = any(change.start == 0 and as_given[change.number] for change in changes)
        # The file's BOM stays at the start, whatever becomes of the first line.
        bom = b""
        if self.keys.data.startswith(BOM) and not decides_bom:
            bom = BOM

        def kept(start: int, end: int) -> memoryview:
            return self.keys.view(start, end)[0 if start else len(bom) :]

        pieces: list[bytes | memoryview] = [bom]
        done = 0
        for start, end, number, added in changes:
            pieces.append(kept(done, start))
            pieces += added if as_given[number] else self._restyled(added, start)
            done = end
        return b"".join([*pieces, kept(done, len(self.keys))])

    def _has_bytes(self, old: list[bytes], at: int) -> bool:
        is_telling = bool(old) and (old[0].endswith(b"\n") or old[0].startswith(BOM))
        return is_telling and self.keys.raw(at, at + len(old)) == old

    def _restyled(self, added: list[bytes], at: int) -> list[bytes]:
        neighbours = self.keys.raw(at, at + 1) + self.keys.raw(max(at - 2, 0), at)[::-1]
        model = next((line for line in neighbours if line.endswith(b"\n")), None)
        if model is None:
            return added
        ending = b"\r\n" if model.endswith(b"\r\n") else b"\n"
        restyled = [re.sub(rb"\r?\n", ending, line) for line in added]
        if at == 0:
            return [line.removeprefix(BOM) for line in restyled]
        return restyled


def _not_under(heading: bytes, at: int) -> str:
    return f"it fits only at line {at + 1}, which is not under `{heading.decode('latin-1')}`"


def _heading_key(line: bytes) -> bytes:
    return line[:HEADING_KEY_BYTES].rstrip()


def _positions(values: Iterable[Key], sought: set[Key] | None) -> dict[Key, list[int]]:
    """Maps each value to where it occurs. Given `sought`, it leaves out all others."""
    index: dict[Key, list[int]] = {}
    for position, value in enumerate(values):
        if sought is None or value in sought:
            index.setdefault(value, []).append(position)
    return index


def _hashed(values: Iterable[object]) -> Sequence[int]:
    return array("q", map(hash, values))


def _widened(hashes: Sequence[int], width: int) -> Sequence[int]:
    """Turns the hashes of runs of `width` lines into the hashes of runs twice as long."""
    return _hashed(zip(hashes, islice(hashes, width, None), strict=False))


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
