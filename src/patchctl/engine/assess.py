"""Finds every patch's state, and writes nothing. `check` and `status` share this."""

from __future__ import annotations

from patchctl.engine.session import Session
from patchctl.engine.verify import verify
from patchctl.model import Report


def assess(session: Session) -> Report:
    on_disk = (
        (target, plan, layer)
        for target, plan in session.plans()
        for id, layer in plan.layers.items()
        if session.request.deep and session.request.covers(id) and plan.is_on_disk(layer)
    )
    return session.report(verify(on_disk, session.options))
