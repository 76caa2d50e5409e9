from __future__ import annotations

from patchctl import fields
from patchctl.errors import Conflict
from patchctl.fields import Key, Table
from patchctl.files.payloads import Payloads
from patchctl.files.tree import Tree
from patchctl.pysource.lazy import deferred, is_deferred
from patchctl.pysource.module import Module
from patchctl.steps.base import Context, Step

_SPELLING = fields.matching(r"\.*\w+(\.\w+)*", "a module as an import spells it")


class LazyImport(Step):
    """Defers a module-level import to its first use."""

    keys = (
        fields.FILE,
        Key("module", _SPELLING, "The module, as the import spells it.", required=True),
    )

    def __init__(self, values: Table, payloads: Payloads) -> None:
        self.file: str = values["file"]
        self.module: str = values["module"]

    def apply(self, tree: Tree, context: Context) -> None:
        modules = [Module(path, tree.read(path), context.parse) for path in tree.select(self.file)]
        changed = {module.path: deferred(module, self.module) for module in modules}
        for path, data in changed.items():
            if data is not None:
                tree.write(path, data)
        if not any(changed.values()) and not any(is_deferred(m, self.module) for m in modules):
            raise Conflict(f"{self.file} does not import {self.module}")
