"""Plans the changes that take one distribution from its applied patches to the wanted ones."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from patchctl.engine.planning import bookkeeping, validation
from patchctl.engine.planning.context import NotFetched, PlanContext
from patchctl.engine.planning.doubts import checked_in_memory
from patchctl.engine.planning.drift import OnDisk
from patchctl.engine.planning.imports import behind_bytecode, patched_files, shadowed_patches
from patchctl.engine.planning.layer import Layer, inspected, new_layer
from patchctl.engine.planning.outcome import Outcome
from patchctl.engine.planning.replay import replay
from patchctl.engine.planning.request import Request
from patchctl.errors import Conflict, RegistryError, StateError, first_few
from patchctl.files.node import Node, fingerprint_of
from patchctl.files.payloads import Payloads
from patchctl.files.tree import Tree
from patchctl.model import IN_PLACE
from patchctl.registry.manifest import build_patch
from patchctl.registry.patch import Patch
from patchctl.storage.checksummed import Damaged
from patchctl.storage.ledger import Entry, Ledger
from patchctl.storage.transaction.commit import Change
from patchctl.target.distribution import Distribution

Stack = Sequence[Patch | Entry]
"""The wanted patches, in order. An `Entry` is an applied patch that is kept unchanged."""


class Plan(NamedTuple):
    installed: OnDisk
    stack: Stack
    dropped: list[str]
    """The ids of the applied patches that the plan removes."""
    found: Mapping[str, Outcome]
    """Each patch's current state, from comparing the ledger with the files. Includes `dropped`."""
    new_ledger: Ledger
    layers: Mapping[str, Layer] = {}
    """Empty if there was no need to replay the stack."""
    is_replayed: bool = False
    tree: Tree | None = None
    """The files once the plan is carried out."""
    changes: Mapping[str, Change] = {}
    """The changes to the package's own files, keyed by path in the tree."""
    bookkeeping: Sequence[Change] = ()
    purge: Sequence[str] = ()
    """The `purge` patterns of each patch whose files change, whether it is applied or removed."""
    displaced: Sequence[str] = ()
    """Files that the plan overwrites or removes, and that RECORD does not list.

    A reinstall could not restore them, so they are copied to the rescue folder first.
    """
    shadows: Mapping[str, str] = {}
    """Maps a patch id to the reason that Python would import other files than the patched ones."""

    @property
    def ledger(self) -> Ledger:
        return self.installed.ledger

    @property
    def distribution(self) -> Distribution:
        return self.ledger.distribution

    def copy_of_tree(self) -> Tree:
        """The planned files, as a tree that the caller may change. It needs a replayed plan."""
        assert self.tree
        return self.tree.copy()

    def is_on_disk(self, layer: Layer) -> bool:
        """Whether the files that this patch makes or relies on need no change."""
        earlier = self.ledger.entries.get(layer.patch.id)
        if earlier is None:
            return not layer.edits and self.changes.keys().isdisjoint(layer.looked_at)
        paths = {*layer.edits, *layer.looked_at, *earlier.touched}
        return earlier.revision == layer.patch.revision and paths.isdisjoint(self.changes)

    def also_rewriting(self, paths: Iterable[str]) -> "Plan":
        """Returns a plan that writes these files even if their contents stay the same."""
        assert self.tree
        changes = dict(self.changes)
        for path in sorted(set(paths) - changes.keys()):
            if node := self.tree.get(path):
                old = self.tree.on_disk(path)
                changes[path] = bookkeeping.change_of(self.distribution, path, old, node)
        purge = []
        for entry in (*self.ledger.entries.values(), *self.new_ledger.entries.values()):
            if not changes.keys().isdisjoint(entry.touched):
                purge += entry.behaviour.get("purge", ())
        return self._replace(changes=changes, purge=purge)


def plan(installed: OnDisk, stack: Stack, request: Request, context: PlanContext) -> Plan:
    """Returns the plan for one distribution. Raises `NotFetched` if a download is needed first.

    It replays the stack only if the request needs that.
    """
    base = _as_found(installed, stack, context)
    is_settled = not base.dropped and all(each.state in IN_PLACE for each in base.found.values())
    if not is_settled and request.action in ("apply", "revert"):
        return replayed(base, request, context)
    if not is_settled and request.action == "check":
        # If a download is missing or a file is unreadable, skip the replay. A patch that is not
        # applied is then reported as pending.
        with suppress(NotFetched, PermissionError):
            return replayed(base, request, context)
    if request.deep:
        base = _with_checks(base, context)
    return _with_shadows(base, request, context)


def replayed(base: Plan, request: Request, context: PlanContext) -> Plan:
    """Returns the plan with its stack replayed, even if all its patches are in place."""
    if base.is_replayed:
        return base
    return _with_replay(base, _layers(base), request, context)


def replay_stack(
    installed: OnDisk,
    stack: Stack,
    context: PlanContext,
    originals: Mapping[str, Node | None] = {},
) -> Plan:
    """Returns the plan that makes this stack anew from the original files."""
    base = _as_found(installed, stack, context)
    return replayed(base, Request("look", originals=originals), context)


def replay_layers(installed: OnDisk, layers: Sequence[Layer], context: PlanContext) -> Plan:
    """Like `replay_stack`, for a caller that has chosen each patch's steps and checks itself."""
    base = _as_found(installed, [layer.patch for layer in layers], context)
    return _with_replay(base, layers, Request("look"), context)


