"""Built-in checks that every plan must pass, whatever checks its manifests declare."""

from __future__ import annotations

from collections.abc import Iterator, Sequence, Set

from patchctl.diffs.unshipped import REBUILD_HINT
from patchctl.engine.planning.extensions import SOURCES, built_from
from patchctl.engine.planning.layer import Layer
from patchctl.engine.planning.outcome import Outcome
from patchctl.files.node import fingerprint_of, same
from patchctl.files.tree import Tree
from patchctl.storage.ledger import Entry, Ledger
from patchctl.target.interpreter import Interpreter

Problems = Iterator[tuple[str, Outcome]]
"""Pairs of a patch's id and its problem."""


def problems(
    layers: Sequence[Layer], tree: Tree, interpreter: Interpreter, new: Set[str]
) -> Problems:
    """Yields each problem that the built-in checks find. `new` has the ids not yet in place."""
    authors = _python_files(layers, tree, new)
    errors = interpreter.compile_errors({path: tree.read(path) for path in authors})
    for path, error in errors.items():
        detail = f"{error}\nthe patched file does not compile under {interpreter.name}"
        yield authors[path], Outcome("failed", detail)
    yield from _overwritten(layers, new)
    metadata = f"{tree.disk.dist_info}/METADATA"
    for layer in layers:
        if metadata in layer.edits and not tree.resolve(metadata):
            detail = f"without {metadata}, the package is not installed"
            yield layer.patch.id, Outcome("conflict", detail)


def needing_rebuild(layers: Sequence[Layer], tree: Tree, new: Set[str]) -> Problems:
    """Refuses each `new` patch that changes a source, and not the extension built from it."""
    for layer in (each for each in layers if each.patch.id in new):
        changed = {
            path
            for path, (before, after) in layer.edits.items()
            if fingerprint_of(before) != fingerprint_of(after)
        }
        # A script that made the same change did not reach the extension either, unless it built it.
        if layer.proof == "record":
            changed.update(filter(tree.was_edited, layer.looked_at))
        for source in sorted(path for path in changed if path.endswith(SOURCES)):
            stale = [
                path
                for path in built_from(source, tree)
                if path not in changed and not (layer.proof == "record" and tree.was_edited(path))
            ]
            if stale:
                detail = (
                    f"it changes {source}, but Python runs {stale[0]}, which was built from it\n"
                    "the extension needs a rebuild, and patchctl compiles nothing"
                )
                yield layer.patch.id, Outcome("conflict", detail, hint=REBUILD_HINT)
                break


def misses_extension(entry: Entry, ledger: Ledger) -> bool:
    """Whether an applied patch is one that `needing_rebuild` refuses. Old ledgers may hold one."""
    sources = [path for path in entry.touched if path.endswith(SOURCES)]
    if not sources:
        return False
    distribution = ledger.distribution
    tree = Tree(distribution, distribution.files(distribution.record), {})
    changed = {path for path, (before, after) in entry.touched.items() if before != after}
    return any(set(built_from(path, tree)) - changed for path in changed.intersection(sources))


def _python_files(layers: Sequence[Layer], tree: Tree, new: Set[str]) -> dict[str, str]:
    """Maps each Python file to compile to the id of the last patch that edits it.

    These are the files of the `new` patches, and other patches' files that differ from the disk.
    """
    authors: dict[str, str] = {}
    for layer in layers:
        id = layer.patch.id
        for path in layer.edits or layer.looked_at:
            if not (path.endswith(".py") and (node := tree.get(path)) and node.is_file):
                continue
            is_affected = id in new or not same(node, tree.on_disk(path))
            if is_affected and (layer.edits or path not in authors):
                authors[path] = id
    return authors


def _overwritten(layers: Sequence[Layer], new: Set[str]) -> Problems:
    editors: dict[str, str] = {}
    for layer in layers:
        id = layer.patch.id
        for path in sorted(layer.replaced & editors.keys()):
            earlier = editors[path]
            if earlier not in layer.patch.after and (id in new or earlier in new):
                detail = (
                    f"it replaces {path}, and with it the change that {earlier} made\n"
                    f"put this patch in the `after` of {earlier}; or, if that change is meant to "
                    f"go, put {earlier} in this one's"
                )
                yield id, Outcome("conflict", detail)
        written = (path for path, (_, now) in layer.edits.items() if now and now.is_file)
        editors.update(dict.fromkeys(written, id))
        # A later patch can also overwrite a `present` patch's change, so track those files too.
        if layer.state == "present":
            editors.update(dict.fromkeys(layer.looked_at, id))
