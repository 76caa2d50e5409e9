"""Rebuilds the file that hunks were made from, by putting their old lines into a release's file."""

from __future__ import annotations

import re
from collections.abc import Callable
from difflib import SequenceMatcher
from typing import NamedTuple

from patchctl.diffs.hunks import ALREADY_THERE, FEW_CANDIDATES, Lines, comparable
from patchctl.diffs.lines import ComparableLines
from patchctl.diffs.section import Hunk, shared_ending, shared_start

# A position is certain only if it matches this many more of the hunk's lines than any other.
CLEAR_LEAD = 2
MOST_PLACES = 32
_DEFINITION = re.compile(rb"(?:async +def|def|class) +(\w+) *[(:]")
Marker = Callable[[list[bytes], list[bytes], list[bytes]], bytes]


class _Place(NamedTuple):
    start: int
    end: int
    is_sure: bool


def rebuilt_base(hunks: list[Hunk], data: bytes, marked: Marker) -> tuple[bytes, bytes]:
    """Returns a merge base rebuilt from `data`, and that base with the hunks applied.

    A hunk whose position is uncertain becomes a conflict, written by `marked`, at its best match.
    """
    lines = Lines(data)
    fit = lines.fit(hunks)
    causes = {misfit.number: misfit.cause for misfit in fit.misfits}
    placed = []
    for number, hunk in enumerate(hunks, 1):
        at = fit.places.get(number)
        if at is None:
            at = _in_step(hunks, number, fit.places, lines)
        if at is not None:
            placed.append((_Place(at, at + len(hunk.old), True), number, hunk))
            continue
        cause, place = causes[number], _likeliest(hunk, lines)
        # An empty cause is a plain mismatch. Any cause but that and ALREADY_THERE puts the
        # position in doubt, as when the hunk fits twice or has no context.
        if cause not in ("", ALREADY_THERE) or lines.is_misplaced(hunk, place.start):
            place = place._replace(is_sure=False)
        placed.append((place, number, _trimmed(hunk, lines.keys[place.start : place.end])))

    base: list[bytes] = []
    ours: list[bytes] = []
    done = 0
    for (start, end, is_sure), _, hunk in sorted(placed):
        old, new = comparable(hunk.old), comparable(hunk.new)
        theirs = lines.keys[max(start, done) : end]
        loses_newline = end < len(lines.keys) and not all(x.endswith(b"\n") for x in old + new)
        if not is_sure or start < done or loses_newline:
            old, new = theirs, [marked(new, old, theirs)]
        above = lines.keys[done:start]
        base += above + old
        ours += above
        # A conflict marker must be at the start of a line.
        if above and not above[-1].endswith(b"\n"):
            ours.append(b"\n")
        ours += new
        done = max(done, end)
    return b"".join(base + lines.keys[done:]), b"".join(ours + lines.keys[done:])


def _trimmed(hunk: Hunk, theirs: list[bytes]) -> Hunk:
    """Drops the outer context that lies beyond `theirs`, but keeps a line on each side.

    In the base, those lines would look added, and git might see them as next to the change.
    """
    texts, marks = comparable(hunk.texts), hunk.marks
    first, last = len(marks) - len(marks.lstrip()), len(marks.rstrip())
    starts = (n for n in range(first) if texts[n:first] == theirs[: first - n])
    ends = (n for n in range(len(marks), last, -1) if texts[last:n] == theirs[last - n :])
    start, end = next(starts, 0), next(ends, len(marks))
    return hunk._replace(marks=marks[start:end], texts=hunk.texts[start:end])


def _in_step(hunks: list[Hunk], number: int, places: dict[int, int], lines: Lines) -> int | None:
    """Chooses among the places of a hunk that fits twice, or returns None.

    The place must be exactly as far from a neighbouring hunk's only place as the diff says.
    """
    hunk = hunks[number - 1]
    fitting = lines.find(comparable(hunk.old), MOST_PLACES)
    expected = {
        places[other] + hunk.old_index - hunks[other - 1].old_index
        for other in (number - 1, number + 1)
        if other in places
    }
    found = [at for at in fitting if at in expected and not lines.is_misplaced(hunk, at)]
    if len(fitting) > 1 and len(found) == 1 and not lines.find(comparable(hunk.new)):
        return found[0]
    return None


def _likeliest(hunk: Hunk, lines: Lines) -> _Place:
    """Returns the range of the file that has the most of the hunk's old lines, in order."""
    old = comparable(hunk.old)
    telling = [(at, line) for at, line in enumerate(old) if line.strip()]
    # The rarest lines say the most about where to look.
    found = [(at, lines.find([line], FEW_CANDIDATES)) for at, line in telling]
    found.sort(key=lambda each: len(each[1]))
    anchors = {each - at: (at, each) for at, places in found for each in places}
    pairings = [_paired(old, lines.keys, *each) for each in list(anchors.values())[:MOST_PLACES]]
    if not pairings:
        at = min(hunk.old_index, len(lines.keys))
        return _Place(at, at, False)
    # A place in the function or class that the heading names wins a tie, and needs no lead over one
    # outside it.
    named = [pairs for pairs in pairings if _is_in_named(hunk, lines.keys[: min(pairs)[1]])]
    best = max(pairings, key=lambda x: (len(x), x in named, min(x)[1] - max(x)[1]))
    rivals = named if best in named else pairings
    rival = max((len(pairs) for pairs in rivals if pairs.isdisjoint(best)), default=0)
    (first, start), (last, end) = min(best), max(best)
    # Blank lines were not paired, so extend the range over the matching lines at both ends.
    start -= shared_ending(old[:first], lines.keys[max(start - first, 0) : start])
    end += shared_start(old[last:], lines.keys[end : end + len(old)])
    return _Place(start, end, 2 * len(best) >= len(telling) and len(best) >= rival + CLEAR_LEAD)


def _is_in_named(hunk: Hunk, above: list[bytes]) -> bool:
    """Whether the last unindented definition in `above` has the name in the hunk's heading."""
    named = _DEFINITION.match(hunk.heading)
    last = next(filter(None, map(_DEFINITION.match, reversed(above))), None)
    return bool(named and last and named[1] == last[1])


def _paired(old: list[bytes], keys: ComparableLines, at: int, place: int) -> set[tuple[int, int]]:
    """Returns a (hunk index, file index) pair for each matching line that is not blank.

    The search takes `old[at]` to match `keys[place]`, and works up and down from there.
    """
    reach = 2 * len(old)
    above = (-1, old[:at][::-1], keys[max(place - reach, 0) : place][::-1])
    below = (1, old[at + 1 :], keys[place + 1 : place + 1 + reach])
    return {(at, place)} | {
        (at + way * (a + n + 1), place + way * (b + n + 1))
        for way, ours, theirs in (above, below)
        for a, b, size in SequenceMatcher(None, ours, theirs).get_matching_blocks()
        for n in range(size)
        if ours[a + n].strip()
    }
