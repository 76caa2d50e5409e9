"""Turns trials into verdicts, such as whether a release still needs a patch."""

from __future__ import annotations

import difflib
from collections.abc import Sequence
from dataclasses import replace

from patchctl.findings import Finding, Verdict
from patchctl.planning.layer import Layer
from patchctl.planning.proof import judge
from patchctl.registry.patch import Patch
from patchctl.surveys.trials import Trial, Trials

UNCONFIRMED = ", which the trial did not confirm: "
_PROVES_NOTHING = "its checks hold without it even where it is needed, so they prove nothing"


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
        is_refutable = (
            patch.steps and patch.coverage.claim(version) and (not marker or holds(marker))
        )
        return "" if is_refutable else judged[1]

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
            recorded = next(
                (t for t in self.baselines(patch) if t.untouched.result == "held"), None
            )
            finding.diff = _changes(recorded.definitions, trial.definitions) if recorded else ""
        return finding

    def _verdict(self, patch: Patch, trial: Trial) -> tuple[Verdict, str]:
        untouched, fit, patched = trial.untouched, trial.fit, trial.patched
        if untouched.result == "unrunnable" and fit is None:
            return "unverified", untouched.detail
        if not patch.steps:
            is_same = untouched.result == "held"
            return ("needed", "") if is_same else ("changed", untouched.detail)
        is_present = fit is not None and not fit.edits and not _is_conflict(fit)
        if is_present and untouched.result in ("none", "held"):
            return "upstream", "the release has the change"
        if fit and not fit.edits and untouched.result in ("none", "held"):
            baselines = self.baselines(patch) if trial.changes else ()
            made = (each.changes[0] for each in baselines if each.fit and each.fit.edits)
            follows = any(change.is_same(each) for change in made for each in trial.changes)
            if judge(fit.evidence._replace(follows_release=follows)) == "release":
                return "upstream", "it has the change that the patch makes to an earlier release"
        caveat = ""
        if untouched.result == "held":
            if self.is_proved(patch) or any(each.proves for each in self.baselines(patch)):
                return "upstream", "the untouched release passes the checks"
            tried = [each.untouched.result for each in self.baselines(patch)]
            if "held" not in tried:
                return "unverified", "it passes the checks, but no release was seen to fail them"
            caveat = _PROVES_NOTHING
        assert fit
        if fit.problem and _is_conflict(fit):
            if untouched.result == "unrunnable":
                caveat = f"its checks could not run, so this may be upstream\n{untouched.detail}"
            detail = f"{fit.problem.detail}\n{caveat}".strip()
            if trial.changes and untouched.result == "failed":
                return (
                    "partial",
                    f"the release seems to have the change, but fails\n{untouched.detail}",
                )
            if trial.changes and untouched.result == "unrunnable":
                return "unverified", detail
            return "partial" if fit.problem.partial else "conflict", detail
        result = untouched if is_present else patched
        if result.result == "unrunnable":
            return "unverified", result.detail
        if result.result == "unsound":
            return "conflict", f"it applies, but cannot work\n{result.detail}"
        if result.result == "failed":
            what = "the release has the change" if is_present else "it applies"
            return "partial" if is_present else "conflict", f"{what}, but fails\n{result.detail}"
        return "needed", caveat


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
