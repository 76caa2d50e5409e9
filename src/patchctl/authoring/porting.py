"""Makes a patch from upstream's change: an advisory, commits or diffs."""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple

from patchctl.authoring.advisories import fix, osv
from patchctl.authoring.advisories.fixed import write_fixed_ranges
from patchctl.authoring.capture.entries import conclude
from patchctl.authoring.capture.hand_edits import installed
from patchctl.authoring.drafts import Draft, add_fixes, dry_run
from patchctl.authoring.rebase import git, upstream
from patchctl.authoring.rebase.backport import Backporter
from patchctl.authoring.rebase.bases import Bases
from patchctl.authoring.rebase.merge import Merger
from patchctl.authoring.rebase.refreshing import refresh_one
from patchctl.authoring.rebase.regression import add_tests
from patchctl.engine.options import Options, Path
from patchctl.engine.planning.hints import command_line, to_reinstall
from patchctl.engine.preview import preview
from patchctl.errors import UsageError
from patchctl.model import Alert, Report
from patchctl.registry.authoring import editing
from patchctl.registry.location import MANIFEST
from patchctl.registry.manifest_text import new_manifest
from patchctl.registry.patch import Patch
from patchctl.registry.steps.diff import Diff
from patchctl.system import ospath
from patchctl.target.distribution import Distribution
from patchctl.versions import pinned

_APPLY = "Next: patchctl apply"
# A merge's own subject only says that it is one. The request's title follows it, if anything does.
_SAYS_NOTHING = r"Merge (?:pull request|branch|commit|remote)|[\w-]+-[Bb]y:|-*\s*$"
_SUBJECT = re.compile(rf"(?m)^ {{4}}(?!{_SAYS_NOTHING})(?:\* )?(.+)")


class UpstreamChange(NamedTuple):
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
    change: UpstreamChange
    command_for: Callable[[list[str]], str]
    """Returns the user's command line, with these commits."""

    @property
    def command(self) -> str:
        """The command line that takes the work up again after a merge conflict."""
        return self.command_for(self.change.commit)


def from_upstream(draft: Draft, change: UpstreamChange, given: dict[str, Any]) -> Report:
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


def from_advisory(draft: Draft, change: UpstreamChange, given: dict[str, Any]) -> Report:
    releases, options = draft.releases, draft.releases.options
    assert change.advisory
    if _in_registry(options, draft.id):
        raise UsageError(f"the registry has a patch {draft.id!r} already", "Give another id.")
    advisory = osv.advisory(os.fspath(change.advisory), releases)
    found = installed(releases.target, draft.package or fix.package_of(advisory, releases.target))
    summary, fixes = draft.summary or advisory.summary, [*advisory.ids, *draft.fixes]
    draft = draft._replace(package=found.name, summary=summary, fixes=fixes)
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
        draft = draft._replace(upstream=fix.link_to(advisory, change.commit))
        porting = _porting(draft, change, given)
        with fix.offering_links(advisory):
            report = _backport(_summarised(draft, change, texts), porting, texts, repository)
    if repository:
        names = ", ".join(origin for origin, _ in texts)
        report.notes.insert(0, f"took {names} from {repository.shown}")
    if report.ok:
        report.add_notes(*write_fixed_ranges(advisory, releases, draft.id))
        if not _has_checks(draft):
            report.add_notes(
                Alert(
                    f"warning: no check shows that {draft.id} fixes {advisory.ids[0]}\n"
                    "Read its diff, and add a check that fails without it."
                )
            )
        report.notes.append(_APPLY)
    return report


def _has_checks(draft: Draft) -> bool:
    with editing(draft.releases.options.registries) as edit:
        return bool(edit.read().patches[draft.id].checks)


def _porting(draft: Draft, change: UpstreamChange, given: dict[str, Any]) -> _Porting:
    def command_for(commits: list[str]) -> str:
        options = {"package": draft.package, **change._replace(commit=commits)._asdict(), **given}
        return command_line(["new", draft.id], options)

    return _Porting(installed(draft.releases.target, draft.package), change, command_for)


def _texts(change: UpstreamChange, repository: git.Repository | None) -> list[tuple[str, bytes]]:
    """The origin and the text of each diff or commit."""
    if change.diff:
        return [(file, upstream.read_diff(file)) for file in change.diff]
    assert repository
    return list(map(repository.commit, change.commit))


def _summarised(draft: Draft, change: UpstreamChange, texts: list[tuple[str, bytes]]) -> Draft:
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


def _mend(draft: Draft, porting: _Porting, patch: Patch, diffs: list[str]) -> Report:
    """Fits a patch that is in the registry to the installed release, if `diffs` are its own."""
    if not _are_its_own(patch, diffs):
        raise UsageError(f"the registry has a patch {draft.id!r} already", "Give another id.")
    if porting.change.repo or porting.change.exclude or draft.summary:
        raise UsageError(f"{draft.id} is mended as it is, with no --repo, --exclude or --summary")
    report = Report(targets=[draft.releases.target.label])
    refresh_one(draft.releases, draft.id, None, porting.command, report)
    report.result = None
    report.notes.append(_APPLY)
    if draft.fixes:
        add_fixes(report, draft)
    return report


def _are_its_own(patch: Patch, diffs: list[str]) -> bool:
    own = {
        ospath.realpath(part.action.origin) for part in patch.steps if isinstance(part.action, Diff)
    }
    return bool(diffs) and own.issuperset(map(ospath.realpath, diffs))


def _backport(
    draft: Draft,
    porting: _Porting,
    texts: list[tuple[str, bytes]],
    repository: git.Repository | None,
) -> Report:
    """Makes a patch, with upstream's tests, from diffs. `texts` has each one's origin and text."""
    releases, found = draft.releases, porting.distribution
    changes = [upstream.read_change(origin, data, porting.change.exclude) for origin, data in texts]
    version = releases.installed(found.name) or found.version
    merger = Merger(releases.options, draft.id, found.name, version, porting.command)
    bases = Bases(releases, found.name, version, repository)
    report = _write_backport(draft, porting, merger, bases, changes)
    if report.ok:
        report.add_notes(*merger.folder.clear())
        if not porting.change.no_test:
            add_tests(report, releases, draft.id, version, changes, repository)
    return report


def _write_backport(
    draft: Draft,
    porting: _Porting,
    merger: Merger,
    bases: Bases,
    changes: list[upstream.UpstreamDiff],
) -> Report:
    releases, id = draft.releases, draft.id
    options, found = releases.options, porting.distribution
    with editing(options.registries) as edit:
        folder, registry = edit.new_folder(id), edit.read()
        stacked = preview(options, releases.target, found, registry)
        backporter = Backporter(merger, bases, stacked.copy_of_tree())
        fitted = upstream.fit(
            releases.target, backporter, changes, porting.change.exclude, porting.command_for
        )
        below = {other: each for other, each in stacked.layers.items() if other in registry.patches}
        after = [other for other, layer in below.items() if fitted.paths & layer.edits.keys()]
        for name, data in fitted.diffs.items():
            edit.write(ospath.join(folder, name), data)
        keys = {"editable": bool(found.checkout), "after": after}
        fixes = list(dict.fromkeys(draft.fixes))
        keys |= {"summary": draft.summary, "upstream": draft.upstream, "fixes": fixes}
        manifest = new_manifest(found.name, pinned(found.version), "steps", *fitted.steps, **keys)
        edit.write(ospath.join(folder, MANIFEST), manifest)
        # The patches in `after` may depend on others, so include every patch that fits.
        others = [other for other, layer in below.items() if after and not layer.problem]
        report = dry_run(releases, edit, {id, *others})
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
