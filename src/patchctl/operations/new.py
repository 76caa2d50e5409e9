from __future__ import annotations

import re
from collections.abc import Iterable

from patchctl import fields
from patchctl.authoring.advisories import osv
from patchctl.authoring.capture.adopt import Capture
from patchctl.authoring.capture.entries import conclude, fold_in, write_patches
from patchctl.authoring.capture.hand_edits import installed
from patchctl.authoring.drafts import Draft, add_fixes, dry_run
from patchctl.authoring.porting import UpstreamChange, from_advisory, from_upstream
from patchctl.authoring.rebase.installed import InstalledReleases
from patchctl.authoring.rebase.regression import proves_nothing, trial_of
from patchctl.engine.options import Keywords, Options, Path, Paths, Unpack, as_list, as_paths
from patchctl.errors import CheckFailed, Invalid, PatchctlError, UsageError, machine_errors
from patchctl.files.tree import Tree
from patchctl.model import Report
from patchctl.pysource.lookup import namesakes
from patchctl.registry.authoring import editing
from patchctl.registry.checks.unchanged import definition_digest, find_definition
from patchctl.registry.location import MANIFEST
from patchctl.registry.manifest import ADVISORY_ID
from patchctl.registry.manifest_text import new_manifest
from patchctl.system import ospath
from patchctl.versions import pinned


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
    change = UpstreamChange(
        advisory, as_paths(diff), repo, as_list(commit), as_list(exclude), no_test
    )
    fixes = _advisory_ids(as_list(fixes))
    _require_usable(change, watch, update, fixes)
    if not (package or update or advisory):
        raise UsageError("--package is required, unless --advisory or --update is given")
    with machine_errors():
        options = Options(**keywords)
        releases = InstalledReleases(options, options.target())
        draft = Draft(releases, id, package or "", summary, fixes)
        given = {"summary": summary, "fixes": fixes, **keywords}
        if advisory:
            return from_advisory(draft, change, given)
        if change.is_given:
            return from_upstream(draft, change, given)
        if update:
            report = _update(releases, id, summary)
        elif watch:
            report = _as_watch(draft, watch)
        else:
            report = _from_edits(draft)
        if report.ok and fixes:
            add_fixes(report, draft)
        return report


def _advisory_ids(given: list[str]) -> list[str]:
    for id in given:
        if not re.fullmatch(ADVISORY_ID, id):
            raise UsageError(f"--fixes: {id!r} is not an advisory's id, such as a CVE or GHSA")
    return list(map(osv.as_published, given))


def _require_usable(
    change: UpstreamChange, watch: str | None, update: bool, fixes: list[str]
) -> None:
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


def _from_edits(draft: Draft) -> Report:
    options, target = draft.releases.options, draft.releases.target
    with editing(options.registries) as edit:
        # A bad id is refused before any wheel is downloaded.
        edit.new_folder(draft.id)
        capture = Capture.by_hand(options, target, draft.package)
        report = write_patches(edit, draft.id, [capture], draft.summary)
        conclude(report, edit)
    return report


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


def _as_watch(draft: Draft, watch: str) -> Report:
    with editing(draft.releases.options.registries) as edit:
        folder = edit.new_folder(draft.id)
        edit.write(ospath.join(folder, MANIFEST), _watch_manifest(draft, watch))
        report = dry_run(draft.releases, edit, {draft.id})
        conclude(report, edit)
    return report


def _watch_manifest(draft: Draft, watch: str) -> bytes:
    releases, package, summary = draft.releases, draft.package, draft.summary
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
