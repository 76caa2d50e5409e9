"""Module names, and where an import statement belongs."""

from __future__ import annotations

import ast
import re
from typing import TypeGuard

from patchctl.files.document import Splice
from patchctl.files.tree import Tree
from patchctl.pysource.module import Module, is_docstring
from patchctl.system.paths import BYTECODE_FOLDER

Import = ast.Import | ast.ImportFrom


def module_name(path: str) -> str:
    return path.rpartition(".")[0].removesuffix("/__init__").replace("/", ".")


def module_of(path: str) -> str:
    """The name that a file is imported by, or "" if it is no module."""
    *folders, name = path.split("/")
    stem = name.partition(".")[0]
    parts = list(folders)
    if stem != "__init__":
        parts.append(stem)
    is_code = name.endswith((".py", ".pyc", ".so", ".pyd")) and BYTECODE_FOLDER not in folders
    if is_code and all(map(is_module_name, parts)):
        return ".".join(parts)
    return ""


def is_module_name(part: str) -> bool:
    # A name may start with a digit, as Django's migrations do.
    return f"_{part}".isidentifier()


def from_clause(statement: ast.ImportFrom) -> str:
    return "." * statement.level + (statement.module or "")


def absolute_name(name: str, importer_path: str) -> str:
    """The module that `name`, which may start with dots, means in the file at `importer_path`."""
    level = len(name) - len(name.lstrip("."))
    if not level:
        return name
    package = importer_path.split("/")[:-level]
    return ".".join(filter(None, [*package, name.lstrip(".")]))


def bound_name(alias: ast.alias) -> str:
    return alias.asname or alias.name.partition(".")[0]


def is_future(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.ImportFrom) and statement.module == "__future__"


def is_for_type_checkers(node: ast.AST) -> TypeGuard[ast.If]:
    if not isinstance(node, ast.If):
        return False
    return getattr(node.test, "id", getattr(node.test, "attr", None)) == "TYPE_CHECKING"


def is_lazy(statement: Import) -> bool:
    """Whether it has the `lazy` keyword of Python 3.15."""
    return bool(getattr(statement, "is_lazy", False))


def postpones_annotations(module: Module) -> bool:
    return any(
        alias.name == "annotations"
        for node in module.tree.body
        if isinstance(node, ast.ImportFrom) and is_future(node)
        for alias in node.names
    )


def bound_object(statement: Import, alias: ast.alias, importer_path: str) -> str:
    """The dotted name of what the alias binds. For `import a.b`, that is `a`."""
    if isinstance(statement, ast.ImportFrom):
        return f"{absolute_name(from_clause(statement), importer_path)}.{alias.name}"
    if alias.asname:
        return alias.name
    return bound_name(alias)


def hides_submodule(tree: Tree, path: str, statement: Import, alias: ast.alias) -> bool:
    """Whether the alias, in a package's `__init__`, binds a submodule's name to something else.

    The first import of the submodule overwrites that name, so the order of the imports matters.
    """
    folder, _, file = path.rpartition("/")
    stem = f"{folder}/{bound_name(alias)}"
    if file != "__init__.py" or bound_object(statement, alias, path) == stem.replace("/", "."):
        return False
    forms = (f"{stem}.py", f"{stem}/__init__.py")
    return any(map(tree.get, forms)) or any(
        child.startswith(f"{stem}.") and child.endswith((".so", ".pyd"))
        for child in tree.children(folder)
    )


def import_insertion(module: Module, statement: Import, text: str) -> Splice:
    """Inserts an import below the docstring and the leading imports. `__future__` goes first."""
    last = None
    for index, node in enumerate(module.tree.body):
        comes_first = is_future(node) or (isinstance(node, Import) and not is_future(statement))
        if not comes_first and not (index == 0 and is_docstring(node)):
            break
        last = node
    if last is None:
        # The shebang, the encoding and the licence stay on top.
        header = re.match(r"(?:[ \t]*#.*\n?)*", module.text)
        at = header.end() if header else 0
    else:
        end = module.span(last)[1]
        if module.text[end : module.document.line_end(end - 1)].strip().startswith(";"):
            return Splice(end, end, f"; {text}")
        at = module.document.line_end(end - 1)
    if at and module.text[at - 1] != "\n":
        text = "\n" + text
    return Splice(at, at, text + "\n")
