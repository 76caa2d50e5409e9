from __future__ import annotations

from packaging.version import Version

from patchctl.authoring.rebase.installed import InstalledReleases
from patchctl.authoring.rebase.refreshing import refresh_one, registry_of, states
from patchctl.authoring.surveys.releases import Releases
from patchctl.engine.options import Keywords, Options, Unpack
from patchctl.engine.planning.hints import command_line
from patchctl.errors import StateError, UsageError, machine_errors
from patchctl.model import Report
from patchctl.registry.bare import bare_release
from patchctl.versions import is_version


def refresh(
    id: str | None = None,
    *,
    to: str | None = None,
    all: bool = False,
    **keywords: Unpack[Keywords],
) -> Report:
    """Updates a patch to fit a release, by default the installed one, and adds it to `versions`.

    `all` does so for every patch that is `uncovered` or in `conflict` on the installed release.
    """
    if bool(id) == all or (all and to):
        raise UsageError("give a patch's id, or else --all without --to")
    if to and not is_version(to):
        raise UsageError(f"--to {to} is not a version")
    with machine_errors():
        options = Options(**keywords)
        releases = InstalledReleases(options, options.target())
        report = Report(targets=[releases.target.label])
        if id:
            command = command_line(["refresh", id], {"to": to, **keywords})
            refresh_one(releases, id, to, command, report)
        else:
            _refresh_all(releases, command_line(["refresh", "--all"], keywords), report)
    return report


def _refresh_all(releases: Releases, command: str, report: Report) -> None:
    """Refreshes each uncovered or conflicting patch. One failure does not stop the others."""
    target, registry = releases.target, registry_of(releases)
    rows = states(releases)
    stale = {row.id: row for row in rows if row.state in ("uncovered", "conflict")}
    for id in _nearest_siblings_first([id for id in registry.patches if id in stale], releases):
        row, registry = stale[id], registry_of(releases)
        judged = registry.judge(registry.patches[id], row.version, target.interpreter.marker_holds)
        if judged and judged[0] == "not-needed":
            # A bare diff that this loop just wrote for the same package covers the release.
            continue
        try:
            refresh_one(releases, id, None, command, report)
        except StateError as error:
            report.failures.append(f"{error.message}\n{error.hint}".strip())
    if not stale:
        report.notes.append("no patch needs carrying over")


def _nearest_siblings_first(ids: list[str], releases: Releases) -> list[str]:
    """Reorders the bare diffs in `ids` so that the best one to refresh comes first.

    That is the diff for the newest release that is not newer than the installed one.
    """

    def closeness(id: str) -> tuple[bool, Version]:
        version = Version(bare[id].version)
        return version <= Version(releases.installed(bare[id].package) or "0"), version

    bare = {id: name for id in ids if (name := bare_release(id))}
    nearest = iter(sorted(bare, key=closeness, reverse=True))
    return [next(nearest) if id in bare else id for id in ids]
