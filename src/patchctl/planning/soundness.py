"""What must hold of every plan, with no check written. A layer that fails gets a problem."""

from __future__ import annotations

import re
from collections.abc import Sequence, Set

from patchctl.files.node import same
from patchctl.files.tree import Tree
from patchctl.planning.condition import Outcome
from patchctl.planning.replay import Layer
from patchctl.target.interpreter import Interpreter


def require_sound(
    layers: Sequence[Layer], tree: Tree, interpreter: Interpreter, new: Set[str]
) -> None:
    """`new` names the patches that are not in place yet."""
    authors = _python_files(layers, tree, new)
    errors = interpreter.compile_errors({path: tree.read(path) for path in authors})
    for path, error in errors.items():
        detail = f"{error}\nthe patched file does not compile under {interpreter.name}"
        authors[path].problem = Outcome("failed", detail)
    _require_no_compiled_twin(authors, layers, tree)
    _require_none_overwritten(layers, new)
    metadata = f"{tree.disk.dist_info}/METADATA"
    for layer in layers:
        if metadata in layer.edits and not tree.resolve(metadata):
            layer.problem = Outcome("conflict", f"without {metadata}, the package is not installed")


def _python_files(layers: Sequence[Layer], tree: Tree, new: Set[str]) -> dict[str, Layer]:
    """Those of the new patches, and any others that change, each with its last author."""
    authors: dict[str, Layer] = {}
    for layer in layers:
        for path in layer.edits or layer.looked_at:
            node = tree.get(path) if path.endswith(".py") else None
            if (
                node
                and node.is_file
                and (layer.patch.id in new or not same(node, tree.on_disk(path)))
            ):
                authors[path] = layer if layer.edits else authors.get(path, layer)
    return authors


def _require_no_compiled_twin(
    authors: dict[str, Layer], layers: Sequence[Layer], tree: Tree
) -> None:
    """mypyc and Cython builds ship the source too, and Python prefers the extension module."""
    for compiled in (path for path in tree.listed if path.endswith(".so")):
        source = re.sub(r"(\.(cpython-|pypy|abi3)[^./]*)?\.so$", ".py", compiled)
        if (
            source in authors
            and tree.get(compiled)
            and not any(compiled in each.edits for each in layers)
        ):
            authors[source].problem = Outcome(
                "failed",
                f"Python would run {compiled}, and not the patched {source}\n"
                "remove the compiled modules with a `delete` step, or install a pure build",
            )


def _require_none_overwritten(layers: Sequence[Layer], new: Set[str]) -> None:
    editors: dict[str, str] = {}
    for layer in layers:
        id = layer.patch.id
        for path in sorted(layer.replaced & editors.keys()):
            earlier = editors[path]
            if earlier not in layer.patch.after and (id in new or earlier in new):
                layer.problem = Outcome(
                    "conflict",
                    f"it replaces {path}, and with it the change that {earlier} made\n"
                    f"put this patch in the `after` of {earlier}; or, if that change is meant to "
                    f"go, put {earlier} in this one's",
                )
        editors.update((path, id) for path, (_, now) in layer.edits.items() if now and now.is_file)
