from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext
from typing import NamedTuple

from patchctl import fields
from patchctl.authoring.capture.adopt import Capture
from patchctl.authoring.capture.entries import conclude, fold_in, write_patches
from patchctl.authoring.capture.hand_edits import installed
from patchctl.authoring.rebase import git, upstream
from patchctl.authoring.rebase.backport import Backporter
from patchctl.authoring.rebase.bases import Bases
from patchctl.authoring.rebase.installed import InstalledReleases
from patchctl.authoring.rebase.merge import Merger
from patchctl.authoring.rebase.regression import add_test, proves_nothing, tests_in, trial_of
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
from patchctl.operations.refresh import refresh_one
from patchctl.pysource.lookup import namesakes
from patchctl.registry.authoring import RegistryEdit, editing
from patchctl.registry.checks.unchanged import definition_digest, find_definition
from patchctl.registry.location import MANIFEST
from patchctl.registry.manifest_text import new_manifest
from patchctl.registry.patch import Patch
from patchctl.registry.steps.diff import Diff
from patchctl.system import ospath
from patchctl.target.distribution import Distribution
from patchctl.versions import pinned

_APPLY = "Next: patchctl apply"


class _Draft(NamedTuple):
    """The patch that is to be made, whatever its source."""

    releases: InstalledReleases
    id: str
    package: str
    summary: str


class _Porting(NamedTuple):
    """How a change from upstream is to be fitted to the installed package."""

    distribution: Distribution
    repo: Path | None
    exclude: list[str]
    no_test: bool
    command: str
    """The command line that takes the work up again after a merge conflict."""
    command_for: Callable[[list[str]], str]
    """Returns that command line with other commits."""


def new(
    id: str,
    *,
    package: str | None = None,
    diff: Paths = None,
    repo: Path | None = None,
    commit: str | Iterable[str] = (),
    exclude: str | Iterable[str] = (),
    no_test: bool = False,
    watch: str | None = None,
    summary: str = "",
    update: bool = False,
    **keywords: Unpack[Keywords],
) -> Report:
    """Makes a patch from edits to installed files, from diffs or commits, or as a watch.

    A watch is a patch with no steps. It only checks that a definition has not changed.
    """
    diffs, commits, exclude = as_paths(diff), as_list(commit), as_list(exclude)
    if sum(map(bool, (diffs, commits, watch, update))) > 1:
        raise UsageError("give only one of --diff, --commit, --watch and --update")
    _require_usable(diffs, commits, repo, exclude, no_test)
    if not package and not update:
        raise UsageError("--package is required, unless --update is given")
    with machine_errors():
        options = Options(**keywords)
        releases = InstalledReleases(options, options.target())
        if update:
            return _update(releases, id, summary)
        assert package
        draft = _Draft(releases, id, package, summary)
        if watch:
            return _as_watch(draft, watch)
        if not (diffs or commits):
            return _from_edits(draft)

        given = {"package": package, "diff": diffs, "repo": repo, "commit": commits}
        more = {"exclude": exclude, "no_test": no_test, "summary": summary}

        def command_for(revisions: list[str]) -> str:
            return command_line(["new", id], {**given, "commit": revisions, **more, **keywords})

        found = installed(releases.target, package)
        porting = _Porting(found, repo, exclude, no_test, command_for(commits), command_for)
        if patch := _in_registry(options, id):
            return _mend(draft, porting, patch, diffs)
        if commits:
            return _from_commits(draft, porting, commits)
        return _from_diffs(draft, porting, diffs)


def _require_usable(
    diffs: list[str], commits: list[str], repo: Path | None, exclude: list[str], no_test: bool
) -> None:
    """Raises `UsageError` unless the options for a change from upstream go together."""
    if commits and not repo:
        raise UsageError("--commit needs --repo, a git repository's folder or URL")
    if (repo or exclude or no_test) and not (diffs or commits):
        raise UsageError("--repo, --exclude and --no-test need --diff or --commit")


def _from_edits(draft: _Draft) -> Report:
    options, target = draft.releases.options, draft.releases.target
    with editing(options.registries) as edit:
        # A bad id is refused before any wheel is downloaded.
        edit.new_folder(draft.id)
        capture = Capture.by_hand(options, target, draft.package)
        report = write_patches(edit, draft.id, [capture], draft.summary)
        conclude(report, edit)
    return report


def _from_diffs(draft: _Draft, porting: _Porting, diffs: list[str]) -> Report:
    with _opened(porting.repo, draft.releases.options) as repository:
        texts = [(file, upstream.read_diff(file)) for file in diffs]
        return _backport(draft, porting, texts, repository)


def _from_commits(draft: _Draft, porting: _Porting, commits: list[str]) -> Report:
    with _opened(porting.repo, draft.releases.options) as repository:
        assert repository
        return _backport(draft, porting, list(map(repository.commit, commits)), repository)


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
    tests = []
    if not porting.no_test:
        tests = tests_in((section for change in changes for section in change.sections), bases)
    report = _write_backport(draft, porting, merger, bases, changes)
    if report.ok:
        report.add_notes(*merger.folder.clear())
        for test in tests:
            files, note = add_test(releases, draft.id, version, test)
            report.files += files
            report.add_notes(*(f"wrote {path}" for path in files), note)
        report.notes.append(_APPLY)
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
        fitted = upstream.fit(
            releases.target, backporter, changes, porting.exclude, porting.command_for
        )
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
