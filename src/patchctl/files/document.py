"""A text file that is edited as plain `\\n` text, and keeps its own bytes outside the edits."""

import io
import re
import tokenize
from bisect import bisect_left
from codecs import BOM_UTF8
from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

from patchctl.errors import Conflict

PYTHON_SUFFIXES = (".py", ".pyi")


class Splice(NamedTuple):
    start: int
    end: int
    text: str


def spliced(text: str, splices: Iterable[Splice], start: int = 0, end: int | None = None) -> str:
    """Returns `text[start:end]` with the splices applied. They must lie in it and not overlap."""
    pieces = []
    for splice in sorted(splices, key=lambda splice: (splice.start, splice.end)):
        pieces += [text[start : splice.start], splice.text]
        start = splice.end
    return "".join(pieces) + text[start:end]


class Document:
    def __init__(self, path: str, data: bytes) -> None:
        self.path = path
        try:
            self._encoding = "utf-8-sig" if data.startswith(BOM_UTF8) else "utf-8"
            if path.endswith(PYTHON_SUFFIXES):
                self._encoding = tokenize.detect_encoding(io.BytesIO(data).readline)[0]
            self._raw = data.decode(self._encoding, "surrogateescape")
        except (SyntaxError, UnicodeError, LookupError) as error:
            raise Conflict(f"{path} cannot be read as text: {error}") from error
        self.text = self._raw.replace("\r\n", "\n")
        if path.endswith(PYTHON_SUFFIXES):
            self.text = self.text.replace("\r", "\n")

    @cached_property
    def line_starts(self) -> list[int]:
        return [0, *(found.end() for found in re.finditer("\n", self.text))]

    def line_number(self, offset: int) -> int:
        return bisect_left(self.line_starts, offset + 1)

    def line_start(self, offset: int) -> int:
        return self.text.rfind("\n", 0, offset) + 1

    def line_end(self, offset: int) -> int:
        """Where the next line starts."""
        return self.text.find("\n", offset) + 1 or len(self.text)

    def edited(self, splices: Iterable[Splice]) -> bytes:
        """Returns the spliced file as bytes. New text gets the line ending of the line it joins."""
        crlf = [found.start() - n for n, found in enumerate(re.finditer("\r\n", self._raw))]
        ends_in_crlf = set(crlf)
        last_break = self.text.rfind("\n")

        def in_raw(splice: Splice) -> Splice:
            if not crlf:
                return splice
            line_break = self.text.find("\n", splice.start)
            if line_break < 0:
                line_break = last_break
            ending = "\r\n" if line_break in ends_in_crlf else "\n"
            start, end = (offset + bisect_left(crlf, offset) for offset in splice[:2])
            return Splice(start, end, splice.text.replace("\n", ending))

        try:
            return spliced(self._raw, map(in_raw, splices)).encode(
                self._encoding, "surrogateescape"
            )
        except UnicodeError as error:
            raise Conflict(f"the new text does not fit {self.path}'s encoding: {error}") from error
