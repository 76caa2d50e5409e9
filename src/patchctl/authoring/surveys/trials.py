"""Tries each patch on each release once, and keeps the results."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

from patchctl.authoring.surveys.carrying import (
    Origin,
    StepEdits,
    detached,
    difference,
    has_old_lines,
    is_compared,
    overwrites_blindly,
)
from patchctl.authoring.surveys.partial import NeedsWholeWheel, partial_install
from patchctl.authoring.surveys.releases import Releases, is_newer, scratch_install
from patchctl.authoring.surveys.scratch import CheckResult, ScratchInstall, find_flaws
from patchctl.diffs.render import LARGEST_SHOWN, render
from patchctl.engine.planning.layer import Layer, new_layer
from patchctl.engine.planning.outcome import Outcome
from patchctl.engine.planning.plan import Plan
from patchctl.engine.verify import run_checks, still_in_doubt
from patchctl.errors import CheckFailed, Conflict, MachineError
from patchctl.files.tree import Edits, Tree
from patchctl.findings import Verdict
from patchctl.pysource.lookup import is_module, namesakes
from patchctl.pysource.scopes import changed_names
from patchctl.registry.checks.unchanged import Unchanged, find_definition
from patchctl.registry.load import Registry
from patchctl.registry.patch import Part, Patch, active
from patchctl.registry.steps.base import Step
from patchctl.sources.locations import NoWheel
from patchctl.sources.wheels import Wheel
from patchctl.target.scripts import AT_ONCE

Item = TypeVar("Item")

_Group = dict[tuple[str, str], list[Patch]]
"""The patches to try on each package and version."""
_Install = Callable[[str, str], AbstractContextManager[ScratchInstall]]


class _Hunks:
    """Edits without hashes or line numbers, so that releases can be compared."""

    def __init__(self, edits: Edits) -> None:
        self._diff = re.sub(rb"(?m)^(index|@@) .*\n", b"", render(edits))
        self._files = [
            (path, (old.read(), new.read()))
            for path, (old, new) in sorted(edits.items())
            if old and new and old.is_file and new.is_file and new.size <= LARGEST_SHOWN
        ]

    @cached_property
    def _names(self) -> list[str]:
        """The changed functions, since the same lines in a neighbour are another change.

        Finding them parses each file twice, and most surveys never compare.
        """
        return [changed_names(*each) for each in self._files]

    def is_same(self, other: _Hunks) -> bool:
        return self._diff == other._diff and self._names == other._names


class Trial(NamedTuple):
    """The raw results of trying one patch on one release. `verdicts.py` interprets them."""

    untouched: CheckResult
    fit: Layer | None = None
    patched: CheckResult = CheckResult("none")
    definitions: dict[str, str] = {}
    """The source of each definition that the patch's `unchanged` checks look at."""
    changes: Sequence[_Hunks] = ()
    """The hunks that the patch makes here or, if it makes none, those that seem already made."""
    steps: StepEdits = {}
    """The edits of each step that fits, if they are compared between releases."""
    has_old_lines: bool = False
    """Whether a diff does not fit, though the release has every line that it removes."""

    @property
    def proves(self) -> bool:
        """Whether the checks pass with the patch, and do not pass without it."""
        return self.untouched.result in ("failed", "unrunnable") and self.patched.result == "held"


class _Case(NamedTuple):
    """A patch that is about to be tried on a release."""

    scratch: ScratchInstall
    version: str
    untouched: Layer
    before: CheckResult

    @property
    def patch(self) -> Patch:
        return self.untouched.patch


