from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress

from patchctl.engine.execute import execute
from patchctl.engine.options import Keywords, Options, Unpack, as_list
from patchctl.engine.planning.request import Request
from patchctl.engine.preflight.in_process import name_old_modules
from patchctl.engine.session import Session, run
from patchctl.errors import UsageError, machine_errors
from patchctl.guard.reverted import update_reverted
from patchctl.model import Report
from patchctl.projects.installed import guarded_sites


def revert(
    ids: Iterable[str] = (),
    *,
    all: bool = False,
    dry_run: bool = False,
    force: bool = False,
    **keywords: Unpack[Keywords],
) -> Report:
    """Takes patches out, byte for byte. It does not read the registry."""
    named = frozenset(as_list(ids))
    if bool(named) == all:
        raise UsageError("either name the patches to revert, or give --all")
    with machine_errors():
        request = Request("revert", ids=named, force=force, dry_run=dry_run)
        return name_old_modules(run(Options(**keywords), request, _revert))


def _revert(session: Session) -> Report:
    # Look this up before the commit. An error after it would make a finished revert look failed.
    homes = [home for plan in session.targets for home in guarded_sites(plan.target.folders)]
    report = execute(session)
    if report.ok and session.request.writes and homes and report.patches:
        for home in homes:
            with suppress(OSError):
                update_reverted(home, add=(row.id for row in report.patches))
        report.notes.append(
            "The guard stops the import of these packages until the next `patchctl apply`.\n"
            "To run them without their patches, set PATCHCTL_GUARD=off."
        )
    return report
