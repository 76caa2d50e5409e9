"""The mails that `git format-patch` wraps around each commit's diff."""

from __future__ import annotations

import re

START = re.compile(r"From [0-9a-f]{40,64} |commit [0-9a-f]{40}")
SIGNATURE_STARTS = ("-- \n", "--\n")
MIME_BOUNDARY = re.compile(r'(?:Content-Type: multipart/.*|\s+)boundary="(.+)"')
"""With `--attach` or `--inline`, this header gives the line that ends each part of the mail."""


def is_signature(line: str, below: str) -> bool:
    """Whether this is git's own signature, and not the removal of the line `- `."""
    return line in SIGNATURE_STARTS and bool(re.match(r"\d+\.\d+|[Gg]it|libgit", below))


def is_empty_commit(lines: list[str]) -> bool:
    """Whether a last mail with no diff and no signature is whole, as far as its text shows."""
    subject = re.search(
        r"(?m)^Subject: (?:\[[^]]*?(\d{1,9})/(\d{1,9})\])?.*\n(?:.+\n)*\n", "".join(lines)
    )
    # `---` comes between a message and its changes.
    return bool(subject and int(subject[1] or 0) == int(subject[2] or 0)) and "---\n" not in lines
