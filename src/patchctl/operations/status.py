from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from patchctl.engine.assess import assess
from patchctl.engine.scope import Scope, as_list
from patchctl.errors import machine_errors
from patchctl.model import Report

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from patchctl.engine.scope import Options


def status(ids: Iterable[str] = (), **options: Unpack[Options]) -> Report:
    """Every patch's state. The report is `ok` whatever they are."""
    with machine_errors():
        session, report = assess(Scope(**options), frozenset(as_list(ids)), "fail")
    patches = session.wish.registry.patches if session.wish.registry else {}
    for row in report.patches:
        row.problem = False
        if row.id in patches and patches[row.id].is_expired:
            row.detail = f"expired on {patches[row.id].expires}. {row.detail}".strip()
    return report
