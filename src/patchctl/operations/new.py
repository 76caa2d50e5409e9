from __future__ import annotations

import glob
import os
import re
from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple

from patchctl import fields
from patchctl.authoring.advisories import fix, osv
from patchctl.authoring.advisories.fixed import write_fixed_ranges
from patchctl.authoring.capture.adopt import Capture
from patchctl.authoring.capture.entries import conclude, fold_in, write_patches
from patchctl.authoring.capture.hand_edits import installed
from patchctl.authoring.rebase import git, upstream
from patchctl.authoring.rebase.backport import Backporter
from patchctl.authoring.rebase.bases import Bases
from patchctl.authoring.rebase.installed import InstalledReleases
from patchctl.authoring.rebase.merge import Merger
from patchctl.authoring.rebase.refreshing import refresh_one
from patchctl.authoring.rebase.regression import add_tests, proves_nothing, trial_of
from patchctl.authoring.surveys.releases import Releases
from patchctl.engine.execute import execute
from patchctl.engine.options import Keywords, Options, Path, Paths, Unpack, as_list, as_paths
from patchctl.engine.planning.hints import command_line, to_reinstall
from patchctl.engine.planning.request import Request
from patchctl.engine.preview import preview
from patchctl.engine.session import run
from patchctl.errors import CheckFailed, Invalid, PatchctlError, UsageError, machine_errors
from patchctl.files.tree import Tree
from patchctl.model import Report
from patchctl.pysource.lookup import namesakes
from patchctl.registry.authoring import RegistryEdit, editing
from patchctl.registry.checks.unchanged import definition_digest, find_definition
from patchctl.registry.location import MANIFEST
from patchctl.registry.manifest import ADVISORY_ID
from patchctl.registry.manifest_text import ManifestText, new_manifest
from patchctl.registry.patch import Patch
from patchctl.registry.steps.diff import Diff
from patchctl.system import ospath
from patchctl.target.distribution import Distribution
from patchctl.versions import pinned

_APPLY = "Next: patchctl apply"
# A merge's own subject only says that it is one. The request's title follows it.
_SUBJECT = re.compile(r"(?m)^ {4}(?!Merge (?:pull request|branch|commit|remote)|\s*$)(?:\* )?(.+)")


class _Draft(NamedTuple):
    """The patch that is to be made, whatever its source."""

    releases: InstalledReleases
    id: str
    package: str
    summary: str


class _Change(NamedTuple):
    """Where a change from upstream is to be found. The fields are named after the options."""

    advisory: Path | None
    diff: list[str]
    repo: Path | None
    commit: list[str]
    exclude: list[str]
    no_test: bool

    @property
    def is_given(self) -> bool:
        return bool(self.advisory or self.diff or self.commit)


class _Porting(NamedTuple):
    """How a change from upstream is to be fitted to the installed package."""

    distribution: Distribution
    repo: Path | None
    exclude: list[str]
    no_test: bool
    command: str
    """The command line that takes the work up again after a merge conflict."""


def new(
    id: str,
    *,
    package: str | None = None,
    advisory: Path | None = None,
    diff: Paths = None,
    repo: Path | None = None,
    commit: str | Iterable[str] = (),
    exclude: str | Iterable[str] = (),
    no_test: bool = False,
    watch: str | None = None,
    summary: str = "",
    fixes: str | Iterable[str] = (),
    update: bool = False,
    **keywords: Unpack[Keywords],
) -> Report:
    """Makes a patch from edits to installed files, an advisory, diffs or commits, or as a watch.

    A watch is a patch with no steps. It only checks that a definition has not changed.
    """
    change = _Change(advisory, as_paths(diff), repo, as_list(commit), as_list(exclude), no_test)
    fixes = _advisory_ids(as_list(fixes))
    _require_usable(change, watch, update, fixes)
    if not (package or update or advisory):
        raise UsageError("--package is required, unless --advisory or --update is given")
    with machine_errors():
        options = Options(**keywords)
        releases = InstalledReleases(options, options.target())
        draft = _Draft(releases, id, package or "", summary)
        given = {"summary": summary, "fixes": fixes, **keywords}
        if advisory:
            return _from_advisory(draft, change, fixes, given)
        if update:
            report = _update(releases, id, summary)
        elif watch:
            report = _as_watch(draft, watch)
        elif change.is_given:
            report = _from_upstream(draft, change, given)
        else:
            report = _from_edits(draft)
        if report.ok and fixes:
            _describe(report, draft, fixes)
        return report


