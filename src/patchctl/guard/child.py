"""The guard's child process, which keeps patchctl's dependencies and lock out of the program."""

from __future__ import annotations

import sys
from functools import partial
from typing import Any

from patchctl.cli.text import error_lines, problem_lines
from patchctl.engine import guard_cache
from patchctl.engine.check_cache import save_check_cache
from patchctl.engine.execute import execute
from patchctl.engine.options import Options
from patchctl.engine.session import Session, run
from patchctl.errors import PatchctlError, machine_errors
from patchctl.model import PatchStatus, Report
from patchctl.planning.request import Request
from patchctl.preflight.watcher import ANSWER, encode
from patchctl.projects.installed import SUFFIX, installed_registries
from patchctl.pysource.imports import module_of
from patchctl.registry.load import Registry
from patchctl.system import ospath
from patchctl.system.filesystem import is_writable
from patchctl.target.locate import own_path


def main(mode: str, module: str, home: str) -> None:
    """Checks or applies the module's patches, and writes the answer to standard output.

    Start-up code may have printed there too, so the answer follows the marker `ANSWER`.
    """
    answer: dict[str, Any] = {"cause": "", "changed": {}}
    try:
        with machine_errors():
            _Work(answer, may_write=mode == "apply").settle(module, home)
    except PatchctlError as error:
        answer["cause"] = "\n".join(error_lines(error))
    data = encode(answer)
    with open(1, "wb", closefd=False) as output:
        output.write(ANSWER + len(data).to_bytes(8, "little") + data)


class _Work:
    def __init__(self, answer: dict[str, Any], *, may_write: bool) -> None:
        self.answer, self.may_write = answer, may_write
        # Use only installed registries. Neither the working folder nor an environment variable may
        # decide which patches a program gets.
        self.installed = installed_registries(own_path())
        self.options = Options(python=sys.executable)
        self.options.registry_folders = list(self.installed)
        self.registry = Registry(self.options.registry_folders)
        self.packages: list[str] = []
        self.left: dict[str, str] = {}
        """Maps each applied patch that was removed from an installed registry to its package."""
        self.has_others = True
        """Whether patches may have been applied from a registry that is not installed."""

    def settle(self, module: str, home: str) -> None:
        target = self.options.target()
        self.answer["cache"] = guard_cache.watch_list(target, self.registry, self.installed)
        self.packages = self.answer["cache"]["modules"].get(module, [])
        cause = self._check() if self.packages else ""
        if cause and self.may_write:
            found = filter(None, map(target.find, self.packages))
            if locked := [each.site.path for each in found if not is_writable(each.site.path)]:
                cause += f"\n  {locked[0]} is read-only, so run that where the environment is made."
            else:
                cause = self._repair()
        self.answer["cause"] = cause
        if self.may_write and self.installed:
            guard_cache.save(self.answer["cache"], home)

    def _repair(self) -> str:
        # Try twice, because the first round may only get as far as recovering from a crash.
        for _ in range(2):
            failure = self._apply()
            remaining = self._check()
            if failure or not remaining:
                break
        return remaining and (failure or remaining)

    def _check(self) -> str:
        """Brings the cache up to date, and says what is wrong with the module's packages."""
        try:
            return run(self.options, Request("check", self.registry, orphans="keep"), self._judge)
        except PatchctlError as error:
            return "\n".join(error_lines(error))

    def _judge(self, session: Session) -> str:
        (plan,) = session.targets
        folders = {ospath.realpath(f) for each in self.installed for f in (each, each.source) if f}
        orphans = [each for each in plan.subjects if each.is_orphan]
        self.left = {
            each.id: each.package
            for each in orphans
            if each.registry in folders or each.registry.endswith(SUFFIX)
        }
        self.has_others = len(self.left) < len({each.id for each in orphans})
        rows = [row for row in session.report().patches if row.problem or row.id in self.left]
        cache = guard_cache.watch_list(plan.target, self.registry, self.installed)
        failing = {row.package for row in rows}
        self.answer["cache"] = guard_cache.with_stamps(cache, plan, self.registry, failing)
        return _problems([row for row in rows if row.package in self.packages])

    def _apply(self) -> str:
        """Applies the patches, and returns the failure or "".

        It tries all patches at once, unless some may have come from another registry. If that fails
        or is skipped, it handles only the patches for the module's packages.
        """
        apply = partial(Request, "apply", self.registry, for_guard=True)
        if not self.has_others and not self._attempt(apply(orphans="revert")):
            return ""
        patches = self.registry.patches.values()
        left = {id for id, package in self.left.items() if package in self.packages}
        ids = {patch.id for patch in patches if {*patch.packages} & {*self.packages}}
        requests = [Request("revert", ids=left), apply(ids, "keep")]
        failures = (self._attempt(request) for request in requests if request.ids)
        return next(filter(None, failures), "")

    def _attempt(self, request: Request) -> str:
        try:
            report = run(self.options, request, self._execute)
        except PatchctlError as error:
            return "\n".join(error_lines(error))
        return _problems([row for row in report.patches if row.problem])

    def _execute(self, session: Session) -> Report:
        report = execute(session)
        if report.ok:
            for _, plan in session.plans():
                modules = filter(None, map(module_of, plan.changes))
                self.answer["changed"].update(dict.fromkeys(modules, plan.distribution.name))
            if not session.request.ids:
                save_check_cache(session, self.registry)
        return report


def _problems(rows: list[PatchStatus]) -> str:
    return "\n".join(line for row in rows for line in problem_lines(row, name_target=False))
