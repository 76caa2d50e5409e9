"""Turns trials into verdicts, such as whether a release still needs a patch."""

from __future__ import annotations

import difflib
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

from patchctl.authoring.surveys.trials import Trial, Trials
from patchctl.engine.planning.layer import Layer
from patchctl.engine.planning.proof import judge
from patchctl.findings import Finding, Verdict
from patchctl.registry.patch import Patch

UNCONFIRMED = ", which the trial did not confirm: "
PROVES_NOTHING = "its checks hold without it even where it is needed, so they prove nothing"

_Fit = Literal["applies", "present", "seems present", "misfit"]
# The verdict on a release that is not seen to be fixed, from how the patch fits and what its checks
# give. The checks are those on the patched release if the patch applies, else on the untouched one.
# With no row, a patch that applies is needed, and one that does not is a conflict.
_VERDICTS: dict[tuple[_Fit, str], tuple[Verdict, str]] = {
    ("applies", "unrunnable"): ("unverified", "{checks}"),
    ("applies", "unsound"): ("conflict", "it applies, but cannot work\n{checks}"),
    ("applies", "failed"): ("conflict", "it applies, but fails\n{checks}"),
    ("present", "unrunnable"): ("unverified", "{checks}"),
    ("present", "failed"): ("partial", "the release has the change, but fails\n{checks}"),
    ("seems present", "unrunnable"): ("unverified", "{misfit}"),
    ("seems present", "failed"): (
        "partial",
        "the release seems to have the change, but fails\n{checks}",
    ),
}


class Surveyor(Trials):
    def findings(self, wanted: Sequence[tuple[Patch, str]]) -> list[Finding]:
        """Tries each patch on a release.

        Where the manifest says that the release needs no patch, that stands unless it does.
        """
        excused = {pair: why for pair in wanted if (why := self.excuse(*pair))}
        tried = iter(self.tried([pair for pair in wanted if pair not in excused]))
        findings = []
        for patch, version in wanted:
            if why := excused.get((patch, version), ""):
                findings.append(Finding(patch.id, patch.package, version, "not-needed", why))
            else:
                findings.append(self._beside_claim(patch, next(tried)))
        return findings

    def tried(self, wanted: Sequence[tuple[Patch, str]]) -> list[Finding]:
        """Tries each patch on a release, whatever the manifest says about that release."""
        self.make([(patch, version) for patch, version in wanted if not _writes_outside(patch)])
        return [self._finding(patch, version) for patch, version in wanted]

    def excuse(self, patch: Patch, version: str) -> str:
        """Why the patch is not needed, if that is for a reason that no trial could refute."""
        holds = self.releases.target.interpreter.marker_holds
        judged = self.registry.judge(patch, version, holds)
        if not judged or judged[0] != "not-needed":
            return ""
        marker = patch.coverage.marker
        is_for_target = not marker or holds(marker)
        if patch.steps and is_for_target and patch.coverage.claim(version):
            return ""
        return judged[1]

    def _beside_claim(self, patch: Patch, finding: Finding) -> Finding:
        """Restates a finding about a release that the manifest calls fixed or unaffected."""
        claim = patch.coverage.claim(finding.version)
        if not claim:
            return finding
        if why := self._refutation(patch, finding):
            return replace(finding, detail=f"the manifest says {claim!r}, but {why}")
        if finding.verdict != "upstream":
            claim += f"{UNCONFIRMED}{finding.verdict}"
        return replace(finding, verdict="not-needed", detail=claim)

    def _refutation(self, patch: Patch, finding: Finding) -> str:
        """Says what shows that the release lacks the fix, or returns ""."""
        if finding.verdict == "needed":
            return "the patch is needed there"
        # An unaffected release may lack the code that the patch and its checks are about.
        is_unaffected = finding.version in (patch.coverage.unaffected or ())
        if finding.verdict not in ("conflict", "partial") or is_unaffected:
            return ""
        trial = self.results[patch.id, finding.version]
        if trial.untouched.result == "failed":
            return f"the release fails the checks\n{trial.untouched.detail}"
        if trial.has_old_lines:
            return "the release still has the lines that the patch removes"
        return ""

    def _finding(self, patch: Patch, version: str) -> Finding:
        if why := _writes_outside(patch):
            return Finding(patch.id, patch.package, version, "unverified", why)
        trial = self.results[patch.id, version]
        verdict, detail = self._verdict(patch, trial)
        for part, edits in trial.steps.items():
            if verdict == "needed":
                verdict, detail = self.objection(patch, part, version, edits) or (verdict, detail)
        finding = Finding(patch.id, patch.package, version, verdict, detail)
        if verdict == "changed" and trial.definitions:
            for recorded in self.baselines(patch):
                if recorded.untouched.result == "held":
                    finding.diff = _changes(recorded.definitions, trial.definitions)
                    break
        return finding

    def _verdict(self, patch: Patch, trial: Trial) -> tuple[Verdict, str]:
        untouched = trial.untouched
        if untouched.result == "unrunnable" and trial.fit is None:
            return "unverified", untouched.detail
        if not patch.steps:
            if untouched.result == "held":
                return "needed", ""
            return "changed", untouched.detail
        if untouched.result in ("none", "held") and (why := self._has_change(patch, trial)):
            return "upstream", why
        if untouched.result != "held":
            return _by_fit(trial, caveat="")
        # Checks that pass show a fix only if they fail where the patch is needed.
        if self.is_proved(patch) or any(each.proves for each in self.baselines(patch)):
            return "upstream", "the untouched release passes the checks"
        if "held" not in [each.untouched.result for each in self.baselines(patch)]:
            return "unverified", "it passes the checks, but no release was seen to fail them"
        return _by_fit(trial, caveat=PROVES_NOTHING)

    def _has_change(self, patch: Patch, trial: Trial) -> str:
        """Says what shows that the release has the patch's change, or returns ""."""
        fit = trial.fit
        if not fit or fit.edits:
            return ""
        if not _is_conflict(fit):
            return "the release has the change"
        baselines = self.baselines(patch) if trial.changes else ()
        made = (each.changes[0] for each in baselines if each.fit and each.fit.edits)
        follows = any(change.is_same(each) for change in made for each in trial.changes)
        if judge(fit.evidence._replace(follows_release=follows)) == "release":
            return "it has the change that the patch makes to an earlier release"
        return ""


def _by_fit(trial: Trial, caveat: str) -> tuple[Verdict, str]:
    """Looks the trial up in `_VERDICTS`. `caveat` says why its checks are not to be trusted."""
    layer, checks = trial.fit, trial.untouched
    assert layer
    fit: _Fit = "present"
    verdict: Verdict = "needed"
    detail = caveat
    if layer.problem and _is_conflict(layer):
        fit = "seems present" if trial.changes else "misfit"
        verdict = "partial" if layer.problem.partial else "conflict"
        if checks.result == "unrunnable":
            caveat = f"its checks could not run, so this may be upstream\n{checks.detail}"
        detail = f"{layer.problem.detail}\n{caveat}".strip()
    elif layer.edits:
        fit, checks = "applies", trial.patched
    if (fit, checks.result) not in _VERDICTS:
        return verdict, detail
    verdict, template = _VERDICTS[fit, checks.result]
    return verdict, template.format(checks=checks.detail, misfit=detail)


def _writes_outside(patch: Patch) -> str:
    for part in patch.steps:
        if part.action.outside:
            return f"{part} writes outside the package, so it is not tried"
    return ""


def _is_conflict(layer: Layer) -> bool:
    return layer.problem is not None and layer.problem.state == "conflict"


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
