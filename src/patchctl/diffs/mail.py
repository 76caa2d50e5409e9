"""The mails that `git format-patch` wraps around each commit's diff."""

from __future__ import annotations

import re
from codecs import BOM_UTF8
from collections.abc import Iterable

from patchctl.diffs.section import Section

START = re.compile(r"From [0-9a-f]{40,64} |commit [0-9a-f]{40}")
SIGNATURE_STARTS = ("-- \n", "--\n")
MIME_BOUNDARY = r'(?:Content-Type: multipart/.*|\s+)boundary="(.+)"'
"""With `--attach` or `--inline`, this header gives the line that ends each part of the mail."""


def is_signature(line: str, below: str) -> bool:
    """Whether `line` starts git's mail signature.

    A hunk line that removes `- ` looks the same, so the line `below` must look like git's version.
    """
    return line in SIGNATURE_STARTS and bool(re.match(r"\d+\.\d+|[Gg]it|libgit", below))


def is_empty_commit(lines: list[str]) -> bool:
    """Whether a final mail with no diff or signature is an empty commit, rather than cut short."""
    subject = re.search(
        r"(?m)^Subject: (?:\[[^]]*?(\d{1,9})/(\d{1,9})\])?.*\n(?:.+\n)*\n", "".join(lines)
    )
    # git writes `---` between a message and its changes, so a mail with that line had a diff.
    return bool(subject and int(subject[1] or 0) == int(subject[2] or 0)) and "---\n" not in lines


def as_comment(diff: bytes, sections: Iterable[Section]) -> bytes:
    """The text above each commit's first section, as `#` lines."""
    lines = diff.removeprefix(BOM_UTF8).decode(errors="replace").split("\n")
    comment: list[str] = []
    firsts = {each.commit: each.line for each in sorted(sections, key=lambda each: -each.line)}
    for end in sorted(firsts.values()):
        start = next((at for at in reversed(range(end - 1)) if START.match(lines[at])), None)
        if start is not None or not comment:
            # Drop the list of changed files, and the lines that diff and svn put above a section.
            above = "\n".join(line.rstrip() for line in lines[start : end - 1])
            message = re.split(r"(?m)^(?:---$|diff -|Index: )", above)[0].strip("\n")
            comment += [*message.splitlines(), ""]
    text = "\n".join(comment).strip("\n").splitlines()
    return "".join(f"# {line.removeprefix('# ')}".rstrip() + "\n" for line in text).encode()
