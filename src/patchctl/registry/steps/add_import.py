from __future__ import annotations

import re
from collections.abc import Iterator

from patchctl import fields
from patchctl.errors import CheckFailed, Conflict, Invalid
from patchctl.fields import Key, Table
from patchctl.files.document import Document, Splice
from patchctl.files.node import Node, data_of
from patchctl.files.payloads import Payloads
from patchctl.files.tree import Edits, Tree
from patchctl.pysource import Parser
from patchctl.pysource.added_import import import_of, needs_adding, other_binding, use_above
from patchctl.pysource.imports import Import, bound_name, hides_submodule, import_insertion
from patchctl.pysource.module import Module, parse_here
from patchctl.registry.checks.base import Script
from patchctl.registry.steps.base import Context, Nodes, Step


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
            missing = [a for a in self.statement.names if needs_adding(module, self.statement, a)]
            for alias in self.statement.names:
                if alias not in missing and (problem := use_above(module, self.statement, alias)):
                    raise Conflict(problem)
            if not missing:
                continue
            splice = import_insertion(module, self.statement, self.text)
            for alias in missing:
                if hides_submodule(tree, path, self.statement, alias):
                    raise Conflict(
                        f"{path}:{module.document.line_number(splice.start)}: {bound_name(alias)} "
                        "is also the name of a submodule; import it under another name, with `as`"
                    )
            tree.write(path, module.document.edited([splice]))

    def post_conditions(self, tree: Tree, edits: Edits, parse: Parser) -> list[Script]:
        """Raises `CheckFailed` if an imported name is used above the import, or bound elsewhere.

        This reads the final files, since a later step may add a use or remove another binding.
        """
        for path in tree.glob(self.file):
            old, new = edits.get(path, (None, None))[0], tree.resolve(path)
            if path not in edits or not new:
                continue
            before = Module(path, data_of(old), parse)
            after = Module(path, new.read(), parse)
            for alias in self.statement.names:
                is_new = import_of(before, self.statement, alias) is None
                if is_new and (problem := other_binding(after, self.statement, alias)):
                    raise CheckFailed(problem)
                if problem := use_above(after, self.statement, alias):
                    raise CheckFailed(problem)
        return []

    def undo(self, tree: Tree, context: Context, *, blindly: bool) -> Iterator[Nodes]:
        """Yields the files without the import line, for those edited since they were installed.

        A script that added the import usually made other edits too. RECORD's hash can confirm those
        edits only once the import is removed as well.
        """
        line = re.compile(rf"(?m)^{re.escape(self.text)}\n")
        files = {}
        for path in tree.select(self.file):
            document = Document(path, tree.read(path))
            if tree.was_edited(path) and (found := line.search(document.text)):
                files[path] = tree.file(path).with_data(
                    document.edited([Splice(*found.span(), "")])
                )
        yield files

    def is_same_result(self, made: Node | None, found: Node | None, context: Context) -> bool:
        """Accepts any result, since a script may have put the import on another line."""
        return True
