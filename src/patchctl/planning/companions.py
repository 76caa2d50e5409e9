"""Notices that a plain wheel stands where the patched wheels built with it expect a patched one."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from patchctl.fields import read_table
from patchctl.planning.outcome import Outcome
from patchctl.registry import coverage
from patchctl.storage.companions import read_companions
from patchctl.storage.last_apply import Expectation
from patchctl.storage.ledger import Ledger
from patchctl.target.distribution import Distribution
from patchctl.target.environment import Target
from patchctl.versions import without_label


def replaced_wheels(
    target: Target, last_apply: Iterable[Expectation]
) -> Iterator[tuple[str, Distribution, Outcome]]:
    """Each patch's id, the distribution that lacks it, and its state there.

    A package that is not installed is no fault: one folder of wheels serves many environments.
    """
    last_apply = list(last_apply)
    seen = {(each.package, each.version) for each in last_apply}
    known = {each.id for each in last_apply}
    for carrier in target.patched():
        # An `apply` that saw this wheel had the registry, which knows better.
        if (carrier.name, carrier.version) in seen:
            continue
        for id, package, table in read_companions(carrier):
            found = target.find(package)
            # Another patched wheel has a ledger of its own, and may be a later one.
            if id in known or not found or without_label(found.version) != found.version:
                continue
            known.add(id)
            if id in Ledger.read(found).entries:
                continue
            needs = coverage.Coverage(table, read_table(table, coverage.KEYS)[0])
            judged = needs.judge(package, found.version, target.interpreter.marker_holds)
            detail = (
                f"{package} is not from the patched wheel that was built with {carrier.name}'s\n"
                "install that wheel, or apply the registry"
            )
            yield id, found, Outcome(*judged) if judged else Outcome("pending", detail)
