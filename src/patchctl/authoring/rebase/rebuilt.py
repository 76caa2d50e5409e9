"""Rebuilds the file that hunks were made from, by putting their old lines into a release's file."""

from __future__ import annotations

from collections.abc import Callable
from difflib import SequenceMatcher
from typing import NamedTuple

from patchctl.diffs.hunks import ALREADY_THERE, FEW_CANDIDATES, Lines, comparable
from patchctl.diffs.lines import ComparableLines
from patchctl.diffs.section import Hunk, shared_ending, shared_start

# A position is certain only if it matches this many more of the hunk's lines than any other.
CLEAR_LEAD = 2
MOST_PLACES = 32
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
        cause = causes.get(number)
        if cause is None:
            place = _Place(fit.places[number], fit.places[number] + len(hunk.old), True)
        else:
            place = _likeliest(hunk, lines)
            # An empty cause is a plain mismatch. Any cause but that and ALREADY_THERE puts the
            # position in doubt, as when the hunk fits twice or has no context.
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
        base += above + old
        ours += above
        # A conflict marker must be at the start of a line.
        if above and not above[-1].endswith(b"\n"):
            ours.append(b"\n")
        ours += new
        done = max(done, end)
    return b"".join(base + lines.keys[done:]), b"".join(ours + lines.keys[done:])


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
    best = max(pairings, key=lambda pairs: (len(pairs), min(pairs)[1] - max(pairs)[1]))
    rival = max((len(pairs) for pairs in pairings if pairs.isdisjoint(best)), default=0)
    (first, start), (last, end) = min(best), max(best)
    # Blank lines were not paired, so extend the range over the matching lines at both ends.
    start -= shared_ending(old[:first], lines.keys[max(start - first, 0) : start])
    end += shared_start(old[last:], lines.keys[end : end + len(old)])
    return _Place(start, end, 2 * len(best) >= len(telling) and len(best) >= rival + CLEAR_LEAD)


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
