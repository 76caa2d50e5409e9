from __future__ import annotations

import ast

from patchctl import fields
from patchctl.errors import CheckFailed
from patchctl.fields import Key, Table
from patchctl.files.payloads import Payloads
from patchctl.files.tree import Tree
from patchctl.pysource import Parser
from patchctl.pysource.lookup import Lookup, Unsettled
from patchctl.pysource.shape import parameters
from patchctl.registry.checks.base import (
    TIMEOUT,
    Check,
    Script,
    has_and_lacks,
    require_has_or_lacks,
    shortfall,
)
from patchctl.registry.checks.imports import import_code

_BY_IMPORT = """\
import functools, inspect
target, has, lacks = {target!r}, {has!r}, {lacks!r}
found = functools.reduce(getattr, target.partition(":")[2].split("."), module)
signature = inspect.signature(found)
if set(has) - set(signature.parameters) or set(lacks) & set(signature.parameters):
    wanted = ["%r" % name for name in has] + ["no %r" % name for name in lacks]
    sys.exit("%s should have %s, but takes %s" % (target, ", ".join(wanted), signature))
"""


class Signature(Check):
    """Holds when a callable has, or lacks, the named parameters."""

    keys = (
        Key("target", fields.TARGET, "The callable, as module:qualname.", required=True),
        *has_and_lacks("Parameters"),
        Key("import", fields.BOOLEAN, "Import it, instead of reading its source.", default=False),
        TIMEOUT,
    )

    def __init__(self, values: Table, payloads: Payloads) -> None:
        require_has_or_lacks(values)
        self.target: str = values["target"]
        self.has, self.lacks = list(values["has"]), list(values["lacks"])
        self.by_import: bool = values["import"]
        self.timeout: float = values["timeout"]

    def inspect(self, tree: Tree, parse: Parser) -> Script | None:
        if self.by_import or (names := self._from_source(Lookup(tree, parse))) is None:
            code = import_code(tree, self.target.partition(":")[0])
            code += _BY_IMPORT.format(target=self.target, has=self.has, lacks=self.lacks)
            return Script(code.encode(), self.timeout, must_finish=True)
        if wrong := shortfall(self.has, self.lacks, names.__contains__):
            raise CheckFailed(f"{self.target} {wrong}; it takes ({', '.join(names)})")
        return None

    def _from_source(self, lookup: Lookup) -> list[str] | None:
        try:
            found = lookup.find(self.target)
            is_class = isinstance(found.node, ast.ClassDef)
            if isinstance(found.node, ast.ClassDef):
                # A decorator, such as `dataclass`, may write an `__init__` of its own.
                own = any(getattr(node, "name", "") == "__init__" for node in found.node.body)
                if found.node.decorator_list and not own:
                    return None
                found = lookup.required(found, "__init__")
        except Unsettled:
            return None
        if not isinstance(found.node, (ast.FunctionDef, ast.AsyncFunctionDef)):
            return None
        names = [parameter.arg for parameter in parameters(found.node.args)]
        # A class is called without the `self` of its `__init__`.
        return names[1:] if is_class else names
