"""Notices a patch that changes a requirement in an installed METADATA."""

from __future__ import annotations

from collections.abc import Iterator

from patchctl.engine.planning.plan import Plan
from patchctl.files.node import Node, data_of
from patchctl.model import Alert


def unseen_by_resolvers(plan: Plan) -> Iterator[Alert]:
    metadata = f"{plan.distribution.dist_info}/METADATA"
    if metadata not in plan.changes:
        return
    for id, layer in plan.layers.items():
        before, after = layer.edits.get(metadata, (None, None))
        if _requirements(before) != _requirements(after):
            yield Alert(
                f"{id} changes a requirement of {plan.distribution.name}, but resolvers read "
                "the index and will not see it; for them, use `patchctl wheel`"
            )


def _requirements(metadata: Node | None) -> list[bytes]:
    lines = data_of(metadata).lower().splitlines()
    return [line for line in lines if line.startswith((b"requires-dist:", b"requires-python:"))]
