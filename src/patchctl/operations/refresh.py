from __future__ import annotations

from patchctl.authoring.rebase.bump import Bump
from patchctl.authoring.rebase.installed import InstalledReleases
from patchctl.authoring.rebase.refreshing import refresh_one
from patchctl.engine.options import Keywords, Options, Unpack
from patchctl.engine.planning.hints import command_line
from patchctl.errors import UsageError, machine_errors
from patchctl.model import Report
from patchctl.versions import is_version


def refresh(
    id: str | None = None,
    *,
    to: str | None = None,
    all: bool = False,
    **keywords: Unpack[Keywords],
) -> Report:
    """Updates a patch to fit a release, by default the installed one, and adds it to `versions`.

    `all` does so for every patch that the installed releases need, and retires those that they
    have. The report's `actions` say which.
    """
    if bool(id) == all or (all and to):
        raise UsageError("give a patch's id, or else --all without --to")
    if to and not is_version(to):
        raise UsageError(f"--to {to} is not a version")
    with machine_errors():
        options = Options(**keywords)
        releases = InstalledReleases(options, options.target())
        if not id:
            return Bump(releases, command_line(["refresh", "--all"], keywords)).finish()
        report = Report(targets=[releases.target.label])
        refresh_one(releases, id, to, command_line(["refresh", id], {"to": to, **keywords}), report)
    return report
