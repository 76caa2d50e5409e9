"""A file's lines, held as offsets. A list of them would take more memory than the file."""

from __future__ import annotations

import io
from array import array
from codecs import BOM_UTF8 as BOM
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import overload


def comparable_line(line: bytes) -> bytes:
    """The form used for matching: CRLF becomes LF, and a BOM is removed."""
    return line.replace(b"\r\n", b"\n").removeprefix(BOM)


def comparable_text(data: bytes) -> bytes:
    """As `comparable_line`, for every line of a file."""
    return data.replace(b"\r\n", b"\n").replace(b"\n" + BOM, b"\n").removeprefix(BOM)


class ComparableLines(Sequence[bytes]):
    """Each line of a file, as `comparable_line` gives it."""

    def __init__(self, data: bytes) -> None:
        self.data = data
        self._is_plain = b"\r" not in data and BOM not in data
        self._starts = array("Q", accumulate(map(len, io.BytesIO(data)), initial=0))

    def __len__(self) -> int:
        return len(self._starts) - 1

    def __iter__(self) -> Iterator[bytes]:
        if self._is_plain:
            return io.BytesIO(self.data)
        return map(comparable_line, io.BytesIO(self.data))

    @overload
    def __getitem__(self, at: int) -> bytes: ...

    @overload
    def __getitem__(self, at: slice) -> list[bytes]: ...

    def __getitem__(self, at: int | slice) -> bytes | list[bytes]:
        if isinstance(at, slice):
            start, end, _ = at.indices(len(self))
            return list(map(comparable_line, self.raw(start, end)))
        at = range(len(self))[at]
        return comparable_line(bytes(self.view(at, at + 1)))

    def raw(self, start: int, end: int) -> list[bytes]:
        """These lines as the file has them."""
        return io.BytesIO(self.view(start, end)).readlines()

    def view(self, start: int, end: int) -> memoryview:
        """The bytes of these lines, without a copy."""
        first, last = (self._starts[min(at, len(self))] for at in (start, end))
        return memoryview(self.data)[first:last]
