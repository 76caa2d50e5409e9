from __future__ import annotations

import textwrap
from typing import TYPE_CHECKING

from patchctl import fields
from patchctl.checks.base import TIMEOUT, Check, Script
from patchctl.fields import Key, Table
from patchctl.files.payloads import Payloads
from patchctl.files.tree import Tree

if TYPE_CHECKING:
    from patchctl.pysource.module import Parser


class Python(Check):
    """Holds when a script exits 0 in a fresh target interpreter."""

    keys = (
        Key("code", fields.TEXT, "The script itself."),
        Key("source", fields.NAME, "A script beside the manifest."),
        TIMEOUT,
    )

    def __init__(self, values: Table, payloads: Payloads) -> None:
        if fields.one_of(values, "code", "source") == "code":
            code = textwrap.dedent(values["code"]).encode()
        else:
            code = payloads.read(values["source"])
        self.script = Script(code, values["timeout"])

    def inspect(self, tree: Tree, parse: Parser) -> Script:
        return self.script
