"""Merges a change into a release's file, and saves files with conflicts for the user to resolve."""

from __future__ import annotations

import os
import re
import shutil

from patchctl.diffs.content import blob_id
from patchctl.diffs.hunks import split_lines
from patchctl.diffs.render import render
from patchctl.engine.options import Options
from patchctl.errors import Conflict, StateError
from patchctl.files.node import Node, fingerprint_of
from patchctl.files.tree import Edits, Tree
from patchctl.model import Alert
from patchctl.projects.settings import DEFAULT_REGISTRY
from patchctl.rebase.git import merge_file
from patchctl.system import ospath

_OURS, _BASE = "the patch", "before the patch"
_CONFLICT = re.compile(
    rb"(?ms)^<{7} the patch\r?\n(.*?)^\|{7} before the patch\r?\n(.*?)^={7}\r?\n(.*?)^>{7} .*?\n"
)
_INPUTS = ".inputs"
LINES_TO_SHOW = 200


class Merger:
    """Writes files with conflicts to `folder`, and reads them back once the user resolves them."""

    def __init__(self, options: Options, id: str, package: str, version: str, command: str) -> None:
        """`command` is what the user is told to run after resolving the conflicts."""
        registry = ospath.abspath([DEFAULT_REGISTRY, *options.registry_folders][-1])
        self.folder = ospath.relpath(ospath.join(registry, os.pardir, f"{id}-{version}.merge"))
        self.id, self.package = id, package
        self.release = f"{package} {version}"
        self.notes: list[str] = []
        """Messages for the user about the files that needed a merge."""
        self._command = command
        self._unresolved: list[str] = []
        self._marker = re.compile(
            rb"(?m)^(<{7} the patch|\|{7} before the patch|>{7} %s)"
            % re.escape(self.release.encode())
        )

    def rebase(self, edits: Edits, tree: Tree, subfolder: str, origin: str) -> None:
        """Merges into `tree` the edits that a step made to the release `origin`."""
        for path, (base, ours) in edits.items():
            if any(node and node.is_folder for node in (base, ours)):
                continue
            theirs = tree.resolve(path)
            source = f"{self.package} {origin}"
            is_unchanged = fingerprint_of(base) == fingerprint_of(theirs)
            if ours is None and base and base.is_file and theirs and not is_unchanged:
                # The release has changed the file that the patch deletes.
                self.merge(tree, path, base.read(), None, source, subfolder)
            elif ours is None:
                tree.remove(*filter(tree.get, [path]))
            elif not ours.is_file or is_unchanged:
                tree.place(path, ours, ours.executable)
            else:
                before = base.read() if base else b""
                self.merge(tree, path, before, ours.read(), source, subfolder, by_line=True)
                if base and base.executable != ours.executable and (merged := tree.resolve(path)):
                    tree.place(path, merged, ours.executable)

    def merge(
        self,
        tree: Tree,
        path: str,
        base: bytes,
        ours: bytes | None,
        source: str,
        subfolder: str,
        *,
        by_line: bool = False,
    ) -> None:
        """Merges the change from `base` to `ours` into the file at `path` in `tree`.

        `ours` is None for a deletion. `source` tells the user where the base came from. `by_line`
        also merges changes to neighbouring lines, which git treats as a conflict.
        """
        standing = tree.resolve(path)
        theirs = standing.read() if standing else b""
        sides = [ours or b"", base, theirs]
        if any(b"\0" in side for side in sides) and sides[0] != theirs:
            raise Conflict(f"{path} is binary, and both the patch and {self.release} change it")
        # A wheel that was built on Windows may have other line ends than the repository.
        if b"\r" not in base + sides[0] and 0 < theirs.count(b"\n") == theirs.count(b"\r\n"):
            sides[:2] = (side.replace(b"\n", b"\r\n") for side in sides[:2])
        data = theirs if sides[0] == theirs else merge_file(sides, (_OURS, _BASE, self.release))
        how = f"with {source} as the base"
        if by_line and (joined := _CONFLICT.sub(_line_by_line, data)) != data:
            data, how = joined, f"{how}, joining changes to neighbouring lines"
        if self._marker.search(data):
            data, how = self._resolved(ospath.join(subfolder, path), data), "as you resolved it"
            if not standing and self._marker.search(data):
                self._unresolved[-1] += f" ({self.release} lacks it; empty it to leave it out)"

        mark = tree.mark()
        if data or (standing and ours is not None):
            tree.write(path, data)
        elif standing:
            tree.remove(path)
        shown = render(tree.edits_since(mark)).decode(errors="replace").splitlines()
        shown = [line for line in shown if not line.startswith(("diff ", "index "))][2:]
        if shown[LINES_TO_SHOW:]:
            shown[LINES_TO_SHOW:] = ["... the stored diff has the rest"]
        self.notes.append(Alert(f"merged {path}, {how}{'' if shown else '; it does not change'}"))
        self.notes += ["\n".join(f"  | {line}" for line in shown)] if shown else []

    def marked(self, ours: list[bytes], base: list[bytes], theirs: list[bytes]) -> bytes:
        """Returns the three sides between conflict markers, in git's diff3 style."""
        texts = [
            b"".join(side).removesuffix(b"\n") + b"\n" if side else b""
            for side in (ours, base, theirs)
        ]
        layout = b"<<<<<<< the patch\n%s||||||| before the patch\n%s=======\n%s>>>>>>> %s\n"
        return layout % (*texts, self.release.encode())

    def _resolved(self, name: str, marked: bytes) -> bytes:
        """Returns the user's copy of a file with conflicts, first creating it from `marked`."""
        waiting, stamp = ospath.join(self.folder, name), ospath.join(self.folder, _INPUTS, name)
        digest = blob_id(marked).encode()
        resolved, earlier = Node.at(waiting, follow=True), Node.at(stamp)
        if resolved and earlier and earlier.read() != digest:
            raise StateError(
                f"{waiting} is left from a merge of other text",
                f"Move it away, then run: {self._command}",
            )
        if not resolved:
            for path, data in ((stamp, digest), (waiting, marked)):
                os.makedirs(os.path.dirname(path), exist_ok=True)
                with open(path, "wb") as file:
                    file.write(data)
        data = resolved.read() if resolved else marked
        if self._marker.search(data):
            self._unresolved.append(waiting)
        return data

    def require_resolved(self) -> None:
        if self._unresolved:
            raise StateError(
                "\n".join(
                    [f"{self.id} does not merge cleanly with {self.release}", *self._unresolved]
                ),
                f"The registry is as it was. To give up, delete {self.folder}.\n"
                f"Edit between <<<<<<< and >>>>>>> in each file, then run: {self._command}",
            )

    def finish(self) -> None:
        if os.path.isdir(self.folder):
            shutil.rmtree(self.folder)


def _line_by_line(conflict: re.Match[bytes]) -> bytes:
    """Resolves a conflict line by line, unless the sides differ in length or clash on a line."""
    ours, base, theirs = map(split_lines, conflict.groups())
    if not len(base) == len(ours) == len(theirs):
        return conflict[0]
    rows = list(zip(base, ours, theirs, strict=True))
    if any(len(set(row)) == len(row) for row in rows):
        return conflict[0]
    return b"".join(their if our == old else our for old, our, their in rows)
