"""Reads a diff as people save it, and refuses what could be misread.

unidiff reads each hunk. It is given nothing else, since it guesses at headers and drops lines.
"""

from __future__ import annotations

import re
from itertools import takewhile

from unidiff.errors import UnidiffParseError
from unidiff.patch import PatchSet

from patchctl.diffs import headers
from patchctl.diffs.section import Hunk, Section
from patchctl.errors import Invalid

USUAL_CONTEXT = 3
_PADDING = " \n"
_HUNK_HEADER = re.compile(r"@@ -(\d{1,9})(?:,(\d{1,9}))? \+(\d{1,9})(?:,(\d{1,9}))? @@")
_MAIL_START = re.compile(r"From [0-9a-f]{40,64} |commit [0-9a-f]{40}")
_REFUSALS = [
    (
        re.compile(r"Binary files? .* (differ|has changed)\s*$"),
        "a binary file differs, but the diff lacks its contents; use `git diff --binary`",
    ),
    (
        re.compile(r"Only in .*: "),
        "`Only in` names a file whose contents the diff lacks; use `diff -ruN`",
    ),
    (
        re.compile(r"File .* is a .* while file .* is a |Symbolic links .* differ\s*$"),
        "this change is only described, not given; use `git diff --no-index`",
    ),
    (
        re.compile(r"\*{15}( .*)?\s*$"),
        "this is a context diff; use `diff -u` or `git diff`",
    ),
    (
        re.compile(r"diff --(cc|combined) "),
        "this is the combined diff of a merge; make a diff against one parent",
    ),
]


def parse_diff(data: bytes) -> list[Section]:
    if data.startswith((b"\xff\xfe", b"\xfe\xff")):
        raise Invalid("the diff is saved as UTF-16; save it as UTF-8", line=1)
    # Latin-1 maps every byte to itself.
    text = data.removeprefix(b"\xef\xbb\xbf").decode("latin-1")
    if not text.strip():
        raise Invalid("the diff is empty", line=1)
    if re.match(r"(?i)\s*<(!doctype|html|head|\?xml)", text):
        raise Invalid("this is an HTML page, not a diff; download the raw .diff file", line=1)
    sections = _Reader(text).read()
    if not sections:
        raise Invalid("no unified diff found; make one with `git diff` or `diff -u`", line=1)
    return sections


