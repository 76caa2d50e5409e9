"""Finds the lines in which `diff -r` says that a file differs, without giving the change.

diff translates these notices, so their words cannot be relied on. In every language they name the
folders that were compared, in one of two shapes:

    Binärdateien old/k.bin und new/k.bin sind verschieden.
    Nur in new: added.py.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterable

# A comment, a command line, a field such as `Subject:`, or a notice that reports no difference.
_NO_NOTICE = re.compile(r"\s*#|(.* )?diff -|[\w-]+: |Common subdirectories: |.* are identical$")
# Lines are read as Latin-1, so this is one byte of any letter outside ASCII.
_FOREIGN = r"[\x80-\xff]"
_COLON = r"(?:: |\xef\xbc\x9a|\xa3\xba|\xa1G)"  # Also the wide one, in UTF-8, GBK and Big5.


class Notices:
    def __init__(self, compared: Iterable[str]) -> None:
        """`compared` has the names from the headers of the sections that `diff -r` printed."""
        tops = {re.sub(r"(?s)(?<=[^/])/.*", "", name) for name in compared}
        names = "|".join(re.escape(os.fsencode(top).decode("latin-1")) for top in sorted(tops))
        folder = rf"(?<![\w./-])(?:{names})"
        self._path = re.compile(rf"{folder}/[\w./-]*", re.ASCII)
        shapes = (
            # Up to three words, then the folder with any quote or suffix, then the colon.
            rf"(?:\S+ ){{1,3}}\W*{folder}(?:/[^:]*|[^\w\s]\S{{0,4}})? ?{_COLON}",
            # Some languages put a word after the folder. That word must have a non-ASCII letter,
            # or "Fix a bug: ..." would match when the folder is `a`.
            rf"(?:\S+ )?{folder}(?:/[^:]*)? \w*{_FOREIGN}\S*?{_COLON}",
            # Hebrew joins a word to the folder, and has no colon.
            rf"{folder}(?:/.*)?-{_FOREIGN}.* ",
        )
        self._only_in = re.compile(f"(?:{'|'.join(shapes)})(.+)", re.ASCII)

    def include(self, line: str, *, in_description: bool) -> bool:
        """Whether `line` is a notice from `diff -r`.

        A description may say "Patch for demo: fix it", which looks like an "Only in" notice. So in
        a description, the file name after the colon must be one word.
        """
        line = line.rstrip("\r\n")
        if _NO_NOTICE.match(line):
            return False
        names = [os.path.basename(path).rstrip(".") for path in self._path.findall(line)]
        if len(set(names)) < len(names):
            return True
        only_in = self._only_in.match(line)
        return bool(only_in and not (in_description and " " in only_in[1]))
