from __future__ import annotations

from patchctl import fields
from patchctl.errors import Conflict
from patchctl.fields import Key, Table
from patchctl.files.node import Node
from patchctl.files.payloads import Payloads
from patchctl.files.tree import Tree
from patchctl.steps.base import Context, Step


class Copy(Step):
    """Adds or replaces a file, or the files of a tree."""

    replaces_files = True
    keys = (
        Key("source", fields.NAME, "A file or folder beside the manifest."),
        Key("from", fields.PATH, "A file or folder of the installed package."),
        Key("to", fields.PATH, "The path of the copy.", required=True),
    )

    def __init__(self, values: Table, payloads: Payloads) -> None:
        is_payload = fields.one_of(values, "source", "from") == "source"
        self.files = payloads.tree(values["source"]) if is_payload else None
        self.origin: str = values["from"]
        self.to: str = values["to"]

    def apply(self, tree: Tree, context: Context) -> None:
        for suffix, node in (self.files or self._installed(tree)).items():
            # Never clear the execute bit: a payload that was checked out on Windows has none.
            tree.place(tree.expand(self.to) + suffix, node, node.executable or None)

    def _installed(self, tree: Tree) -> dict[str, Node]:
        origin = tree.expand(self.origin)
        node = tree.get(origin)
        if node is None:
            raise Conflict(f"{origin} is missing; for a file beside the manifest, use `source`")
        paths = filter(tree.owns, tree.below(origin)) if node.is_folder else [origin]
        files = {path.removeprefix(origin): tree.file(path) for path in paths}
        if not files:
            raise Conflict(f"{tree.disk.name} has no files in {origin}")
        return files
