from __future__ import annotations

import os
from collections.abc import Iterable
from contextlib import suppress

from patchctl.engine.execute import execute
from patchctl.engine.options import Keywords, Options, Unpack, as_list
from patchctl.engine.session import Session, run
from patchctl.errors import UsageError, machine_errors
from patchctl.model import Report
from patchctl.planning.request import Request
from patchctl.preflight.in_process import name_old_modules
from patchctl.projects.installed import installed_registries
from patchctl.storage.names import GUARD_CACHE
from patchctl.system import ospath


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
    sites = [folder for plan in session.targets for folder in plan.target.folders]
    # Look this up before the commit. An error after it would make a finished revert look failed.
    is_guarded = bool(installed_registries(sites))
    report = execute(session)
    if report.ok and session.request.writes:
        for site in sites:
            with suppress(OSError):
                os.unlink(ospath.join(site, GUARD_CACHE))
        if report.changed and is_guarded:
            report.notes.append(
                "The guard applies an installed registry's patches again at the next import.\n"
                "To run without them, set PATCHCTL_GUARD=off."
            )
    return report
