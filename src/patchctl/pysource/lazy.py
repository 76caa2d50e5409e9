"""Defers a module-level import to its first use.

The import moves under `TYPE_CHECKING` and into a module `__getattr__`. The module's own uses of a
name become `_this_module.name`, which type checkers, `get_type_hints` and `mock.patch` all follow.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from patchctl.errors import Conflict
from patchctl.files.document import Splice, spliced
from patchctl.pysource.imports import (
    Import,
    absolute_name,
    bound_name,
    is_for_type_checkers,
    is_future,
    module_name,
    spelled,
)
from patchctl.pysource.module import Module, statements_in_scope
from patchctl.pysource.uses import Use, global_uses

SELF = "_this_module"

Origins = dict[str, tuple[list[str], str]]

_BLOCK = """\
import typing as _lazy_typing  # patchctl: {spelling} is imported on first use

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


def deferred(module: Module, spelling: str) -> bytes | None:
    """The new source, or None if the module has no such import to defer."""
    imports = _eager_imports(module, spelling)
    if not imports:
        return None
    aliases = {alias: node for node in imports for alias in _aliases(node, spelling)}
    table: Origins = {}
    for alias, node in aliases.items():
        # `import a.b` and `import a.c` both bind `a`.
        earlier, _ = table.get(bound_name(alias), ([], ""))
        modules, attribute = _origin(module, node, alias)
        table[bound_name(alias)] = (earlier + modules, attribute)
    for alias, node in aliases.items():
        _require_deferrable(module, node, alias, table)

    uses = [use for use in global_uses(module.tree, set(table)) if use.node not in aliases]
    splices = list(_qualified(module, uses))
    for node in imports:
        table |= _submodule_binding(module, node)
    hook = "_defer_" + re.sub(r"\W", "_", spelling).strip("_")
    block = _BLOCK.format(
        spelling=spelling,
        own_name=module_name(module.path),
        self=SELF,
        imports="\n    ".join(_with_names(node, _aliases(node, spelling)) for node in imports),
        hook=hook,
        table=repr(table),
    )
    for node in imports:
        others = [alias for alias in node.names if alias not in aliases]
        text = _with_names(node, others) + "\n" if others else ""
        start, end = module.span(node)
        if node is imports[0]:
            # In front of the statement's line, so that a comment behind it has somewhere to stay.
            splices.append(Splice(start, start, block))
        splices.append(Splice(start, end, text.rstrip()) if text else module.removal(start, end))

    own_hooks = [use for use in global_uses(module.tree, {"__getattr__"}) if use.binds]
    if any(use.node.lineno > imports[0].lineno for use in own_hooks):
        last = max(use.node.lineno for use in own_hooks)
        top = next(node for node in reversed(module.tree.body) if node.lineno <= last)
        at = module.document.line_end(module.span(top)[1] - 1)
        splices.append(Splice(at, at, "\n" + _REHOOK.format(hook=hook)))
    return module.document.edited(splices)


def _aliases(node: ast.AST, spelling: str) -> list[ast.alias]:
    """Those that import the module, or one of its submodules."""
    if isinstance(node, ast.Import):
        return [alias for alias in node.names if f"{alias.name}.".startswith(f"{spelling}.")]
    if not isinstance(node, ast.ImportFrom):
        return []
    source = spelled(node)
    package = source if source.endswith(".") else source + "."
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
    ]


def _origin(module: Module, node: Import, alias: ast.alias) -> tuple[list[str], str]:
    """The modules to import, of which the last is the value or holds it as this attribute."""
    if isinstance(node, ast.Import):
        is_dotted = "." in alias.name and not alias.asname
        return [alias.name, *[bound_name(alias)] * is_dotted], ""
    source = absolute_name(spelled(node), module.path)
    if source == module_name(module.path):
        # Asking a package for its own submodule would come back to `__getattr__`.
        return [f"{source}.{alias.name}"], ""
    return [source], alias.name


def _submodule_binding(module: Module, node: Import) -> Origins:
    """In a package, `from .sub import name` also makes `sub` an attribute."""
    own = module_name(module.path) + "."
    source = absolute_name(spelled(node), module.path) if isinstance(node, ast.ImportFrom) else ""
    name = source.removeprefix(own).partition(".")[0]
    return {name: ([own + name], "")} if source.startswith(own) else {}


def _require_deferrable(module: Module, node: Import, alias: ast.alias, table: Origins) -> None:
    cause = ""
    if alias.name == "*":
        cause = "a star import does not say which names it binds"
    elif node not in module.tree.body or not module.stands_alone(*module.span(node)):
        cause = "it stands under an `if` or a `try`, or shares its line"
    elif is_future(node):
        cause = "it is a __future__ import"
    elif _submodule_binding(module, node).keys() & table.keys():
        cause = "it binds a name that its own submodule would take"
    if cause:
        raise Conflict(f"{module.path}:{node.lineno}: this import cannot be deferred: {cause}")


def _qualified(module: Module, uses: list[Use]) -> Iterator[Splice]:
    in_annotations: dict[ast.expr, dict[ast.AST, Splice]] = {}
    for use in uses:
        where = f"{module.path}:{use.node.lineno}"
        if use.binds:
            raise Conflict(f"{where}: {use.name} is bound again here, so it cannot be deferred")
        if use.when == "import":
            raise Conflict(f"{where}: {use.name} is needed at import time, in {use.role}")
        start, end = module.span(use.node)
        if use.annotation is None:
            yield Splice(start, end, f"{SELF}.{use.name}")
            continue
        edits = in_annotations.setdefault(use.annotation, {})
        text = edits[use.node].text if use.node in edits else module.text[start:end]
        qualified = re.sub(rf"(?<![\w.]){use.name}\b", f"{SELF}.{use.name}", text)
        if qualified != text:
            edits[use.node] = Splice(start, end, qualified)

    postponed = any(
        isinstance(node, ast.ImportFrom) and is_future(node) and alias.name == "annotations"
        for node in module.tree.body
        for alias in getattr(node, "names", ())
    )
    for annotation, edits in in_annotations.items():
        if postponed or not any(isinstance(node, ast.Name) for node in edits):
            yield from edits.values()
        else:
            start, end = module.span(annotation)
            text = spliced(module.text, edits.values(), start, end)
            yield Splice(start, end, repr(f"({text})" if "\n" in text else text))


def _with_names(node: Import, aliases: list[ast.alias]) -> str:
    names = ", ".join(map(ast.unparse, aliases))
    return (
        f"import {names}"
        if isinstance(node, ast.Import)
        else f"from {spelled(node)} import {names}"
    )
