"""Makes a stack of patches, in order, over a distribution's original files."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from patchctl.errors import CheckFailed, Conflict, NoTrace, PartlyPresent, Unproved
from patchctl.files.node import signature_of
from patchctl.files.tree import Edits, Tree
from patchctl.planning.condition import Outcome
from patchctl.planning.context import PlanContext
from patchctl.registry.patch import Part, Patch, active
from patchctl.sources.download import Download
from patchctl.storage.ledger import Entry

if TYPE_CHECKING:
    from patchctl.checks.base import Check, Script
    from patchctl.model import State
    from patchctl.steps.base import Step
    from patchctl.target.scripts import Failure

_TOO_DEEP = "the source is nested too deeply to be read"


class Layer:
    """One patch's part in a plan."""

    def __init__(self, patch: Patch, version: str) -> None:
        self.patch = patch
        self.steps = active(patch.steps, version)
        self.checks = active(patch.checks, version)
        self.edits: Edits = {}
        self.replaced: set[str] = set()
        self.inputs: dict[str, str | None] = {}
        self.looked_at: set[str] = set()
        self.scripts: list[tuple[Part[Any], Script]] = []
        self.script_failures: list[Failure] = []
        self.problem: Outcome | None = None

    @property
    def downloads(self) -> list[Download]:
        return [part.action.download for part in self.steps if part.action.download]

    @property
    def state(self) -> State:
        return "present" if self.steps and not self.edits else "applied"

    def make(self, tree: Tree, context: PlanContext, earlier: Entry | None) -> None:
        mark = tree.mark()
        tree.reads = {}
        if not (earlier and self._reuse(tree, earlier)):
            self.problem = self._run_steps(tree, context)
        if self.problem:
            tree.undo(mark)
            return
        self.edits = tree.edits_since(mark)
        self.looked_at = set(tree.reads)
        if self.downloads:
            unedited = sorted(self.looked_at - self.edits.keys())
            self.inputs = {path: signature_of(tree.reads[path]) for path in unedited}

    def _run_steps(self, tree: Tree, context: PlanContext) -> Outcome | None:
        """All steps make their change, or all find it made. Anything between is a conflict."""
        results: dict[str, list[Part[Step]]] = {"made": [], "found": [], "ensured": []}
        untraced: Outcome | None = None
        for part in self.steps:
            mark = tree.mark()
            try:
                results[part.action.apply(tree, context)].append(part)
            except RecursionError:
                return Outcome("conflict", f"{part}: {_TOO_DEEP}", part.key)
            except Conflict as conflict:
                if isinstance(conflict, Unproved) and self.checks:
                    results["found"].append(part)
                    continue
                is_partial = bool(results["found"]) or isinstance(conflict, PartlyPresent)
                detail = str(conflict) if part.kind == "diff" else f"{part}: {conflict}"
                outcome = Outcome("conflict", detail, part.key, is_partial)
                if not isinstance(conflict, NoTrace):
                    return untraced or outcome
                untraced = untraced or outcome
            if part.action.replaces_files:
                self.replaced.update(tree.edits_since(mark))
        made, found = results["made"], results["found"]
        if made and found:
            detail = f"{found[0]} is in the files already, but {made[0]} is not"
            return Outcome("conflict", detail, found[0].key, partial=True)
        # A removal leaves no trace of itself. It counts as made only if the rest of the patch was.
        return None if found else untraced

    def _reuse(self, tree: Tree, entry: Entry) -> bool:
        """Takes the patch's result from the disk, so that it needs no download again."""
        touched = entry.touched.items()
        if not (
            self.downloads
            and entry.revision == self.patch.revision
            and all(signature_of(tree.get(path)) == before for path, (before, _) in touched)
            and all(signature_of(tree.on_disk(path)) == after for path, (_, after) in touched)
            and all(signature_of(tree.resolve(path)) == was for path, was in entry.inputs.items())
        ):
            return False
        for path in entry.touched:
            tree.put(path, tree.on_disk(path))
        return True

    def inspect(self, tree: Tree, context: PlanContext) -> None:
        """Runs the checks that reading settles, and gathers the scripts of the rest."""
        tree.reads = {}
        failures = []
        for part in self.checks:
            try:
                if script := part.action.inspect(tree, context.parse):
                    self.scripts.append((part, script))
            except (CheckFailed, Conflict) as failure:
                failures.append((part, str(failure)))
            except RecursionError:
                failures.append((part, _TOO_DEEP))
        for step in self.steps:
            self.scripts += ((step, each) for each in step.action.post_conditions(tree, self.edits))
        self.looked_at.update(tree.reads)
        self.problem = self.problem or failed(failures)


def failed(failures: Sequence[tuple[Part[Check], str]]) -> Outcome | None:
    detail = "\n".join(f"{part}: {message}" for part, message in failures)
    return Outcome("failed", detail, failures[0][0].key) if failures else None
