"""Says what each release does to each patch."""

from __future__ import annotations

import difflib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple

from patchctl.checks.unchanged import Unchanged, find_definition
from patchctl.errors import CheckFailed
from patchctl.maintain.releases import Releases, is_newer, scratch_install
from patchctl.maintain.trial import Bench, Checked
from patchctl.model import Finding
from patchctl.operations.session import run_checks
from patchctl.planning.replay import Layer
from patchctl.registry.load import Registry
from patchctl.registry.patch import Part, Patch, active
from patchctl.sources.index import NoWheel
from patchctl.target.scripts import AT_ONCE

if TYPE_CHECKING:
    from patchctl.model import Verdict

_PROVES_NOTHING = "its checks hold without it even where it is needed, so they prove nothing"


class Trial(NamedTuple):
    """The facts, before anything is concluded from them."""

    untouched: Checked
    fit: Layer | None = None
    patched: Checked = Checked("none")
    definitions: dict[str, str] = {}
    """The source of what a watch looks at."""

    @property
    def proves(self) -> bool:
        """Whether the checks tell the patched release from the untouched one."""
        return self.untouched.result in ("failed", "unrunnable") and self.patched.result == "held"


class Surveyor:
    def __init__(self, releases: Releases, registry: Registry) -> None:
        self.releases = releases
        self.registry = registry
        self.scope = releases.scope
        self._trials: dict[tuple[str, str], Trial] = {}

    def findings(self, wanted: Sequence[tuple[Patch, str]]) -> list[Finding]:
        self._try([pair for pair in wanted if not self._excuse(*pair)])
        return [self._finding(patch, version) for patch, version in wanted]

    def variant(self, patch: Patch, version: str) -> str:
        """The release whose steps and checks stand in: this one, or the nearest that is covered."""
        parts: list[Part[Any]] = [*patch.steps, *patch.checks]
        if not any(part.versions for part in parts) or (
            version in patch.coverage.versions and (active(patch.steps, version) or not patch.steps)
        ):
            return version
        return self.nearest(patch, version) or version

    def nearest(self, patch: Patch, version: str) -> str | None:
        others = [each for each in self.releases.needing(patch) if each != version]
        others = [each for each in others if active(patch.steps, each) or not patch.steps]
        older = [each for each in others if is_newer(version, each)]
        return older[-1] if older else next(iter(others), None)

    def below(self, patch: Patch, version: str) -> list[Patch]:
        """The patches that come before this one on a release that it covers."""
        order = list(self.registry.patches.values())
        earlier = [each for each in order[: order.index(patch)] if each.package == patch.package]
        if earlier and version not in patch.coverage.versions:
            version = self.nearest(patch, version) or version
        return [each for each in earlier if each.steps and each.coverage.needs(version)]

    @contextmanager
    def bench(self, package: str, version: str) -> Iterator[Bench]:
        wheel = self.releases.wheel(package, version)
        self.scope.progress(f"Trying {package} {version}", 0, 0)
        with scratch_install(wheel, self.releases.target) as target:
            yield Bench(self.scope, target)

    def _excuse(self, patch: Patch, version: str) -> tuple[Verdict, str] | None:
        holds = self.releases.target.interpreter.marker_holds
        judged = patch.coverage.judge(patch.package, version, holds)
        if judged and judged[0] == "not-needed":
            return "not-needed", judged[1]
        if outside := [part for part in patch.steps if part.action.outside]:
            return "unverified", f"{outside[0]} writes outside the package, so it is not tried"
        return None

    def _try(self, wanted: Sequence[tuple[Patch, str]]) -> None:
        by_release: dict[tuple[str, str], list[Patch]] = {}
        for patch, version in wanted:
            if (patch.id, version) not in self._trials:
                by_release.setdefault((patch.package, version), []).append(patch)
        for package in dict.fromkeys(name for name, _ in by_release):
            self.releases.download(package, [v for name, v in by_release if name == package])
        releases = list(by_release.items())
        for start in range(0, len(releases), AT_ONCE):
            self._try_together(dict(releases[start : start + AT_ONCE]))

    def _try_together(self, group: dict[tuple[str, str], list[Patch]]) -> None:
        with ExitStack() as stack:
            untouched = []
            for (package, version), patches in group.items():
                try:
                    bench = stack.enter_context(self.bench(package, version))
                except NoWheel as error:
                    cause = f"no usable wheel: {error.message.splitlines()[0]}"
                    self._trials.update(
                        {(p.id, version): Trial(Checked("unrunnable", cause)) for p in patches}
                    )
                    continue
                for patch in patches:
                    untouched.append(
                        (bench, version, bench.untouched(patch, self.variant(patch, version)))
                    )
            run_checks(((bench.target, layer) for bench, _, layer in untouched), self.scope)
            for bench, version, layer in untouched:
                self._trials[layer.patch.id, version] = self._trial(bench, version, layer)

    def _trial(self, bench: Bench, version: str, untouched: Layer) -> Trial:
        patch, before = untouched.patch, bench.checked(untouched)
        if not patch.steps:
            return Trial(before, definitions=_definitions(bench, untouched))
        if before.result == "held" and self._is_proved(patch):
            return Trial(before)
        plan, _ = bench.plan([patch], {patch.id: self.variant(patch, version)})
        if plan.layers[patch.id].problem and (below := self.below(patch, version)):
            stack = [*below, patch]
            stacked, _ = bench.plan(stack, {each.id: self.variant(each, version) for each in stack})
            plan = stacked if stacked.layers[patch.id].edits else plan
        layer = plan.layers[patch.id]
        return Trial(
            before, layer, bench.run_patched(plan, layer) if layer.edits else Checked("none")
        )

    def _is_proved(self, patch: Patch) -> bool:
        return any(id == patch.id and trial.proves for (id, _), trial in self._trials.items())

    def _baselines(self, patch: Patch) -> Iterator[Trial]:
        """Trials on releases that should need the patch, made only as they are asked for."""
        installed = self.releases.installed(patch.package)
        if installed and patch.coverage.needs(installed):
            self._try([(patch, installed)])
            yield self._trials[patch.id, installed]
        needing = self.releases.needing(patch)
        for version in needing[:1] + needing[-1:]:
            self._try([(patch, version)])
            yield self._trials[patch.id, version]

    def _finding(self, patch: Patch, version: str) -> Finding:
        trial = self._trials.get((patch.id, version), Trial(Checked("none")))
        verdict, detail = self._excuse(patch, version) or self._verdict(patch, trial)
        finding = Finding(patch.id, patch.package, version, verdict, detail)
        if verdict == "changed" and trial.definitions:
            recorded = next(
                (t for t in self._baselines(patch) if t.untouched.result == "held"), None
            )
            finding.diff = _changes(recorded.definitions, trial.definitions) if recorded else ""
        return finding

    def _verdict(self, patch: Patch, trial: Trial) -> tuple[Verdict, str]:
        untouched, fit, patched, _ = trial
        if untouched.result == "unrunnable" and fit is None:
            return "unverified", untouched.detail
        if not patch.steps:
            is_same = untouched.result == "held"
            return ("needed", "") if is_same else ("changed", untouched.detail)
        is_present = fit is not None and not fit.edits and not _is_conflict(fit)
        if is_present and untouched.result in ("none", "held"):
            return "upstream", "the release has the change"
        caveat = ""
        if untouched.result == "held":
            if self._is_proved(patch) or any(each.proves for each in self._baselines(patch)):
                return "upstream", "the untouched release passes the checks"
            tried = [each.untouched.result for each in self._baselines(patch)]
            if "held" not in tried:
                return "unverified", "it passes the checks, but no release was seen to fail them"
            caveat = _PROVES_NOTHING
        assert fit
        if fit.problem and _is_conflict(fit):
            if untouched.result == "unrunnable":
                caveat = f"its checks could not run, so this may be upstream\n{untouched.detail}"
            return (
                "partial" if fit.problem.partial else "conflict",
                f"{fit.problem.detail}\n{caveat}".strip(),
            )
        result = untouched if is_present else patched
        if result.result == "unrunnable":
            return "unverified", result.detail
        if result.result == "failed":
            what = "the release has the change" if is_present else "it applies"
            return "partial" if is_present else "conflict", f"{what}, but fails\n{result.detail}"
        return "needed", caveat


def _is_conflict(layer: Layer) -> bool:
    return layer.problem is not None and layer.problem.state == "conflict"


def _definitions(bench: Bench, layer: Layer) -> dict[str, str]:
    sources = {}
    for part in layer.checks:
        if isinstance(part.action, Unchanged):
            try:
                module, node = find_definition(
                    bench.tree(), bench.context.parse, part.action.target
                )
                sources[part.action.target] = (
                    module.segment(node) if hasattr(node, "lineno") else module.text
                )
            except CheckFailed:
                sources[part.action.target] = ""
    return sources


def _changes(recorded: dict[str, str], now: dict[str, str]) -> str:
    return "\n".join(
        line
        for target, source in now.items()
        for line in difflib.unified_diff(
            recorded.get(target, "").splitlines(),
            source.splitlines(),
            f"{target} (recorded)",
            target,
            lineterm="",
        )
    )
