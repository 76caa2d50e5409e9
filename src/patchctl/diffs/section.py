"""What a diff says, once it has been read."""

from __future__ import annotations

from typing import NamedTuple

LINK_MODE = 0o120000
SWAPPED_MARKS = {"+": "-", "-": "+", " ": " "}


class Hunk(NamedTuple):
    line: int
    """Where it stands in the diff."""
    old_index: int
    new_index: int
    """How many lines of the file come before it, on each side."""
    lines: list[tuple[str, bytes]]
    """Each line's mark, and its text with its line end."""

    @property
    def old(self) -> list[bytes]:
        return [text for mark, text in self.lines if mark != "+"]

    def reversed(self) -> Hunk:
        lines = [(SWAPPED_MARKS[mark], text) for mark, text in self.lines]
        return Hunk(self.line, self.new_index, self.old_index, lines)


class BinaryBlock(NamedTuple):
    is_delta: bool
    size: int
    compressed: bytes


class Section:
    """What happens to one file. A path of None means that the file does not exist on that side."""

    def __init__(self, line: int) -> None:
        self.line = line
        self.commit = 0
        """Sections of one commit all start from the files as they were before it."""
        self.old_path: str | None = None
        self.new_path: str | None = None
        self.names: tuple[str, str] = ("", "")
        """Both names as the headers spell them, prefixes included."""
        self.moves = False
        self.copies = False
        self.may_create = False
        """Whether the headers leave it open that the file is new."""
        self.old_mode: int | None = None
        self.new_mode: int | None = None
        self.old_blob = ""
        self.new_blob = ""
        """git's abbreviated hashes of the two sides."""
        self.hunks: list[Hunk] = []
        self.binary: list[BinaryBlock] = []
        self.own_line_ends = True
        """False if the diff was saved with CRLF, which hides how its lines ended."""

    @property
    def is_link(self) -> bool:
        return LINK_MODE in (self.old_mode, self.new_mode)
