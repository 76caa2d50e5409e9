from __future__ import annotations

from patchctl import fields
from patchctl.errors import Conflict
from patchctl.fields import Table
from patchctl.files.payloads import Payloads
from patchctl.files.tree import Tree
from patchctl.registry.steps.base import Context, Step
from patchctl.system.paths import is_within, matcher


class Delete(Step):
    """Removes files, or the package's files in a folder."""

    keys = (fields.FILE,)

    def __init__(self, values: Table, payloads: Payloads) -> None:
        self.file: str = values["file"]

    def apply(self, tree: Tree, context: Context) -> None:
        pattern = tree.expand(self.file)
        if paths := tree.glob(pattern) or tree.glob(f"{pattern}/**"):
            tree.remove(*paths)
            return
        matches = matcher(pattern)
        listed = [path for path in tree.listed if matches(path) or is_within(path, pattern)]
        for path in listed:
            tree.require_real_folders(path)
        # A missing file that RECORD lists counts as already deleted. Any other name may be a typo.
        if not listed or any(map(tree.resolve, listed)):
            raise Conflict(f"{tree.disk.name} has no file {pattern}")
