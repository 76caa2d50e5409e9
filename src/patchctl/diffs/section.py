"""What a diff says, once it has been read."""

from collections.abc import Iterable, Sequence
from itertools import takewhile
from operator import eq
from typing import NamedTuple

LINK_MODE = 0o120000
SUBMODULE_MODE = 0o160000
USUAL_CONTEXT = 3
_SWAPPED_MARKS = str.maketrans("+-", "-+")


class Hunk(NamedTuple):
    line: int
    """The line number of the hunk's `@@` line in the diff."""
    old_index: int
    new_index: int
    """How many lines come before the hunk, in the old file and in the new file."""
    marks: str
    texts: list[bytes]
    """For each line, `marks` has "+", "-" or a space, and `texts` has the text and line ending."""
    is_trimmed: bool = False
    """Whether the hunk lost its trailing context, or the newline of its last added line."""
    heading: bytes = b""
    """The text after the second `@@`, which usually names the enclosing function."""

    @property
    def old(self) -> list[bytes]:
        return self.marked(" -")

    @property
    def new(self) -> list[bytes]:
        return self.marked(" +")

    def marked(self, wanted: str) -> list[bytes]:
        return [text for mark, text in zip(self.marks, self.texts, strict=True) if mark in wanted]

    def reversed(self) -> "Hunk":
        marks = self.marks.translate(_SWAPPED_MARKS)
        return self._replace(old_index=self.new_index, new_index=self.old_index, marks=marks)


class BinaryBlock(NamedTuple):
    is_delta: bool
    size: int
    compressed: bytes


class Section:
    """What happens to one file. A path of None means that the file does not exist on that side."""

    def __init__(self, line: int) -> None:
        self.line = line
        self.commit = 0
        """The number of the commit. Its sections all start from the files before that commit."""
        self.old_path: str | None = None
        self.new_path: str | None = None
        self.names: tuple[str, str] = ("", "")
        """Both names as the headers spell them, prefixes included."""
        self.moves = False
        self.copies = False
        self.may_create = False
        """Whether the file may be new: one hunk fills it from empty, and there is no old hash."""
        self.old_mode: int | None = None
        self.new_mode: int | None = None
        self.old_blob = ""
        self.new_blob = ""
        """git's abbreviated hashes of the two sides."""
        self.hunks: list[Hunk] = []
        self.binary: list[BinaryBlock] = []
        self.lacks = ""
        """An error message if the diff omits the contents of this change, as for a binary file."""
        self.own_line_ends = True
        """False if the diff was saved with CRLF, which hides how its lines ended."""
        self.may_be_cut = False
        """Whether the diff ends with this section, so that the rest of it could be missing."""

    @property
    def is_link(self) -> bool:
        return LINK_MODE in (self.old_mode, self.new_mode)

    @property
    def in_place(self) -> bool:
        """Whether the section edits one file, even under two names (`m.py.orig`, `m.py`)."""
        return bool(self.old_path and self.new_path) and not self.moves and not self.copies

    @property
    def changes_mode(self) -> bool:
        return self.new_mode not in (None, self.old_mode)

    @property
    def is_executable(self) -> bool:
        """Whether the new mode is executable."""
        return bool((self.new_mode or 0) & 0o100)

    @property
    def is_reversible(self) -> bool:
        return not self.copies and len(self.binary) != 1

    def reversed(self) -> "Section":
        """Returns the section with its old and new sides swapped, as `patch -R` does."""
        turned = Section(self.line)
        vars(turned).update(vars(self))
        turned.old_path, turned.new_path = self.new_path, self.old_path
        turned.names = self.names[::-1]
        turned.old_mode, turned.new_mode = self.new_mode, self.old_mode
        turned.old_blob, turned.new_blob = self.new_blob, self.old_blob
        turned.hunks = [hunk.reversed() for hunk in self.hunks]
        turned.binary = self.binary[::-1]
        turned.may_create = False
        return turned


def shared_start(one: Iterable[object], other: Iterable[object]) -> int:
    """Returns the length of the longest common prefix."""
    return sum(takewhile(bool, map(eq, one, other)))


def shared_ending(one: Sequence[object], other: Sequence[object]) -> int:
    return shared_start(reversed(one), reversed(other))
