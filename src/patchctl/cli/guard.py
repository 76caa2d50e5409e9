"""The child process in which a registry's hook has the environment judged and repaired."""

from __future__ import annotations

import marshal
import os
import sys

from patchctl.cli.offers import Offers
from patchctl.cli.text import error_lines, problem_lines
from patchctl.engine.execute import execute
from patchctl.engine.planning.request import Request
from patchctl.engine.session import Session, run
from patchctl.errors import PatchctlError, StateError, machine_errors
from patchctl.guard import cache
from patchctl.guard.environment import Guarded
from patchctl.guard.hook.stops import ANSWER
from patchctl.guard.judgement import Judgement, judged, with_required
from patchctl.model import PatchStatus, Report
from patchctl.pysource.imports import module_of
from patchctl.storage.transaction import recovery
from patchctl.system import ospath
from patchctl.system.layout import own_python
from patchctl.target.environment import Target
from patchctl.target.interpreter import Interpreter


def main(mode: str, home: str, *search_path: str) -> None:
    """Writes the answer to standard output. `search_path` is the program's."""
    home = ospath.realpath(home)
    work = _Work(Guarded(_target(home, search_path), home))
    built = work.settle(may_write=mode == "apply")
    answer = {"cache": built, "changed": work.changed, "notes": work.notes}
    with open(1, "wb", closefd=False) as output:
        output.write(ANSWER + marshal.dumps(answer, 4))


def _target(home: str, search_path: tuple[str, ...]) -> Target:
    """The environment's own folders come first. The hook stops a copy that a program puts ahead."""
    # The first entry is the folder that patchctl itself runs from.
    own = list(map(ospath.realpath, sys.path[1:]))
    added = list(map(ospath.realpath, search_path))
    if home not in own:
        # A bundle, which may span many folders, goes ahead of the interpreter's own packages.
        at = next((at for at, p in enumerate(own) if p.endswith("-packages")), len(own))
        own[at:at] = [home, *added]
    wanted = list(dict.fromkeys([*own, *added]))
    if len(wanted) > len(sys.path[1:]):
        os.environ["PYTHONPATH"] = os.pathsep.join(wanted)
    return Target(Interpreter(own_python(), in_new_process=True))


class _Work:
    def __init__(self, guarded: Guarded) -> None:
        self.guarded = guarded
        self.changed: list[str] = []
        """The modules whose files were written."""
        self.notes: list[str] = []
        self._failures: dict[str, str] = {}
        """By package, why a repair failed."""
        self._repairs: dict[str, set[str]] = {}
        if guarded.is_bundle:
            self._offers = Offers({"site": [guarded.home]})
        else:
            self._offers = Offers({"python": [own_python()]})

    def settle(self, *, may_write: bool) -> cache.Cache:
        guarded = self.guarded
        try:
            with machine_errors():
                if may_write:
                    self._recover()
                built = judged(guarded, self._conclude)
                if may_write and self._repairs:
                    self._repair(self._repairs)
                    built = judged(guarded, self._conclude)
        except PatchctlError as error:
            return cache.build(guarded, None, dict.fromkeys(guarded.packages(), self._text(error)))
        if may_write:
            cache.save(guarded, built)
        return built

    def _recover(self) -> None:
        """Rolls back a run that was interrupted here. An exclusive lock does that by itself."""
        guarded = self.guarded
        try:
            recovery.require_no_journal(guarded.home)
        except PatchctlError:
            alone = Target(guarded.target.interpreter, guarded.home)
            run(guarded.options, Request("look"), lambda _: None, [alone], exclusive=True)

    def _conclude(self, judgement: Judgement) -> cache.Cache:
        guarded, self._repairs = self.guarded, judgement.repairs
        own = {package: self._text(error) for package, error in guarded.faults.items()}
        for package, rows in judgement.problems.items():
            own[package] = self._failures.get(package) or self._lines(rows)
        causes = {}
        for package in guarded.packages().union(own):
            needed = with_required(package, guarded.registry)
            causes[package] = "\n".join(dict.fromkeys(own[each] for each in needed if each in own))
        return cache.build(guarded, judgement.plan, causes)

    def _repair(self, repairs: dict[str, set[str]]) -> None:
        """Tries all packages at once. If that fails, one's failure must not hold up the others."""
        if len(repairs) > 1 and not self._apply(set().union(*repairs.values())):
            return
        for package, ids in repairs.items():
            if ids:
                self._failures[package] = self._apply(ids)

    def _apply(self, ids: set[str]) -> str:
        """Returns the failure, or ""."""
        guarded = self.guarded
        request = Request(
            "apply",
            guarded.registry,
            ids,
            "revert",
            variables="recorded",
            how_to_force="patchctl apply --force",
        )
        try:
            report = run(guarded.options, request, self._execute, [guarded.target])
        except PatchctlError as error:
            return self._text(error)
        return self._lines([row for row in report.patches if row.problem])

    def _execute(self, session: Session) -> Report:
        plans = [plan for _, plan in session.plans() if plan.changes or plan.bookkeeping]
        # `requires`, or a patch for several packages, may lead to one that is not the guard's.
        for plan in plans:
            if refusal := self.guarded.refusal_to_write(plan.distribution):
                raise StateError(f"{plan.distribution.name} has to be patched too", refusal)
        report = execute(session)
        if report.ok:
            for plan in plans:
                self.changed += filter(None, map(module_of, plan.changes))
                self.notes += (
                    f"patchctl: reverted {id} in {plan.distribution.name}, as the registry now says"
                    for id in plan.dropped
                )
        self.notes += (f"patchctl: {note}" for note in report.notes if _is_news(note, report))
        return report

    def _lines(self, rows: list[PatchStatus]) -> str:
        lines = []
        for row in rows:
            row.hint = self._offers.completed(row.hint)
            lines += problem_lines(row, name_target=False)
        return "\n".join(lines)

    def _text(self, error: PatchctlError) -> str:
        error.hint = self._offers.completed(error.hint)
        return "\n".join(error_lines(error))


def _is_news(note: str, report: Report) -> bool:
    """Whether the note says where a file was saved, which the user must not miss."""
    return note in report.alerts and note.startswith("saved")
