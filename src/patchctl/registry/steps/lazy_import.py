from __future__ import annotations

from patchctl import fields
from patchctl.errors import Conflict
from patchctl.fields import Key, Table
from patchctl.files.document import Document
from patchctl.files.node import data_of
from patchctl.files.payloads import Payloads
from patchctl.files.tree import Edits, Tree
from patchctl.pysource import Parser, lazy_proof
from patchctl.pysource.imports import absolute_name, module_name
from patchctl.pysource.lazy import deferred, deferred_names, is_deferred
from patchctl.pysource.module import Module
from patchctl.registry.checks.base import Script
from patchctl.registry.steps.base import Context, Step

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
        imports_it = False
        for path in tree.select(self.file):
            module = Module(path, tree.read(path), context.parse)
            data = deferred(module, self.module, tree)
            if data is not None:
                tree.write(path, data)
            imports_it = imports_it or data is not None or is_deferred(module, self.module)
        if not imports_it:
            raise Conflict(f"{self.file} does not import {self.module}")

    def post_conditions(self, tree: Tree, edits: Edits, parse: Parser) -> list[Script]:
        modules = []
        for path in filter(_is_importable, tree.glob(self.file)):
            names = deferred_names(Document(path, data_of(tree.resolve(path))), self.module)
            # Skip a file with no deferred names, unless the step names it without a glob.
            if names or path == self.file:
                modules.append((module_name(path), absolute_name(self.module, path), names))
        if not modules:
            return []
        originals = {
            module_name(path): (tree.disk.locate(path), before.read() if before else None)
            for path, (before, _) in edits.items()
            if _is_importable(path) and (before is None or before.is_file)
        }
        own_modules = sorted(map(module_name, filter(_is_importable, tree.owned())))
        source = lazy_proof.__spec__.loader.get_source(lazy_proof.__name__)  # type: ignore[union-attr]
        code = f"{source}\nmain({modules!r}, {originals!r}, {own_modules!r})\n"
        # Each module is imported at most twice: patched, and as it was.
        return [Script(code.encode(), (2 * len(modules) + 1) * lazy_proof.IMPORT_SECONDS)]


def _is_importable(path: str) -> bool:
    """Whether `path` is a module to import. `__main__.py` is not, since importing would run it."""
    parts = path.removesuffix(".py").split("/")
    return path.endswith(".py") and all(map(str.isidentifier, parts)) and parts[-1] != "__main__"
