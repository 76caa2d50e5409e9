"""Turns the lines of one hunk into a `Hunk`, with unidiff."""

from __future__ import annotations

import re
from collections.abc import Iterable
from itertools import chain, takewhile

from unidiff.errors import UnidiffParseError
from unidiff.patch import Hunk as ParsedHunk
from unidiff.patch import Line, PatchSet

from patchctl.diffs.section import USUAL_CONTEXT, Hunk
from patchctl.errors import Invalid

_MISCOUNTED = "the diff is cut short, or the counts in this @@ line are wrong"


class _OneHunk(PatchSet):
    """Stops when a hunk is complete. unidiff would go on, and take later lines for headers."""

    def __init__(self, lines: Iterable[str]) -> None:
        names = ["--- a\n", "+++ b\n"]
        super().__init__(takewhile(lambda _: not any(self), chain(names, lines)))


def read_hunk(
    header: str, body: list[str], line: int, *, is_last: bool, may_be_cut: bool
) -> tuple[Hunk, int]:
    """Returns the hunk, and how many lines of `body` belong to it.

    If `is_last` is set, the hunk may lack its trailing context. `may_be_cut` says that `body` is
    the end of a diff that had no final newline.
    """
    padding = 0
    if is_last:
        padding = _most_context_lost(header, body)
    parsed = _parsed(header, body, padding, line)
    lost = max(len(parsed) - len(body), 0)
    taken = len(parsed) - lost
    # If the diff ends in an added line with no newline, either that line was cut short or an editor
    # trimmed blank context after it. Keep the blank padding, so that the hunk fits only a file that
    # has those blank lines.
    is_doubtful = may_be_cut and taken == len(body) > 0 and body[-1].startswith("+")
    lines = parsed if is_doubtful else parsed[:taken]

    marks = "".join(each.line_type for each in lines).replace("\\", "")
    if not marks or (lost and marks.isspace()):
        raise Invalid(_MISCOUNTED, line=line)
    # The `@@` line counts from 1, but for an empty old or new range it gives the line before.
    old_index = max(parsed.source_start - bool(parsed.source_length), 0)
    new_index = max(parsed.target_start - bool(parsed.target_length), 0)
    heading = parsed.section_header.encode("latin-1").strip()
    is_trimmed = is_doubtful or bool(lost)
    hunk = Hunk(line, old_index, new_index, marks, _texts(lines), is_trimmed, heading)
    if not all(text.endswith(b"\n") for text in chain(hunk.old[:-1], hunk.new[:-1])):
        raise Invalid("this hunk goes on after its `No newline at end of file`", line=line)
    return hunk, taken


def _parsed(header: str, body: list[str], padding: int, line: int) -> ParsedHunk:
    """`padding` is how many blank lines of context may be added to complete the hunk."""
    try:
        parsed: ParsedHunk = _OneHunk(chain([header], body, [" \n"] * padding))[0][0]
    except UnidiffParseError:
        raise Invalid(_MISCOUNTED, line=line) from None
    # unidiff does not read a "\ No newline at end of file" marker after the hunk's last line.
    if len(parsed) < len(body) and body[len(parsed)].startswith("\\"):
        parsed.append(Line("", "\\"))
    return parsed


def _texts(lines: Iterable[Line]) -> list[bytes]:
    texts: list[bytes] = []
    for each in lines:
        if each.line_type != "\\":
            texts.append(each.value.encode("latin-1"))
        elif texts:
            # "No newline at end of file", in any language.
            texts[-1] = texts[-1].removesuffix(b"\n")
    return texts


def _most_context_lost(header: str, body: list[str]) -> int:
    """Returns the most lines of trailing context that the hunk can have lost.

    diff writes as much context below the changes as above them.
    """
    marks = "".join(line[0] for line in body)
    above, below = (len(marks) - len(strip(" \r\n")) for strip in (marks.lstrip, marks.rstrip))
    # A hunk at the top of a file may have less context above it, so assume the usual amount.
    at_top = re.match(r"@@ -[01]\b", header)
    if at_top or not above:
        above = max(above, USUAL_CONTEXT)
    return above - below
