"""Turns a plan into the state of each patch."""

from __future__ import annotations

from patchctl.model import IN_PLACE, PASSING, PatchStatus
from patchctl.planning.condition import Outcome
from patchctl.planning.distribution import DistributionPlan
from patchctl.planning.environment import Subject, TargetPlan
from patchctl.storage.expected import Expectation


class Statuses:
    def __init__(self, plan: TargetPlan, *, force: bool = False, deep: bool = False) -> None:
        """`deep` says that the plan's scripts have been run on the files as they are."""
        self.plan = plan
        self.force = force
        self.deep = deep

    def now(self) -> list[PatchStatus]:
        """For `check`: whatever is not as wanted is a problem."""
        rows = []
        for subject in self.plan.subjects:
            outcome = self._outcome(subject)
            is_kept = outcome.state == "orphaned" and self.plan.wish.orphans == "keep"
            rows.append(self._row(subject, outcome, outcome.state not in PASSING and not is_kept))
        return rows

    def before_writing(self) -> list[PatchStatus]:
        """For `apply` and `revert`: a problem is what stops them, in any patch of the package."""
        rows = []
        for subject in [*self.plan.subjects, *self._bystanders()]:
            outcome = self._outcome(subject)
            blocks = outcome.blocks and not (outcome.state == "drifted" and self.force)
            if subject.is_orphan and self.plan.wish.orphans == "fail":
                blocks = True
            if self.plan.wish.reverts and subject.verdict:
                blocks = self._is_drifted(subject) and not self.force
            rows.append(self._row(subject, outcome, blocks))
        return rows

    def after_writing(self) -> list[PatchStatus]:
        rows = []
        for subject in self.plan.subjects:
            plan = self.plan.plan_of(subject)
            entry = plan.new_ledger.entries.get(subject.id) if plan else None
            if self.plan.wish.reverts:
                if plan is None:
                    continue
                was_present = plan.ledger.entries[subject.id].state == "present"
                outcome = Outcome("pending", _FORGOTTEN if was_present else "reverted")
            elif subject.is_orphan:
                outcome = _ORPHANED if entry else Outcome("not-needed", "in no registry; reverted")
            else:
                outcome = subject.verdict or Outcome(entry.state if entry else "pending")
            rows.append(self._row(subject, outcome, problem=False))
        return rows

    def expectations(self) -> dict[str, dict[str, Expectation]]:
        """What each site folder is to remember once the plan is carried out."""
        wish = self.plan.wish
        expected = {
            folder: {id: known for id, known in before.items() if not wish.covers(id)}
            for folder, before in self.plan.expected.items()
        }
        sites = [each.distribution.site.path for each in self.plan.subjects if each.distribution]
        home = sites[0] if sites else self.plan.target.home
        rows = [] if wish.reverts else zip(self.plan.subjects, self.after_writing(), strict=True)
        for subject, row in rows:
            if home and (subject.patch or row.state == "orphaned"):
                coverage = subject.patch.coverage.table if subject.patch else {}
                folder = subject.distribution.site.path if subject.distribution else home
                expected[folder][row.id] = Expectation(
                    row.id, row.package, row.version, row.state, row.detail, row.revision, coverage
                )
        return expected

    def _outcome(self, subject: Subject) -> Outcome:
        plan = self.plan.plan_of(subject)
        if plan is None or (subject.verdict and subject.verdict.blocks):
            assert subject.verdict
            return subject.verdict
        found = plan.found[subject.id]
        layer = plan.layers.get(subject.id)
        if layer and layer.problem:
            return self._explained(layer.problem, plan)
        if found.state == "drifted":
            return found
        if subject.is_orphan:
            return _ORPHANED
        if subject.verdict and subject.verdict.state == "not-needed":
            return Outcome(
                "outdated", f"applied, but not needed any more: {subject.verdict.detail}"
            )
        if shadow := self._shadow(plan, subject.id):
            return Outcome("failed", f"Python would import {shadow} instead of the patched install")
        if found.state == "pending" and layer and plan.is_on_disk(layer):
            if layer.scripts and not self.deep:
                return Outcome("pending", "the files are as wanted, but its checks have not run")
            return Outcome(layer.state)
        if subject.id not in plan.ledger.entries and (loss := self.plan.loss_of(subject)):
            return loss
        return subject.verdict or found

    def _is_drifted(self, subject: Subject) -> bool:
        plan = self.plan.plan_of(subject)
        return plan is not None and plan.found[subject.id].state == "drifted"

    def _explained(self, problem: Outcome, plan: DistributionPlan) -> Outcome:
        if not plan.dropped:
            return problem
        dropped = ", ".join(entry.id for entry in plan.dropped)
        return problem._replace(detail=f"it depends on {dropped}, which is to go\n{problem.detail}")

    def _shadow(self, plan: DistributionPlan, id: str) -> str:
        entry = plan.new_ledger.entries.get(id)
        paths = [*entry.touched, *entry.witnesses] if entry and not self.plan.wish.reverts else []
        return self.plan.target.shadow_of(plan.distribution, paths)

    def _bystanders(self) -> list[Subject]:
        """Patches that the command did not name, but that stand in its way."""
        named = {subject.id for subject in self.plan.subjects}
        others = (
            Subject(item.id, plan.distribution.name, plan.distribution, item.revision)
            for plan in self.plan.plans.values()
            for item in plan.stack
            if item.id not in named
        )
        return [subject for subject in others if self._outcome(subject).blocks]

    def _row(self, subject: Subject, outcome: Outcome, problem: bool) -> PatchStatus:
        patch = subject.patch if problem else None
        return PatchStatus(
            subject.id,
            subject.package,
            subject.distribution.version if subject.distribution else None,
            outcome.state,
            subject.summary if outcome.state in IN_PLACE else outcome.detail,
            target=self.plan.target.name,
            revision=subject.revision,
            problem=problem,
            file=patch.file if patch else "",
            line=patch.line_of(outcome.key or "package") if patch else 0,
        )


_ORPHANED = Outcome("orphaned", "applied, but in no registry")
_FORGOTTEN = "forgotten; patchctl did not make this change, so the files stay as they are"
