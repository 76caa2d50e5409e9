"""Defers a module-level import to its first use.

The import moves under `TYPE_CHECKING` and into a module `__getattr__`. The module's own uses of a
name become `_this_module.name`, which type checkers, `get_type_hints` and `mock.patch` all follow.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from typing import Any

from patchctl.errors import Conflict
from patchctl.files.document import Document, Splice, spliced
from patchctl.files.tree import Tree
from patchctl.pysource.imports import (
    Import,
    absolute_name,
    bound_name,
    from_clause,
    hides_submodule,
    is_for_type_checkers,
    is_future,
    is_lazy,
    module_name,
    postpones_annotations,
)
from patchctl.pysource.module import Module, statements_in_scope
from patchctl.pysource.reflection import annotation_reader, lookups_by_text, self_describing_fields
from patchctl.pysource.uses import Use, global_uses

SELF = "_this_module"
_MODULE_ATTRIBUTES = ("__all__", "__dir__", "__doc__", "__getattr__", "__path__")

Origins = dict[str, tuple[list[str], str]]
"""For each deferred name, the result of `_origin`."""

_MARKER = "# patchctl: {spelling} is imported on first use"
_BLOCK = """\
import typing as _lazy_typing  {marker}

if _lazy_typing.TYPE_CHECKING:
    import {own_name} as {self}
    {imports}
else:
    {self} = __import__("sys").modules[__name__]

    def {hook}(earlier, earlier_dir):
        lazy = {table}

        def __getattr__(name):
            if name in lazy:
                import importlib

                modules, attribute = lazy[name]
                for module in modules:
                    value = importlib.import_module(module)
                if attribute:
                    value = getattr(__import__(module, fromlist=[attribute]), attribute)
                return globals().setdefault(name, value)
            try:
                if earlier is None:
                    raise AttributeError(f"module {{__name__!r}} has no attribute {{name!r}}")
                found = earlier(name)
            except AttributeError:
                if name != "__all__":
                    raise
                found = [each for each in globals() if not each.startswith("_")]
            # Without `__all__`, `import *` would miss the deferred names.
            if name == "__all__":
                return [*found, *(each for each in lazy if not each.startswith("_"))]
            return found

        def __dir__():
            return sorted({{*(earlier_dir or globals)(), *lazy}})

        # The module's own `__dir__` has chosen which names to show.
        if earlier_dir and not getattr(earlier_dir, "__qualname__", "").startswith("_defer_"):
            return __getattr__, earlier_dir
        return __getattr__, __dir__

    __getattr__, __dir__ = {hook}(globals().get("__getattr__"), globals().get("__dir__"))
"""
_REHOOK = """
if not _lazy_typing.TYPE_CHECKING:
    __getattr__, __dir__ = {hook}(__getattr__, __dir__)
"""


def is_deferred(module: Module, spelling: str) -> bool:
    """Whether the module imports `spelling`, and only inside functions or for type checkers."""
    anywhere = any(_aliases(node, spelling) for node in ast.walk(module.tree))
    return anywhere and not _eager_imports(module, spelling)


def deferred_names(document: Document, spelling: str) -> list[str]:
    """The names whose import from `spelling` an earlier call of `deferred` made lazy."""
    marker = re.escape(_MARKER.format(spelling=spelling))
    tables = re.findall(rf"(?s){marker}\n.*?\n +lazy = (\{{.*?\}})", document.text)
    return [name for table in tables for name in re.findall(r"(\w+)['\"]: ", table)]


def deferred(module: Module, spelling: str, tree: Tree) -> bytes | None:
    """The module's source with its imports of `spelling` deferred, or None if it has none."""
    imports = _eager_imports(module, spelling)
    if not imports:
        return None
    aliases = {alias: node for node in imports for alias in _aliases(node, spelling)}
    table = _origins(module, aliases, tree)
    generated = {
        inner for node in module.tree.body if _is_generated(node) for inner in ast.walk(node)
    }
    splices = list(_qualified(module, _uses_to_qualify(module, set(aliases), table, generated)))
    hook = "_defer_" + re.sub(r"\W", "_", spelling).strip("_")
    block = _BLOCK.format(
        marker=_MARKER.format(spelling=spelling),
        own_name=module_name(module.path),
        self=SELF,
        imports="\n    ".join(_with_names(node, _aliases(node, spelling)) for node in imports),
        hook=hook,
        table=repr(table),
    )
    # The block goes above the import's line, so that a comment on that line is kept.
    first = module.span(imports[0])[0]
    splices.append(Splice(first, first, block))
    splices += (_replacement(module, node, _aliases(node, spelling)) for node in imports)
    splices += _rehooked(module, hook, imports[0], generated)
    return module.document.edited(splices)


