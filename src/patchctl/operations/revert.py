from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from patchctl.engine.converge import converge
from patchctl.engine.scope import Scope, as_list
from patchctl.engine.session import run
from patchctl.errors import UsageError, machine_errors
from patchctl.model import Report
from patchctl.planning.request import Request

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from patchctl.engine.scope import Options


def revert(
    ids: Iterable[str] = (),
    *,
    all: bool = False,
    dry_run: bool = False,
    force: bool = False,
    **options: Unpack[Options],
) -> Report:
    """Takes patches out, byte for byte. It does not read the registry."""
    named = frozenset(as_list(ids))
    if bool(named) == all:
        raise UsageError("either name the patches to revert, or give --all")
    with machine_errors():
        request = Request("revert", ids=named, force=force, dry_run=dry_run)
        return run(Scope(**options), request, converge)
