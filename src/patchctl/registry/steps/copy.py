from __future__ import annotations

from patchctl import fields
from patchctl.errors import Conflict
from patchctl.fields import Key, Table
from patchctl.files.node import Node, fingerprint_of
from patchctl.files.payloads import Payloads
from patchctl.files.tree import Execute, Tree
from patchctl.registry.steps.base import Context, Step

NOTHING = "nothing"
_REPLACED = fields.matching(
    f"{NOTHING}|[0-9a-fA-F]{{64}}", f'a sha256 digest of 64 hexadecimal digits, or "{NOTHING}"'
).then(str.lower)


class Copy(Step):
    """Adds or replaces a file, or the files of a tree."""

    replaces_files = True
    keys = (
        Key("source", fields.NAME, "A file or folder beside the manifest."),
        Key("from", fields.PATH, "A file or folder of the installed package."),
        Key("to", fields.PATH, "The path of the copy.", required=True),
        Key("replaces", _REPLACED, 'What must stand at `to`: a file\'s sha256, or "nothing".'),
    )

    def __init__(self, values: Table, payloads: Payloads) -> None:
        self.files: dict[str, Node] | None = None
        if fields.one_of(values, "source", "from") == "source":
            self.files = payloads.tree(values["source"])
        self.origin: str = values["from"]
        self.to: str = values["to"]
        self.replaces: str | None = values["replaces"]

    def apply(self, tree: Tree, context: Context) -> None:
        to, files = tree.expand(self.to), self.files or self._installed(tree)
        copies = {to + suffix: node for suffix, node in files.items()}
        if self.replaces:
            self._require_replaced(tree, to, copies)
        for path, node in copies.items():
            # Never clear the execute bit: a payload that was checked out on Windows has none.
            tree.place(path, node, Execute.SET if node.executable else Execute.KEEP)

    def _require_replaced(self, tree: Tree, to: str, copies: dict[str, Node]) -> None:
        """Raises `Conflict` unless `to` holds what `replaces` says, or the copy itself."""
        for path in sorted({to, *copies, *filter(tree.owns, tree.below(to))}):
            node = tree.resolve(path)
            found = node.fingerprint if node else NOTHING
            expected = self.replaces if path == to else NOTHING
            if found not in (expected, fingerprint_of(copies.get(path))):
                raise Conflict(
                    f"{path} is not what the copy was made to replace\n"
                    f"expected {expected}, found {found}"
                )

    def _installed(self, tree: Tree) -> dict[str, Node]:
        origin = tree.expand(self.origin)
        node = tree.get(origin)
        if node is None:
            raise Conflict(f"{origin} is missing; for a file beside the manifest, use `source`")
        if not node.is_folder:
            return {"": tree.file(origin)}
        paths = filter(tree.owns, tree.below(origin))
        files = {path.removeprefix(origin): tree.file(path) for path in paths}
        if not files:
            raise Conflict(f"{tree.disk.name} has no files in {origin}")
        return files
