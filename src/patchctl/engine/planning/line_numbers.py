"""Decides in which files a step may go by line numbers, when its text alone is ambiguous."""

from __future__ import annotations

from collections.abc import Callable

from patchctl.engine.planning.context import PlanContext
from patchctl.engine.planning.layer import Layer
from patchctl.files.node import fingerprint_of
from patchctl.files.tree import Tree
from patchctl.registry.steps.base import Context
from patchctl.storage.ledger import Ledger


def step_context(
    layer: Layer,
    tree: Tree,
    ledger: Ledger,
    context: PlanContext,
    may_have_shifted: Callable[[str], bool],
) -> Context:
    """Returns the context for the layer's steps, which says where line numbers can be trusted."""
    patch = layer.patch
    if not patch.file:
        # A patch rebuilt from the ledger has no version range. Trust its line numbers only if its
        # files are as they were just before it was applied.
        touched = ledger.entries[patch.id].touched.items()
        is_unmoved = all(fingerprint_of(tree.get(path)) == before for path, (before, _) in touched)
        return context.for_steps(patch.packages, lambda path: is_unmoved)

    is_written_for_it = layer.is_for_only(ledger.distribution.version)

    def trusts(path: str) -> bool:
        # A file that RECORD lists without a hash could have any edit.
        return is_written_for_it and not may_have_shifted(path) and tree.listed.get(path) != ""

    return context.for_steps(patch.packages, trusts)
