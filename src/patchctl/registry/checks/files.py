from __future__ import annotations

import os
from importlib.resources import files

from patchctl import fields
from patchctl.fields import Key, Table
from patchctl.files.payloads import Payloads
from patchctl.files.tree import Tree
from patchctl.pysource import Parser
from patchctl.registry.checks.base import Check, Script
from patchctl.system import ospath
from patchctl.system.paths import PREFIX, glob_parts
from patchctl.system.protected import glob_start

_COUNT = """\
import sys
pattern, wanted = {pattern!r}, {count!r}
found = sum(map(os.path.isfile, walk({start!r}, {parts!r})))
if not (found if wanted is None else found == wanted):
    expected = "1 or more" if wanted is None else wanted
    sys.exit("expected %s files at %s, found %d" % (expected, pattern, found))
"""


class Files(Check):
    """Holds when the expected number of files match a glob."""

    keys = (
        Key("glob", fields.ANY_GLOB, "The files to count; may be absolute.", required=True),
        Key("count", fields.NATURAL, "The exact number, if not one or more."),
    )

    def __init__(self, values: Table, payloads: Payloads) -> None:
        self.glob: str = values["glob"]
        self.count: int | None = values["count"]

    def inspect(self, tree: Tree, parse: Parser) -> Script:
        pattern = tree.expand(self.glob)
        # Locate the dist-info and the prefix separately, since they may not be beside the packages.
        top, _, below = pattern.partition("/")
        if top in (tree.disk.dist_info, PREFIX):
            start, rest = tree.disk.locate(top), below
        else:
            start, rest = glob_start(pattern, os.path.dirname(tree.disk.locate("")))
        shown = ospath.join(start, rest.lstrip("/"))
        count = _COUNT.format(pattern=shown, count=self.count, start=start, parts=glob_parts(rest))
        return Script(files("patchctl.system").joinpath("walk.py").read_bytes() + count.encode())
