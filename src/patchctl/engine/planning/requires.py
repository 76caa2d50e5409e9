"""Enforces `requires`: a patch is in place only with the patches it requires, in any package."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Set

from patchctl.engine.planning.outcome import Outcome
from patchctl.engine.planning.plan import Stack
from patchctl.engine.planning.request import Request
from patchctl.engine.planning.subject import Subject
from patchctl.storage.last_apply import LastApply
from patchctl.storage.ledger import Ledger
from patchctl.target.distribution import Distribution


def with_required(
    request: Request, ledgers: Iterable[Ledger], last_apply: Iterable[LastApply]
) -> Request:
    """Returns the request with `ids` extended by the patches they require, except for `revert`."""
    if request.action == "revert":
        return request
    entries = (entry for ledger in ledgers for entry in ledger.entries.values())
    requires = {entry.id: entry.behaviour.get("requires", ()) for entry in entries}
    if request.registry:
        requires |= {id: patch.requires for id, patch in request.registry.patches.items()}
    known = requires.keys() | {id for in_site in last_apply for id, _ in in_site}
    ids = set(request.ids)
    pending = list(ids - request.prechecked)
    while pending:
        more = known.intersection(requires.get(pending.pop(), ())) - ids
        ids |= more
        pending += more
    return request._replace(ids=ids)


def with_unmet_requires(
    subjects: list[Subject], stacks: Mapping[Distribution, Stack], dropped: Set[str]
) -> list[Subject]:
    """Returns the subjects, with a conflict for each patch that would lack a patch it requires."""
    absent = dict.fromkeys(dropped, "is to go")
    for each in subjects:
        if each.decided and each.decided.state == "not-needed":
            # A release that does not have the bug satisfies the requirement. With no manifest to
            # consult, trust the `not-needed` state in the last `apply`'s record.
            if not each.patch or each.patch.coverage.is_right_as_released(each.version or ""):
                absent.pop(each.id, None)
            else:
                absent[each.id] = f"is not needed here: {each.decided.detail}"
    lacking = absent.keys() - {item.id for stack in stacks.values() for item in stack}
    found = {(each.id, each.package): each for each in subjects}
    for distribution, stack in stacks.items():
        for item in stack:
            for id in lacking.intersection(item.behaviour.get("requires", ())):
                key = (item.id, distribution.name)
                decided = Outcome("conflict", f"it requires {id}, which {absent[id]}", "requires")
                subject = found.get(key) or Subject(*key, distribution, item.revision)
                found[key] = subject._replace(decided=decided)
    return list(found.values())
