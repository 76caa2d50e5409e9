from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from patchctl.diffs.render import render
from patchctl.engine.scope import Scope, as_list
from patchctl.engine.session import Session
from patchctl.errors import machine_errors
from patchctl.model import Report
from patchctl.planning.environment import Wish
from patchctl.planning.statuses import Statuses

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from patchctl.engine.scope import Options


def diff(ids: Iterable[str] = (), **options: Unpack[Options]) -> Report:
    """What the patches change, or would: one unified diff, in the report's `diff`."""
    with machine_errors():
        scope = Scope(**options)
        session = Session(scope, Wish(scope.registry_if_any(), frozenset(as_list(ids)), "keep"))

        def work() -> Report:
            pieces = []
            for target, plan in session.distributions():
                plan.replay(session.contexts[target])
                for id, layer in plan.layers.items():
                    if session.wish.covers(id) and layer.edits:
                        about = f"{plan.distribution.name} {plan.distribution.version}"
                        pieces += [f"# {id}, on {about}\n".encode(), render(layer.edits)]
            rows = (
                row for plan in session.plans for row in Statuses(plan, force=True).before_writing()
            )
            report = session.report(rows)
            report.diff = b"".join(pieces)
            return report

        return session.run(work)