def _origins(module: Module, aliases: dict[ast.alias, Import], tree: Tree) -> Origins:
    """Every name that the imports bind. Raises `Conflict` if one cannot be deferred."""
    table: Origins = {}
    for alias, node in aliases.items():
        _require_deferrable(module, node, alias, tree)
        # `import a.b` and `import a.c` both bind `a`.
        earlier, _ = table.get(bound_name(alias), ([], ""))
        modules, attribute = _origin(module, node, alias)
        table[bound_name(alias)] = (earlier + modules, attribute)
    return table | _submodule_bindings(module, aliases, set(table))


def _uses_to_qualify(
    module: Module, aliases: set[ast.alias], table: Origins, generated: set[ast.AST]
) -> list[Use]:
    """The module's own uses of the names. Raises `Conflict` if it may look one up by string."""
    for lookup, what in lookups_by_text(module, set(table)):
        if lookup not in generated:
            raise _refusal(module, lookup, f"{what} would no longer see {_listed(table)}")
    return [
        use
        for use in global_uses(module.tree, {*table, SELF})
        if use.node not in aliases and (use.binds or use.name != SELF) and use.node not in generated
    ]


def _rehooked(module: Module, hook: str, first: Import, generated: set[ast.AST]) -> list[Splice]:
    """Installs the hook again after a `__getattr__` further down, which would replace it."""
    own_hooks = [use for use in global_uses(module.tree, {"__getattr__"}) if use.binds]
    last = max((use.node.lineno for use in own_hooks if use.node not in generated), default=0)
    if last <= first.lineno:
        return []
    top = next(node for node in reversed(module.tree.body) if node.lineno <= last)
    at = module.document.line_end(module.span(top)[1] - 1)
    return [Splice(at, at, "\n" + _REHOOK.format(hook=hook))]


def _refusal(module: Module, node: Any, cause: str) -> Conflict:
    return Conflict(f"{module.path}:{node.lineno}: {cause}")


def _listed(table: Origins) -> str:
    names = list(table)
    if len(names) > 3:
        names[3:] = ["..."]
    return ", ".join(names)


def _is_generated(statement: ast.stmt) -> bool:
    """Whether an earlier `lazy-import` wrote the statement."""
    return isinstance(statement, ast.If) and "_lazy_typing." in ast.unparse(statement.test)


def _replacement(module: Module, node: Import, taken: list[ast.alias]) -> Splice:
    """The edit that takes the aliases in `taken` out of an import statement."""
    others = [alias for alias in node.names if alias not in taken]
    lines = []
    if others:
        lines.append(_with_names(node, others))
    if any(
        isinstance(other, ast.ImportFrom) and other.names[0].name == "*"
        for other in statements_in_scope(module.tree)
        if other.lineno < node.lineno
    ):
        # A star import above may have bound the same names. Remove them, since Python calls
        # `__getattr__` only for a name that is missing.
        lines.append("if not _lazy_typing.TYPE_CHECKING:")
        lines += (f"    globals().pop({bound_name(alias)!r}, None)" for alias in taken)
    start, end = module.span(node)
    if not lines:
        return module.removal(start, end)
    return Splice(start, end, "\n".join(lines))


def _aliases(node: ast.AST, spelling: str) -> list[ast.alias]:
    """The names in an import statement that import the module `spelling`, or something in it."""
    if isinstance(node, ast.Import):
        return [alias for alias in node.names if f"{alias.name}.".startswith(f"{spelling}.")]
    if not isinstance(node, ast.ImportFrom):
        return []
    package = from_clause(node).removesuffix(".") + "."
    return [alias for alias in node.names if f"{package}{alias.name}.".startswith(f"{spelling}.")]


def _eager_imports(module: Module, spelling: str) -> list[Import]:
    for_checkers = {
        inner
        for node in statements_in_scope(module.tree)
        if is_for_type_checkers(node)
        for statement in node.body
        for inner in ast.walk(statement)
    }
    return [
        node
        for node in statements_in_scope(module.tree)
        if isinstance(node, Import) and _aliases(node, spelling) and node not in for_checkers
        if not is_lazy(node)
    ]


