from __future__ import annotations

from collections.abc import Iterable

from patchctl.diffs.render import render
from patchctl.engine.options import Keywords, Options, Unpack, as_list
from patchctl.engine.planning.request import Request
from patchctl.engine.session import Session, run
from patchctl.errors import machine_errors
from patchctl.model import DiffResult, Report


def diff(ids: Iterable[str] = (), **keywords: Unpack[Keywords]) -> Report:
    """Returns a report whose `diff` is a unified diff of what the patches change, or would."""
    with machine_errors():
        options = Options(**keywords)
        registry, named = options.registry_if_any(), frozenset(as_list(ids))
        request = Request("apply", registry, named, "keep", force=True, dry_run=True)
        return run(options, request, _diff)


def _diff(session: Session) -> Report:
    session = session.replayed()
    pieces = []
    for _, plan in session.plans():
        for id, layer in plan.layers.items():
            if session.request.covers(id) and layer.edits:
                about = f"{plan.distribution.name} {plan.distribution.version}"
                pieces += [f"# {id}, on {about}\n".encode(), render(layer.edits)]
    report = session.report()
    report.result = DiffResult(b"".join(pieces))
    return report
