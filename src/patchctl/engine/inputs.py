"""Gathers the facts of all the planner's inputs, for the check cache and the guard's."""

from collections.abc import Collection, Iterable

from patchctl.files.facts import Fact, Facts
from patchctl.registry.load import Registry
from patchctl.storage.ledger import Ledger
from patchctl.storage.names import LAST_APPLY
from patchctl.target.environment import Target
from patchctl.target.inputs import target_facts


def all_facts(
    registry: Registry, target: Target, packages: Collection[str], ledgers: Iterable[Ledger]
) -> list[Fact]:
    """Call this with the target locked. The registry's facts are from when it was read."""
    last_apply = Facts("environment")
    for folder in target.folders:
        last_apply.observe_file(f"{folder}/{LAST_APPLY}")
    found = [*registry.facts.all, *last_apply.all, *target_facts(target, packages)]
    for ledger in ledgers:
        found += ledger.facts()
    return found
