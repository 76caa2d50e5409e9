from __future__ import annotations

import os
from collections.abc import Iterable
from contextlib import nullcontext

from patchctl import fields
from patchctl.capture.entries import fold_in, from_edits
from patchctl.capture.hand_edits import installed
from patchctl.checks.unchanged import definition_digest, find_definition
from patchctl.engine.execute import execute
from patchctl.engine.options import Keywords, Options, Path, Paths, Unpack, as_list, as_paths
from patchctl.engine.preview import preview
from patchctl.engine.session import run
from patchctl.errors import CheckFailed, Invalid, PatchctlError, UsageError, machine_errors
from patchctl.files.tree import Tree
from patchctl.model import Report
from patchctl.operations.refresh import refresh_one
from patchctl.planning.hints import command_line, to_reinstall
from patchctl.planning.request import Request
from patchctl.pysource.lookup import namesakes
from patchctl.rebase import git, upstream
from patchctl.rebase.backport import Backporter
from patchctl.rebase.bases import Bases
from patchctl.rebase.installed import InstalledReleases
from patchctl.rebase.merge import Merger
from patchctl.rebase.regression import add_test, proves_nothing, tests_in, trial_of
from patchctl.registry.authoring import RegistryEdit, editing
from patchctl.registry.location import MANIFEST
from patchctl.registry.manifest_text import new_manifest
from patchctl.registry.patch import Patch
from patchctl.steps.diff import Diff
from patchctl.surveys.releases import Releases
from patchctl.system import ospath
from patchctl.target.distribution import Distribution
from patchctl.versions import pinned

_APPLY = "Next: patchctl apply"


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
    if commits and not repo:
        raise UsageError("--commit needs --repo, a git repository's folder or URL")
    if (repo or exclude or no_test) and not (diffs or commits):
        raise UsageError("--repo, --exclude and --no-test need --diff or --commit")
    if not package and not update:
        raise UsageError("--package is required, unless --update is given")
    with machine_errors():
        options = Options(**keywords)
        releases = InstalledReleases(options, options.target())
        if not (package and (diffs or commits)):
            return _from_environment(releases, id, "" if update else package, watch, summary)

        found = installed(releases.target, package)
        given = {"package": package, "diff": diffs, "repo": repo, "commit": commits}
        more = {"exclude": exclude, "no_test": no_test, "summary": summary}
        command = command_line(["new", id], {**given, **more, **keywords})
        registry = options.registry() if any(map(os.path.isdir, options.registry_folders)) else None
        if registry and id in registry.patches:
            if not _are_its_own(registry.patches[id], diffs):
                raise UsageError(f"the registry has a patch {id!r} already", "Give another id.")
            if repo or exclude or summary:
                raise UsageError(f"{id} is mended as it is, with no --repo, --exclude or --summary")
            report = Report(targets=[releases.target.label])
            refresh_one(releases, id, None, command, report)
            report.result = None
            report.notes.append(_APPLY)
            return report

        with git.opened(os.fspath(repo), options) if repo else nullcontext() as repository:
            texts = [(file, upstream.read_diff(file)) for file in diffs]
            texts += map(repository.commit, commits) if repository else ()
            changes = [upstream.read_change(origin, data, exclude) for origin, data in texts]
            version = releases.installed(found.name) or found.version
            merger = Merger(options, id, found.name, version, command)
            bases = Bases(releases, found.name, version, repository)
            sections = (section for change in changes for section in change.sections)
            tests = [] if no_test else tests_in(sections, bases)
            report = _from_upstream(releases, found, merger, bases, changes, exclude, summary)
        if report.ok:
            for test in tests:
                files, note = add_test(releases, id, version, test)
                report.files += files
                report.add_notes(*(f"wrote {path}" for path in files), note)
            report.notes.append(_APPLY)
        return report


def _are_its_own(patch: Patch, diffs: list[str]) -> bool:
    own = {
        ospath.realpath(part.action.origin) for part in patch.steps if isinstance(part.action, Diff)
    }
    return bool(diffs) and own.issuperset(map(ospath.realpath, diffs))


def _from_upstream(
    releases: Releases,
    found: Distribution,
    merger: Merger,
    bases: Bases,
    changes: list[upstream.UpstreamDiff],
    exclude: list[str],
    summary: str,
) -> Report:
    options, id = releases.options, merger.id
    with editing(options.registry_folders) as edit:
        folder, registry = edit.new_folder(id), edit.read()
        stacked = preview(options, releases.target, found, registry)
        backporter = Backporter(merger, bases, stacked.copy_of_tree())
        fitted = upstream.fit(releases.target, backporter, changes, exclude)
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
        report.patches = [row for row in report.patches if row.id == id or row.problem]
        for row in report.patches:
            if row.id == id and row.state == "conflict":
                # Replace the usual hint. It names the new patch, which is about to be removed.
                row.hint = to_reinstall(found)
        if report.ok:
            report.add_notes(*fitted.notes, *dict.fromkeys(merger.notes))
        _conclude(report, edit)
    if report.ok:
        report.add_notes(*merger.folder.clear())
    return report


def _from_environment(
    releases: Releases, id: str, package: str | None, watch: str | None, summary: str
) -> Report:
    """Makes a watch (see `new`), or a patch from edits to the installed files.

    With no `package`, the edits are added to the existing patch `id`.
    """
    options, target = releases.options, releases.target
    with editing(options.registry_folders) as edit:
        if not package:
            report = fold_in(options, target, edit, edit.read().select([id])[0], summary)
        elif watch:
            _write_watch(releases, edit, id, package, watch, summary)
            report = _dry_run(releases, edit, {id})
        else:
            report = from_edits(options, target, edit, id, package, summary)
        _conclude(report, edit)
    if report.ok and not package:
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


def _conclude(report: Report, edit: RegistryEdit) -> None:
    if not report.ok:
        edit.undo()
        for patch in report.patches:
            patch.file, patch.line = "", 0
    report.files, report.changed = edit.files, bool(edit.files)
    report.notes[:0] = edit.notes()


def _write_watch(
    releases: Releases, edit: RegistryEdit, id: str, package: str, watch: str, summary: str
) -> None:
    folder = edit.new_folder(id)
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
    versions = versions if versions.startswith("===") else ">=" + versions[2:]
    manifest = new_manifest(found.name, versions, "checks", check, summary=summary)
    edit.write(ospath.join(folder, MANIFEST), manifest)
