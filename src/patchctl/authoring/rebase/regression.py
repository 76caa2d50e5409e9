"""Makes a commit's regression test a check, if it fails without the patch and passes with it."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterator
from functools import partial

from patchctl.authoring.rebase.git import Repository
from patchctl.authoring.rebase.proof.fix import ChangedFile, Fix
from patchctl.authoring.rebase.proof.runs import runners
from patchctl.authoring.rebase.proof.search import Gather, Proof, Search
from patchctl.authoring.rebase.proof.snapshot import Snapshot
from patchctl.authoring.rebase.proof.suite import Extent, Gatherer, Suite, SuiteLayout
from patchctl.authoring.rebase.upstream import UpstreamDiff
from patchctl.authoring.surveys.releases import Releases
from patchctl.authoring.surveys.trials import Trial, Trials
from patchctl.errors import PatchctlError, counted, first_few, machine_errors
from patchctl.model import Alert, Note, Report
from patchctl.registry.authoring import editing
from patchctl.registry.load import Registry
from patchctl.registry.manifest_text import ManifestText
from patchctl.registry.patch import Patch

# The folder is hidden, or the project's own pytest would collect it and mistake it for its `tests`.
FOLDER = ".upstream-tests"
LINES_TO_SHOW = 4
_OF_PYTEST = ("pytest", "_pytest", "pluggy", "packaging", "pygments")
_MISSING = re.compile(r"No module named '(\w+)|fixture '\w+' not found|async def functions")


def add_tests(
    report: Report,
    releases: Releases,
    id: str,
    version: str,
    changes: list[UpstreamDiff],
    repository: Repository | None,
) -> None:
    """Adds a `pytest` check for each test file that proves the patch, and reports on every one."""
    try:
        fix = Fix(changes, repository)
        files = fix.test_files()
    except PatchctlError as error:
        report.add_notes(Alert(f"the tests could not be read, so none is a check\n{error.message}"))
        return
    for path in fix.partial:
        report.add_notes(
            f"the diff has only part of {path}, so that test is not a check\n"
            "With --repo, `new` has all of it. Or put it beside the manifest, as a `pytest` check."
        )
    for file in files:
        try:
            with machine_errors():
                fault = _add_test(report, releases, id, version, fix, file)
        except PatchctlError as error:
            fault = f"it could not be run\n{error.message}"
        if fault:
            report.add_notes(Alert(f"{file.path} is not made a check: {fault}"))


def _add_test(
    report: Report, releases: Releases, id: str, version: str, fix: Fix, file: ChangedFile
) -> str:
    """Returns why the file's tests are not made a check, or "" if they are."""
    with editing(releases.options.registries) as edit:
        registry = edit.read()
    patch = registry.patches[id]
    installed = releases.wheel(patch.package, version).files
    layout = SuiteLayout(file.path, fix.snapshot.paths, installed)
    with runners(Trials(releases, registry), patch, version) as pair:
        search = Search(*pair)
        proof = search.find(file.tests, _ways(fix, file, layout, patch.package, version))
    at_hand = {*layout.own, *_required(releases, patch), *sys.stdlib_module_names, *_OF_PYTEST}
    if not proof:
        return _why_not(search, patch, at_hand)
    with editing(releases.options.registries) as edit:
        manifest = ManifestText(patch, edit)
        folder = manifest.unused_name(FOLDER, "")
        for path, data in sorted(proof.candidate.files.items()):
            edit.write(manifest.beside(f"{folder}/{path}"), data)
        written = list(edit.files)
        check = {key: value for key, value in proof.candidate.table(folder).items() if value}
        # Try the stored check alone, so that another check's failure is not mistaken for its own.
        manifest.set_checks([check])
        manifest.save()
        registry = edit.read()
        trial = trial_of(releases, registry, registry.patches[id], version)
        if not trial.proves:
            edit.undo()
            lines = trial.patched.detail.splitlines()[-LINES_TO_SHOW:]
            return "\n  ".join(["its result changes from one run to the next", *lines])
        manifest.set_checks([*patch.behaviour.get("checks", []), check])
        manifest.save()
    report.files += written
    report.add_notes(*(f"wrote {path}" for path in written))
    report.add_notes(*_notes(file.path, proof, at_hand))
    return ""


def _ways(
    fix: Fix, file: ChangedFile, layout: SuiteLayout, package: str, version: str
) -> Iterator[Gather]:
    """Yields the ways to gather a test's files, best first."""

    def gather(snapshot: Snapshot, extent: Extent, tests: list[str]) -> Suite:
        return Gatherer(snapshot, layout, extent).gather(tests, fix.paths)

    snapshots = fix.snapshots(file, package, version)
    extents: tuple[Extent, ...] = ("usual", "named", "whole")
    for extent in extents:
        for snapshot in snapshots:
            yield partial(gather, snapshot, extent)


def _why_not(search: Search, patch: Patch, at_hand: set[str]) -> str:
    suite, log = search.furthest()
    if search.fault and set(log.results.values()) == {"passed"}:
        return search.fault
    head = "it does not pass with the patch"
    if search.fault:
        head = "its tests that pass with the patch prove nothing, and the others do not pass"
    errors = log.errors()[:LINES_TO_SHOW]
    lines = [head, *(f"  {error}" for error in errors)]
    imports = sorted(suite.top_imports - at_hand)
    # Never suggest installing a name that is one of upstream's own helpers.
    if any(found[1] in (None, *imports) for found in filter(None, map(_MISSING.search, errors))):
        if imports:
            lines.append(f"It may import {', '.join(imports)}.")
        lines.append(
            "patchctl installs no test dependency. If you trust the package or pytest plugin "
            f"that is missing, install it, delete {patch.paths[0]} and run this again."
        )
    return "\n".join(lines)


def _notes(path: str, proof: Proof, at_hand: set[str]) -> Iterator[Note]:
    yield (
        f"{path} fails without the patch and passes with it, so it is now a `pytest` check\n"
        f"Without the patch: {proof.error}\n"
        "To do without it, delete that check from the manifest."
    )
    if proof.left_out:
        count = counted(len(proof.left_out), "test")
        yield Alert(
            f"warning: the check leaves out {count} that did not pass with the patch: "
            f"{first_few(proof.left_out)}\nMake sure that the backport is complete."
        )
    plugins = {name.partition(".")[0] for name in proof.candidate.plugins}
    if needed := sorted((proof.imports | plugins) - at_hand):
        yield Alert(f"warning: wherever the patch is applied, its check needs {', '.join(needed)}")


def _required(releases: Releases, patch: Patch) -> set[str]:
    """The likely module names of the packages that the patched one always brings along."""
    found = releases.target.find(patch.package)
    lines = (found and found.metadata.requires) or []
    plain = (re.split(r"[^\w.-]", line)[0] for line in lines if ";" not in line)
    return {name.lower().replace("-", "_") for name in plain}


def trial_of(releases: Releases, registry: Registry, patch: Patch, version: str) -> Trial:
    trials = Trials(releases, registry)
    trials.make([(patch, version)])
    return trials.results[patch.id, version]


def proves_nothing(patch: Patch, version: str, trial: Trial) -> list[Note]:
    """Returns a warning if the patch's checks also pass on the unpatched release."""
    if not patch.steps or trial.untouched.result != "held":
        return []
    return [
        Alert(
            f"warning: the checks of {patch.id} also pass on {patch.package} {version} unpatched, "
            "so they prove nothing\nAdd a check that fails without the patch."
        )
    ]
