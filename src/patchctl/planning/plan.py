"""Plans the changes that take one distribution from its applied patches to the wanted ones."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from patchctl.errors import Conflict, RegistryError, StateError, first_few
from patchctl.files.fingerprint import holds
from patchctl.files.node import fingerprint_of
from patchctl.files.payloads import Payloads
from patchctl.files.tree import Tree
from patchctl.model import IN_PLACE
from patchctl.planning import bookkeeping, validation
from patchctl.planning.context import NotFetched, PlanContext
from patchctl.planning.drift import Installed
from patchctl.planning.imports import behind_bytecode, patched_files, shadowed_patches
from patchctl.planning.layer import Layer, inspected, new_layer
from patchctl.planning.outcome import Outcome
from patchctl.planning.replay import checked_on_paper, replay
from patchctl.planning.request import Request
from patchctl.registry.manifest import build_patch
from patchctl.registry.patch import Patch
from patchctl.storage.checksummed import Damaged
from patchctl.storage.ledger import Entry, Ledger
from patchctl.target.distribution import Distribution
from patchctl.transaction.commit import Change

Stack = Sequence[Patch | Entry]
"""The wanted patches, in order. An `Entry` is an applied patch that is kept unchanged."""


class Plan(NamedTuple):
    installed: Installed
    stack: Stack
    dropped: list[str]
    """The ids of the applied patches that the plan removes."""
    found: Mapping[str, Outcome]
    """Each patch's current state, from comparing the ledger with the files. Includes `dropped`."""
    new_ledger: Ledger
    layers: Mapping[str, Layer] = {}
    """Empty if there was no need to replay the stack."""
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
        paths = {*layer.edits, *layer.looked_at, *(earlier.touched if earlier else ())}
        is_recorded = earlier.revision == layer.patch.revision if earlier else not layer.edits
        return is_recorded and paths.isdisjoint(self.changes)


def plan(installed: Installed, stack: Stack, request: Request, context: PlanContext) -> Plan:
    """Returns the plan for one distribution. Raises `NotFetched` if a download is needed first."""
    made = _with_layers(_as_found(installed, stack, context), request, context)
    if request.action == "revert":
        return made
    shadows = shadowed_patches(context.interpreter, made.new_ledger, made.changes)
    return made._replace(shadows=shadows)


def _as_found(installed: Installed, stack: Stack, context: PlanContext) -> Plan:
    ledger = installed.ledger
    wanted = {item.id: item.revision for item in stack}
    dropped = {id: entry.revision for id, entry in ledger.entries.items() if id not in wanted}
    found = {id: installed.outcome(id, revision) for id, revision in (wanted | dropped).items()}
    kept = [id for id in ledger.entries if id in wanted]
    for now, then in zip(kept, (id for id in wanted if id in ledger.entries), strict=True):
        if now != then and found[then].state in IN_PLACE:
            found[then] = Outcome("outdated", "applied in another order")
    for item in stack:
        is_in_place = found[item.id].state in IN_PLACE
        if (
            is_in_place
            and isinstance(item, Patch)
            and not item.copies_match(ledger.entries[item.id].payloads)
        ):
            found[item.id] = Outcome(
                "outdated", "a file that it copies has other line ends or another mode"
            )
    stale = behind_bytecode(context.interpreter, ledger)
    for id, entry in ledger.entries.items():
        if (paths := sorted(stale & {*patched_files(entry)})) and found[id].state in IN_PLACE:
            found[id] = Outcome("pending", f"other bytecode would run for {first_few(paths)}")
        elif found[id].state in IN_PLACE and validation.misses_extension(entry, ledger):
            found[id] = Outcome("pending", "it changes a source, and not its built extension")
    return Plan(installed, stack, list(dropped), found, ledger)


def _with_layers(as_found: Plan, request: Request, context: PlanContext) -> Plan:
    """Adds layers to the plan by replaying the stack or inspecting it, if the request needs to."""
    states = {outcome.state for outcome in as_found.found.values()}
    is_settled = not as_found.dropped and states.issubset(IN_PLACE)
    if request.replays_all or (not is_settled and request.action in ("apply", "revert")):
        return _replayed(as_found, request, context)
    if not is_settled and request.action == "check":
        # If a download is missing or a file is unreadable, skip the replay. A patch that is not
        # applied is then reported as pending.
        with suppress(NotFetched, PermissionError):
            return _replayed(as_found, request, context)
    if request.deep:
        # Skip the replay. The checks need neither the original files nor the steps' downloads.
        distribution = as_found.distribution
        tree = Tree(distribution, distribution.files(distribution.record), {})
        layers = (
            inspected(layer, tree, context)
            for layer in _layers(as_found, request)
            if as_found.found[layer.patch.id].state in IN_PLACE
        )
        return as_found._replace(layers={layer.patch.id: layer for layer in layers}, tree=tree)
    return as_found


