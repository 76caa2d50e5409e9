"""Runs the scripts of a plan's checks, on the real files."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, NamedTuple

from patchctl.engine.options import Options
from patchctl.engine.planning.doubts import unproved_by_checks
from patchctl.engine.planning.layer import Layer, failed
from patchctl.engine.planning.outcome import Outcome
from patchctl.engine.planning.plan import Plan
from patchctl.engine.planning.proof import judge
from patchctl.engine.planning.states import Results
from patchctl.engine.session import Session
from patchctl.errors import counted
from patchctl.model import Report
from patchctl.target.environment import Target

if TYPE_CHECKING:
    from patchctl.target.scripts import Failure


class CheckRun(NamedTuple):
    problem: Outcome | None
    failures: list[Failure]


def assess(session: Session) -> Report:
    """Finds every patch's state, and writes nothing. `check` and `status` share this."""
    on_disk = (
        (target, plan, layer)
        for target, plan in session.plans()
        for id, layer in plan.layers.items()
        if session.request.deep and session.request.covers(id) and plan.is_on_disk(layer)
    )
    return session.report(verify(on_disk, session.options))


def verify(layers: Iterable[tuple[Target, Plan, Layer]], options: Options) -> Results:
    layers = list(layers)
    results = run_checks([(target, layer) for target, _, layer in layers], options)
    failures = {}
    for (target, plan, layer), ran in zip(layers, results, strict=True):
        if problem := ran.problem or still_in_doubt(target, plan, layer, options):
            failures[plan.distribution, layer.patch.id] = problem
    return Results(failures)


def run_checks(layers: list[tuple[Target, Layer]], options: Options) -> list[CheckRun]:
    jobs = [
        (target.interpreter.executable, script, target.script_variables() | layer.patch.env)
        for target, layer in layers
        if not layer.problem
        for _, script in layer.scripts
    ]
    if not jobs:
        return [CheckRun(layer.problem, []) for _, layer in layers]
    from patchctl.target.scripts import Job, run_scripts

    options.progress.detail(f"Running {counted(len(jobs), 'check')}", 0, 0)
    results = iter(run_scripts([Job(*job) for job in jobs]))
    return [_check_run(layer, results) for _, layer in layers]


def _check_run(layer: Layer, results: Iterator[Failure | None]) -> CheckRun:
    """Takes the results of this layer's scripts from `results`."""
    if layer.problem:
        return CheckRun(layer.problem, [])
    failures = [(part, failure) for part, _ in layer.scripts if (failure := next(results))]
    problem = failed(layer, [(part, str(failure)) for part, failure in failures])
    if problem:
        problem = problem._replace(cause=failures[0][1].last_line)
    return CheckRun(problem, [failure for _, failure in failures])


def still_in_doubt(target: Target, plan: Plan, layer: Layer, options: Options) -> Outcome | None:
    """Returns the patch's conflict if its checks do not prove it present, and otherwise None.

    Call this after the checks have passed. They are proof only if they fail with the change undone.
    """
    if layer.doubt is None:
        return None
    from patchctl.engine.mirror import checks_fail_undone

    options.progress.detail(f"Running the checks of {layer.patch.id} with its change undone", 0, 0)
    evidence = layer.evidence._replace(checks_fail_undone=checks_fail_undone(target, plan, layer))
    if judge(evidence):
        return None
    return unproved_by_checks(layer.doubt)
