"""Applies patches to an unpacked wheel, and refuses what a wheel cannot hold."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from patchctl.engine.options import Options
from patchctl.engine.planning.layer import new_layer
from patchctl.engine.planning.outcome import Outcome
from patchctl.engine.planning.plan import Plan
from patchctl.engine.planning.request import Request
from patchctl.engine.session import Session, run
from patchctl.errors import StateError
from patchctl.files.node import Node
from patchctl.model import Report
from patchctl.registry.load import Registry
from patchctl.registry.patch import Patch
from patchctl.system.layout import SCRIPTS
from patchctl.system.paths import PREFIX, is_within
from patchctl.target.environment import Target


def apply_to_unpacked(
    options: Options,
    registry: Registry,
    patches: Sequence[Patch],
    scratch: Target,
    carry_out: Callable[[Session], Report],
) -> Report:
    """The caller checks `when` and `requires`, since `scratch` holds only the one wheel."""
    for patch in patches:
        _refuse_outside(patch, registry, scratch)

    def work(session: Session) -> Report:
        return carry_out(session.with_plans(lambda _, plan: _within_limits(plan)))

    ids = {patch.id for patch in patches}
    return run(options, Request("apply", registry, ids, prechecked=ids), work, [scratch])


def _refuse_outside(patch: Patch, registry: Registry, scratch: Target) -> None:
    """This comes before planning, so that nothing is downloaded for a patch that cannot be used."""
    found = scratch.find(patch.package)
    if not found or registry.judge(patch, found.version, scratch.interpreter.marker_holds):
        return
    for part in new_layer(patch, found.version, found).steps:
        if part.action.outside:
            raise StateError(
                f"{patch.id}: {part} writes to {part.action.outside}, so it cannot live in a wheel"
            )


def _within_limits(plan: Plan) -> Plan:
    layers = dict(plan.layers)
    for id, layer in plan.layers.items():
        for path, (_, new) in layer.edits.items():
            if new and (refusal := _refusal(path, new)):
                layers[id] = layer._replace(problem=Outcome("conflict", refusal))
    # The caches that `purge` names are this machine's, and the wheel is for others.
    return plan._replace(layers=layers, purge=())


def _refusal(path: str, node: Node) -> str:
    if node.link_target:
        return f"{path} is a link, which cannot live in a wheel"
    if is_within(path, f"{PREFIX}/{SCRIPTS}") and node.read()[:8] == b"#!python":
        return (
            f"installers rewrite the first line of {path}, so a wheel cannot prove a patch to it\n"
            "apply this patch after the install"
        )
    return ""
