"""Detects an unpatched wheel installed in place of one of a set of patched wheels."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from patchctl.engine.planning.outcome import Outcome
from patchctl.registry.coverage import Coverage
from patchctl.storage.companions import read_companions
from patchctl.storage.last_apply import LastState
from patchctl.storage.ledger import Ledger
from patchctl.target.distribution import Distribution
from patchctl.target.environment import Target
from patchctl.versions import has_label


def replaced_wheels(
    target: Target, last_apply: Iterable[LastState]
) -> Iterator[tuple[str, Distribution, Outcome]]:
    """Yields (patch id, distribution, state) for each companion patch that is not installed.

    A companion patch belongs to another wheel from the same `patchctl wheel` run. Packages that are
    not installed are skipped, because one folder of wheels serves many environments.
    """
    last_apply = list(last_apply)
    seen = {(each.package, each.version) for each in last_apply}
    known = {each.id for each in last_apply}
    for carrier in target.patched():
        # Skip a wheel that the last `apply` saw. That run read the registry, which is a better
        # source than the wheel's list of companions.
        if (carrier.name, carrier.version) in seen:
            continue
        for id, package, table in read_companions(carrier):
            found = target.find(package)
            # Skip a package that came from a patched wheel. That wheel has its own ledger, and may
            # be from a later build.
            if id in known or not found or has_label(found.version):
                continue
            known.add(id)
            if id in Ledger.read(found).entries:
                continue
            needs = Coverage.stored(table)
            judged = needs.judge(package, found.version, target.interpreter.marker_holds)
            if judged:
                yield id, found, Outcome(*judged)
                continue
            detail = (
                f"{package} is not from the patched wheel that was built with {carrier.name}'s\n"
                "install that wheel, or apply the registry"
            )
            yield id, found, Outcome("pending", detail)
