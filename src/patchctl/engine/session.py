"""Locks the targets and plans them. Every verb that looks at an environment starts here."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple, TypeVar

from patchctl.engine.options import ORPHAN_POLICIES, Options
from patchctl.engine.planning.context import NotFetched, PlanContext
from patchctl.engine.planning.plan import Plan, replayed
from patchctl.engine.planning.request import Request
from patchctl.engine.planning.selection import TargetPlan, applied_ids, plan_target
from patchctl.engine.planning.states import Results, statuses
from patchctl.engine.preflight.in_process import guard_paused
from patchctl.errors import PatchctlError, UsageError, machine_errors
from patchctl.fields import suggest
from patchctl.model import Note, Report
from patchctl.sources.download import Download
from patchctl.storage.checksummed import Damaged
from patchctl.storage.transaction import recovery
from patchctl.storage.transaction.repair import repair
from patchctl.system import ospath
from patchctl.target.environment import Target
from patchctl.target.interpreter import Interpreter

Result = TypeVar("Result")


class Session(NamedTuple):
    """The plans for a request. They are valid only while the lock is held."""

    options: Options
    request: Request
    targets: list[TargetPlan]
    notes: list[Note]
    """Notes to show even if the command fails, such as where an edit was saved."""

    def plans(self) -> Iterator[tuple[Target, Plan]]:
        for each in self.targets:
            for plan in each.plans.values():
                yield each.target, plan

    def with_plans(self, change: Callable[[TargetPlan, Plan], Plan]) -> "Session":
        """Returns a session in which `change` has replaced each distribution's plan."""
        targets = []
        for each in self.targets:
            plans = {folder: change(each, plan) for folder, plan in each.plans.items()}
            targets.append(each._replace(plans=plans))
        return self._replace(targets=targets)

    def replayed(self) -> "Session":
        """Returns a session in which even the stacks that are in place have been replayed."""
        return self.with_plans(lambda each, plan: replayed(plan, each.request, each.context))

    def report(self, results: Results = Results()) -> Report:  # noqa: B008
        layers = (layer for _, plan in self.plans() for layer in plan.layers.values())
        return Report(
            (row for each in self.targets for row in statuses(each, results)),
            targets=[each.target.label for each in self.targets],
            notes=dict.fromkeys([*self.notes, *(note for each in layers for note in each.notes)]),
        )


def run(
    options: Options,
    request: Request,
    work: Callable[[Session], Result],
    targets: list[Target] | None = None,
    *,
    exclusive: bool = False,
) -> Result:
    """Calls `work` with the lock held. A request that writes takes it exclusively."""
    if request.orphans not in ORPHAN_POLICIES:
        raise UsageError(f"orphans must be one of {', '.join(ORPHAN_POLICIES)}")
    targets = targets or options.targets()
    exclusive = exclusive or request.writes
    folders = list(dict.fromkeys(each for target in targets for each in target.folders))
    registry = [ospath.realpath(folder) for folder in options.registry_folders]
    contexts = [PlanContext(each.interpreter, [*each.protected, *registry]) for each in targets]
    notes: list[Note] = []
    packages: set[str] = set()
    if request.registry:
        notes += request.registry.notes
        packages.update(*(patch.packages for patch in request.registry.patches.values()))
    lost_journals: list[str] = []

    def locked() -> Result:
        with machine_errors(), guard_paused(), options.lock(folders, exclusive=exclusive):
            if exclusive:
                lost_journals.extend(_recover(folders, request.force, notes))
            for folder in folders:
                recovery.require_no_journal(folder)
            session = Session(options, request, _plans(targets, contexts, request, packages), notes)
            if lost_journals:
                # The interrupted run may have written ledgers before its checks passed.
                session = session.replayed()
            return work(session)

    try:
        return fetching(options, locked)
    except PatchctlError as error:
        error.hint = "\n".join([error.hint, *map(str, notes)]).strip()
        raise


def fetching(options: Options, work: Callable[[], Result]) -> Result:
    """Returns `work()`. Whenever it raises `NotFetched`, fetches the downloads and retries."""
    while True:
        try:
            return work()
        except NotFetched as missing:
            fetch(options, missing.interpreter, missing.downloads)


def fetch(options: Options, interpreter: Interpreter, downloads: Iterable[Download]) -> None:
    from patchctl.engine.indexes import index_for
    from patchctl.sources.fetch import fetch_all

    index = index_for(options, interpreter.executable)
    fetch_all(downloads, index, options.progress, options.offline)


def _recover(folders: list[str], force: bool, notes: list[Note]) -> Iterator[str]:
    """Recovers from interrupted runs. Yields each folder whose damaged journal was set aside."""
    for folder in folders:
        try:
            notes += repair(folder)
        except Damaged:
            if not force:
                raise
            notes += recovery.set_aside(folder)
            yield folder


def _plans(
    targets: list[Target], contexts: list[PlanContext], request: Request, packages: set[str]
) -> list[TargetPlan]:
    for target in targets:
        target.refresh()
        target.require_likely(packages)
    plans = [plan_target(t, request, c) for t, c in zip(targets, contexts, strict=True)]
    known = {subject.id for plan in plans for subject in plan.subjects}
    if unknown := sorted(request.ids - known):
        applied = sorted(set().union(*map(applied_ids, targets)))
        raise UsageError(f"no patch {unknown[0]!r} is applied; {suggest(unknown[0], applied)}")
    return plans
