"""Turns a plan, and the results of its checks, into the state of each patch."""

import os
from collections.abc import Mapping
from typing import NamedTuple

from patchctl.engine.planning import hints
from patchctl.engine.planning.drift import UNPROVED
from patchctl.engine.planning.outcome import Outcome
from patchctl.engine.planning.plan import Plan
from patchctl.engine.planning.request import Request
from patchctl.engine.planning.selection import TargetPlan
from patchctl.engine.planning.subject import Subject
from patchctl.files.fingerprint import digest_of
from patchctl.model import IN_PLACE, PASSING, PatchStatus
from patchctl.storage.last_apply import LastApply, LastState
from patchctl.system import ospath
from patchctl.system.paths import is_outside
from patchctl.target.distribution import Distribution


class Results(NamedTuple):
    """What came of carrying a plan out."""

    failures: Mapping[tuple[Distribution, str], Outcome] = {}
    """The patches whose scripts ran and failed."""
    is_written: bool = False


def statuses(target: TargetPlan, results: Results) -> list[PatchStatus]:
    rows = []
    for subject in [*target.subjects, *_bystanders(target, results)]:
        is_forgotten = target.request.action == "revert" and target.plan_of(subject) is None
        if not (results.is_written and is_forgotten):
            outcome = _outcome(target, subject, results)
            is_problem = not results.is_written and _is_problem(target, subject, outcome)
            rows.append(_row(target, subject, outcome, is_problem))
    return rows


def new_last_apply(target: TargetPlan) -> dict[str, LastApply]:
    """Returns the contents of each site folder's last-apply file after the plan is carried out."""
    last_apply = {
        folder: {key: known for key, known in before.items() if not target.request.covers(known.id)}
        for folder, before in target.last_apply.items()
    }
    # A patch whose package is absent is recorded beside the first that is installed.
    sites = (each.distribution.site.path for each in target.subjects if each.distribution)
    home = next(sites, "") or target.target.home
    if not home or target.request.action == "revert":
        return last_apply
    for subject in target.subjects:
        outcome = _once_written(target, subject)
        if subject.patch or outcome.state == "orphaned":
            folder = subject.distribution.site.path if subject.distribution else home
            last_apply[folder][subject.id, subject.package] = _last_state(subject, outcome, folder)
    return last_apply


def _last_state(subject: Subject, outcome: Outcome, folder: str) -> LastState:
    state = LastState(
        subject.id,
        subject.package,
        subject.version,
        outcome.state,
        _detail(subject, outcome),
        subject.revision,
        coverage={},
        env_match=subject.env_match,
        upstream=subject.upstream,
        fixes=list(subject.fixes),
        summary=subject.summary,
        files=[],
    )
    if subject.registry:
        state = state._replace(registry=ospath.relpath(subject.registry, folder))
    if subject.patch:
        state = state._replace(coverage=subject.patch.coverage.table)
        if not subject.version:
            state = state._replace(files=subject.patch.named_files())
    return state


def _outcome(target: TargetPlan, subject: Subject, results: Results) -> Outcome:
    if results.is_written:
        return _once_written(target, subject)
    plan = target.plan_of(subject)
    if plan is None:
        assert subject.decided
        return subject.decided
    return _fault(plan, subject, results) or _progress(plan, subject, target.request)


def _once_written(target: TargetPlan, subject: Subject) -> Outcome:
    """The state after the plan has been carried out."""
    plan = target.plan_of(subject)
    if plan and target.request.action == "revert":
        old = plan.ledger.entries.get(subject.id)
        if old and old.state == "present":
            return _FORGOTTEN
        return Outcome("pending", "reverted")
    entry = plan.new_ledger.entries.get(subject.id) if plan else None
    if subject.is_orphan:
        return _ORPHANED if entry else _ORPHAN_REVERTED
    if subject.decided:
        return subject.decided
    if entry:
        return Outcome(entry.state)
    return Outcome("pending")


def _fault(plan: Plan, subject: Subject, results: Results) -> Outcome | None:
    """What is wrong with a patch, other than that it is yet to be written. The gravest is first."""
    id, decided = subject.id, subject.decided
    if decided and decided.blocks:
        return decided
    if failure := results.failures.get((plan.distribution, id)):
        return _with_dependency(failure, plan)
    if (layer := plan.layers.get(id)) and layer.problem:
        return _with_dependency(layer.problem, plan)
    if plan.found[id].state == "drifted":
        return plan.found[id]
    if subject.is_orphan:
        return _ORPHANED
    if decided and decided.state == "not-needed":
        return Outcome("outdated", f"applied, but not needed any more: {decided.detail}")
    if id in plan.shadows:
        return Outcome("failed", plan.shadows[id])
    return None


