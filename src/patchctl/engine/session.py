"""Locks the targets and plans them. Every verb that looks at an environment starts here."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple, TypeVar

from patchctl.engine.options import ORPHAN_POLICIES, Options
from patchctl.errors import PatchctlError, UsageError, machine_errors
from patchctl.fields import suggest
from patchctl.model import Note, Report
from patchctl.planning.context import NotFetched, PlanContext
from patchctl.planning.plan import Plan
from patchctl.planning.request import Request
from patchctl.planning.selection import TargetPlan, applied_ids, plan_target
from patchctl.planning.states import Results, statuses
from patchctl.preflight.in_process import guard_paused
from patchctl.sources.download import Download
from patchctl.storage.checksummed import Damaged
from patchctl.system import ospath
from patchctl.target.environment import Target
from patchctl.target.interpreter import Interpreter
from patchctl.transaction import recovery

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
    patches = request.registry.patches.values() if request.registry else ()
    notes = list(request.registry.notes if request.registry else ())

    def locked() -> Result:
        nonlocal request
        with machine_errors(), guard_paused(), options.lock(folders, exclusive=exclusive):
            for folder in folders:
                if exclusive and not _recover(folder, request.force, notes):
                    # The interrupted run may have written ledgers before its checks passed, so
                    # replay every stack.
                    request = request._replace(replays_all=True)
                recovery.require_no_journal(folder)
            for target in targets:
                target.refresh()
                target.require_likely({name for patch in patches for name in patch.packages})
            plans = [plan_target(t, request, c) for t, c in zip(targets, contexts, strict=True)]
            _require_known_ids(request, plans)
            return work(Session(options, request, plans, notes))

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


def _recover(folder: str, force: bool, notes: list[Note]) -> bool:
    """Recovers from an interrupted run. Returns False if a damaged journal was set aside."""
    try:
        notes += recovery.recover(folder)
    except Damaged:
        if not force:
            raise
        notes += recovery.set_aside(folder)
        return False
    return True


def _require_known_ids(request: Request, plans: list[TargetPlan]) -> None:
    known = {subject.id for plan in plans for subject in plan.subjects}
    for id in sorted(request.ids - known):
        applied = sorted({each for plan in plans for each in applied_ids(plan.target)})
        raise UsageError(f"no patch {id!r} is applied; {suggest(id, applied)}")
