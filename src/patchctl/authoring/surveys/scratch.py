"""One release in a scratch folder, on which patches can be planned and checked."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Literal, NamedTuple, TypeVar

from patchctl.authoring.surveys.soundness import PlannedChange, flaw, flaws
from patchctl.engine.options import Options
from patchctl.engine.planning.context import PlanContext
from patchctl.engine.planning.drift import compare
from patchctl.engine.planning.layer import Layer, inspected, new_layer
from patchctl.engine.planning.plan import Plan, replay_layers
from patchctl.engine.planning.replay import replay
from patchctl.engine.session import fetching
from patchctl.engine.verify import CheckRun, run_checks
from patchctl.errors import Conflict
from patchctl.files.tree import Tree
from patchctl.registry.patch import Part, Patch
from patchctl.registry.steps.base import Step
from patchctl.storage.ledger import Ledger
from patchctl.storage.transaction.commit import Transaction, transact
from patchctl.system.paths import is_outside
from patchctl.target.environment import Target
from patchctl.target.scripts import Failure

Result = TypeVar("Result")

_IMPORT_ERROR = re.compile(
    r"(?:E +)?[\w.]*(ImportError|ModuleNotFoundError|PackageNotFoundError): (.*)"
)


class CheckResult(NamedTuple):
    result: Literal["none", "held", "failed", "unrunnable", "unsound"]
    """`unsound` means that the patched release cannot work, so its checks were not run."""
    detail: str = ""


class ScratchInstall:
    """One release, unpacked. Every use leaves its files as the wheel has them."""

    def __init__(self, options: Options, target: Target) -> None:
        self.options = options
        self.target = target
        self.distribution = target.sites[0].only_wheel()
        self.context = PlanContext(target.interpreter, target.protected)
        self.known_flaws: dict[Tree | None, str] = {}
        """What `find_flaws` found ahead of `run_patched`, by the plan's tree."""
        self._last_stack: tuple[list[tuple[Patch, str]], Tree] | None = None

    @cached_property
    def _listed(self) -> dict[str, str]:
        return self.distribution.record.hashes()

    def tree(self) -> Tree:
        return Tree(self.distribution, self._listed, {})

    def untouched(self, patch: Patch, variant: str) -> Layer:
        """A layer with the patch's checks on the unpatched release. Its scripts are not run yet."""
        layer = new_layer(patch, variant, self.distribution)
        return self.fetching(lambda: inspected(layer, self.tree(), self.context))

    def plan(self, stack: Sequence[Patch], variants: Mapping[str, str]) -> Plan:
        found = self.distribution
        layers = [new_layer(each, variants.get(each.id, found.version), found) for each in stack]
        installed = compare(Ledger(self.distribution))
        return self.fetching(lambda: replay_layers(installed, layers, self.context))

    def tree_with(self, stack: Sequence[Patch], variants: Mapping[str, str]) -> Tree:
        """The files with these patches made.

        A survey asks for ever longer stacks, so this goes on from the last one where it can.
        """
        found = self.distribution
        wanted = [(each, variants[each.id]) for each in stack]
        if not self._last_stack or wanted[: len(self._last_stack[0])] != self._last_stack[0]:
            self._last_stack = [], self.plan([], {}).copy_of_tree()
        made, base = self._last_stack
        layers = [new_layer(patch, variant, found) for patch, variant in wanted[len(made) :]]
        _, tree = self.fetching(lambda: replay(layers, base.copy(), Ledger(found), self.context))
        self._last_stack = wanted, tree
        return tree.copy()

    def fetching(self, work: Callable[[], Result]) -> Result:
        return fetching(self.options, work)

    def apply_step(self, tree: Tree, patch: Patch, part: Part[Step], version: str) -> None:
        """Makes one step in `tree`, or raises `Conflict` and leaves the tree as it was."""
        ranges = part.versions or patch.coverage.versions
        by_number = ranges.is_one_release and version in ranges
        context, mark = self.context.for_steps((), lambda path: by_number), tree.mark()
        try:
            self.fetching(lambda: part.action.apply(tree, context))
        except Conflict:
            tree.undo(mark)
            raise

    def run_patched(self, plan: Plan, layer: Layer) -> CheckResult:
        why = self.known_flaws.pop(plan.tree, None)
        if why is None and not layer.problem:
            why = flaw(self.target, plan.copy_of_tree(), layer.edits, layer.patch.env)
        if why:
            return CheckResult("unsound", why)
        ran = CheckRun(layer.problem, [])

        def run_and_roll_back() -> bool:
            nonlocal ran
            (ran,) = run_checks([(self.target, layer)], self.options)
            return False

        if layer.scripts and not layer.problem:
            transaction = Transaction(self.distribution.site.path)
            inside = [change for path, change in plan.changes.items() if not is_outside(path)]
            transaction.changes = {change.path: change for change in inside}
            transact([transaction], run_and_roll_back)
        return self.checked(layer, ran)

    def checked(self, layer: Layer, ran: CheckRun) -> CheckResult:
        if ran.problem is None:
            return CheckResult("held" if layer.checks else "none")
        could_not_run = bool(ran.failures) and all(map(self._could_not_run, ran.failures))
        return CheckResult("unrunnable" if could_not_run else "failed", ran.problem.detail)

    def _could_not_run(self, failure: Failure) -> bool:
        """Whether a check timed out or lacked a dependency, which is not the release's fault."""
        # An error's message may run over several lines, but comes after the last traceback.
        _, _, last = "\n".join(failure.output).rpartition("Traceback (most recent call last)")
        error = next(filter(None, map(_IMPORT_ERROR.match, last.split("\n"))), None)
        if error is None:
            return failure.timed_out
        named = re.search(r"(?:module named|from) '(\w+)", error[2])
        own = {re.split("[/.]", path)[0] for path in self._listed}
        return not (named and named[1] in own)


def find_flaws(plans: Sequence[tuple[ScratchInstall, Plan, Patch]]) -> None:
    """Asks side by side what `run_patched` would ask of each plan of one patch."""
    asked = {}
    for scratch, plan, patch in plans:
        layer = plan.layers[patch.id]
        if layer.edits and not (layer.problem or layer.doubt or patch.id in plan.shadows):
            candidate = PlannedChange(scratch.target, plan.copy_of_tree(), layer.edits, patch.env)
            asked[scratch, plan.tree] = candidate
    for (scratch, tree), why in zip(asked, flaws(list(asked.values())), strict=True):
        scratch.known_flaws[tree] = why