def _progress(plan: Plan, subject: Subject, request: Request) -> Outcome:
    """How far a patch with no fault is from being in place."""
    found, layer = plan.found[subject.id], plan.layers.get(subject.id)
    if found.state == "pending" and layer and plan.is_on_disk(layer):
        have_checks_run = request.deep or (found is UNPROVED and not layer.doubt)
        if layer.scripts and not have_checks_run:
            return _UNCHECKED
        return Outcome(layer.state)
    if subject.if_lost and subject.id not in plan.ledger.entries:
        return subject.if_lost
    return subject.decided or found


def _is_problem(target: TargetPlan, subject: Subject, outcome: Outcome) -> bool:
    """Whether the outcome makes the command fail.

    For `check`, any unwanted state does. For `apply` and `revert`, only a state that blocks them.
    """
    request = target.request
    is_applied = target.plan_of(subject) is not None
    if subject.is_orphan and (request.orphans == "fail" or not is_applied):
        # `--orphans keep` cannot keep a patch that is no longer applied.
        return request.orphans != "revert" or request.action == "check"
    if request.action in ("look", "check"):
        is_kept = outcome.state == "orphaned" and request.orphans == "keep"
        return outcome.state not in PASSING and not is_kept
    if request.action == "revert" and not is_applied:
        return False
    return outcome.blocks and not (outcome.state == "drifted" and request.force)


def _with_dependency(problem: Outcome, plan: Plan) -> Outcome:
    if not plan.dropped:
        return problem
    detail = f"it depends on {', '.join(plan.dropped)}, which is to go\n{problem.detail}"
    return problem._replace(detail=detail, hint="")


def _bystanders(target: TargetPlan, results: Results) -> list[Subject]:
    """Patches that the command did not name, but that stop it from writing."""
    if results.is_written or target.request.action not in ("apply", "revert"):
        return []
    named = {(subject.id, subject.package) for subject in target.subjects}
    others = [
        Subject(item.id, plan.distribution.name, plan.distribution, item.revision)
        for plan in target.plans.values()
        for item in plan.stack
        if (item.id, plan.distribution.name) not in named
    ]
    others += (
        Subject(id, found.name, found, "", decided=failure)
        for (found, id), failure in results.failures.items()
        if found.site in target.target.sites and found.folder not in target.plans
    )
    return [subject for subject in others if _outcome(target, subject, results).blocks]


def _row(target: TargetPlan, subject: Subject, outcome: Outcome, is_problem: bool) -> PatchStatus:
    row = PatchStatus(
        subject.id,
        subject.package,
        subject.version,
        outcome.state,
        _detail(subject, outcome),
        target=target.target.name,
        summary=subject.summary,
        upstream=subject.upstream,
        fixes=subject.fixes,
        label=target.target.label,
        revision=subject.revision,
        problem=is_problem,
        hint=outcome.hint or hints.for_state(outcome.state, subject, target.request),
        cause=outcome.cause,
    )
    if is_problem and subject.patch:
        row.file = subject.patch.file
        row.line = subject.patch.line_of(outcome.key or "package")
    if outcome.state in IN_PLACE and (plan := target.plan_of(subject)):
        row.contents = _contents(plan, subject.id)
    return row


def _detail(subject: Subject, outcome: Outcome) -> str:
    if outcome.state in IN_PLACE:
        return subject.summary
    return outcome.detail


def _contents(plan: Plan, id: str) -> str:
    """Returns a digest of the files that the patch changed or read.

    For a file with an absolute path, only its contents count, since the path may differ by machine.
    """
    ledger = plan.ledger if id in plan.dropped else plan.new_ledger
    entry = ledger.entries[id]
    patched = {path: ledger.files[path] for path in entry.touched}
    files = entry.witnesses | {p: file.after for p, file in patched.items() if not file.is_folder}
    lines = sorted(f"{'' if is_outside(p) else p} {now}\n" for p, now in files.items())
    return digest_of(map(os.fsencode, lines))


_ORPHANED = Outcome("orphaned", "applied, but in no registry")
_ORPHAN_REVERTED = Outcome("not-needed", "in no registry; reverted")
_FORGOTTEN = Outcome(
    "pending", "forgotten; patchctl did not make this change, so the files stay as they are"
)
_UNCHECKED = Outcome("pending", "the files are as wanted, but its checks have not run")
