"""Undoes steps in memory, as evidence that their changes are present. The tree is restored."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from itertools import islice
from typing import NamedTuple

from patchctl import limits
from patchctl.errors import Conflict
from patchctl.files.tree import Edits, Tree
from patchctl.registry.steps.base import Context, Nodes, Step

# The number of guesses can grow exponentially. Past these limits a change stays unproved.
SEARCH_BYTES = 128 * limits.MIB
BYTES_PER_GUESS = 10_000
GUESSES_PER_STEP = 16
WAYS_TO_TRY = 4


class Undoer(NamedTuple):
    """Guesses at the files as they were before one step, and tests those guesses."""

    step: Step
    context: Context

    def guesses(self, tree: Tree, *, blindly: bool) -> Iterator[Nodes]:
        with suppress(Conflict, RecursionError):
            yield from filter(None, self.step.undo(tree, self.context, blindly=blindly))

    def is_undone_by(self, tree: Tree, guess: Nodes) -> bool:
        """Whether applying the step to the guessed original files reproduces the current files."""
        now = {path: tree.resolve(path) for path in guess}
        with suppress(Conflict, RecursionError), tree.temporarily(guess):
            mark = tree.mark()
            self.step.apply(tree, self.context)
            return tree.edits_since(mark).keys() <= now.keys() and all(
                self.step.is_same_result(tree.resolve(path), node, self.context)
                for path, node in now.items()
            )
        return False

    def undone(self, tree: Tree, *, blindly: bool = False) -> Iterator[Nodes]:
        guesses = islice(self.guesses(tree, blindly=blindly), GUESSES_PER_STEP)
        return (guess for guess in guesses if self.is_undone_by(tree, guess))


def ways_to_undo(tree: Tree, undoers: Sequence[Undoer]) -> list[Edits]:
    """Returns a few ways to undo all the steps. Each maps a path to (before, current)."""
    if not undoers:
        return []
    ways: list[Nodes] = [{}]
    for undoer in reversed(undoers):
        longer: list[Nodes] = []
        for way in ways:
            with tree.temporarily(way):
                guesses = islice(undoer.undone(tree), WAYS_TO_TRY)
                longer += [{**way, **guess} for guess in guesses]
        ways = longer[:WAYS_TO_TRY]
    return [
        {path: (node, tree.resolve(path) or tree.get(path)) for path, node in way.items()}
        for way in ways
    ]


def old_files(way: Edits) -> Nodes:
    return {path: old for path, (old, _) in way.items()}


def with_result_hashes(tree: Tree, undoers: Sequence[Undoer]) -> set[Step]:
    """Returns the steps whose result hashes match the files, once later steps are undone."""
    found = set()
    with ExitStack() as undone:
        for undoer in reversed(undoers):
            with suppress(Conflict):
                if undoer.step.has_result_hashes(tree, undoer.context):
                    found.add(undoer.step)
            if undoer is not undoers[0]:
                undone.enter_context(tree.temporarily(next(undoer.undone(tree), {})))
    return found


def made_by_script(tree: Tree, undoers: Sequence[Undoer]) -> dict[Step, Nodes]:
    """Maps each step that was made after install, as by a script, to the files before that step.

    The proof is that undoing these steps together restores the hashes in RECORD.
    """
    made: dict[Step, Nodes] = {}
    for group, paths in _sharing_files(tree, undoers):
        if any(map(tree.was_edited, paths)):
            made |= _search(tree, group[::-1])
    return made


def _sharing_files(tree: Tree, undoers: Sequence[Undoer]) -> list[tuple[list[Undoer], set[str]]]:
    """Groups steps that share files, so that an unexplained edit fails only one group's search."""
    groups: dict[str, tuple[list[int], set[str]]] = {}
    for index, undoer in enumerate(undoers):
        tree.reads = {}
        paths = {*next(undoer.guesses(tree, blindly=False), ()), *tree.reads}
        joined = {id(groups[path]): groups[path] for path in paths if path in groups}.values()
        paths.update(*(others for _, others in joined))
        indexes = [index, *(each for others, _ in joined for each in others)]
        groups.update(dict.fromkeys(paths, (indexes, paths)))
    unique = {id(group): group for group in groups.values()}.values()
    return [([undoers[index] for index in sorted(indexes)], paths) for indexes, paths in unique]


def _search(tree: Tree, undoers: list[Undoer]) -> dict[Step, Nodes]:
    """Searches depth first for steps that, when undone, restore the hashes in RECORD.

    For each step it tries every guess at the earlier files, and then tries not undoing the step.
    """

    def options(undoer: Undoer) -> Iterator[Nodes]:
        yield from undoer.guesses(tree, blindly=True)
        yield {}

    free_guesses, budget = 2 * len(undoers), SEARCH_BYTES
    chosen: list[Nodes] = []
    with tree.temporarily() as start:
        levels = [(options(undoers[0]), start)]
        while levels and budget > 0:
            remaining, mark = levels[-1]
            tree.undo(mark)
            del chosen[len(levels) - 1 :]
            if (guess := next(remaining, None)) is None:
                levels.pop()
                continue
            if (free_guesses := free_guesses - 1) < 0:
                budget -= BYTES_PER_GUESS + sum(node.size for node in guess.values() if node)
            try:
                for path, node in guess.items():
                    tree.put(path, node)
            except Conflict:
                continue
            chosen.append(guess)
            if len(chosen) < len(undoers):
                levels.append((options(undoers[len(chosen)]), tree.mark()))
            elif (edits := tree.edits_since(start)) and all(
                tree.is_as_installed(path, node) for path, (_, node) in edits.items()
            ):
                tree.undo(start)
                return _confirmed(tree, undoers, chosen)
    return {}


def _confirmed(tree: Tree, undoers: list[Undoer], chosen: list[Nodes]) -> dict[Step, Nodes]:
    """Maps each step to its `chosen` earlier files, if reapplying every step gives today's files.

    Returns {} otherwise, as when a patch script made only part of a step's change, or more.
    """
    undone = [(undoer, guess) for undoer, guess in zip(undoers, chosen, strict=True) if guess]
    for undoer, guess in undone:
        if not undoer.is_undone_by(tree, guess):
            return {}
        for path, node in guess.items():
            tree.put(path, node)
    return {undoer.step: guess for undoer, guess in undone}