class _Reader:
    def __init__(self, text: str) -> None:
        first_header = re.search(r"(?m)^(?:diff --git |\+\+\+ ).*", text)
        self.saved_with_crlf = bool(first_header and first_header[0].endswith("\r"))
        if self.saved_with_crlf:
            text = text.replace("\r\n", "\n")
        self.unterminated = not text.endswith("\n")
        self.lines = [line + "\n" for line in text.removesuffix("\n").split("\n")]
        self.at = 0
        self.commit = 0

    def peek(self, ahead: int = 0) -> str:
        return self.lines[self.at + ahead] if self.at + ahead < len(self.lines) else ""

    def refuse(self, cause: str, at: int | None = None) -> Invalid:
        return Invalid(cause, line=min((self.at if at is None else at) + 1, len(self.lines)))

    def at_file_names(self) -> bool:
        return self.peek().startswith("--- ") and self.peek(1).startswith("+++ ")

    def at_git_header(self) -> bool:
        # A commit message may quote such a line; the real one has more headers under it.
        follows = ("index ", "old mode", "new ", "deleted ", "similarity", "dissimilarity", "--- ")
        return self.peek().startswith(headers.GIT_HEADER) and (
            self.peek(1).startswith((*follows, "rename ", "copy ")) or not self.peek(1)
        )

    def at_signature(self, ahead: int = 0) -> bool:
        return self.peek(ahead) in ("-- \n", "--\n") and bool(
            re.match(r"\d+\.\d+|[Gg]it|libgit", self.peek(ahead + 1))
        )

    def read(self) -> list[Section]:
        sections = []
        # Above the first section and in a commit message, a line may start with anything.
        in_prose = True
        while line := self.peek():
            if self.at_git_header() or self.at_file_names():
                sections.append(self.section())
                in_prose = False
                continue
            if _MAIL_START.match(line):
                self.commit += 1
                in_prose = True
            elif self.at_signature() or (self.commit and line == "-- \n"):
                in_prose = True
            else:
                self.refuse_if_lost(line, in_prose)
            self.at += 1
        return sections

    def refuse_if_lost(self, line: str, in_prose: bool) -> None:
        """Refuses a line between sections that stands for a change."""
        if _HUNK_HEADER.match(line):
            raise self.refuse(
                "this hunk follows no file header, or the hunk before it has wrong line counts"
            )
        in_commit_message = in_prose and self.commit
        for pattern, cause in _REFUSALS:
            is_banner = line.startswith("*") and not self.peek(1).startswith("*** ")
            if pattern.match(line) and not in_commit_message and not is_banner:
                raise self.refuse(cause)
        if in_prose:
            return
        if line.startswith(("--- ", "diff ")) and not self.peek(1):
            raise self.refuse("the diff is cut short: it ends in a file header")
        if line.startswith(("+", "-")):
            raise self.refuse(
                f"stray {line[0]!r} line after a hunk; the counts in its @@ line are too small"
            )
        if line.startswith("@"):
            raise self.refuse("this @@ line is damaged or cut short")

    def section(self) -> Section:
        section = Section(self.at + 1)
        section.own_line_ends = not self.saved_with_crlf
        if self.at_git_header():
            section.commit = self.commit + 1
            self.at = headers.read_git_header(section, self.lines, self.at)
            if self.peek().startswith("GIT binary patch"):
                from patchctl.diffs.binary import read_blocks

                section.binary, self.at = read_blocks(self.lines, self.at + 1)
                return section
            if not self.at_own_file_names(section):
                self.require_complete_without_hunks(section)
                return section
        headers.read_file_names(section, self.peek(), self.peek(1))
        self.at += 2
        while self.skip_to_hunk():
            section.hunks.append(self.hunk())
        if not section.hunks:
            raise self.refuse("the diff is cut short or damaged: no @@ hunk follows the file names")
        headers.confirm_absent_sides(section)
        return section

    def at_own_file_names(self, section: Section) -> bool:
        """A git section with no hunks may be followed by another file's plain header."""
        if not self.at_file_names():
            return False
        plain = Section(0)
        headers.read_file_names(plain, self.peek(), self.peek(1))
        return not _has_own_effect(section) or bool(set(plain.names) & set(section.names))

    def require_complete_without_hunks(self, section: Section) -> None:
        if self.peek().startswith("Binary file"):
            raise self.refuse(_REFUSALS[0][1])
        # Absent and empty files have known hashes; any other pair promises contents.
        blobs = {section.old_blob[:7], section.new_blob[:7]}
        promises_contents = len(blobs) == 2 and blobs - {"0000000", "e69de29", "473a0f4"}
        if (promises_contents and section.new_path is not None) or not _has_own_effect(section):
            raise self.refuse("the diff is cut short: this file's hunks are missing", self.at - 1)

    def skip_to_hunk(self) -> bool:
        ahead = 0
        while self.peek(ahead).isspace():
            ahead += 1
        found = bool(_HUNK_HEADER.match(self.peek(ahead)))
        self.at += ahead if found else 0
        return found

    def hunk(self) -> Hunk:
        start = self.at
        header = _HUNK_HEADER.match(self.peek())
        assert header
        old_start, old_count, new_start, new_count = map(int, header.groups("1"))
        self.at += 1
        body = self.lines[self.at : self.end_of_body(old_count + new_count)]
        # Padding lets unidiff finish a hunk that lacks trailing context; it is counted below.
        padding = [_PADDING] * USUAL_CONTEXT if self.at_end(len(body)) else []
        try:
            parsed = _leading_hunk(header[0], body + padding)
        except UnidiffParseError:
            raise self.refuse(
                "the diff is cut short, or the counts in this @@ line are wrong", start
            ) from None

        lines = [(mark, text.encode("latin-1")) for mark, text in parsed[: len(body)]]
        self.at += len(lines)
        if self.peek().startswith("\\"):
            lines.append(("\\", b""))
            self.at += 1
        if len(parsed) > len(body) and self.unterminated and lines and lines[-1][0] == "+":
            # Either trimmed blank lines or a cut in mid-line. The file will tell which.
            lines += [(" ", b"\n")] * (len(parsed) - len(body))
        if len(parsed) > len(body) and all(mark == " " for mark, _ in lines):
            raise self.refuse("the diff is cut short: this hunk ends before its change", start)
        return Hunk(
            start + 1,
            max(old_start - bool(old_count), 0),
            max(new_start - bool(new_count), 0),
            _without_markers(lines),
        )

    def end_of_body(self, most_lines: int) -> int:
        """Where the lines that could belong to a hunk end."""
        end = self.at
        limit = min(len(self.lines), self.at + most_lines + 2)
        while end < limit and self.lines[end][0] in " +-\\\n\r":
            if self.lines[end].startswith("--") and self.at_signature(end - self.at):
                break
            end += 1
        return end

    def at_end(self, ahead: int) -> bool:
        return not self.peek(ahead) or self.at_signature(ahead)


def _leading_hunk(header: str, lines: list[str]) -> list[tuple[str, str]]:
    """The marks and texts of as many of `lines` as the hunk's counts take."""
    # unidiff reads on after a hunk. These would look like headers to it, and inside a hunk they
    # are only a mark and a text, so they go in with their text held back.
    masked = [line[0] + "\n" if line.startswith(("--- ", "+++ ")) else line for line in lines]
    hunk = PatchSet(["--- a\n", "+++ b\n", header + "\n", *masked])[0][0]
    taken = takewhile(lambda line: line.diff_line_no is not None, hunk)
    return [
        (line.line_type, text[1:] if text[0] == line.line_type else text)
        for line, text in zip(taken, lines, strict=False)
    ]


def _without_markers(lines: list[tuple[str, bytes]]) -> list[tuple[str, bytes]]:
    """Folds each "No newline at end of file" into the line above it."""
    folded: list[tuple[str, bytes]] = []
    for mark, text in lines:
        if mark != "\\":
            folded.append((mark, text))
        elif folded:
            folded[-1] = (folded[-1][0], folded[-1][1].removesuffix(b"\n"))
    return folded


def _has_own_effect(section: Section) -> bool:
    return section.old_path != section.new_path or section.old_mode != section.new_mode
