"""Merges three texts by git's rule: changes to the same or to neighbouring lines clash.

Git compares the texts. `git merge-file` is not used, since before git 2.44 it cannot compare them
as `git cherry-pick` does.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from patchctl.authoring.rebase.git import Replacement, changes
from patchctl.diffs.hunks import split_lines

# The first is that of `git cherry-pick`. The second pairs lines otherwise, and may avoid a clash.
_ALGORITHMS = ("histogram", "myers")


class Clash(NamedTuple):
    """Lines of the base that the two sides change in different ways."""

    ours: list[bytes]
    base: list[bytes]
    theirs: list[bytes]
    start: int = 0
    """How many lines of the base come before these."""


Piece = bytes | Clash


def merged(ours: bytes, base: bytes, theirs: bytes) -> list[Piece]:
    """Returns the merged text in pieces, with a `Clash` wherever it has a conflict."""
    if base in (ours, theirs) or ours == theirs:
        return [ours if base == theirs else theirs]
    attempts = []
    for algorithm in _ALGORITHMS:
        sides = (changes(base, side, algorithm) for side in (ours, theirs))
        attempts.append(list(_pieces(split_lines(base), *sides)))
        if not clashes(attempts[-1]):
            return attempts[-1]
    return attempts[0]


def clashes(pieces: list[Piece]) -> list[Clash]:
    return [piece for piece in pieces if isinstance(piece, Clash)]


def _pieces(
    base: list[bytes], ours: list[Replacement], theirs: list[Replacement]
) -> Iterator[Piece]:
    done = 0
    for start, end in _stretches(ours + theirs):
        yield b"".join(base[done:start])
        old = base[start:end]
        our, their = (_changed(base, start, end, side) for side in (ours, theirs))
        if our in (old, their):
            yield b"".join(their)
        elif their == old:
            yield b"".join(our)
        else:
            yield Clash(our, old, their, start)
        done = end
    yield b"".join(base[done:])


def _stretches(both: list[Replacement]) -> list[tuple[int, int]]:
    """Joins the changes that overlap or touch, and returns the ranges of the base that result."""
    stretches: list[tuple[int, int]] = []
    for start, end, _ in sorted(both):
        if stretches and start <= stretches[-1][1]:
            first, last = stretches.pop()
            stretches.append((first, max(last, end)))
        else:
            stretches.append((start, end))
    return stretches


def _changed(base: list[bytes], start: int, end: int, side: list[Replacement]) -> list[bytes]:
    """Returns what one side makes of `base[start:end]`."""
    lines, done = [], start
    for change in side:
        if start <= change.start <= end:
            lines += base[done : change.start] + change.added
            done = change.end
    return lines + base[done:end]
