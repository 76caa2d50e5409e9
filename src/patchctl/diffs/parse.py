"""Reads a diff as people save it, and refuses what could be misread.

unidiff parses each hunk. Headers and the lines between sections are read here, because unidiff
guesses what happens to a file and silently drops lines that it does not know.
"""

from __future__ import annotations

import io
import re
from codecs import BOM_UTF8 as BOM

from patchctl.diffs import headers, mail
from patchctl.diffs.body import read_hunk
from patchctl.diffs.section import SUBMODULE_MODE, Hunk, Section
from patchctl.errors import Invalid

_HUNK_HEADER = re.compile(r"@@ -\d{1,9}(,\d{1,9})? \+\d{1,9}(,\d{1,9})? @@")
# A blank line is context that lost its space.
_BODY_STARTS = (" ", "+", "-", "\\", "\n", "\r\n")
_LACKS_BINARY = "a binary file differs, but the diff lacks its contents; use `git diff --binary`"
_NOTICE = (
    "`diff -r` names a file here whose change the diff lacks; use `git diff --no-index --binary`, "
    "or start the line with `#` if it is a comment"
)
# Lines that signal a change which cannot be applied, each with its error message. A pattern is
# matched against the line and the next line together.
_REFUSALS = {
    r"(Binary files?|Files) .* (differ|has changed)\s*\n|Cannot display: file": _LACKS_BINARY,
    r"Only in .*: ": "`Only in` names a file whose contents the diff lacks; use `diff -ruN`",
    r"File .* is a .* while file .* is a |Symbolic links .* differ\s*\n": (
        "this change is only described, not given; use `git diff --no-index`"
    ),
    r"\*{15}.*\n\*\*\* \d": "this is a context diff; use `diff -u` or `git diff`",
    r"[\d,]+[acd][\d,]+\s*\n[<>] ": "this is diff's default format; use `diff -u` or `git diff`",
    r"diff --(cc|combined) ": "this is the combined diff of a merge; make one against one parent",
    r"\x1b\[[\d;]*m(diff |--- )": "the diff holds a terminal's colours; use `--color=never`",
}


def parse_diff(data: bytes) -> list[Section]:
    if data.startswith((b"\xff\xfe", b"\xfe\xff")):
        raise Invalid("the diff is saved as UTF-16; save it as UTF-8", line=1)
    # Diffs that were concatenated may each start with a BOM.
    data = data.removeprefix(BOM).replace(b"\n" + BOM, b"\n")
    if not data or data.isspace():
        raise Invalid("the diff is empty", line=1)
    if re.match(rb"(?i)\s*<(!doctype|html|head|\?xml)", data):
        raise Invalid("this is an HTML page, not a diff; download the raw .diff file", line=1)
    if b"\r" in data and b"\n" not in data:
        raise Invalid("the diff's lines end in CR alone; save it with LF or CRLF", line=1)
    # A hunk's own lines start with a space or a sign, so this is about the diff itself.
    if b"<<<<<<<" in data and (marker := re.search(rb"(?m)^<{7}\s", data)):
        line = data.count(b"\n", 0, marker.start()) + 1
        raise Invalid("the diff has conflict markers; finish the merge that left them", line=line)
    sections = _Reader(data).read()
    if not sections:
        raise Invalid("no unified diff found; make one with `git diff` or `diff -u`", line=1)
    return sections


