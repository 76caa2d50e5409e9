"""Runs upstream's tests on two scratch installs, with and without the patch."""

from __future__ import annotations

import json
import re
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import resources
from pathlib import Path
from typing import Any, NamedTuple

from patchctl.authoring.surveys.releases import scratch_install
from patchctl.authoring.surveys.scratch import ScratchInstall
from patchctl.authoring.surveys.trials import Trials
from patchctl.files.node import Node
from patchctl.files.payloads import Payloads
from patchctl.registry.checks.pytest import Pytest
from patchctl.registry.patch import Patch
from patchctl.storage.transaction.commit import Transaction, transact
from patchctl.system.paths import is_outside
from patchctl.target.scripts import Failure, Job, run_scripts

LONGEST_ERROR = 200
_ERROR = re.compile(r"(?m)^E +(.*)(?:\nE .*)*")
_RECORDER = "patchctl_recorder"
_RESULTS = ("collected", "started", "passed", "failed", "unrun")


class Candidate(NamedTuple):
    """What may become a `pytest` check."""

    files: dict[str, bytes]
    tests: list[str]
    plugins: list[str]
    timeout: int
    """0 for the usual one."""

    def table(self, source: str) -> dict[str, Any]:
        keys = {"tests": self.tests, "plugins": self.plugins, "timeout": self.timeout}
        return {"kind": "pytest", "source": source, **keys}


class Log:
    """What one run of pytest did. `recorder.py` writes the events."""

    def __init__(self, lines: list[bytes], failure: Failure | None, seconds: float) -> None:
        self.failure = failure
        self.has_timed_out = bool(failure and failure.timed_out)
        self.seconds = seconds
        self.events: dict[str, dict[str, str]] = defaultdict(dict)
        """The names in each kind of event, each with pytest's report if it has one."""
        self.results: dict[str, str] = {}
        """Each test's last event."""
        for kind, name, text in map(json.loads, lines):
            self.events[kind][name] = text
            if kind in _RESULTS:
                self.results[name] = kind

    def having(self, result: str) -> list[str]:
        return [test for test, each in self.results.items() if each == result]

    def errors(self) -> list[str]:
        """One line for each different thing that went wrong."""
        reports = [
            text
            for kind in ("uncollected", "failed", "unrun")
            for text in self.events[kind].values()
        ]
        if self.failure and self.failure.timed_out:
            reports.append(self.failure.cause)
        elif self.failure and not reports:
            output = "\n".join(self.failure.output)
            if not _ERROR.search(output):
                output = self.failure.last_line or self.failure.cause
            reports.append(output)
        return list(dict.fromkeys(map(error_in, reports)))


def error_in(report: str) -> str:
    """The first line of the last exception in one of pytest's reports, or else its first line."""
    lines = _ERROR.findall(report) or [report.strip().partition("\n")[0]]
    # An import error ends with the module's path in the scratch folder.
    return re.sub(r" \(/.*\)$", "", lines[-1])[:LONGEST_ERROR]


class Runner:
    def __init__(self, scratch: ScratchInstall, label: str) -> None:
        self._scratch = scratch
        self._label = label
        self._logs: dict[str, Log] = {}

    def run(self, candidate: Candidate) -> Log:
        if (key := repr(candidate)) not in self._logs:
            names = candidate.tests
            what = names[0]
            if len(names) > 1:
                what = f"{len(names)} tests of {names[0].partition('::')[0]}"
            self._scratch.options.progress(f"Running {what} {self._label}", 0, 0)
            self._logs[key] = self._run(candidate)
        return self._logs[key]

    def _run(self, candidate: Candidate) -> Log:
        scratch = self._scratch
        recorder = resources.files(__package__).joinpath("recorder.py").read_bytes()
        files = candidate.files | {f"{_RECORDER}.py": recorder}
        values = candidate._replace(plugins=[_RECORDER, *candidate.plugins]).table("upstream")
        nodes = {f"upstream/{path}": Node.file(data) for path, data in files.items()}
        check = Pytest(values | {"select": ""}, Payloads(nodes))
        scratch.fetching(lambda: scratch.context.require(check.downloads))
        script = check.inspect(scratch.tree(), scratch.context.parse)
        wheels = map(scratch.context.downloaded, check.downloads)
        script = script._replace(arguments=(*script.arguments, *wheels))
        with tempfile.TemporaryDirectory(prefix="patchctl-") as folder:
            log = Path(folder, "log")
            log.touch()
            variables = scratch.target.script_variables() | {"PATCHCTL_TEST_LOG": str(log)}
            python, start = scratch.target.interpreter.executable, time.monotonic()
            (failure,) = run_scripts([Job(python, script, variables)])
            # A run that was killed may have left half a line.
            return Log(log.read_bytes().split(b"\n")[:-1], failure, time.monotonic() - start)


@contextmanager
def runners(trials: Trials, patch: Patch, version: str) -> Iterator[tuple[Runner, Runner]]:
    """Yields a runner without the patch and one with it. Both have the patches below it."""
    wheel = trials.releases.wheel(patch.package, version)
    below = trials.below(patch, version)
    with (
        scratch_install(wheel, trials.releases.target) as first,
        scratch_install(wheel, trials.releases.target) as second,
    ):
        unpatched = _with(ScratchInstall(trials.options, first), below)
        patched = _with(ScratchInstall(trials.options, second), [*below, patch])
        yield Runner(unpatched, "without the patch"), Runner(patched, "with the patch")


def _with(scratch: ScratchInstall, stack: list[Patch]) -> ScratchInstall:
    if stack:
        transaction = Transaction(scratch.distribution.site.path)
        changes = scratch.plan(stack, {}).changes.items()
        transaction.changes = {each.path: each for path, each in changes if not is_outside(path)}
        transact([transaction], lambda: True)
    return scratch