def _advisory_ids(given: list[str]) -> list[str]:
    for id in given:
        if not re.fullmatch(ADVISORY_ID, id):
            raise UsageError(f"--fixes: {id!r} is not an advisory's id, such as a CVE or GHSA")
    return list(map(osv.as_published, given))


def _require_usable(change: _Change, watch: str | None, update: bool, fixes: list[str]) -> None:
    """Raises `UsageError` unless the options go together."""
    if sum(map(bool, (change.diff, change.commit, watch, update))) > 1:
        raise UsageError("give only one of --diff, --commit, --watch and --update")
    if change.advisory and (watch or update):
        raise UsageError("--advisory goes with neither --watch nor --update")
    if watch and fixes:
        raise UsageError("a watch changes nothing, so it takes no --fixes")
    if change.commit and not (change.repo or change.advisory):
        raise UsageError("--commit needs --repo, a git repository's folder or URL")
    if (change.repo or change.exclude or change.no_test) and not change.is_given:
        raise UsageError("--repo, --exclude and --no-test need --advisory, --diff or --commit")


def _describe(report: Report, draft: _Draft, fixes: list[str], upstream: str = "") -> None:
    """Adds to the manifest's `fixes`, and sets its `upstream` if one is given."""
    with editing(draft.releases.options.registries) as edit:
        manifest = ManifestText(edit.read().patches[draft.id], edit)
        listed = as_list(manifest.document.get("fixes"))
        manifest.set("fixes", list(dict.fromkeys([*listed, *fixes])))
        if upstream:
            manifest.set("upstream", upstream)
        manifest.save()
    if manifest.file not in report.files:
        report.files += edit.files
        report.notes += edit.notes()
    report.changed = True


def _from_edits(draft: _Draft) -> Report:
    options, target = draft.releases.options, draft.releases.target
    with editing(options.registries) as edit:
        # A bad id is refused before any wheel is downloaded.
        edit.new_folder(draft.id)
        capture = Capture.by_hand(options, target, draft.package)
        report = write_patches(edit, draft.id, [capture], draft.summary)
        conclude(report, edit)
    return report


def _from_upstream(draft: _Draft, change: _Change, given: dict[str, Any]) -> Report:
    options = draft.releases.options
    porting = _porting(draft, change, given)
    if patch := _in_registry(options, draft.id):
        return _mend(draft, porting, patch, change.diff)
    with _opened(change.repo, options) as repository:
        texts = _texts(change, repository)
        report = _backport(_summarised(draft, change, texts), porting, texts, repository)
    if report.ok:
        report.notes.append(_APPLY)
    return report


def _from_advisory(
    draft: _Draft, change: _Change, fixes: list[str], given: dict[str, Any]
) -> Report:
    releases, options = draft.releases, draft.releases.options
    assert change.advisory
    if _in_registry(options, draft.id):
        raise UsageError(f"the registry has a patch {draft.id!r} already", "Give another id.")
    advisory = osv.advisory(os.fspath(change.advisory), releases)
    found = installed(releases.target, draft.package or fix.package_of(advisory, releases.target))
    draft = draft._replace(package=found.name, summary=draft.summary or advisory.summary)
    fix.require_affected(advisory, found)
    if not (change.diff or change.commit):
        fix.require_commit(advisory)
    if not (change.diff or change.repo):
        change = change._replace(repo=fix.trusted_repository(advisory, found))
        options.progress(f"Taking the fix and its tests from {change.repo}", 0, 0)

    with _opened(change.repo, options) as repository:
        if repository and not (change.diff or change.commit):
            change = change._replace(commit=fix.fixing_commits(advisory, repository, found))
        texts = _texts(change, repository)
        sections = (each for text in texts for each in upstream.read_change(*text, ["*"]).sections)
        exclude = [*change.exclude, *map(glob.escape, fix.version_files(sections))]
        change = change._replace(exclude=list(dict.fromkeys(exclude)))
        porting = _porting(draft, change, given)
        report = _backport(_summarised(draft, change, texts), porting, texts, repository)
    if repository:
        names = ", ".join(origin for origin, _ in texts)
        report.notes.insert(0, f"took {names} from {repository.shown}")
    if report.ok:
        _describe(report, draft, [*advisory.ids, *fixes], fix.link_to(advisory, change.commit))
        report.add_notes(*write_fixed_ranges(advisory, releases, draft.id), _APPLY)
    return report


