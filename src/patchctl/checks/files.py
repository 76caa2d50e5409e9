from __future__ import annotations

import glob
import os
from typing import TYPE_CHECKING

from patchctl import fields
from patchctl.checks.base import Check, Script
from patchctl.fields import Key, Table
from patchctl.files.guards import expand_home
from patchctl.files.paths import DIST_INFO
from patchctl.files.payloads import Payloads
from patchctl.files.tree import Tree

if TYPE_CHECKING:
    from patchctl.pysource.module import Parser

_COUNT = """\
import glob, os, sys
pattern, wanted = {pattern!r}, {count!r}
found = sum(map(os.path.isfile, glob.iglob(pattern, recursive=True)))
if not (found if wanted is None else found == wanted):
    expected = "1 or more" if wanted is None else wanted
    sys.exit("expected %s files at %s, found %d" % (expected, pattern, found))
"""


class Files(Check):
    """Holds when so many files exist."""

    keys = (
        Key("glob", fields.ANY_GLOB, "The files to count; may be absolute.", required=True),
        Key("count", fields.NATURAL, "The exact number, if not one or more."),
    )

    def __init__(self, values: Table, payloads: Payloads) -> None:
        self.glob: str = values["glob"]
        self.count: int | None = values["count"]

    def inspect(self, tree: Tree, parse: Parser) -> Script:
        in_metadata = self.glob.startswith(DIST_INFO)
        start = os.path.dirname(tree.disk.locate(tree.disk.dist_info if in_metadata else ""))
        pattern = os.path.join(glob.escape(start), expand_home(tree.expand(self.glob)))
        return Script(_COUNT.format(pattern=pattern, count=self.count).encode())
