"""What a replay knows of the edits that neither an installer nor patchctl made."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from patchctl.engine.planning.undo import Undoer
from patchctl.files.node import same
from patchctl.files.tree import Tree
from patchctl.registry.steps.base import Context, Nodes, Step


class ForeignEdits:
    """An edit is explained if it is exactly some steps of the stack, made by a patch script."""

    def __init__(self, tree: Tree, by_script: Mapping[Step, Nodes]) -> None:
        """`by_script` maps each such step to the files as they were before it."""
        self._tree = tree
        self._by_script = by_script
        self._ahead = dict(by_script)
        """Those of the steps that the replay has yet to reach."""
        self.explained = {path for files in by_script.values() for path in files}

    def is_unexplained(self, path: str) -> bool:
        return path not in self.explained and self._tree.was_edited(path)

    def may_have_shifted(self, path: str) -> bool:
        """Whether the file has an edit that the patch being replayed cannot know of."""
        return any(path in files for files in self._ahead.values()) or self.is_unexplained(path)

    def leave_behind(self, steps: Iterable[Step]) -> None:
        """Notes that the replay is past these steps, so later patches expect their edits."""
        for step in steps:
            self._ahead.pop(step, None)

    def paths_of(self, step: Step) -> Iterable[str]:
        """The files in which a script made this step."""
        return self._by_script.get(step, ())

    def has_made(self, step: Step, context: Context) -> bool:
        """Whether a script made this step's change, and no earlier patch has removed it."""
        if step not in self._by_script:
            return False
        tree = self._tree
        now = {path: tree.resolve(path) for path in self.paths_of(step)}
        is_untouched = all(same(node, tree.original(path)) for path, node in now.items())
        return is_untouched or any(Undoer(step, context).undone(tree, blindly=True))
