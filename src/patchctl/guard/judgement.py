"""Decides which packages may be imported, and which the guard may repair."""

from __future__ import annotations

import os
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from patchctl.engine.planning.request import Request
from patchctl.engine.planning.selection import TargetPlan
from patchctl.engine.session import Session, run
from patchctl.errors import PatchctlError
from patchctl.guard import cache
from patchctl.guard.environment import Guarded
from patchctl.guard.reverted import read_reverted, update_reverted
from patchctl.model import PatchStatus
from patchctl.registry.load import Registry
from patchctl.system import ospath
from patchctl.target.environment import Target


class Judgement(NamedTuple):
    plan: TargetPlan
    problems: dict[str, list[PatchStatus]]
    """By package, the patches that keep it from being imported."""
    repairs: dict[str, set[str]]
    """For each package that the guard may repair, the ids to apply or to take out."""


def judged(guarded: Guarded, conclude: Callable[[Judgement], cache.Cache]) -> cache.Cache:
    """Calls `conclude` while the environment is locked, so that its stamps match the judgement."""
    request = Request("check", guarded.registry, orphans="keep")
    return run(
        guarded.options, request, lambda each: conclude(_judge(guarded, each)), [guarded.target]
    )


def _judge(guarded: Guarded, session: Session) -> Judgement:
    (plan,) = session.targets
    # A patch goes only on the word of the readable registry that it came from.
    left = {
        each.id
        for each in plan.subjects
        if each.is_orphan and each.registry in guarded.registry.folders
    }
    problems: dict[str, list[PatchStatus]] = {}
    for row in session.report().patches:
        if (row.problem or row.id in left) and row.package not in guarded.faults:
            problems.setdefault(row.package, []).append(row)

    reverted = read_reverted(guarded.home)
    repairs = {}
    for package, rows in problems.items():
        refusals = [_refusal(guarded, plan, row, reverted) for row in rows]
        for row, refusal in zip(rows, refusals, strict=True):
            row.hint = f"{row.hint}\n{refusal}".strip()
        if not any(refusals):
            own = (p.id for p in guarded.registry.patches.values() if package in p.packages)
            repairs[package] = {*own, *(row.id for row in rows if row.id in left)}
    return Judgement(plan, problems, repairs)


def _refusal(guarded: Guarded, plan: TargetPlan, row: PatchStatus, reverted: set[str]) -> str:
    """Why the guard leaves this problem to the user, or ""."""
    found = guarded.target.find(row.package)
    if found is None or row.state not in ("pending", "outdated", "orphaned"):
        return ""
    if row.state == "pending" and row.id in reverted:
        return "It was reverted by a command, and the guard does not undo that."
    known = plan.last_apply[found.site.path].get((row.id, row.package))
    if row.state == "outdated" and known and known.registry:
        origin = ospath.normpath(ospath.join(found.site.path, known.registry))
        if origin not in guarded.registry.folders and os.path.isdir(origin):
            return (
                f"It was applied from {origin}, and the guard does not undo that. The installed "
                "registry differs, so install that again first."
            )
    return guarded.refusal_to_write(found)


def with_required(package: str, registry: Registry) -> list[str]:
    """The package, and every package whose patches its own patches require, however indirectly."""
    packages = [package]
    for each in packages:
        patches = (patch for patch in registry.patches.values() if each in patch.packages)
        required = (registry.patches.get(id) for patch in patches for id in patch.requires)
        names = {name for patch in required if patch for name in patch.packages}
        packages += sorted(names.difference(packages))
    return packages


def after_apply(target: Target, home: str, ids: list[str]) -> None:
    """Hands the patches back to the guard. Its cache lets a read-only image start at once."""

    def conclude(judgement: Judgement) -> cache.Cache:
        if judgement.problems:
            return {}
        return cache.build(guarded, judgement.plan, {})

    # The command's work is done, and without a cache the next start is only slower.
    with suppress(OSError, PatchctlError):
        update_reverted(home, remove=ids)
        guarded = Guarded(target, home)
        if built := judged(guarded, conclude):
            cache.save(guarded, built)
