from __future__ import annotations

from collections.abc import Iterable

from patchctl.engine.options import Keywords, Options, Unpack, as_list
from patchctl.engine.planning.request import Request
from patchctl.engine.session import run
from patchctl.engine.verify import assess
from patchctl.errors import machine_errors
from patchctl.model import Report


def status(ids: Iterable[str] = (), **keywords: Unpack[Keywords]) -> Report:
    """Reports every patch's state. The report is `ok` whatever the states are."""
    with machine_errors():
        options = Options(**keywords)
        registry = options.registry_if_any()
        report = run(options, Request("check", registry, frozenset(as_list(ids))), assess)
    patches = registry.patches if registry else {}
    for row in report.patches:
        row.problem = False
        if row.id in patches and patches[row.id].is_expired:
            row.detail = f"expired on {patches[row.id].expires}. {row.detail}".strip()
    return report
