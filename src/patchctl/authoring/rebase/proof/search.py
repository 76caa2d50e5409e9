"""Looks for the fewest of upstream's files with which a fix's tests prove the patch."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from typing import NamedTuple

from patchctl.authoring.rebase.proof.runs import Candidate, Log, Runner, error_in
from patchctl.authoring.rebase.proof.suite import Suite

TIMEOUT = 120
# Without the patch, tests hang if they take this long, and this many times as long as with it.
HANG_SECONDS = 30
HANG_FACTOR = 10
MOST_GROUPS = 8
MOST_CASES = 20
LONGEST_ID = 200

_LACKS_PLUGIN = re.compile(r"fixture '\w+' not found|async def functions are not natively")
# Some packages ship their tests' helpers, so the patch may be what adds one.
_LACKS_HELPER = re.compile(
    r"fixture '\w+' not found|(Import|ModuleNotFound|Attribute)Error: .*'[\w.]+\.(conf)?test"
)

Gather = Callable[[list[str]], Suite]
"""Gives the files for some of the tests."""


class Proof(NamedTuple):
    candidate: Candidate
    error: str
    """How the tests fail without the patch."""
    left_out: list[str]
    """The tests that do not pass with the patch."""
    imports: set[str]
    """The top-level modules from elsewhere that the tests import."""


class Search:
    def __init__(self, unpatched: Runner, patched: Runner) -> None:
        self._unpatched, self._patched = unpatched, patched
        self._attempts: list[tuple[Suite, Log]] = []
        """The files of each attempt, and its first run with the patch."""
        self.fault = ""
        """Why the tests that pass with the patch are no proof."""

    def find(self, tests: list[str], ways: Iterable[Gather]) -> Proof | None:
        """Tries each way to gather the files, then the first way with installed plugins."""
        ways = list(ways)
        for gather in ways:
            if proof := self._attempt(tests, gather, []):
                return proof
            if not self._may_do_better():
                return None
        _, log = self.furthest()
        if any(map(_LACKS_PLUGIN.search, log.errors())):
            installed = sorted(log.events["plugin"])
            for plugins in [*([name] for name in installed), installed]:
                if proof := self._attempt(tests, ways[0], plugins):
                    return proof
        return None

    def furthest(self) -> tuple[Suite, Log]:
        """The attempt whose errors are most worth mending: it ran most, and imports least."""

        def rank(attempt: tuple[Suite, Log]) -> tuple[int, bool, bool]:
            suite, log = attempt
            return len(log.having("passed")), bool(log.results), suite.extent == "named"

        return max(self._attempts, key=rank)

    def _may_do_better(self) -> bool:
        _, log = self._attempts[-1]
        if log.has_timed_out:
            return False
        return set(log.results.values()) != {"passed"}

    def _attempt(self, tests: list[str], gather: Gather, plugins: list[str]) -> Proof | None:
        def run(names: list[str]) -> Log:
            return self._patched.run(_candidate(gather(names), names, plugins))

        first = run(tests)
        self._attempts.append((gather(tests), first))
        logs = [first]
        if not first.results and len(tests) > 1:
            # An import that only one test needs must not stop the others.
            groups: dict[frozenset[str], list[str]] = {}
            for name in tests:
                groups.setdefault(gather([name]).imports, []).append(name)
            logs = [run(names) for names in list(groups.values())[:MOST_GROUPS]]
        passing = {_function(test) for log in logs for test in log.having("passed")}
        kept = [name for name in tests if name in passing]
        if not kept:
            return None
        suite = gather(kept)
        candidate = _candidate(suite, kept, plugins)
        if proof := self._proof(candidate, suite):
            proof = self._with_less_data(candidate, suite, proof)
            collected = {_function(test) for test in first.results} or tests
            proof.left_out.extend(name for name in tests if name in collected and name not in kept)
        return proof

    def _proof(self, candidate: Candidate, suite: Suite) -> Proof | None:
        after = self._patched.run(candidate)
        if after.has_timed_out or not (passed := after.having("passed")):
            return None
        before = self._run_unpatched(candidate)
        errors = {test: error for test in passed if (error := real_failure(before, test, suite))}
        if not errors:
            self.fault = "it also passes unpatched, so it proves nothing"
            if set(passed) - set(before.having("passed")):
                self.fault = "without the patch it cannot run, which proves nothing"
                self.fault += "".join(f"\n  {line}" for line in before.errors()[:1])
            return None
        left_out = [test for test in after.results if test not in passed]
        ids = _ids(passed, left_out, errors)
        timeout = 0
        if before.has_timed_out:
            timeout = _patience(after)
        return Proof(
            candidate._replace(tests=ids, timeout=timeout),
            next(iter(errors.values())),
            [test.partition("::")[2][:LONGEST_ID] for test in left_out],
            suite.top_imports & after.events["imported"].keys(),
        )

    def _run_unpatched(self, candidate: Candidate) -> Log:
        timeout = _patience(self._patched.run(candidate))
        return self._unpatched.run(candidate._replace(timeout=timeout))

    def _with_less_data(self, candidate: Candidate, suite: Suite, proof: Proof) -> Proof:
        """Drops the data that no test opened, unless the tests then do worse.

        A file that a C library or another process reads is not seen to be opened.
        """
        logs = self._patched.run(candidate), self._run_unpatched(candidate)
        opened = {path for log in logs for path in log.events["opened"]}
        files = {path: data for path, data in suite.data.items() if path in opened}
        less = self._proof(candidate._replace(files=files | suite.modules), suite)
        if less and less.candidate.tests == proof.candidate.tests:
            return less
        return proof


def _candidate(suite: Suite, names: list[str], plugins: list[str]) -> Candidate:
    ids = [f"{suite.test_file}::{name}" for name in names]
    return Candidate(suite.data | suite.modules, ids, plugins, TIMEOUT)


def _patience(patched: Log) -> int:
    return max(HANG_SECONDS, round(HANG_FACTOR * patched.seconds))


def _function(test: str) -> str:
    return test.partition("::")[2].partition("[")[0]


def _ids(passed: list[str], left_out: list[str], proving: Iterable[str]) -> list[str]:
    """Names each function whose cases all pass, and single cases of the others."""
    mixed = set(map(_function, left_out))
    whole = (test.partition("[")[0] for test in passed if _function(test) not in mixed)
    cases = [test for test in dict.fromkeys([*proving, *passed]) if _function(test) in mixed]
    cases = [test for test in cases if len(test) <= LONGEST_ID] or cases[:1]
    return [*dict.fromkeys(whole), *cases[:MOST_CASES]]


def real_failure(log: Log, test: str, suite: Suite) -> str:
    """Returns the test's error, or "" if it passed or its fixtures and helpers are at fault."""
    if log.results.get(test) == "started" and log.failure:
        return f"pytest {log.failure.cause} in the middle of a test"
    report = log.events["failed"].get(test, "")
    if not report and suite.extent != "whole":
        # The module has been cut down, so what it fails to import is something that its tests use.
        report = log.events["uncollected"].get(suite.test_file, "")
        frames = set(re.findall(r"(?m)^(\S+):\d+: in ", report.replace("\\", "/")))
        if frames & suite.modules.keys() != {suite.test_file}:
            return ""
    if not report or _LACKS_HELPER.search(error := error_in(report)):
        return ""
    return error or "it fails"
