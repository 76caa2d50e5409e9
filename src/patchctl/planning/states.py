"""Turns a plan, and the results of its checks, into the state of each patch."""

import os
from collections.abc import Mapping
from typing import NamedTuple

from patchctl.files.fingerprint import digest_of
from patchctl.model import IN_PLACE, PASSING, PatchStatus
from patchctl.planning import hints
from patchctl.planning.drift import UNPROVED
from patchctl.planning.outcome import Outcome
from patchctl.planning.plan import Plan
from patchctl.planning.selection import TargetPlan
from patchctl.planning.subject import Subject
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
    sites = [each.distribution.site.path for each in target.subjects if each.distribution]
    home = sites[0] if sites else target.target.home
    for subject in target.subjects if home and target.request.action != "revert" else ():
        row = _row(target, subject, _outcome(target, subject, Results(is_written=True)), False)
        if subject.patch or row.state == "orphaned":
            folder = subject.distribution.site.path if subject.distribution else home
            last_apply[folder][row.id, row.package] = LastState(
                *(row.id, row.package, row.version, row.state, row.detail, row.revision),
                coverage=subject.patch.coverage.table if subject.patch else {},
                registry=subject.registry and ospath.relpath(subject.registry, folder),
                env_match=subject.env_match,
                files=subject.patch.named_files() if subject.patch and not row.version else [],
                upstream=row.upstream,
                fixes=row.fixes,
                summary=row.summary,
            )
    return last_apply


def _outcome(target: TargetPlan, subject: Subject, results: Results) -> Outcome:
    """Returns the subject's state, from the first row of `table` whose condition holds."""
    request, decided, written = target.request, subject.decided, results.is_written
    plan = target.plan_of(subject)
    if plan is None:
        assert decided
        return _ORPHAN_REVERTED if written and subject.is_orphan else decided

    id = subject.id
    found, layer = plan.found[id], plan.layers.get(id)
    old, new = plan.ledger.entries.get(id), plan.new_ledger.entries.get(id)
    problem = results.failures.get((plan.distribution, id)) or (layer and layer.problem)
    is_unneeded = decided and decided.state == "not-needed"
    is_on_disk = found.state == "pending" and layer and plan.is_on_disk(layer)
    has_run = request.deep or (found is UNPROVED and layer and not layer.doubt)
    table: list[tuple[object, Outcome | None]] = [
        (written and request.action == "revert" and old and old.state == "present", _FORGOTTEN),
        (written and request.action == "revert", Outcome("pending", "reverted")),
        (written and subject.is_orphan, _ORPHANED if new else _ORPHAN_REVERTED),
        (written, decided or Outcome(new.state if new else "pending")),
        (decided and decided.blocks, decided),
        (problem, problem and _with_dependency(problem, plan)),
        (found.state == "drifted", found),
        (subject.is_orphan, _ORPHANED),
        (is_unneeded, decided and Outcome("outdated", _UNNEEDED + decided.detail)),
        (id in plan.shadows, Outcome("failed", plan.shadows.get(id, ""))),
        (is_on_disk and layer and layer.scripts and not has_run, _UNCHECKED),
        (is_on_disk, layer and Outcome(layer.state)),
        (not old, subject.if_lost),
        (decided, decided),
    ]
    return next((outcome for condition, outcome in table if condition and outcome), found)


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
    patch = subject.patch if is_problem else None
    plan = target.plan_of(subject)
    is_in_place = outcome.state in IN_PLACE
    return PatchStatus(
        subject.id,
        subject.package,
        subject.distribution.version if subject.distribution else None,
        outcome.state,
        subject.summary if is_in_place else outcome.detail,
        target=target.target.name,
        summary=subject.summary,
        upstream=subject.upstream,
        fixes=subject.fixes,
        label=target.target.label,
        revision=subject.revision,
        problem=is_problem,
        file=patch.file if patch else "",
        line=patch.line_of(outcome.key or "package") if patch else 0,
        hint=outcome.hint or hints.for_state(outcome.state, subject, target.request),
        cause=outcome.cause,
        contents=_contents(plan, subject.id) if plan and is_in_place else "",
    )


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
_UNNEEDED = "applied, but not needed any more: "
