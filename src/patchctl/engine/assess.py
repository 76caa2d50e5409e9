"""Finds every patch's state, and writes nothing. `check` and `status` share this."""

from __future__ import annotations

from collections.abc import Set
from contextlib import suppress

from patchctl.engine.scope import Scope
from patchctl.engine.session import Session, run_checks
from patchctl.model import Report
from patchctl.planning.context import NotFetched
from patchctl.planning.environment import Wish
from patchctl.planning.statuses import Statuses


def assess(
    scope: Scope, ids: Set[str], orphans: str, *, deep: bool = False
) -> tuple[Session, Report]:
    session = Session(scope, Wish(scope.registry_if_any(), ids, orphans))

    def work() -> Report:
        for target, plan in session.distributions():
            if plan.is_settled:
                if deep:
                    plan.inspect(session.contexts[target])
            else:
                # With a download missing, a patch that is not applied is simply pending.
                with suppress(NotFetched, PermissionError):
                    plan.replay(session.contexts[target])
        if deep:
            on_disk = (
                (target, layer)
                for target, plan in session.distributions()
                for id, layer in plan.layers.items()
                if session.wish.covers(id) and plan.is_on_disk(layer)
            )
            run_checks(on_disk, scope)
        return session.report(
            row for each in session.plans for row in Statuses(each, deep=deep).now()
        )

    return session, session.run(work)