def _porting(draft: _Draft, change: _Change, given: dict[str, Any]) -> _Porting:
    command = command_line(
        ["new", draft.id], {"package": draft.package, **change._asdict(), **given}
    )
    found = installed(draft.releases.target, draft.package)
    return _Porting(found, change.repo, change.exclude, change.no_test, command)


def _texts(change: _Change, repository: git.Repository | None) -> list[tuple[str, bytes]]:
    """The origin and the text of each diff or commit."""
    if change.diff:
        return [(file, upstream.read_diff(file)) for file in change.diff]
    assert repository
    return list(map(repository.commit, change.commit))


def _summarised(draft: _Draft, change: _Change, texts: list[tuple[str, bytes]]) -> _Draft:
    """Takes a missing summary from the last commit. Those before it only prepare the way."""
    if draft.summary or change.diff:
        return draft
    header = texts[-1][1].partition(b"\ndiff --git ")[0].decode(errors="replace")
    subject = _SUBJECT.search(header)
    if not subject:
        return draft
    return draft._replace(summary=subject[1].strip())


def _opened(repo: Path | None, options: Options) -> AbstractContextManager[git.Repository | None]:
    if repo:
        return git.opened(os.fspath(repo), options)
    return nullcontext()


def _in_registry(options: Options, id: str) -> Patch | None:
    if any(map(os.path.isdir, options.registry_folders)):
        return options.registry().patches.get(id)
    return None


def _mend(draft: _Draft, porting: _Porting, patch: Patch, diffs: list[str]) -> Report:
    """Fits a patch that is in the registry to the installed release, if `diffs` are its own."""
    if not _are_its_own(patch, diffs):
        raise UsageError(f"the registry has a patch {draft.id!r} already", "Give another id.")
    if porting.repo or porting.exclude or draft.summary:
        raise UsageError(f"{draft.id} is mended as it is, with no --repo, --exclude or --summary")
    report = Report(targets=[draft.releases.target.label])
    refresh_one(draft.releases, draft.id, None, porting.command, report)
    report.result = None
    report.notes.append(_APPLY)
    return report


def _are_its_own(patch: Patch, diffs: list[str]) -> bool:
    own = {
        ospath.realpath(part.action.origin) for part in patch.steps if isinstance(part.action, Diff)
    }
    return bool(diffs) and own.issuperset(map(ospath.realpath, diffs))


def _backport(
    draft: _Draft,
    porting: _Porting,
    texts: list[tuple[str, bytes]],
    repository: git.Repository | None,
) -> Report:
    """Makes a patch, with upstream's tests, from diffs. `texts` has each one's origin and text."""
    releases, found = draft.releases, porting.distribution
    changes = [upstream.read_change(origin, data, porting.exclude) for origin, data in texts]
    version = releases.installed(found.name) or found.version
    merger = Merger(releases.options, draft.id, found.name, version, porting.command)
    bases = Bases(releases, found.name, version, repository)
    report = _write_backport(draft, porting, merger, bases, changes)
    if report.ok:
        report.add_notes(*merger.folder.clear())
        if not porting.no_test:
            add_tests(report, releases, draft.id, version, changes, repository)
    return report