def _as_found(installed: OnDisk, stack: Stack, context: PlanContext) -> Plan:
    """Returns a plan that changes nothing, with the state of each wanted or applied patch."""
    ledger = installed.ledger
    dropped = [id for id in ledger.entries if all(item.id != id for item in stack)]
    moved = _out_of_order(stack, ledger)
    behind = behind_bytecode(context.interpreter, ledger)

    def state_of(item: Patch | Entry) -> Outcome:
        outcome = installed.outcome(item.id, item.revision)
        if outcome.state not in IN_PLACE:
            return outcome
        entry = ledger.entries[item.id]
        if item.id in moved:
            return Outcome("outdated", "applied in another order")
        if isinstance(item, Patch) and not item.copies_match(entry.payloads):
            return Outcome("outdated", "a file that it copies has other line ends or another mode")
        if paths := sorted(behind.intersection(patched_files(entry))):
            return Outcome("pending", f"other bytecode would run for {first_few(paths)}")
        if validation.misses_extension(entry, ledger):
            return Outcome("pending", "it changes a source, and not its built extension")
        return outcome

    items = [*stack, *(ledger.entries[id] for id in dropped)]
    return Plan(installed, stack, dropped, {item.id: state_of(item) for item in items}, ledger)


def _out_of_order(stack: Stack, ledger: Ledger) -> set[str]:
    """The ids of the applied patches that have another place among the wanted ones."""
    wanted = [item.id for item in stack if item.id in ledger.entries]
    applied = [id for id in ledger.entries if id in wanted]
    return {id for id, other in zip(wanted, applied, strict=True) if id != other}


def _with_checks(base: Plan, context: PlanContext) -> Plan:
    """Adds layers for the patches in place, without a replay.

    The checks need neither the original files nor the steps' downloads.
    """
    distribution = base.distribution
    tree = Tree(distribution, distribution.files(distribution.record), {})
    layers = {
        layer.patch.id: inspected(layer, tree, context)
        for layer in _layers(base)
        if base.found[layer.patch.id].state in IN_PLACE
    }
    return base._replace(layers=layers, tree=tree)


def _with_replay(
    base: Plan, layers: Sequence[Layer], request: Request, context: PlanContext
) -> Plan:
    """Replays the layers over the original files, and adds the resulting changes to the plan."""
    distribution, ledger = base.distribution, base.ledger
    record = ledger.unpatched_record()
    originals = {**base.installed.originals(), **request.originals}
    new = {id for id, outcome in base.found.items() if outcome.state not in IN_PLACE}
    context.require(each for layer in layers if layer.patch.id in new for each in layer.downloads)

    tree = Tree(distribution, distribution.files(record), originals)
    layers, tree = replay(layers, tree, ledger, context)
    fitting = [layer for layer in layers if not layer.problem]
    invalid = dict(validation.problems(fitting, tree, context.interpreter, new))
    if request.action != "revert":
        invalid.update(validation.needing_rebuild(fitting, tree, new))
    checked = [
        checked_in_memory(layer._replace(problem=invalid.get(layer.patch.id)), tree, context)
        for layer in fitting
    ]
    try:
        changes = bookkeeping.file_changes(distribution, tree)
    except Conflict as conflict:
        raise StateError(f"{distribution.name} cannot be put back: {conflict}") from None
    new_ledger, edits = bookkeeping.new_ledger(distribution, tree, checked)
    made = base._replace(
        layers={layer.patch.id: layer for layer in [*layers, *checked]},
        is_replayed=True,
        tree=tree,
        changes=changes,
        new_ledger=new_ledger,
        bookkeeping=bookkeeping.bookkeeping_changes(new_ledger, edits, checked, record),
        displaced=_displaced(changes, ledger, record.hashes(with_prefix=True)),
    )
    # Writing a source file removes its wrong bytecode.
    made = made.also_rewriting(behind_bytecode(context.interpreter, new_ledger, changes))
    return _with_shadows(made, request, context)


def _with_shadows(made: Plan, request: Request, context: PlanContext) -> Plan:
    if request.action == "revert":
        return made
    shadows = shadowed_patches(context.interpreter, made.new_ledger, made.changes)
    return made._replace(shadows=shadows)


def _layers(base: Plan) -> list[Layer]:
    found = base.distribution
    return [new_layer(_as_patch(item, base.ledger), found.version, found) for item in base.stack]


def _as_patch(item: Patch | Entry, ledger: Ledger) -> Patch:
    if isinstance(item, Patch):
        return item
    return _stored_patch(item, ledger)


def _stored_patch(entry: Entry, ledger: Ledger) -> Patch:
    stored = {name: ledger.node(*blob) for name, blob in entry.payloads.items()}
    payloads = Payloads({name: node for name, node in stored.items() if node})
    table = {"package": ledger.distribution.name, "versions": "*", **entry.behaviour}
    try:
        patch = build_patch(entry.id, "", table, payloads)
        return patch.replace(package=ledger.distribution.name, revision=entry.revision)
    except RegistryError as error:
        raise Damaged(
            f"the stored copy of {entry.id} cannot be used: {error.problems[0]}",
            "`patchctl revert --all` does not need it.",
        ) from error


def _displaced(
    changes: Mapping[str, Change], ledger: Ledger, owned: Mapping[str, str]
) -> list[str]:
    return [
        change.path
        for path, change in changes.items()
        if change.old
        and change.old.is_file
        and change.old.fingerprint != fingerprint_of(change.new)
        and path not in ledger.files
        and not (path in owned and ledger.distribution.is_in_site(path))
    ]
