from __future__ import annotations

from patchctl.engine.options import Keywords, Options, Unpack
from patchctl.engine.session import Session, run
from patchctl.errors import Invalid, StateError, machine_errors
from patchctl.fields import VARIABLES
from patchctl.model import IN_PLACE, Alert, Report
from patchctl.planning.request import Request


def env(**keywords: Unpack[Keywords]) -> Report:
    """Returns a report whose `env` has the environment variables of the patches in place."""
    with machine_errors():
        return run(Options(**keywords), Request("look"), _variables)


def _variables(session: Session) -> Report:
    report = session.report()
    setters: dict[str, str] = {}
    for _, plan in session.plans():
        for id, entry in plan.ledger.entries.items():
            if plan.found[id].state not in IN_PLACE:
                continue
            # Validate again: a ledger can come from a wheel, and a shell will read these names.
            try:
                variables = VARIABLES.parse(entry.behaviour.get("env", {}))
            except Invalid as fault:
                raise StateError(f"the stored `env` of {id} is damaged: {fault}") from None
            for name, value in variables.items():
                if report.env.setdefault(name, value) != value:
                    raise StateError(f"{setters[name]} and {id} give {name} different values")
                setters[name] = id
    if not report.patches:
        report.notes.append(Alert("warning: no patch is applied here, so no variable is set"))
    return report
