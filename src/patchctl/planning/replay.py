"""Applies a stack of patches in memory, in order, to a distribution's original files."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress

from patchctl.errors import Conflict, PartlyPresent, first_few
from patchctl.files.node import fingerprint_of, same
from patchctl.files.tree import Tree
from patchctl.planning import hints
from patchctl.planning.context import PlanContext
from patchctl.planning.layer import TOO_DEEP, Layer, inspected
from patchctl.planning.outcome import Outcome
from patchctl.planning.proof import Evidence, judge
from patchctl.planning.undo import Undoer, made_by_script, ways_to_undo, with_result_hashes
from patchctl.registry.patch import Part
from patchctl.steps.base import Context, Nodes, Step
from patchctl.storage.ledger import Ledger

WAYS_TO_TRY = 4


def replay(
    layers: Sequence[Layer], tree: Tree, ledger: Ledger, plan_context: PlanContext
) -> tuple[list[Layer], Tree]:
    """The layers with their edits or their conflicts, and the files that result."""
    first = _Replay(tree, ledger, plan_context, {})
    made = list(map(first.make, layers))
    # Something else, such as a patch script, may have made some steps already. That is only
    # possible if a file differs from RECORD.
    if any(tree.was_edited(path) for layer in made for path in layer.looked_at):
        undoers = [
            Undoer(part.action, first.context_of(layer, on_paper=True))
            for layer in layers
            for part in layer.steps
        ]
        if by_script := made_by_script(tree.fresh(), undoers):
            tree = tree.fresh()
            made = list(map(_Replay(tree, ledger, plan_context, by_script).make, layers))
    return made, tree


def checked_on_paper(layer: Layer, tree: Tree, plan_context: PlanContext) -> Layer:
    """Runs the checks that only read files, and returns the updated layer.

    If `layer.doubt` is set, the checks also run with the change undone. If they pass with the
    change and fail without it, that proves that the patch is present.
    """
    layer = inspected(layer, tree, plan_context)
    if layer.problem or not layer.doubt:
        return layer
    context = plan_context.for_steps(layer.patch.packages, lambda path: False)
    undoers = [Undoer(part.action, context) for part in layer.steps if part.action.needs_proof]
    # Discard undone versions that do not compile. Any check would fail on them, which proves
    # nothing.
    undone = [
        way
        for way in ways_to_undo(tree, undoers, WAYS_TO_TRY)
        if not plan_context.interpreter.compile_errors(
            {path: old.read() for path, (old, _) in way.items() if old and path.endswith(".py")}
        )
    ]
    fails = False
    for way in undone:
        with tree.on_paper({path: old for path, (old, _) in way.items()}):
            fails |= bool(inspected(layer._replace(steps=[]), tree, plan_context).problem)
    evidence = Evidence(undone=undone, checks_hold=True, checks_fail_undone=fails)
    if proof := judge(evidence):
        return layer._replace(evidence=evidence, proof=proof, doubt=None)
    if undone and layer.scripts:
        # The check scripts run later and confirm this proof. If they do not, nothing is stored.
        return layer._replace(evidence=evidence, proof="checks")
    return layer._replace(evidence=evidence, problem=unproved_by_checks(layer.doubt))


def unproved_by_checks(doubt: Outcome) -> Outcome:
    return doubt._replace(detail=f"{doubt.detail}\nits checks do not show it to be the patch's")


class _Replay:
    def __init__(
        self, tree: Tree, ledger: Ledger, plan_context: PlanContext, by_script: Mapping[Step, Nodes]
    ) -> None:
        self.tree = tree
        self.ledger = ledger
        self.plan_context = plan_context
        self.by_script = by_script
        self.explained = {path for files in by_script.values() for path in files}
        self.ahead = dict(by_script)
        """Later steps that a script has made already. Their edits may have shifted line numbers."""

    def make(self, layer: Layer) -> Layer:
        tree, context = self.tree, self.context_of(layer)
        mark = tree.mark()
        tree.reads = {}
        layer = self._reused(layer) or self._made_or_found(layer, context)
        for part in layer.steps:
            self.ahead.pop(part.action, None)
        edits = tree.edits_since(mark)
        unedited = sorted(tree.reads.keys() - edits.keys()) if layer.downloads else []
        return layer._replace(
            edits=edits,
            looked_at=set(tree.reads),
            inputs={path: fingerprint_of(tree.reads[path]) for path in unedited},
            notes=context.notes,
        )

    def context_of(self, layer: Layer, *, on_paper: bool = False) -> Context:
        """Returns the context for the layer's steps, which says where line numbers can be trusted.

        Pass `on_paper` when the steps run on files that were undone in memory to match RECORD.
        """
        tree, version = self.tree, self.ledger.distribution.version
        if not layer.patch.file:
            # A patch rebuilt from the ledger has no version range. Trust its line numbers only if
            # its files are as they were just before it was applied.
            entry = self.ledger.entries[layer.patch.id]
            now = {path: fingerprint_of(tree.get(path)) for path in entry.touched}
            is_unmoved = all(now[path] == before for path, (before, _) in entry.touched.items())
            return self.plan_context.for_steps(layer.patch.packages, lambda path: is_unmoved)
        is_named = _is_for_one_release(layer) and layer.patch.coverage.needs(version)

        def trusts(path: str) -> bool:
            is_moved = any(path in files for files in self.ahead.values())
            is_known = on_paper or not (is_moved or self._has_unknown_edit(path))
            return is_named and is_known and tree.listed.get(path) != ""

        return self.plan_context.for_steps(layer.patch.packages, trusts)

    def _has_unknown_edit(self, path: str) -> bool:
        return path not in self.explained and self.tree.was_edited(path)

    def _made_or_found(self, layer: Layer, context: Context) -> Layer:
        tree, mark = self.tree, self.tree.mark()
        editing = [part for part in layer.steps if part.action.needs_proof]
        scripted = [part for part in editing if self._is_scripted(part, context)]
        if scripted and scripted == editing:
            return self._found(layer, Evidence(undoes_to_record=True), context)
        made = self._run(layer, [part for part in layer.steps if part not in scripted], context)
        if not made.problem and not scripted:
            evidence = Evidence(gives_same_files=not tree.edits_since(mark))
            return made._replace(proof=judge(evidence))
        tree.undo(mark)

        undoers = [Undoer(part.action, context) for part in editing]
        hashed = with_result_hashes(tree, undoers)
        evidence = Evidence(
            has_git_hashes=bool(editing)
            and all(part in scripted or part.action in hashed for part in editing)
            and not self._may_point_backwards(layer),
            undone=ways_to_undo(tree, undoers, WAYS_TO_TRY) if editing else (),
        )
        if judge(evidence):
            return self._found(layer, evidence, context)
        there = [
            part
            for part, undoer in zip(editing, undoers, strict=True)
            if part in scripted or part.action in hashed or next(undoer.undone(tree), None)
        ]
        conflict = self._explained(layer, made.problem, there, bool(evidence.undone))
        if evidence.undone and layer.checks:
            found = self._found(layer, evidence, context)
            return (
                found._replace(problem=conflict)
                if found.problem
                else found._replace(doubt=conflict)
            )
        return layer._replace(evidence=evidence, problem=conflict)

    def _found(self, layer: Layer, evidence: Evidence, context: Context) -> Layer:
        """Finishes a layer whose edits seem present, by running the steps that need no proof."""
        mark = self.tree.mark()
        edited = {path for part in layer.steps for path in self.by_script.get(part.action, ())}
        edited.update(*evidence.undone)
        made = self._run(
            layer, [each for each in layer.steps if not each.action.needs_proof], context
        )
        if lost := sorted(made.replaced & edited):
            detail = f"it replaces {first_few(lost)} and also edits it, and the edit does not fit"
            made = layer._replace(problem=Outcome("conflict", detail))
        if made.problem:
            self.tree.undo(mark)
        return made._replace(evidence=evidence, proof=judge(evidence))

    def _run(self, layer: Layer, parts: list[Part[Step]], context: Context) -> Layer:
        replaced: set[str] = set()
        for part in parts:
            mark = self.tree.mark()
            try:
                part.action.apply(self.tree, context)
                changed = self.tree.edits_since(mark).keys()
                if part.action.replaces_files:
                    replaced.update(changed)
                elif part.action.needs_proof:
                    self._require_not_twice(part.action, sorted(changed - replaced), context)
            except RecursionError:
                return layer._replace(problem=Outcome("conflict", f"{part}: {TOO_DEEP}", part.key))
            except Conflict as error:
                detail = str(error) if part.kind == "diff" else f"{part}: {error}"
                is_partial = isinstance(error, PartlyPresent)
                return layer._replace(problem=Outcome("conflict", detail, part.key, is_partial))
        return layer._replace(replaced=replaced)

    def _require_not_twice(self, step: Step, changed: list[str], context: Context) -> None:
        """Raises `Conflict` if the step may have been applied twice.

        That is possible if a file has an unexplained edit and the step also fits its own result.
        """
        edited = list(filter(self._has_unknown_edit, changed))
        fits_again = False
        if edited:
            with suppress(Conflict), self.tree.on_paper() as mark:
                step.apply(self.tree, context)
                fits_again = bool(self.tree.edits_since(mark))
        if fits_again:
            raise Conflict(
                f"it fits its own result too, so {first_few(edited)} may have it already"
            )

    def _is_scripted(self, part: Part[Step], context: Context) -> bool:
        """Whether a script already made this step's change, and no earlier patch removed it."""
        if part.action not in self.by_script:
            return False
        tree = self.tree
        now = {path: tree.resolve(path) for path in self.by_script[part.action]}
        is_untouched = all(same(node, tree.original(path)) for path, node in now.items())
        return is_untouched or any(Undoer(part.action, context).undone(tree, blindly=True))

    def _may_point_backwards(self, layer: Layer) -> bool:
        """Whether the diff may have been written backwards, from the new text to the old.

        A patch for exactly this release implies that the release lacks the change. So if unedited
        files match the diff's result hashes, that is no proof that the patch is present.
        """
        version = self.ledger.distribution.version
        return (
            _is_for_one_release(layer)
            and layer.patch.coverage.needs(version)
            and "+" not in version
            and all(self.tree.is_as_installed(path, node) for path, node in self.tree.reads.items())
        )

    def _explained(
        self, layer: Layer, problem: Outcome | None, there: list[Part[Step]], seems_whole: bool
    ) -> Outcome:
        lines = [problem.detail] if problem else []
        if seems_whole:
            lines.append("its new text seems to be there, but that is no proof that it was made")
        elif there:
            lines.append(f"{there[0]} seems to be in the files already, but not all of the patch")
        elif problem and problem.partial:
            lines.append("only part of the patch seems to be in the files already")
        reads = self.tree.reads
        if edited := sorted(path for path in reads if self._has_unknown_edit(path)):
            lines.append(f"changed since it was installed: {first_few(edited)}")
        hint = hints.for_conflict(
            layer,
            self.ledger.distribution,
            was_edited=bool(edited or self.explained.intersection(reads)),
            seems_made=seems_whole,
            is_for_one_release=_is_for_one_release(layer),
        )
        is_partial = not seems_whole and bool(there or (problem and problem.partial))
        key = problem.key if problem else there[0].key
        return Outcome("conflict", "\n".join(lines), key, is_partial, hint)

    def _reused(self, layer: Layer) -> Layer | None:
        """Reuses an applied patch's files from disk, to avoid repeating its downloads.

        Returns None if the patch has no downloads, or if its files cannot be reused.
        """
        tree, entry = self.tree, self.ledger.entries.get(layer.patch.id)
        if not (layer.downloads and entry and entry.revision == layer.patch.revision):
            return None
        touched = entry.touched.items()
        if entry.lacks_proof or not (
            layer.patch.copies_match(entry.payloads)
            and all(fingerprint_of(tree.get(path)) == before for path, (before, _) in touched)
            and all(fingerprint_of(tree.on_disk(path)) == after for path, (_, after) in touched)
            and all(fingerprint_of(tree.resolve(path)) == was for path, was in entry.inputs.items())
        ):
            return None
        for path in entry.touched:
            tree.put(path, tree.on_disk(path))
        return layer._replace(proof=entry.proof)


def _is_for_one_release(layer: Layer) -> bool:
    """Whether the patch's `versions`, or that of each of its diffs, names a single release."""
    ranges = [part.versions for part in layer.steps if part.kind == "diff"]
    return layer.patch.coverage.versions.is_one_release or (
        bool(ranges) and all(each and each.is_one_release for each in ranges)
    )
