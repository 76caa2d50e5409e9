from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping

from patchctl.engine.options import Keywords, Options, Unpack
from patchctl.engine.planning.request import Request
from patchctl.engine.session import Session, run
from patchctl.errors import Invalid, StateError, machine_errors
from patchctl.fields import VARIABLES
from patchctl.model import IN_PLACE, Alert, EnvResult, Report


def env(**keywords: Unpack[Keywords]) -> Report:
    """Returns a report whose `env` has the patches' variables, or none unless it is `ok`."""
    with machine_errors():
        options = Options(**keywords)
        registry = options.registry_if_any()
        if registry:
            return run(options, Request("check", registry, orphans="keep"), _report)
        return run(options, Request("look"), _report)


def _report(session: Session) -> Report:
    report = session.report()
    if session.request.registry:
        _excuse_patches_without_variables(session, report)
    if not report.ok:
        report.add_notes(Alert("no variable is given, since a patch is not in place"))
        return report
    report.result = EnvResult(_merged(_variables(session, report)))
    if not report.patches:
        report.add_notes(Alert("warning: no patch is applied here, so no variable is set"))
    return report


def _merged(by_patch: Iterable[tuple[str, Mapping[str, str]]]) -> dict[str, str]:
    merged: dict[str, str] = {}
    setters: dict[str, str] = {}
    for id, variables in by_patch:
        for name, value in variables.items():
            if merged.setdefault(name, value) != value:
                raise StateError(f"{setters[name]} and {id} give {name} different values")
            setters[name] = id
    return merged


def _excuse_patches_without_variables(session: Session, report: Report) -> None:
    """A patch matters if it sets variables, as the registry has it or as it was applied."""
    setters = {
        id
        for _, plan in session.plans()
        for id, entry in plan.ledger.entries.items()
        if entry.behaviour.get("env")
    }
    for subject in (subject for each in session.targets for subject in each.subjects):
        # Nothing records what a lost patch that is in no registry would have set.
        is_unknown = subject.is_orphan and subject.decided
        if is_unknown or (subject.patch and subject.patch.env):
            setters.add(subject.id)
    for row in report.patches:
        row.problem = row.problem and row.id in setters


def _variables(session: Session, report: Report) -> Iterator[tuple[str, Mapping[str, str]]]:
    in_place = {(r.label, r.id) for r in report.patches if r.state in (*IN_PLACE, "orphaned")}
    for target, plan in session.plans():
        for item in plan.stack:
            if (target.label, item.id) not in in_place:
                continue
            # Validate again: a ledger can come from a wheel, and a shell will read these names.
            try:
                yield item.id, VARIABLES.parse(item.behaviour.get("env", {}))
            except Invalid as fault:
                raise StateError(f"the stored `env` of {item.id} is damaged: {fault}") from None
