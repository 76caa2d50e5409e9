from __future__ import annotations

from collections.abc import Iterable

from packaging.requirements import InvalidRequirement, Requirement
from packaging.version import Version

from patchctl.authoring.surveys.releases import Releases, in_order, is_newer
from patchctl.authoring.surveys.retiring import false_claim
from patchctl.authoring.surveys.verdicts import PROVES_NOTHING, UNCONFIRMED, Surveyor
from patchctl.engine.options import Keywords, Options, Unpack, as_list
from patchctl.errors import UsageError, first_few, machine_errors
from patchctl.fields import suggest
from patchctl.model import Alert, Report, SurveyResult
from patchctl.registry.patch import Patch
from patchctl.versions import LAST_VERSION, canonical_name

REASONS_TO_FAIL = ("needed", "upstream", "partial", "conflict", "unverified", "changed", "expired")


def survey(
    requirements: Iterable[str] = (),
    *,
    ids: Iterable[str] = (),
    fail_on: Iterable[str] = (),
    pre: bool = False,
    **keywords: Unpack[Keywords],
) -> Report:
    """Tries the patches on other releases, and gives the report's `findings`. Changes nothing.

    `ids` limits it to those patches.
    """
    ids = as_list(ids)
    reasons = {reason.strip() for reason in as_list(fail_on)}
    for reason in sorted(reasons - set(REASONS_TO_FAIL)):
        raise UsageError(f"--fail-on does not know {reason!r}; {suggest(reason, REASONS_TO_FAIL)}")
    with machine_errors():
        options = Options(**keywords)
        registry, target = options.registry(), options.target()
        registry.prefer(target.find)
        releases = Releases(options, target, pre=pre, by_range=True)
        selected = registry.select(ids)
        chosen = _releases_to_try(as_list(requirements), ids, selected, releases)
        wanted = [
            (patch, each) for patch, versions in chosen.items() for each in in_order(versions)
        ]
        wanted.sort(key=lambda pair: (pair[0].package, Version(pair[1])))
        report = Report(targets=[target.label])
        report.result = SurveyResult(Surveyor(releases, registry).findings(wanted))

    for patch, versions in chosen.items():
        if not versions:
            report.notes.append(f"{patch.id}: no newer release to try")
    _judge(list(chosen), reasons, report)
    return report


def _releases_to_try(
    requirements: list[str], ids: list[str], selected: list[Patch], releases: Releases
) -> dict[Patch, list[str]]:
    named = _named(requirements, selected, releases)
    patches = [patch for patch in selected if not named or patch.package in named]
    for id in sorted(set(ids) - {patch.id for patch in patches}):
        raise UsageError(f"{id} is for none of the packages named: {', '.join(named)}")
    return {patch: named.get(patch.package) or _by_default(patch, releases) for patch in patches}


def _judge(patches: list[Patch], reasons: set[str], report: Report) -> None:
    """Adds the failures that `--fail-on` asks for, and those of a manifest's false claims."""
    firsts = {(finding.id, finding.verdict): finding for finding in reversed(report.findings)}
    report.failures = [
        f"{finding.id} on {finding.package} {finding.version}: {finding.verdict}"
        for _, finding in sorted(firsts.items())
        if finding.verdict in reasons
    ]
    expired = [f"{patch.id} expired on {patch.expires}" for patch in patches if patch.is_expired]
    report.notes += expired
    if "expired" in reasons:
        report.failures += expired
    for patch in patches:
        _judge_claims(patch, report)
    report.notes += dict.fromkeys(
        f"{each.id}: {PROVES_NOTHING}" for each in report.findings if PROVES_NOTHING in each.detail
    )
    verdicts = {finding.verdict for finding in report.findings} - {"not-needed"}
    if reasons and verdicts == {"unverified"} and "unverified" not in reasons:
        report.failures.append("no release could be verified, so --fail-on has nothing to go by")


def _judge_claims(patch: Patch, report: Report) -> None:
    """Reports the releases that the manifest calls not needed, and that the trials do not."""
    claimed = [
        finding
        for finding in report.findings
        if finding.id == patch.id and patch.coverage.claim(finding.version)
    ]
    if refuted := [each.version for each in claimed if each.verdict != "not-needed"]:
        report.failures.append(false_claim(patch, refuted))
    doubted = [each.version for each in claimed if UNCONFIRMED in each.detail]
    if doubted := list(filter(patch.coverage.is_fixed, doubted)):
        report.add_notes(
            Alert(
                f"warning: only its manifest says that {patch.id} is fixed in {first_few(doubted)}"
            )
        )


def _named(
    requirements: list[str], patches: list[Patch], releases: Releases
) -> dict[str, list[str]]:
    """Maps each named package to its matching releases, or to [] if no version is given."""
    packages = sorted({patch.package for patch in patches})
    named: dict[str, list[str]] = {}
    for text in requirements:
        try:
            requirement = Requirement(text)
        except InvalidRequirement:
            raise UsageError(f"{text!r} is not a requirement, such as requests==2.33.0") from None
        package = canonical_name(requirement.name)
        if package not in packages:
            raise UsageError(f"no patch is for {package}; {suggest(package, packages)}")
        versions = named.setdefault(package, [])
        if requirement.specifier:
            versions += releases.matching(requirement)
    return named


def _by_default(patch: Patch, releases: Releases) -> list[str]:
    return [*_past_range(patch, releases), *releases.called_fixed(patch)]


def _past_range(patch: Patch, releases: Releases) -> list[str]:
    """Returns the releases that are newer than the patch's `versions`.

    If the range has no upper bound, returns the releases newer than the installed one, or the whole
    range if the installed release is not in it.
    """
    listed, needing = releases.listed(patch.package), releases.needing(patch)
    installed = releases.installed(patch.package)
    if not needing:
        return [version for version in listed if not installed or is_newer(version, installed)]
    if not patch.coverage.needs(LAST_VERSION):
        return [version for version in listed if is_newer(version, needing[-1])]
    if installed and installed in needing:
        return [version for version in listed if is_newer(version, installed)]
    return needing