class _Reader:
    def __init__(self, data: bytes) -> None:
        first_header = re.search(rb"(?m)^(?:diff --git |\+\+\+ ).*", data)
        self.saved_with_crlf = bool(first_header and first_header[0].endswith(b"\r"))
        self.unterminated = not data.endswith(b"\n")
        if self.unterminated:
            data += b"\n"
        if self.saved_with_crlf:
            data = data.replace(b"\r\n", b"\n")
        # Latin-1 maps every byte to itself.
        self.lines = [line.decode("latin-1") for line in io.BytesIO(data)]
        self.at = 0
        self.commit = 0
        self.mime_end: str | None = None
        self.is_from_git = bool(re.search(rb"(?m)^diff --git ", data))
        self.in_prose = True
        """Above the first section and in a commit message, a line may start with anything."""
        self.in_comment = False
        self.mails_are_signed = False
        self.open_mail: int | None = None
        """The line where the current mail starts, until its diff or its end has been seen."""

    def peek(self, ahead: int = 0) -> str:
        if self.at + ahead < len(self.lines):
            return self.lines[self.at + ahead]
        return ""

    def refuse(self, cause: str, at: int | None = None) -> Invalid:
        if at is None:
            at = self.at
        return Invalid(cause, line=min(at + 1, len(self.lines)))

    def at_file_names(self) -> bool:
        return self.peek().startswith("--- ") and self.peek(1).startswith("+++ ")

    def at_git_header(self) -> bool:
        # A commit message may quote a `diff --git` line. A real one has more headers under it.
        follows = ("index ", "old mode", "new ", "deleted ", "similarity", "dissimilarity", "--- ")
        return self.peek().startswith(headers.GIT_HEADER) and (
            self.peek(1).startswith((*follows, "rename ", "copy ")) or not self.peek(1)
        )

    def at_quoted_names(self) -> bool:
        """Whether the `---` and `+++` lines here are quoted in a git message: no hunk follows."""
        return self.is_from_git and not self.peek(self.next_text(2)).startswith("@")

    def at_mail_end(self, ahead: int = 0) -> bool:
        line = self.peek(ahead)
        return line.startswith("--") and (
            mail.is_signature(line, self.peek(ahead + 1)) or line.rstrip() == self.mime_end
        )

    def next_text(self, ahead: int = 0) -> int:
        """How far ahead the next line that is not blank stands."""
        while self.peek(ahead).isspace():
            ahead += 1
        return ahead

    def at_section(self) -> bool:
        if self.at_file_names():
            in_message = self.in_prose and self.in_comment
            return not (in_message and self.at_quoted_names())
        return self.at_git_header()

    def read(self) -> list[Section]:
        sections = []
        between = []
        while line := self.peek():
            if self.at_section():
                sections.append(self.section())
                sections[-1].may_be_cut = not self.peek(self.next_text())
                self.in_prose, self.in_comment, self.open_mail = False, False, None
            else:
                self.note_between_sections(line)
                between.append(self.at)
                self.at += 1
        if sections and self.ends_in_cut_mail():
            raise self.refuse("the diff is cut short: its last commit has no changes")
        self.refuse_notices(sections, between)
        # Drop sections with no path. Subversion writes one when only properties changed.
        return [each for each in sections if each.old_path or each.new_path]

    def note_between_sections(self, line: str) -> None:
        """Follows where mails and comments start and end."""
        if mail.START.match(line):
            self.commit += 1
            self.in_prose, self.open_mail = True, None
            if line.startswith("From"):
                self.open_mail = self.at
        elif self.at_mail_end() or (self.commit and line in mail.SIGNATURE_STARTS):
            self.in_prose, self.mails_are_signed, self.open_mail = True, True, None
        elif self.in_prose and (boundary := re.match(mail.MIME_BOUNDARY, line)):
            self.mime_end = f"--{boundary[1]}--"
        elif not (self.in_comment and re.match(r"- \S|---\s*$", line)):
            self.refuse_if_lost(line)
        if line[0].isalpha() or line[0] == "#":
            self.in_comment = True

    def ends_in_cut_mail(self) -> bool:
        if self.open_mail is None:
            return False
        lacks_end = self.mails_are_signed or self.unterminated
        return lacks_end or not mail.is_empty_commit(self.lines[self.open_mail :])

    def refuse_notices(self, sections: list[Section], between: list[int]) -> None:
        """Refuses a translated `diff -r` notice. `between` indexes the lines outside sections."""
        # When diff compares folders, it prints its command line above each section.
        compared = [
            name
            for section in sections
            if section.line > 1 and self.lines[section.line - 2].startswith("diff -")
            for name in section.names
        ]
        if not compared:
            return
        from patchctl.diffs.notices import Notices

        notices = Notices(compared)
        # diff prints no blank lines, so text above a blank line before the first section is a
        # description that someone wrote.
        blanks = (at for at in range(sections[0].line) if self.lines[at].isspace())
        description_end = max(blanks, default=0)
        for at in between:
            if notices.include(self.lines[at], in_description=at < description_end):
                raise self.refuse(_NOTICE, at)

    def refuse_if_lost(self, line: str) -> None:
        """Raises `Invalid` if skipping this line between sections would lose a change."""
        if _HUNK_HEADER.match(line):
            raise self.refuse(
                "this hunk follows no file header, or the hunk before it has wrong line counts"
            )
        in_commit_message = self.in_prose and self.commit
        for pattern, cause in _REFUSALS.items():
            if not in_commit_message and re.match(pattern, line + self.peek(1)):
                raise self.refuse(cause)
        if self.in_prose:
            return
        if line.startswith(("--- ", "diff ", "Index: ", "=====")) and not self.peek(1):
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
        if self.at_git_header() and not self.git_header_is_followed_by_hunks(section):
            return section
        names = self.peek(), self.peek(1)
        self.at += 2
        while self.skip_to_hunk():
            section.hunks.append(self.hunk())
        if self.peek(ahead := self.next_text()).startswith("Property changes on: "):
            from patchctl.diffs.svn import read_properties

            self.at = read_properties(section, self.lines, self.at + ahead)
            if not section.hunks and "(nonexistent)" in "".join(names):
                section.lacks = "Subversion does not say if this is an empty file or a folder"
        elif not section.hunks:
            raise self.refuse("the diff is cut short or damaged: no @@ hunk follows the file names")
        if section.hunks or section.new_mode or section.lacks:
            headers.read_file_names(section, *names)
        return section

    def git_header_is_followed_by_hunks(self, section: Section) -> bool:
        """Reads a git header and any binary patch under it. Returns whether text hunks follow."""
        section.commit = self.commit + 1
        self.at, is_whole = headers.read_git_header(section, self.lines, self.at)
        if SUBMODULE_MODE in (section.old_mode, section.new_mode):
            section.lacks = "this is a submodule, whose changes the diff lacks"
        if self.peek().startswith("GIT binary patch"):
            from patchctl.diffs.binary import read_blocks

            section.binary, self.at = read_blocks(self.lines, self.at + 1)
        elif self.peek().startswith("Binary file"):
            section.lacks = _LACKS_BINARY
            self.at += 1
        elif self.at_file_names():
            # A rename needs no hunks, so these `---` and `+++` lines may be another file's.
            names = headers.file_names(self.peek(), self.peek(1))
            return not is_whole or any(name in section.names for name in names)
        elif not is_whole:
            raise self.refuse("the diff is cut short: this file's hunks are missing", self.at - 1)
        return False

    def skip_to_hunk(self) -> bool:
        ahead = self.next_text()
        if not _HUNK_HEADER.match(self.peek(ahead)):
            return False
        self.at += ahead
        return True

    def hunk(self) -> Hunk:
        start = self.at
        self.at += 1
        size = 0
        while self.peek(size).startswith(_BODY_STARTS) and not self.at_mail_end(size):
            size += 1
        body = self.lines[self.at : self.at + size]
        after = self.peek(size)
        is_last = not after or after.startswith(headers.GIT_HEADER) or self.at_mail_end(size)
        may_be_cut = self.unterminated and not after
        hunk, taken = read_hunk(
            self.lines[start], body, start + 1, is_last=is_last, may_be_cut=may_be_cut
        )
        self.at += taken
        return hunk
