"""Makes one patch's steps in a tree. If they do not fit, looks for proof that they were made."""

from __future__ import annotations

from contextlib import suppress

from patchctl.engine.planning import hints
from patchctl.engine.planning.foreign_edits import ForeignEdits
from patchctl.engine.planning.layer import TOO_DEEP, Layer
from patchctl.engine.planning.outcome import Outcome
from patchctl.engine.planning.proof import Evidence, judge
from patchctl.engine.planning.undo import Undoer, ways_to_undo, with_result_hashes
from patchctl.errors import Conflict, PartlyPresent, first_few
from patchctl.files.tree import Tree
from patchctl.registry.patch import Part
from patchctl.registry.steps.base import Context, Step
from patchctl.target.distribution import Distribution


class Attempt:
    """One patch's turn in a replay. If it ends in a conflict, the tree is as it was before."""

    def __init__(
        self,
        layer: Layer,
        tree: Tree,
        foreign: ForeignEdits,
        context: Context,
        distribution: Distribution,
    ) -> None:
        self._layer = layer
        self._tree = tree
        self._foreign = foreign
        self._context = context
        self._distribution = distribution
        self._start = tree.mark()
        self._editing = layer.editing_steps
        self._scripted = [part for part in self._editing if foreign.has_made(part.action, context)]

    def result(self) -> Layer:
        """Returns the layer as made, as present, in doubt, or with its conflict."""
        if self._scripted and self._scripted == self._editing:
            return self._as_present(Evidence(undoes_to_record=True))
        made = self._run([part for part in self._layer.steps if part not in self._scripted])
        if made.problem or self._scripted:
            self._tree.undo(self._start)
            return self._after_misfit(made.problem)
        evidence = Evidence(gives_same_files=not self._tree.edits_since(self._start))
        return made._replace(proof=judge(evidence))

    def _after_misfit(self, problem: Outcome | None) -> Layer:
        """Looks for the patch's change in the files.

        `problem` is None if a script made some of the steps, and the others fit.
        """
        undoers = [Undoer(part.action, self._context) for part in self._editing]
        proved = with_result_hashes(self._tree, undoers)
        proved.update(part.action for part in self._scripted)
        is_all_proved = bool(undoers) and all(each.step in proved for each in undoers)
        evidence = Evidence(
            has_git_hashes=is_all_proved and not self._may_point_backwards(),
            undone=ways_to_undo(self._tree, undoers),
        )
        if judge(evidence):
            return self._as_present(evidence)

        there = [part for part in self._editing if part.action in proved or self._can_undo(part)]
        conflict = self._conflict(problem, there, seems_whole=bool(evidence.undone))
        if not (evidence.undone and self._layer.checks):
            return self._layer._replace(evidence=evidence, problem=conflict)
        # The whole change seems to be there, and the checks may yet prove it.
        present = self._as_present(evidence)
        if present.problem:
            return present._replace(problem=conflict)
        return present._replace(doubt=conflict)

    def _can_undo(self, part: Part[Step]) -> bool:
        return any(Undoer(part.action, self._context).undone(self._tree))

    def _may_point_backwards(self) -> bool:
        """Whether the diff may have been written backwards, from the new text to the old.

        A patch for exactly this release implies that the release lacks the change. So if unedited
        files match the diff's result hashes, that is no proof that the patch is present.
        """
        tree, version = self._tree, self._distribution.version
        if "+" in version or not self._layer.is_for_only(version):
            return False
        return all(tree.is_as_installed(path, node) for path, node in tree.reads.items())

    def _as_present(self, evidence: Evidence) -> Layer:
        """Takes the edits as made, and runs the steps that need no proof, such as copies."""
        layer = self._layer
        edited = {path for part in layer.steps for path in self._foreign.paths_of(part.action)}
        edited.update(*evidence.undone)
        made = self._run([part for part in layer.steps if not part.action.needs_proof])
        if lost := sorted(made.replaced & edited):
            detail = f"it replaces {first_few(lost)} and also edits it, and the edit does not fit"
            made = layer._replace(problem=Outcome("conflict", detail))
        if made.problem:
            self._tree.undo(self._start)
        return made._replace(evidence=evidence, proof=judge(evidence))

    def _run(self, parts: list[Part[Step]]) -> Layer:
        """Makes these steps, and stops at the first that does not fit."""
        replaced: set[str] = set()
        for part in parts:
            mark = self._tree.mark()
            try:
                part.action.apply(self._tree, self._context)
                changed = self._tree.edits_since(mark).keys()
                if part.action.replaces_files:
                    replaced.update(changed)
                elif part.action.needs_proof:
                    self._require_not_twice(part.action, sorted(changed - replaced))
            except (Conflict, RecursionError) as error:
                return self._layer._replace(problem=_misfit(part, error))
        return self._layer._replace(replaced=replaced)

    def _require_not_twice(self, step: Step, changed: list[str]) -> None:
        """Raises `Conflict` if the step may have been applied twice.

        That is possible if a file has an unexplained edit and the step also fits its own result.
        """
        edited = list(filter(self._foreign.is_unexplained, changed))
        if edited and self._fits_again(step):
            raise Conflict(
                f"it fits its own result too, so {first_few(edited)} may have it already"
            )

    def _fits_again(self, step: Step) -> bool:
        with suppress(Conflict), self._tree.temporarily() as mark:
            step.apply(self._tree, self._context)
            return bool(self._tree.edits_since(mark))
        return False

    def _conflict(
        self, problem: Outcome | None, there: list[Part[Step]], *, seems_whole: bool
    ) -> Outcome:
        """Adds to a step's conflict what the files show. `there` has the steps that seem made."""
        if problem is None:
            problem = Outcome("conflict", key=there[0].key)
        lines = [problem.detail]
        if seems_whole:
            lines.append("its new text seems to be there, but that is no proof that it was made")
        elif there:
            lines.append(f"{there[0]} seems to be in the files already, but not all of the patch")
        elif problem.partial:
            lines.append("only part of the patch seems to be in the files already")
        read = self._tree.reads
        if unexplained := sorted(filter(self._foreign.is_unexplained, read)):
            lines.append(f"changed since it was installed: {first_few(unexplained)}")
        hint = hints.for_conflict(
            self._layer,
            self._distribution,
            was_edited=bool(unexplained or self._foreign.explained.intersection(read)),
            seems_made=seems_whole,
        )
        is_partial = not seems_whole and (bool(there) or problem.partial)
        return Outcome("conflict", "\n".join(filter(None, lines)), problem.key, is_partial, hint)


def _misfit(part: Part[Step], error: Conflict | RecursionError) -> Outcome:
    if isinstance(error, RecursionError):
        detail = f"{part}: {TOO_DEEP}"
    elif part.kind == "diff":
        # A diff's message names its own file and hunk.
        detail = str(error)
    else:
        detail = f"{part}: {error}"
    return Outcome("conflict", detail, part.key, isinstance(error, PartlyPresent))
