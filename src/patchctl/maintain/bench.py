"""One release in a scratch folder, on which patches can be planned and checked."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Literal, NamedTuple, TypeVar

from patchctl.engine.scope import Scope
from patchctl.engine.session import fetch, run_checks
from patchctl.files.tree import Tree
from patchctl.planning.context import NotFetched, PlanContext
from patchctl.planning.distribution import DistributionPlan
from patchctl.planning.replay import Layer
from patchctl.registry.patch import Patch
from patchctl.storage.ledger import Ledger
from patchctl.storage.transaction import Transaction, transact
from patchctl.target.environment import Target
from patchctl.target.scripts import Failure

Result = TypeVar("Result")

_IMPORT_ERROR = re.compile(r"[\w.]*(ImportError|ModuleNotFoundError|PackageNotFoundError): (.*)")


class Checked(NamedTuple):
    result: Literal["none", "held", "failed", "unrunnable"]
    detail: str = ""


class Bench:
    """One release, unpacked. Every use leaves its files as the wheel has them."""

    def __init__(self, scope: Scope, target: Target) -> None:
        self.scope = scope
        self.target = target
        ((self.distribution, *_),) = target.sites[0].distributions.values()
        self.context = PlanContext(target.interpreter, target.protected)

    def tree(self) -> Tree:
        return Tree(self.distribution, self.distribution.record.hashes(), {})

    def untouched(self, patch: Patch, variant: str) -> Layer:
        """The patch's checks on the release as it is. Their scripts are still to be run."""
        layer = Layer(patch, variant)
        layer.inspect(self.tree(), self.context)
        return layer

    def plan(
        self, stack: Sequence[Patch], variants: Mapping[str, str]
    ) -> tuple[DistributionPlan, Tree]:
        plan = DistributionPlan(Ledger(self.distribution), stack)
        return plan, self.fetching(lambda: plan.replay(self.context, as_version=variants))

    def fetching(self, work: Callable[[], Result]) -> Result:
        while True:
            try:
                return work()
            except NotFetched as missing:
                fetch(self.scope, self.target, missing.downloads)

    def run_patched(self, plan: DistributionPlan, layer: Layer) -> Checked:
        def verify() -> bool:
            run_checks([(self.target, layer)], self.scope)
            return False

        if layer.scripts and not layer.problem:
            transaction = Transaction(self.distribution.site.path)
            inside = [change for path, change in plan.changes.items() if not path.startswith("/")]
            transaction.changes = {change.path: change for change in inside}
            transact([transaction], verify)
        return self.checked(layer)

    def checked(self, layer: Layer) -> Checked:
        if layer.problem is None:
            return Checked("held" if layer.checks else "none")
        failures = layer.script_failures
        could_not_run = bool(failures) and all(map(self._could_not_run, failures))
        return Checked("unrunnable" if could_not_run else "failed", layer.problem.detail)

    def _could_not_run(self, failure: Failure) -> bool:
        """Whether a check fell over its surroundings, and so says nothing about the release."""
        # An error's message may run over several lines, but comes after the last traceback.
        _, _, last = "\n".join(failure.output).rpartition("Traceback (most recent call last)")
        error = next(filter(None, map(_IMPORT_ERROR.match, last.split("\n"))), None)
        if error is None:
            return failure.timed_out
        named = re.search(r"(?:module named|from) '(\w+)", error[2])
        own = {re.split("[/.]", path)[0] for path in self.distribution.record.hashes()}
        return not (named and named[1] in own)
