"""Rebuilds the file that hunks were made from, by putting their old lines into a release's file."""

from __future__ import annotations

from collections.abc import Callable
from difflib import SequenceMatcher
from typing import NamedTuple

from patchctl.diffs.hunks import ALREADY_THERE, FEW_CANDIDATES, Lines, comparable
from patchctl.diffs.section import Hunk

# How many more of a hunk's lines its place must have than any other place.
CLEAR_LEAD = 2
MOST_PLACES = 32
Marker = Callable[[list[bytes], list[bytes], list[bytes]], bytes]


class _Place(NamedTuple):
    start: int
    end: int
    is_sure: bool


def rebuilt(hunks: list[Hunk], data: bytes, marked: Marker) -> tuple[bytes, bytes]:
    """The base, and the base with the hunks made. A hunk with no sure place is `marked` there."""
    lines = Lines(data)
    fit = lines.fit(hunks)
    causes = {misfit.number: misfit.cause for misfit in fit.misfits}
    placed = []
    for number, hunk in enumerate(hunks, 1):
        cause = causes.get(number)
        if cause is None:
            place = _Place(fit.places[number], fit.places[number] + len(hunk.old), True)
        else:
            place = _likeliest(hunk, lines)
            # Any other cause means a twin, or no context.
            is_doubted = cause not in ("", ALREADY_THERE) or lines.is_misplaced(hunk, place.start)
            place = place._replace(is_sure=place.is_sure and not is_doubted)
        placed.append((place, number, hunk))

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
        # A marker has to start a line.
        gap = [b"\n"] if above and not above[-1].endswith(b"\n") else []
        base += above + old
        ours += above + gap + new
        done = max(done, end)
    return b"".join(base + lines.keys[done:]), b"".join(ours + lines.keys[done:])


def _likeliest(hunk: Hunk, lines: Lines) -> _Place:
    """The stretch that has the most of the hunk's old lines, in their order."""
    old = comparable(hunk.old)
    telling = [(at, line) for at, line in enumerate(old) if line.strip()]
    # The rarest lines say the most about where to look.
    found = sorted(((at, lines.find([line], FEW_CANDIDATES)) for at, line in telling), key=_count)
    starts = dict.fromkeys(each - at for at, places in found for each in places)
    ranked = sorted((_compared(old, lines, at) for at in list(starts)[:MOST_PLACES]), reverse=True)
    if not ranked:
        at = min(hunk.old_index, len(lines.keys))
        return _Place(at, at, False)
    score, _, start, end = ranked[0]
    rival = next((each for each, _, a, b in ranked if b <= start or a >= end), 0)
    return _Place(start, end, 2 * score >= len(telling) and score >= rival + CLEAR_LEAD)


def _count(found: tuple[int, list[int]]) -> int:
    return len(found[1])


def _compared(old: list[bytes], lines: Lines, at: int) -> tuple[int, int, int, int]:
    """How many lines that are not blank match near `at`, how tightly, and from where to where."""
    first = max(at - len(old), 0)
    near = lines.keys[first : at + 2 * len(old)]
    blocks = SequenceMatcher(None, old, near).get_matching_blocks()
    counts = {each: sum(bool(x.strip()) for x in old[each.a :][: each.size]) for each in blocks}
    # Blank lines match anywhere, so they must not stretch the place.
    kept = [each for each in blocks if counts[each]] or blocks
    start, end = first + kept[0].b, first + kept[-1].b + kept[-1].size
    return sum(counts.values()), start - end, start, end