def _replayed(base: Plan, request: Request, context: PlanContext) -> Plan:
    """Replays the stack over the original files, and adds the resulting changes to the plan."""
    distribution, ledger = base.distribution, base.ledger
    record = ledger.unpatched_record()
    originals = {**base.installed.originals(), **request.originals}
    new = {id for id, outcome in base.found.items() if outcome.state not in IN_PLACE}
    layers = _layers(base, request)
    if request.for_wheel:
        _refuse_outside(layers)
    context.require(each for layer in layers if layer.patch.id in new for each in layer.downloads)

    tree = Tree(distribution, distribution.files(record), originals)
    layers, tree = replay(layers, tree, ledger, context)
    made = [layer for layer in layers if not layer.problem]
    invalid = dict(validation.problems(made, tree, context.interpreter, new))
    if request.action != "revert":
        invalid.update(validation.needing_rebuild(made, tree, new))
    if request.for_wheel:
        invalid.update(validation.unfit_for_wheel(made))
    made = [
        checked_on_paper(layer._replace(problem=invalid.get(layer.patch.id)), tree, context)
        for layer in made
    ]
    try:
        changes = bookkeeping.file_changes(distribution, tree)
    except Conflict as conflict:
        raise StateError(f"{distribution.name} cannot be put back: {conflict}") from None
    new_ledger, edits = bookkeeping.new_ledger(distribution, tree, made)
    displaced = _displaced(changes, ledger, record.hashes(with_prefix=True))

    # Rewrite some files although their contents stay the same. That removes wrong bytecode, and
    # breaks the hard link from an adopted file to an installer's cache.
    rewritten = behind_bytecode(context.interpreter, new_ledger, changes)
    if request.adopts and not any(layer.problem for layer in [*layers, *made]):
        _require_on_disk(changes)
        rewritten |= request.adopts
        base = base._replace(
            installed=base.installed._replace(drifted=set()),
            found=dict.fromkeys(base.found, Outcome("pending", "not adopted")),
        )
    for path in sorted(rewritten):
        if (node := tree.get(path)) and path not in changes:
            changes[path] = bookkeeping.change_of(distribution, path, tree.on_disk(path), node)

    entries = [] if request.for_wheel else [*ledger.entries.values(), *new_ledger.entries.values()]
    changing = [entry for entry in entries if not changes.keys().isdisjoint(entry.touched)]
    return base._replace(
        layers={layer.patch.id: layer for layer in [*layers, *made]},
        tree=tree,
        changes=changes,
        new_ledger=new_ledger,
        bookkeeping=bookkeeping.bookkeeping_changes(new_ledger, edits, made, record),
        purge=[pattern for entry in changing for pattern in entry.behaviour.get("purge", ())],
        displaced=displaced,
    )


def _layers(base: Plan, request: Request) -> list[Layer]:
    return [
        new_layer(
            item if isinstance(item, Patch) else _stored_patch(item, base.ledger),
            request.as_version.get(item.id, base.distribution.version),
            base.distribution,
        )
        for item in base.stack
    ]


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


def _refuse_outside(layers: list[Layer]) -> None:
    for layer in layers:
        for part in layer.steps:
            if part.action.outside:
                raise StateError(
                    f"{layer.patch.id}: {part} writes to {part.action.outside}, "
                    "so it cannot live in a wheel"
                )


def _require_on_disk(changes: Mapping[str, Change]) -> None:
    different = [
        path
        for path, change in changes.items()
        if not holds(change.path, fingerprint_of(change.new))
        # Allow a folder that still exists. Deleting files by hand leaves their folder, while a
        # patch also removes it.
        and not (change.new is None and change.old and change.old.is_folder)
    ]
    if different:
        raise StateError(f"the new patch would not give your edits of {first_few(different)}")
