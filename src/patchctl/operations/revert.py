from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from patchctl.engine.execute import execute
from patchctl.engine.options import Options, as_list
from patchctl.engine.session import run
from patchctl.errors import UsageError, machine_errors
from patchctl.model import Report
from patchctl.planning.request import Request

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from patchctl.engine.options import Keywords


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
        return run(Options(**keywords), request, execute)
