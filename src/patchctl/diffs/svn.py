"""The block of property changes that `svn diff` prints under a file."""

from __future__ import annotations

import re

from patchctl.diffs.section import Section

_PROPERTY = re.compile(r"(Added|Deleted|Modified|Name): (\S+)")
_OTHER_LINE = re.compile(r"(?!--- )[-+\s\\]|___|## ")
_PLAIN, _EXECUTABLE = 0o100644, 0o100755


def read_properties(section: Section, lines: list[str], at: int) -> int:
    """Reads the block that starts at `at`, and returns the index of the line after it.

    Only `svn:special` (a link) and `svn:executable` affect an installed file.
    """
    for end in range(at + 1, len(lines)):
        if found := _PROPERTY.match(lines[end]):
            if found[2] == "svn:special":
                section.lacks = "Subversion gives this link as text; use `git diff`"
            elif found.groups() == ("Added", "svn:executable"):
                section.old_mode, section.new_mode = _PLAIN, _EXECUTABLE
            elif found.groups() == ("Deleted", "svn:executable"):
                section.old_mode, section.new_mode = _EXECUTABLE, _PLAIN
        elif not _OTHER_LINE.match(lines[end]):
            return end
    return len(lines)