class Trials:
    def __init__(self, releases: Releases, registry: Registry) -> None:
        self.releases = releases
        self.registry = registry
        self.options = releases.options
        self.results: dict[tuple[str, str], Trial] = {}
        self._steps: dict[tuple[str, str], StepEdits] = {}

    def variant(self, patch: Patch, version: str) -> str:
        """The version whose steps and checks to use: `version`, or the nearest covered one."""
        parts: list[Part[Any]] = [*patch.steps, *patch.checks]
        has_variants = any(part.versions for part in parts)
        if not has_variants or (version in patch.coverage.versions and _has_steps(patch, version)):
            return version
        return self.nearest(patch, version) or version

    def nearest(self, patch: Patch, version: str) -> str | None:
        needing = self.releases.needing(patch)
        others = [each for each in needing if each != version and _has_steps(patch, each)]
        if older := [each for each in others if is_newer(version, each)]:
            return older[-1]
        return next(iter(others), None)

    def below(self, patch: Patch, version: str) -> list[Patch]:
        """The earlier patches to the same package that this version needs.

        If `patch` does not cover the version, those of the nearest release that it covers count
        too, unless they are known not to be needed here.
        """
        order = list(self.registry.patches.values())
        earlier = [each for each in order[: order.index(patch)] if each.package == patch.package]
        covered = version
        if earlier and version not in patch.coverage.versions:
            covered = self.nearest(patch, version) or version
        holds = self.releases.target.interpreter.marker_holds

        def is_needed(each: Patch) -> bool:
            judged = self.registry.judge(each, version, holds)
            return not judged or (judged[0] == "uncovered" and each.coverage.needs(covered))

        return [each for each in earlier if each.steps and is_needed(each)]

    def tree_below(self, scratch: ScratchInstall, patch: Patch, version: str) -> Tree:
        below = self.below(patch, version)
        variants = {each.id: self.variant(each, version) for each in below}
        return scratch.tree_with(below, variants)

    def objection(
        self, patch: Patch, part: Part[Step], version: str, edits: Edits
    ) -> tuple[Verdict, str] | None:
        """Why a step that fits a release, and makes `edits` there, must not be carried to it."""
        is_covered = patch.coverage.needs(version) and self.variant(patch, version) == version
        if is_covered or not edits:
            return None
        if origin := self.origin(patch, part, version):
            if why := difference(part, origin, edits):
                return "conflict", why
        elif overwrites_blindly(part):
            why = "writes whole files, and no release that it covers shows what it is to replace"
            return "unverified", f"{part} {why}"
        return None

    def origin(self, patch: Patch, part: Part[Step], version: str) -> Origin | None:
        """Returns another release that the patch covers and that the step fits, if one is found."""
        with suppress(MachineError):
            needing = [each for each in self.releases.needing(patch) if each != version]
            likely = [self.nearest(patch, version), self.releases.installed(patch.package)]
            for other in dict.fromkeys([*likely, *needing[:1], *needing[-1:]]):
                if not other or other not in needing or part not in active(patch.steps, other):
                    continue
                if edits := self._step_edits(patch, other).get(part):
                    return Origin(other, edits)
        return None

    def _step_edits(self, patch: Patch, version: str) -> StepEdits:
        """As a trial's `steps`, but without running the release's code."""
        if trial := self.results.get((patch.id, version)):
            return trial.steps
        if (patch.id, version) not in self._steps:
            # The other patches that were tried will ask too, and one install serves them all.
            asking = {id for (id, _), each in self.results.items() if each.steps} | {patch.id}
            patches = [
                each
                for each in self.registry.patches.values()
                if each.id in asking and each.package == patch.package
            ]
            with suppress(NoWheel):
                self._work_on({(patch.package, version): patches}, self._find_steps)
        return self._steps.get((patch.id, version), {})

    def _find_steps(self, group: _Group, install: _Install) -> None:
        blank = Trial(CheckResult("none"))
        for (package, version), patches in group.items():
            with install(package, version) as scratch:
                for patch in patches:
                    layer = new_layer(patch, self.variant(patch, version), scratch.distribution)
                    # One patch's missing download must not cost the others their origin.
                    with suppress(MachineError):
                        trial = self._with_steps(blank, scratch, version, layer)
                        self._steps[patch.id, version] = trial.steps

    @contextmanager
    def scratch(self, package: str, version: str) -> Iterator[ScratchInstall]:
        wheel = self.releases.wheel(package, version)
        self.options.progress(f"Trying {package} {version}", 0, 0)
        with scratch_install(wheel, self.releases.target) as target:
            yield ScratchInstall(self.options, target)

    @contextmanager
    def _partial_scratch(self, package: str, version: str) -> Iterator[ScratchInstall]:
        remote = self.releases.take_remote(package, version)
        self.options.progress(f"Trying {package} {version}", 0, 0)
        try:
            wheel = Wheel(remote, package) if remote else self.releases.wheel(package, version)
        except Conflict:
            raise NeedsWholeWheel from None
        with partial_install(wheel, self.releases.target, self.options.progress.detail) as target:
            yield ScratchInstall(self.options, target)

    def make(self, wanted: Sequence[tuple[Patch, str]]) -> None:
        by_release: _Group = {}
        for patch, version in wanted:
            if (patch.id, version) not in self.results:
                by_release.setdefault((patch.package, version), []).append(patch)
        self._work_on(by_release, self._try_together)

    def _work_on(self, releases: _Group, work: Callable[[_Group, _Install], None]) -> None:
        """Gives `work` a few releases at a time, and unpacks no more of them than it needs."""
        self._download(releases, by_range=self.releases.by_range)
        for group in map(dict, _batches(list(releases.items()))):
            try:
                work(group, self._partial_scratch)
            except NeedsWholeWheel:
                self._download(group, by_range=False)
                work(group, self.scratch)

    def _download(self, group: _Group, *, by_range: bool) -> None:
        for package in dict.fromkeys(name for name, _ in group):
            versions = [version for name, version in group if name == package]
            self.releases.download(package, versions, by_range=by_range)

    def _try_together(self, group: _Group, install: _Install) -> None:
        with ExitStack() as stack:
            untouched = []
            for (package, version), patches in group.items():
                try:
                    scratch = stack.enter_context(install(package, version))
                except NoWheel as error:
                    cause = f"no usable wheel: {error.message.splitlines()[0]}"
                    self.results.update(
                        {(p.id, version): Trial(CheckResult("unrunnable", cause)) for p in patches}
                    )
                    continue
                for patch in patches:
                    untouched.append(
                        (scratch, version, scratch.untouched(patch, self.variant(patch, version)))
                    )
            results = run_checks(
                [(scratch.target, each) for scratch, _, each in untouched], self.options
            )
            cases = [
                _Case(scratch, version, layer, scratch.checked(layer, ran))
                for (scratch, version, layer), ran in zip(untouched, results, strict=True)
            ]
            for batch in _batches(cases):
                self._try_cases(batch)

    def _try_cases(self, cases: Sequence[_Case]) -> None:
        plans = {at: self._plan(case) for at, case in enumerate(cases) if self._needs_plan(case)}
        alone = [(cases[at].scratch, plan, cases[at].patch) for at, plan in plans.items()]
        find_flaws(alone)
        for at, case in enumerate(cases):
            # Ask again, since the case before this one may have proved the patch's checks.
            if self._needs_plan(case):
                trial = self._trial(case, plans[at])
            elif case.patch.steps:
                trial = Trial(case.before)
            else:
                trial = Trial(case.before, definitions=_definitions(case.scratch, case.untouched))
            if any(map(is_compared, case.untouched.steps)):
                trial = self._with_steps(trial, case.scratch, case.version, case.untouched)
            self.results[case.patch.id, case.version] = trial

    def _with_steps(
        self, trial: Trial, scratch: ScratchInstall, version: str, layer: Layer
    ) -> Trial:
        """Adds what each step does by itself. The plan has only the whole patch's edits."""
        tree, steps = self.tree_below(scratch, layer.patch, version), {}
        for part in layer.steps:
            mark = tree.mark()
            try:
                scratch.apply_step(tree, layer.patch, part, version)
            except Conflict:
                trial = trial._replace(
                    has_old_lines=trial.has_old_lines or has_old_lines(part, tree)
                )
            if is_compared(part) and (edits := detached(part, tree, mark)):
                steps[part] = edits
        return trial._replace(steps=steps)

    def _needs_plan(self, case: _Case) -> bool:
        is_fixed = case.before.result == "held" and self.is_proved(case.patch)
        return bool(case.patch.steps) and not is_fixed

    def _plan(self, case: _Case, below: Sequence[Patch] = ()) -> Plan:
        stack = [*below, case.patch]
        variants = {each.id: self.variant(each, case.version) for each in stack}
        return case.scratch.plan(stack, variants)

    def _trial(self, case: _Case, plan: Plan) -> Trial:
        """`plan` is that of the patch alone."""
        scratch, version, patch, before = case.scratch, case.version, case.patch, case.before
        alone = None
        if not plan.layers[patch.id].problem:
            alone = self._tried(scratch, plan, patch, before)
            if alone.patched.result not in ("unsound", "failed"):
                return alone
        # It may need the lines of an earlier patch, a name that one defines, or what one does.
        if below := self.below(patch, version):
            stacked = self._plan(case, below)
            if stacked.layers[patch.id].edits:
                return self._tried(scratch, stacked, patch, before)
        return alone or self._tried(scratch, plan, patch, before)

    def _tried(
        self, scratch: ScratchInstall, plan: Plan, patch: Patch, before: CheckResult
    ) -> Trial:
        layer = plan.layers[patch.id]
        if patch.id in plan.shadows and not layer.problem:
            layer = layer._replace(problem=Outcome("failed", plan.shadows[patch.id]))
        if layer.doubt:
            doubt: Outcome | None = layer.doubt
            if before.result == "held" and not layer.problem:
                doubt = still_in_doubt(scratch.target, plan, layer, self.options)
            layer = layer._replace(problem=layer.problem or doubt, edits={})
        if not layer.edits:
            return Trial(before, layer, changes=list(map(_Hunks, layer.evidence.undone)))
        return Trial(before, layer, scratch.run_patched(plan, layer), changes=[_Hunks(layer.edits)])

    def is_proved(self, patch: Patch) -> bool:
        return any(id == patch.id and trial.proves for (id, _), trial in self.results.items())

    def baselines(self, patch: Patch) -> Iterator[Trial]:
        """Trials on releases that should need the patch, made only as they are asked for."""
        installed = self.releases.installed(patch.package)
        if installed and patch.coverage.needs(installed):
            self.make([(patch, installed)])
            yield self.results[patch.id, installed]
        needing = self.releases.needing(patch)
        for version in needing[:1] + needing[-1:]:
            self.make([(patch, version)])
            yield self.results[patch.id, version]


def _batches(items: Sequence[Item]) -> Iterator[Sequence[Item]]:
    """As many at a time as there may be scripts running."""
    return (items[start : start + AT_ONCE] for start in range(0, len(items), AT_ONCE))


def _has_steps(patch: Patch, version: str) -> bool:
    """Whether some step is for this version. A watch lacks none."""
    return not patch.steps or bool(active(patch.steps, version))


def _definitions(scratch: ScratchInstall, layer: Layer) -> dict[str, str]:
    targets = [part.action.target for part in layer.checks if isinstance(part.action, Unchanged)]
    sources = dict.fromkeys(targets, "")
    for target in targets:
        with suppress(CheckFailed):
            found = find_definition(scratch.tree(), scratch.context.parse, target)
            if is_module(found):
                sources[target] = found.module.text
            else:
                sources[target] = "\n".join(map(found.module.segment, namesakes(found)))
    return sources
