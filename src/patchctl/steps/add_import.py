from __future__ import annotations

from patchctl import fields
from patchctl.errors import Invalid
from patchctl.fields import Key, Table
from patchctl.files.payloads import Payloads
from patchctl.files.tree import Tree
from patchctl.pysource.imports import Import, has_import, import_insertion
from patchctl.pysource.module import Module, parse_here
from patchctl.steps.base import Context, Step


class AddImport(Step):
    """Adds an import where it belongs."""

    keys = (fields.FILE, Key("statement", fields.TEXT, "One import statement.", required=True))

    def __init__(self, values: Table, payloads: Payloads) -> None:
        self.file: str = values["file"]
        self.text: str = values["statement"].strip()
        try:
            body = parse_here(self.text).body
        except SyntaxError as error:
            raise Invalid(f"is not valid Python: {error.msg}", key="statement") from error
        if len(body) != 1 or not isinstance(body[0], Import):
            raise Invalid("must be one import statement", key="statement")
        self.statement = body[0]

    def apply(self, tree: Tree, context: Context) -> None:
        for path in tree.select(self.file):
            module = Module(path, tree.read(path), context.parse)
            if not has_import(module, self.statement):
                splice = import_insertion(module, self.statement, self.text)
                tree.write(path, module.document.edited([splice]))
