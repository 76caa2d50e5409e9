"""Finds out whether `apply` would pass, and leaves the environment as it is."""

from __future__ import annotations

from collections.abc import Iterator

from patchctl.authoring.surveys.releases import Releases
from patchctl.authoring.surveys.trials import Trials
from patchctl.engine.planning.plan import Plan
from patchctl.engine.planning.request import Request
from patchctl.engine.session import Session, run
from patchctl.engine.verify import still_in_doubt
from patchctl.errors import PatchctlError
from patchctl.model import PatchStatus


def dry_run(releases: Releases) -> tuple[list[PatchStatus], list[Plan]]:
    """The rows and the plans of `apply --dry-run`, which runs no script."""

    def read(session: Session) -> tuple[list[PatchStatus], list[Plan]]:
        return session.report().patches, [plan for _, plan in session.plans()]

    registry = releases.options.registry()
    request = Request("apply", registry, dry_run=True, how_to_force="patchctl apply --force")
    return run(releases.options, request, read, [releases.target])


def obstacles(trials: Trials) -> list[PatchStatus]:
    """The rows of the patches that would make `apply` fail."""
    rows, plans = dry_run(trials.releases)
    blocked = {row.package for row in rows if row.problem}
    by_patch = {(row.id, row.package): row for row in rows}
    for plan in plans:
        package = plan.distribution.name
        if package not in blocked:
            for id, why in _failing(trials, plan):
                row = by_patch[id, package]
                row.state, row.detail, row.hint, row.problem = "failed", why, "", True
    return [row for row in rows if row.problem]


def _failing(trials: Trials, real: Plan) -> Iterator[tuple[str, str]]:
    """Runs the scripts on a copy that has the whole stack, as one patch can break another."""
    ids = [id for id, layer in real.layers.items() if layer.scripts]
    if not ids:
        return
    found = real.distribution
    version = trials.releases.installed(found.name) or found.version
    try:
        with trials.scratch(found.name, version) as scratch:
            plan = scratch.plan([layer.patch for layer in real.layers.values()], {})
            for id in ids:
                layer = plan.layers[id]
                if why := scratch.run_patched(plan, layer).detail:
                    yield id, why
                elif doubt := still_in_doubt(scratch.target, plan, layer, trials.options):
                    yield id, doubt.detail
    except PatchctlError as error:
        yield from ((id, f"its checks could not be tried\n{error.message}") for id in ids)