def _origin(module: Module, node: Import, alias: ast.alias) -> tuple[list[str], str]:
    """How to get an imported name: the modules to import, and an attribute of the last one.

    The attribute is "" where the name stands for that module itself.
    """
    if isinstance(node, ast.Import):
        if "." in alias.name and not alias.asname:
            return [alias.name, bound_name(alias)], ""
        return [alias.name], ""
    source = absolute_name(from_clause(node), module.path)
    if source == module_name(module.path):
        # Import the package's own submodule directly. `getattr` would re-enter this `__getattr__`.
        return [f"{source}.{alias.name}"], ""
    return [source], alias.name


def _submodule_bindings(
    module: Module, aliases: dict[ast.alias, Import], bound: set[str]
) -> Origins:
    """The submodule names that the imports bind as a side effect, with their origins.

    In a package's `__init__`, `from .sub import name` also makes `sub` a global.
    """
    own = module_name(module.path) + "."
    found: Origins = {}
    for alias, node in aliases.items():
        source = _origin(module, node, alias)[0][0]
        name = source.removeprefix(own).partition(".")[0]
        if source.startswith(own) and name not in bound:
            found[name] = ([own + name], "")
    return found


def _require_deferrable(module: Module, node: Import, alias: ast.alias, tree: Tree) -> None:
    cause = ""
    if alias.name == "*":
        cause = "a star import does not say which names it binds"
    elif node not in module.tree.body or not module.stands_alone(*module.span(node)):
        cause = "it stands under an `if` or a `try`, or shares its line"
    elif is_future(node):
        cause = "it is a __future__ import"
    elif hides_submodule(tree, module.path, node, alias):
        cause = f"{bound_name(alias)} is also the name of a submodule, which would take its place"
    elif bound_name(alias) in _MODULE_ATTRIBUTES:
        cause = f"Python itself reads {bound_name(alias)}"
    if cause:
        raise _refusal(module, node, f"this import cannot be deferred: {cause}")


def _qualified(module: Module, uses: list[Use]) -> Iterator[Splice]:
    """Puts `_this_module.` before each use, and quotes the annotations that would run on import."""
    postponed = postpones_annotations(module)
    printed = self_describing_fields(module)
    edits: dict[ast.AST, Splice] = {}
    to_quote: set[ast.expr] = set()
    for use in uses:
        _require_qualifiable(module, use, printed)
        start, end = module.span(use.node)
        text = edits[use.node].text if use.node in edits else module.text[start:end]
        if isinstance(use.node, ast.Name) and text != use.name:
            # Before 3.12, Python gives wrong positions inside some f-strings.
            raise _refusal(module, use.node, f"{use.name} cannot be located in this f-string")
        if use.annotation:
            needs_quotes = use.when == "import" and not postponed
            if reader := annotation_reader(module, use, needs_quotes):
                raise _refusal(
                    module, use.node, f"{use.name} is needed at import time, in {reader}"
                )
            if needs_quotes:
                to_quote.add(use.annotation.expression)
        qualified = re.sub(rf"(?<![\w.]){use.name}\b", f"{SELF}.{use.name}", text)
        edits[use.node] = Splice(start, end, qualified)

    for annotation in to_quote:
        inside = [edits.pop(node) for node in ast.walk(annotation) if node in edits]
        start, end = module.span(annotation)
        text = spliced(module.text, inside, start, end)
        if "\n" in text:
            text = f"({text})"
        yield Splice(start, end, repr(text))
    yield from edits.values()


def _require_qualifiable(module: Module, use: Use, printed: set[ast.AST]) -> None:
    if use.binds:
        cause = f"{use.name} is bound again here, so it cannot be deferred"
    elif use.when == "import" and not use.annotation:
        cause = f"{use.name} is needed at import time, in {use.role}"
    elif use.node in printed:
        cause = f"an f-string with `=` prints how {use.name} is spelled"
    else:
        return
    raise _refusal(module, use.node, cause)


def _with_names(node: Import, aliases: list[ast.alias]) -> str:
    names = ", ".join(map(ast.unparse, aliases))
    if isinstance(node, ast.Import):
        return f"import {names}"
    return f"from {from_clause(node)} import {names}"
