"""Fits hunks to a file: exact context, any offset, no fuzz."""

from __future__ import annotations

import io
from functools import cached_property
from itertools import groupby, pairwise
from typing import NamedTuple

from patchctl.diffs.section import Hunk

BOM = b"\xef\xbb\xbf"
PLACES_TO_NAME = 4


def split_lines(data: bytes) -> list[bytes]:
    """Splits at LF alone, as diff does."""
    return io.BytesIO(data).readlines()


def comparable(lines: list[bytes]) -> list[bytes]:
    """Lines as they are matched: whatever their line ends, and with no BOM."""
    plain = [line[:-2] + b"\n" if line.endswith(b"\r\n") else line for line in lines]
    return [plain[0].removeprefix(BOM), *plain[1:]] if plain else plain


class Misfit(NamedTuple):
    number: int
    hunk: Hunk
    places: list[int]
    """Empty if the hunk fits nowhere. One place means that it overlaps another hunk."""


class Fit(NamedTuple):
    places: list[int]
    misfits: list[Misfit]
    unmoved: bool
    matched_lines: int


class Lines:
    def __init__(self, data: bytes) -> None:
        self.raw = split_lines(data)
        self.keys = comparable(self.raw)

    def fit(self, hunks: list[Hunk]) -> Fit:
        places, misfits = [], []
        offset = matched_lines = 0
        unmoved = True
        for number, hunk in enumerate(hunks, 1):
            old = comparable(hunk.old)
            at = hunk.old_index + offset
            if not old:
                found = [at] if 0 <= at <= len(self.keys) else []
            elif offset == 0 and self.keys[at : at + len(old)] == old:
                found = [at]
            else:
                found = self.find(old)
            if len(found) == 1:
                offset = found[0] - hunk.old_index
                unmoved = unmoved and offset == 0
                matched_lines += len(old)
                places.append(found[0])
            else:
                misfits.append(Misfit(number, hunk, found))
        return Fit(places, misfits or _overlaps(hunks, places), unmoved, matched_lines)

    def find(self, wanted: list[bytes]) -> list[int]:
        """The first few places where `wanted` stands, in time linear in the file at worst."""
        anchor = min(range(len(wanted)), key=lambda n: len(self.positions.get(wanted[n], ())))
        candidates = self.positions.get(wanted[anchor], [])
        if len(candidates) * len(wanted) <= len(self.keys):
            starts = (position - anchor for position in candidates if position >= anchor)
            return [at for at in starts if self.keys[at : at + len(wanted)] == wanted][
                :PLACES_TO_NAME
            ]
        needle = b"\n" + b"".join(wanted)
        if not needle.endswith(b"\n"):
            return [len(self.keys) - len(wanted)] if self._joined.endswith(needle) else []
        places: list[int] = []
        at = -1
        while len(places) < PLACES_TO_NAME and (at := self._joined.find(needle, at + 1)) >= 0:
            places.append(self._joined.count(b"\n", 0, at))
        return places

    @cached_property
    def positions(self) -> dict[bytes, list[int]]:
        positions: dict[bytes, list[int]] = {}
        for index, key in enumerate(self.keys):
            positions.setdefault(key, []).append(index)
        return positions

    @cached_property
    def _joined(self) -> bytes:
        return b"\n" + b"".join(self.keys)

    def patched(self, hunks: list[Hunk], places: list[int], *, verbatim: bool | None) -> bytes:
        """The new contents.

        Added lines end as their neighbours do, unless `verbatim` says that the diff was made from
        this very file. If that is None, a hunk is verbatim where its old lines match to the byte.
        """
        as_given = [
            bool(old := hunk.old) and self.raw[at : at + len(old)] == old
            if verbatim is None
            else verbatim
            for hunk, at in zip(hunks, places, strict=True)
        ]
        pieces: list[bytes] = []
        done = 0
        keep_bom = False
        for start, end, added, index in _runs(hunks, places):
            pieces += self.raw[done:start]
            pieces += added if as_given[index] else self._restyled(added, start)
            keep_bom = keep_bom or (start == 0 and not as_given[index])
            done = end
        data = b"".join(pieces + self.raw[done:])
        if keep_bom and self.raw and self.raw[0].startswith(BOM):
            return BOM + data.replace(BOM, b"", 1)
        return data

    def _restyled(self, added: list[bytes], at: int) -> list[bytes]:
        neighbours = self.raw[at : at + 1] + self.raw[max(at - 2, 0) : at][::-1]
        model = next((line for line in neighbours if line.endswith(b"\n")), None)
        if model is None:
            return added
        ending = b"\r\n" if model.endswith(b"\r\n") else b"\n"
        return [key[:-1] + ending if key.endswith(b"\n") else key for key in comparable(added)]


def _runs(hunks: list[Hunk], places: list[int]) -> list[tuple[int, int, list[bytes], int]]:
    """Each unbroken change: the lines that it replaces, its new lines, and its hunk's index."""
    runs = []
    for index, (hunk, place) in enumerate(zip(hunks, places, strict=True)):
        at = place
        for is_context, group in groupby(hunk.lines, key=lambda line: line[0] == " "):
            lines = list(group)
            added = [text for mark, text in lines if mark == "+"]
            end = at + len(lines) - len(added)
            if not is_context:
                runs.append((at, end, added, index))
            at = end
    return sorted(runs, key=lambda run: run[:2])


def _overlaps(hunks: list[Hunk], places: list[int]) -> list[Misfit]:
    return [
        Misfit(index + 1, hunks[index], [places[index]])
        for (*before, _, _), (start, end, _, index) in pairwise(_runs(hunks, places))
        if start < before[1] or before == [start, end]
    ]