def _write_backport(
    draft: _Draft,
    porting: _Porting,
    merger: Merger,
    bases: Bases,
    changes: list[upstream.UpstreamDiff],
) -> Report:
    releases, id, _, summary = draft
    options, found = releases.options, porting.distribution
    with editing(options.registries) as edit:
        folder, registry = edit.new_folder(id), edit.read()
        stacked = preview(options, releases.target, found, registry)
        backporter = Backporter(merger, bases, stacked.copy_of_tree())
        fitted = upstream.fit(releases.target, backporter, changes, porting.exclude)
        below = {other: each for other, each in stacked.layers.items() if other in registry.patches}
        after = [other for other, layer in below.items() if fitted.paths & layer.edits.keys()]
        for name, data in fitted.diffs.items():
            edit.write(ospath.join(folder, name), data)
        keys = {"editable": bool(found.checkout), "after": after, "summary": summary}
        manifest = new_manifest(found.name, pinned(found.version), "steps", *fitted.steps, **keys)
        edit.write(ospath.join(folder, MANIFEST), manifest)
        # The patches in `after` may depend on others, so include every patch that fits.
        others = [other for other, layer in below.items() if after and not layer.problem]
        report = _dry_run(releases, edit, {id, *others})
        _narrow(report, id, found)
        if report.ok:
            report.add_notes(*fitted.notes, *dict.fromkeys(merger.notes))
        conclude(report, edit)
    return report


def _narrow(report: Report, id: str, found: Distribution) -> None:
    """Keeps only the rows of the new patch, and of the patches that have a problem."""
    report.patches = [row for row in report.patches if row.id == id or row.problem]
    for row in report.patches:
        if row.id == id and row.state == "conflict":
            # Replace the usual hint. It names the new patch, which is about to be removed.
            row.hint = to_reinstall(found)


def _update(releases: InstalledReleases, id: str, summary: str) -> Report:
    """Adds the edits to the installed files to the existing patch `id`."""
    options, target = releases.options, releases.target
    with editing(options.registries) as edit:
        patch = edit.read().select([id])[0]
        package = next(filter(target.find, patch.packages), patch.package)
        report = fold_in(edit, patch, Capture.by_hand(options, target, package), summary)
        conclude(report, edit)
    if report.ok:
        registry = options.registry().prefer(target.find)
        patch = registry.patches[id]
        if patch.checks and (version := releases.installed(patch.package)):
            try:
                trial = trial_of(releases, registry, patch, version)
                report.add_notes(*proves_nothing(patch, version, trial))
            except PatchctlError as error:
                report.notes.append(f"the checks were not tried unpatched: {error.message}")
    return report


def _dry_run(releases: Releases, edit: RegistryEdit, ids: set[str]) -> Report:
    request = Request("apply", edit.read(), ids, "keep", dry_run=True)
    return run(releases.options, request, execute, [releases.target])


def _as_watch(draft: _Draft, watch: str) -> Report:
    with editing(draft.releases.options.registries) as edit:
        folder = edit.new_folder(draft.id)
        edit.write(ospath.join(folder, MANIFEST), _watch_manifest(draft, watch))
        report = _dry_run(draft.releases, edit, {draft.id})
        conclude(report, edit)
    return report


def _watch_manifest(draft: _Draft, watch: str) -> bytes:
    releases, _, package, summary = draft
    found = installed(releases.target, package)
    tree = Tree(found, found.files(found.record), {})
    try:
        parse = releases.target.interpreter.parse
        definition = find_definition(tree, parse, fields.TARGET.parse(watch))
    except (Invalid, CheckFailed) as fault:
        raise UsageError(f"--watch: {fault}") from None
    digest = definition_digest(namesakes(definition))
    check = {"kind": "unchanged", "target": watch, "digest": digest}
    # A watch has to cover later releases, since its job is to notice a change in one.
    versions = pinned(found.version)
    if not versions.startswith("==="):
        versions = ">=" + versions[2:]
    return new_manifest(found.name, versions, "checks", check, summary=summary)
