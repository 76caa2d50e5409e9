"""Plans one distribution: from the stack that it has to the stack that is wanted."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

from patchctl.errors import Conflict, RegistryError, StateError
from patchctl.files.node import Node, signature_of
from patchctl.files.payloads import Payloads
from patchctl.files.signature import holds
from patchctl.files.tree import Tree
from patchctl.model import IN_PLACE
from patchctl.planning import bookkeeping
from patchctl.planning.condition import Condition, Outcome, named
from patchctl.planning.context import PlanContext
from patchctl.planning.replay import Layer
from patchctl.planning.soundness import require_sound
from patchctl.registry.manifest import build_patch
from patchctl.registry.patch import Patch
from patchctl.storage.bytecode import has_unchecked_bytecode
from patchctl.storage.ledger import Entry, Ledger
from patchctl.storage.sealed import Damaged
from patchctl.storage.transaction import Change

Stack = Sequence[Patch | Entry]
"""An `Entry` stands for a patch that stays as the ledger has it."""


class DistributionPlan:
    def __init__(self, ledger: Ledger, stack: Stack) -> None:
        self.distribution = ledger.distribution
        self.ledger = self.new_ledger = ledger
        self.stack = stack
        self.condition = Condition(ledger)
        wanted = {item.id: item.revision for item in stack}
        self.dropped = [entry for id, entry in ledger.entries.items() if id not in wanted]
        revisions = wanted | {entry.id: entry.revision for entry in self.dropped}
        self.found = {id: self.condition.outcome(id, rev) for id, rev in revisions.items()}
        """Each patch's state now, the dropped ones included."""
        kept = [id for id in ledger.entries if id in wanted]
        for now, then in zip(kept, (id for id in wanted if id in ledger.entries), strict=True):
            if now != then and self.found[then].state in IN_PLACE:
                self.found[then] = Outcome("outdated", "applied in another order")

        self.layers: dict[str, Layer] = {}
        self.changes: dict[str, Change] = {}
        """To the package's own files, by their paths in the tree."""
        self.bookkeeping: list[Change] = []
        self.purges = True

    @property
    def is_settled(self) -> bool:
        return not self.dropped and all(each.state in IN_PLACE for each in self.found.values())

    def replay(
        self,
        context: PlanContext,
        *,
        originals: Mapping[str, Node | None] = {},
        as_version: Mapping[str, str] = {},
    ) -> Tree:
        """Makes the stack anew over the original files, and works out the changes.

        `originals` replaces files that were edited by hand. `as_version` picks, by patch, the
        variant for another release.
        """
        distribution = self.distribution
        installed = distribution.record.restored(self.ledger.rows)
        start = self.condition.originals() | dict(originals)
        tree = Tree(distribution, distribution.files(installed), start)
        layers = [
            Layer(self._patch(item), as_version.get(item.id, distribution.version))
            for item in self.stack
        ]
        new = {id for id, outcome in self.found.items() if outcome.state not in IN_PLACE}
        context.require(
            each for layer in layers if layer.patch.id in new for each in layer.downloads
        )
        for layer in layers:
            layer.make(tree, context, self.ledger.entries.get(layer.patch.id))
        self.layers = {layer.patch.id: layer for layer in layers}

        made = [layer for layer in layers if not layer.problem]
        require_sound(made, tree, context.interpreter, new)
        for layer in made:
            layer.inspect(tree, context)
        try:
            self.changes = bookkeeping.file_changes(distribution, tree)
        except Conflict as conflict:
            raise StateError(f"{distribution.name} cannot be put back: {conflict}") from None
        # Whoever made a change that is present may have left the old bytecode in force.
        present = (layer for layer in made if layer.state == "present" and layer.patch.id in new)
        paths = (path for layer in present for path in layer.looked_at)
        self._write_anew(tree, (p for p in paths if has_unchecked_bytecode(distribution.locate(p))))
        self.new_ledger, edits = bookkeeping.new_ledger(distribution, tree, made)
        self.bookkeeping = bookkeeping.bookkeeping_changes(self.new_ledger, edits, made, installed)
        return tree

    def adopt(self, tree: Tree, edited: Iterable[str]) -> None:
        """After a replay, takes edits made by hand for the stack's own work."""
        locate = self.distribution.locate
        different = [
            path
            for path, change in self.changes.items()
            if not holds(locate(path), signature_of(change.new))
        ]
        if different:
            raise StateError(f"the new patch would not give your edits of {named(different)}")
        self._write_anew(tree, edited)
        self.condition.drifted.clear()
        self.found = dict.fromkeys(self.found, Outcome("pending", "not adopted"))

    def _write_anew(self, tree: Tree, paths: Iterable[str]) -> None:
        """That parts a file from an installer's cache, and from its bytecode."""
        for path in paths:
            if (node := tree.get(path)) and path not in self.changes:
                old = tree.on_disk(path)
                self.changes[path] = bookkeeping.change_of(self.distribution, path, old, node)

    def displaced(self) -> list[str]:
        """Other people's files outside the environment that this plan is the first to replace."""
        return [
            path
            for path, change in self.changes.items()
            if path.startswith("/")
            and path not in self.ledger.files
            and change.old
            and change.old.is_file
        ]

    def inspect(self, context: PlanContext) -> None:
        """Readies the checks for the files as they are. It needs no originals and no downloads."""
        distribution = self.distribution
        tree = Tree(distribution, distribution.files(distribution.record), {})
        for item in self.stack:
            layer = self.layers[item.id] = Layer(self._patch(item), distribution.version)
            layer.inspect(tree, context)

    def is_on_disk(self, layer: Layer) -> bool:
        """Whether the files that this patch makes or relies on need no change."""
        earlier = self.ledger.entries.get(layer.patch.id)
        paths = {*layer.edits, *layer.looked_at, *(earlier.touched if earlier else ())}
        is_recorded = earlier.revision == layer.patch.revision if earlier else not layer.edits
        return is_recorded and paths.isdisjoint(self.changes)

    def stale_caches(self) -> list[str]:
        """The `purge` patterns of each patch whose files change, whether it comes or goes."""
        if not self.purges:
            return []
        entries = [*self.ledger.entries.values(), *self.new_ledger.entries.values()]
        changing = [entry for entry in entries if not self.changes.keys().isdisjoint(entry.touched)]
        return [pattern for entry in changing for pattern in entry.behaviour.get("purge", ())]

    def _patch(self, item: Patch | Entry) -> Patch:
        if isinstance(item, Patch):
            return item
        stored = {name: self.ledger.node(*blob) for name, blob in item.payloads.items()}
        payloads = Payloads({name: node for name, node in stored.items() if node})
        table = {"package": self.distribution.name, "versions": "*", **item.behaviour}
        try:
            return build_patch(item.id, "", table, payloads)
        except RegistryError as error:
            raise Damaged(
                f"the stored copy of {item.id} cannot be used: {error.problems[0]}",
                "`patchctl revert --all` does not need it.",
            ) from error
