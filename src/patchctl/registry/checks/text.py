from __future__ import annotations

from patchctl import fields
from patchctl.errors import CheckFailed
from patchctl.fields import Table
from patchctl.files.document import Document
from patchctl.files.payloads import Payloads
from patchctl.files.tree import Tree
from patchctl.pysource import Parser
from patchctl.registry.checks.base import Check, has_and_lacks, require_has_or_lacks, shortfall


class Text(Check):
    """Holds when each file has, or lacks, the given strings."""

    keys = (fields.FILE, *has_and_lacks("Strings"))

    def __init__(self, values: Table, payloads: Payloads) -> None:
        require_has_or_lacks(values)
        self.file: str = values["file"]
        self.has, self.lacks = values["has"], values["lacks"]

    def inspect(self, tree: Tree, parse: Parser) -> None:
        for path in tree.select(self.file):
            text = Document(path, tree.read(path)).text
            if wrong := shortfall(self.has, self.lacks, text.__contains__):
                raise CheckFailed(f"{path} {wrong}")
