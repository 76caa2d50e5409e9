from __future__ import annotations

import os

from patchctl import fields
from patchctl.errors import Conflict
from patchctl.fields import Key, Table
from patchctl.files.node import Node
from patchctl.files.payloads import Payloads
from patchctl.files.tree import Tree
from patchctl.registry.steps.base import Context, Step
from patchctl.system import ospath


class Link(Step):
    """Makes a symbolic link."""

    replaces_files = True
    keys = (
        Key("target", fields.NAME, "What the link points to, as `ln -s` takes it.", required=True),
        Key("to", fields.PATH, "The path of the link.", required=True),
    )

    def __init__(self, values: Table, payloads: Payloads) -> None:
        self.target: str = values["target"]
        self.to: str = values["to"]

    def apply(self, tree: Tree, context: Context) -> None:
        to, target = tree.expand(self.to), tree.expand(self.target)
        folder = os.path.dirname(to)
        if not ospath.isabs(target) and not self._exists(tree, ospath.join(folder, target)):
            # The target does not exist relative to the link. Try it relative to the site folder, as
            # every other path in a manifest is.
            if not self._exists(tree, target):
                raise Conflict(f"{to} would point to {target}, which does not exist")
            target = ospath.relpath(target, folder or ".")
        tree.place(to, Node.link(target))

    @staticmethod
    def _exists(tree: Tree, path: str) -> bool:
        path = ospath.normpath(path)
        if path in tree.overlay:
            return bool(tree.get(path))
        return os.path.exists(tree.disk.locate(path))
