"""Locks the targets and plans them. Every verb that looks at an environment starts here."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from patchctl.engine.scope import ORPHAN_POLICIES, Scope
from patchctl.errors import PatchctlError, UsageError, machine_errors
from patchctl.fields import suggest
from patchctl.model import PatchStatus, Report
from patchctl.planning.context import NotFetched, PlanContext
from patchctl.planning.distribution import DistributionPlan
from patchctl.planning.environment import TargetPlan, Wish
from patchctl.planning.replay import Layer, failed
from patchctl.sources.download import Download
from patchctl.storage import recovery
from patchctl.storage.lock import Lock
from patchctl.storage.sealed import Damaged
from patchctl.target.environment import Target

Result = TypeVar("Result")


class Session:
    def __init__(self, scope: Scope, wish: Wish, targets: list[Target] | None = None) -> None:
        if wish.orphans not in ORPHAN_POLICIES:
            raise UsageError(f"orphans must be one of {', '.join(ORPHAN_POLICIES)}")
        self.scope = scope
        self.wish = wish
        self.targets = targets or scope.targets()
        self.plans: list[TargetPlan] = []
        self.notes = list(wish.registry.notes if wish.registry else ())
        self.distrusts_state = False
        """Set once a damaged journal is put aside: the ledgers may never have been proved."""
        registry = [os.path.realpath(folder) for folder in scope.registry_folders]
        self.contexts = {
            target: PlanContext(target.interpreter, [*target.protected, *registry])
            for target in self.targets
        }

    def run(
        self, work: Callable[[], Result], *, writes: bool = False, force: bool = False
    ) -> Result:
        """Calls `work` with the plans made and the lock held; again, if it needs downloads."""
        try:
            while True:
                try:
                    with machine_errors():
                        return self._locked(work, writes, force)
                except NotFetched as missing:
                    fetch(self.scope, self.targets[0], missing.downloads)
        except PatchctlError as error:
            # What recovery did, and where it saved an edit, must be said all the same.
            error.hint = "\n".join([error.hint, *self.notes]).strip()
            raise

    def _locked(self, work: Callable[[], Result], writes: bool, force: bool) -> Result:
        folders = list(dict.fromkeys(each for target in self.targets for each in target.folders))
        scope = self.scope
        with Lock(folders, exclusive=writes, timeout=scope.lock_timeout, progress=scope.progress):
            for folder in folders:
                if writes:
                    self._recover(folder, force)
                recovery.require_no_journal(folder)
            for target in self.targets:
                target.refresh()
            self.plans = [TargetPlan(target, self.wish) for target in self.targets]
            self._require_known_ids()
            return work()

    def _recover(self, folder: str, force: bool) -> None:
        try:
            self.notes += recovery.recover(folder)
        except Damaged:
            if not force:
                raise
            self.notes += recovery.set_aside(folder)
            self.distrusts_state = True

    def _require_known_ids(self) -> None:
        known = {subject.id for plan in self.plans for subject in plan.subjects}
        for id in sorted(self.wish.ids - known):
            everything = (TargetPlan(target, Wish(None)) for target in self.targets)
            applied = {subject.id for plan in everything for subject in plan.subjects}
            raise UsageError(f"no patch {id!r} is applied; {suggest(id, sorted(applied))}")

    def distributions(self) -> Iterator[tuple[Target, DistributionPlan]]:
        for plan in self.plans:
            for distribution in plan.plans.values():
                yield plan.target, distribution

    def report(self, patches: Iterable[PatchStatus]) -> Report:
        notes = self.notes + [note for context in self.contexts.values() for note in context.notes]
        labels = [target.label for target in self.targets]
        return Report(patches, targets=labels, notes=dict.fromkeys(notes))


def fetch(scope: Scope, target: Target, downloads: Iterable[Download]) -> None:
    from patchctl.sources.fetch import fetch_all
    from patchctl.sources.index import Index

    fetch_all(downloads, Index(target.interpreter.executable), scope.progress, scope.offline)


def run_checks(layers: Iterable[tuple[Target, Layer]], scope: Scope) -> bool:
    """Runs the layers' scripts on the real files. A layer whose script fails gets a problem."""
    scripted = [(target, layer) for target, layer in layers if layer.scripts and not layer.problem]
    if not scripted:
        return True
    from patchctl.target.scripts import Job, run_scripts

    jobs = [
        Job(target.interpreter.executable, script, target.script_variables() | layer.patch.env)
        for target, layer in scripted
        for _, script in layer.scripts
    ]
    scope.progress(f"Running {len(jobs)} check{'s' * (len(jobs) > 1)}", 0, 0)
    results = iter(run_scripts(jobs))
    for _, layer in scripted:
        outcomes = [(part, next(results)) for part, _ in layer.scripts]
        layer.script_failures = [failure for _, failure in outcomes if failure]
        layer.problem = failed([(part, str(failure)) for part, failure in outcomes if failure])
    return not any(layer.problem for _, layer in scripted)
