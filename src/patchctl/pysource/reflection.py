"""Finds code that depends on how a global is stored or spelled, and not only on its value."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator, Set

from patchctl.pysource.module import Module, last_name
from patchctl.pysource.shape import is_replacement_field
from patchctl.pysource.uses import CLASS_BODY, Use, global_uses

# Decorators and base classes of the standard library that do not act on annotations.
_IGNORE_ANNOTATIONS = {
    *("staticmethod", "classmethod", "property", "setter", "getter", "deleter", "cached_property"),
    *("abstractmethod", "overload", "final", "override", "deprecated", "total_ordering"),
    *("cache", "lru_cache", "wraps", "contextmanager", "asynccontextmanager"),
    *("object", "ABC", "ABCMeta", "Generic", "Protocol", "runtime_checkable", "Exception"),
}
_READS_ANNOTATIONS = re.compile(r"__annotations__|get_annotations|\.(return_)?annotation\b")
# `dataclasses` recognises these by their spelling when the annotation is a string.
_FIELD_MARKERS = re.compile(r"\b(ClassVar|InitVar|KW_ONLY)\b")


def lookups_by_text(module: Module, names: Set[str]) -> Iterator[tuple[ast.AST, str]]:
    """Finds code, such as `globals()` or `eval`, that may look up one of `names` by string.

    Each node comes with a label for error messages.
    """
    parents = {
        child: node for node in ast.walk(module.tree) for child in ast.iter_child_nodes(node)
    }
    uses = global_uses(module.tree, {"globals", "locals", "vars", "dir", "eval", "exec"})
    redefined = {use.name for use in uses if use.binds}
    for use in uses:
        call = parents.get(use.node)
        if use.name in redefined or not (isinstance(call, ast.Call) and call.func is use.node):
            continue
        if _call_may_read(use, call, parents, names):
            yield call, f"{use.name}()"
    for node in parents:
        is_dict = isinstance(node, ast.Attribute) and node.attr == "__dict__"
        if is_dict and _is_own_module(vars(node)["value"]) and _may_read(node, parents, names):
            yield node, "__dict__"


def _call_may_read(
    use: Use, call: ast.Call, parents: dict[ast.AST, ast.AST], names: Set[str]
) -> bool:
    if use.name not in ("eval", "exec"):
        return _is_module_namespace(use, call) and _may_read(call, parents, names)
    has_own_globals = len(call.args) > 1 and ast.unparse(call.args[1]) != "None"
    return bool(call.args) and not has_own_globals and _may_mention(call.args[0], names)


def _is_module_namespace(use: Use, call: ast.Call) -> bool:
    if call.args:
        return use.name == "vars" and _is_own_module(call.args[0])
    return use.name == "globals" or (use.when == "import" and use.role != CLASS_BODY)


def _is_own_module(node: ast.expr) -> bool:
    return ast.unparse(node).endswith(("modules[__name__]", "import_module(__name__)"))


def _may_read(namespace: ast.AST, parents: dict[ast.AST, ast.AST], names: Set[str]) -> bool:
    """Whether the code around `namespace`, such as `globals()`, may read one of `names` from it."""
    parent = parents[namespace]
    outer = parents.get(parent)
    if isinstance(parent, ast.Subscript) and parent.value is namespace:
        is_written = isinstance(parent.ctx, ast.Store) and not isinstance(outer, ast.AugAssign)
        return not is_written and _may_mention(parent.slice, names)
    if isinstance(parent, ast.Compare) and isinstance(parent.ops[0], (ast.In, ast.NotIn)):
        return _may_mention(parent.left, names)
    if isinstance(parent, ast.Attribute) and isinstance(outer, ast.Call):
        if parent.attr in ("get", "pop", "setdefault") and outer.args:
            return _may_mention(outer.args[0], names)
        return parent.attr != "update"
    return not (isinstance(parent, ast.Call) and last_name(parent.func) == "__import__")


def _may_mention(text: ast.expr, names: Set[str]) -> bool:
    if isinstance(text, ast.Constant) and isinstance(text.value, str):
        words = set(re.findall(r"\w+", text.value))
        return not words.isdisjoint({*names, "globals", "eval", "exec"})
    return True


def self_describing_fields(module: Module) -> set[ast.AST]:
    """The nodes inside each `f"{x=}"`, whose source text is part of the result."""
    found: set[ast.AST] = set()
    for node in ast.walk(module.tree):
        if is_replacement_field(node):
            value = vars(node)["value"]
            last = value.elts[-1] if isinstance(value, ast.Tuple) and value.elts else value
            if re.compile(r"[\s,)]*=").match(module.text, module.span(last)[1]):
                found.update(ast.walk(value))
    return found


def annotation_reader(module: Module, use: Use, needs_quotes: bool) -> str:
    """Describes the use's annotation if rewriting it may change behaviour. Otherwise returns ""."""
    assert use.annotation
    expression, owner, local_names = use.annotation
    head = ast.unparse(expression).partition("[")[0]
    if isinstance(owner, ast.ClassDef) and _FIELD_MARKERS.search(head) and use.name in head:
        return "an annotation that marks a kind of field"
    if not needs_quotes:
        return ""
    nodes = list(ast.walk(expression))
    if any(isinstance(node, (ast.Call, ast.NamedExpr)) for node in nodes):
        return "an annotation that runs code"
    if any(isinstance(node, ast.Name) and node.id in local_names for node in nodes):
        return "an annotation with a class attribute or a type parameter, which cannot be quoted"
    metaclasses = [keyword.value for keyword in getattr(owner, "keywords", [])]
    for reader in [
        *getattr(owner, "decorator_list", []),
        *getattr(owner, "bases", []),
        *metaclasses,
    ]:
        if last_name(reader) not in _IGNORE_ANNOTATIONS:
            return f"an annotation that {last_name(reader) or 'a base class'} may read"
    if found := _READS_ANNOTATIONS.search(module.text):
        return f"an annotation that line {module.document.line_number(found.start())} may read"
    return ""
