"""Finds the lines that two files share, without difflib's quadratic time on long files."""

from __future__ import annotations

from bisect import bisect_left
from collections import Counter
from difflib import Match, SequenceMatcher
from itertools import pairwise

from patchctl.diffs.section import shared_ending, shared_start

# The most pairs of lines that difflib is given to compare.
SMALL = 250_000


class LineMatcher(SequenceMatcher[bytes]):
    def __init__(self, old: list[bytes], new: list[bytes]) -> None:
        super().__init__(None, old, new)
        self._old, self._new = old, new

    def get_matching_blocks(self) -> list[Match]:
        blocks: list[Match] = []
        for old_at, new_at, size in _shared(self._old, self._new):
            last = blocks[-1] if blocks else None
            if last and (last.a + last.size, last.b + last.size) == (old_at, new_at):
                blocks[-1] = last._replace(size=last.size + size)
            elif size:
                blocks.append(Match(old_at, new_at, size))
        return [*blocks, Match(len(self._old), len(self._new), 0)]


def _shared(old: list[bytes], new: list[bytes], *, splits: int = 3) -> list[Match]:
    """Returns the blocks of lines that `old` and `new` share.

    A differing stretch that is too long for difflib is split at lines that are unique in both
    files. If it is still too long after `splits` rounds, it counts as wholly replaced.
    """
    head = shared_start(old, new)
    tail = shared_ending(old[head:], new[head:])
    old, new = old[head : len(old) - tail], new[head : len(new) - tail]
    middle: list[Match] = []
    if old and new and len(old) * len(new) <= SMALL:
        middle = SequenceMatcher(None, old, new).get_matching_blocks()
    elif old and new and splits:
        # Each piece starts with its anchor line, which the recursive call matches as a common head.
        cuts = [(0, 0), *_anchors(old, new), (len(old), len(new))]
        for (old_at, new_at), (old_end, new_end) in pairwise(cuts):
            found = _shared(old[old_at:old_end], new[new_at:new_end], splits=splits - 1)
            middle += [Match(old_at + a, new_at + b, size) for a, b, size in found if size]
    return [
        Match(0, 0, head),
        *(Match(head + a, head + b, size) for a, b, size in middle),
        Match(head + len(old), head + len(new), tail),
    ]


def _anchors(old: list[bytes], new: list[bytes]) -> list[tuple[int, int]]:
    """Returns the (old, new) positions of the anchor lines, as patience diff chooses them.

    The anchors are the longest series of lines that occur once in each file, in the same order.
    """
    in_old, in_new = Counter(old), Counter(new)
    places = {line: at for at, line in enumerate(new) if in_new[line] == in_old[line] == 1}
    ends: list[int] = []
    ranked = []
    for old_at, line in enumerate(old):
        if line in places:
            rank = bisect_left(ends, places[line])
            ends[rank : rank + 1] = [places[line]]
            ranked.append((rank, old_at, places[line]))
    chain: list[tuple[int, int]] = []
    for rank, old_at, new_at in reversed(ranked):
        if rank == len(ends) - len(chain) - 1:
            chain.append((old_at, new_at))
    return chain[::-1]
