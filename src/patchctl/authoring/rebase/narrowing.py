"""Cuts a clash down to the lines that the patch changes, and the release's lines for those.

Git marks every line that differs in the release, which after a reformat may be most of a file.
"""

from __future__ import annotations

import re
from bisect import bisect_left
from collections.abc import Iterator
from itertools import pairwise

from patchctl.authoring.rebase.three_way import Clash, Piece
from patchctl.diffs.matching import LineMatcher

# A few lines of the release that match nothing are shown in a block, however small the change.
FEW_LINES = 6
# The most pairs of lines that are compared word by word.
MOST_PAIRS = 40_000
MOSTLY = 0.5

_Pair = tuple[int, int]


def narrowed(clash: Clash) -> list[Piece]:
    """Returns the release's lines, with a clash at each place that the patch changes.

    Nothing is resolved here, so a poor guess at a place can only put the markers a little off.
    """
    ours, base, theirs, offset = clash
    if not base and (matcher := LineMatcher(theirs, ours)).ratio() > MOSTLY:
        # Both sides add much the same text, so only the differences are in dispute.
        return [
            b"".join(theirs[a:b]) if tag == "equal" else Clash(ours[c:d], [], theirs[a:b], offset)
            for tag, a, b, c, d in matcher.get_opcodes()
        ]
    opcodes = LineMatcher(base, ours).get_opcodes()
    changed = [opcode[1:] for opcode in opcodes if opcode[0] != "equal"]
    if not changed:
        return [clash]
    pairs = [(-1, -1), *_alike(base, theirs), (len(base), len(theirs))]
    pieces: list[Piece] = []
    done = 0
    for start, end, new_start, new_end in changed:
        first, last = _counterpart(pairs, start, end)
        first, last = max(first, done), max(last, done)
        pieces += theirs[done:first]
        sides = ours[new_start:new_end], base[start:end], theirs[first:last]
        pieces.append(Clash(*sides, offset + start))
        done = last
    return [*pieces, *theirs[done:]]


def _counterpart(pairs: list[_Pair], start: int, end: int) -> _Pair:
    """Returns the range of the release's lines that stands for a range of the base's."""
    inner, below = bisect_left(pairs, (start,)), bisect_left(pairs, (end,))
    first, last = pairs[inner - 1][1] + 1, pairs[below][1]
    if inner < below:
        # Lines that match nothing count only on a side where the change has such lines too.
        (top, their_top), (bottom, their_bottom) = pairs[inner], pairs[below - 1]
        first = max(first, their_top - _reach(top - start))
        return first, min(last, their_bottom + 1 + _reach(end - 1 - bottom))
    if last - first <= max(FEW_LINES, _reach(end - start)):
        return first, last
    # Nothing in a long stretch is like these lines, so mark the place and leave the stretch be.
    place = min(first + start - pairs[inner - 1][0] - 1, last)
    return place, place


def _reach(count: int) -> int:
    """How many of the release's lines may stand for `count` lines of the base."""
    return 3 * count


def _alike(base: list[bytes], theirs: list[bytes]) -> Iterator[_Pair]:
    """Yields pairs of lines, in order, that have the same words or mostly so."""
    old, new = ([b" ".join(re.findall(rb"\w+", x)) for x in side] for side in (base, theirs))
    blocks = LineMatcher(old, new).get_matching_blocks()
    # Blank lines and brackets match anywhere, so they say nothing.
    same = [(a + n, b + n) for a, b, size in blocks for n in range(size) if old[a + n]]
    for (above, their_above), (at, their_at) in pairwise([(-1, -1), *same, (len(old), len(new))]):
        for a, b in _similar(old[above + 1 : at], new[their_above + 1 : their_at]):
            yield above + 1 + a, their_above + 1 + b
        if at < len(old):
            yield at, their_at


def _similar(old: list[bytes], new: list[bytes]) -> list[_Pair]:
    """Pairs the two lines that are most alike, then does the same above and below them."""
    if len(old) * len(new) > MOST_PAIRS:
        return []
    ours, theirs = ([set(line.split()) for line in side] for side in (old, new))
    ranked = sorted(
        (-len(one & other) / len(one | other), a, b)
        for a, one in enumerate(ours)
        for b, other in enumerate(theirs)
        if one and 5 * len(one & other) >= 2 * len(one | other)
    )
    pairs: list[_Pair] = []
    for _, a, b in ranked:
        if all((a - x) * (b - y) > 0 for x, y in pairs):
            pairs.append((a, b))
    return sorted(pairs)
