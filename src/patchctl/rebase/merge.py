"""Carries one step's changes over to another release, by three-way merge."""

from __future__ import annotations

import os
import re
import shutil
from typing import Any

from patchctl.diffs.hunks import split_lines
from patchctl.errors import MachineError, StateError
from patchctl.files.node import Node
from patchctl.files.tree import Edits, Tree

_MARKER = re.compile(rb"(?m)^(<{7}|>{7}) ")


class Merger:
    """Files with conflicts wait in `folder`, and are taken from there once they have none."""

    def __init__(self, folder: str, release: str) -> None:
        self.folder = folder
        self.release = release
        self.unresolved: list[str] = []

    def rebase(self, edits: Edits, tree: Tree, subfolder: str) -> None:
        for path, (base, ours) in edits.items():
            if any(node and node.is_folder for node in (base, ours)):
                continue
            theirs = tree.resolve(path)
            if ours is None:
                tree.remove(*filter(tree.get, [path]))
            elif base and not theirs:
                raise StateError(
                    f"{path} is not in {self.release}, so the change to it cannot be merged",
                    "Make the change again there, with `patchctl edit` and `patchctl new`.",
                )
            elif (
                not theirs or not ours.is_file or (base and base.fingerprint == theirs.fingerprint)
            ):
                tree.place(path, ours, ours.executable)
            else:
                waiting = os.path.join(self.folder, subfolder, path)
                changes_mode = base and base.executable != ours.executable
                merged = self._merged(path, base, ours, theirs, waiting)
                tree.write(path, merged, ours.executable if changes_mode else None)

    def _merged(
        self, path: str, base: Node | None, ours: Node, theirs: Node, waiting: str
    ) -> bytes:
        if resolved := Node.at(waiting):
            data, is_clean = resolved.read(), not _MARKER.search(resolved.read())
        elif b"\0" in ours.read() + theirs.read():
            raise StateError(f"{path} is binary, and both the patch and {self.release} change it")
        else:
            data, is_clean = self._three_way(
                base.read() if base else b"", ours.read(), theirs.read()
            )
            if not is_clean:
                os.makedirs(os.path.dirname(waiting), exist_ok=True)
                with open(waiting, "xb") as file:
                    file.write(data)
        if not is_clean:
            self.unresolved.append(waiting)
        return data

    def _three_way(self, base: bytes, ours: bytes, theirs: bytes) -> tuple[bytes, bool]:
        try:
            from merge3 import Merge3
        except ImportError:
            hint = "The zipapp leaves it out; install patchctl with pip, pipx or uv."
            raise MachineError("merging needs the merge3 library", hint) from None

        lines: list[bytes] = []
        is_clean = True
        merge: Any = Merge3(split_lines(base), split_lines(ours), split_lines(theirs))
        for kind, *sides in merge.merge_groups():
            if kind != "conflict":
                lines += sides[0]
            elif (combined := _line_by_line(*sides)) is not None:
                lines += combined
            else:
                base, ours, theirs = (
                    b"".join(side).removesuffix(b"\n") + b"\n" * bool(side) for side in sides
                )
                lines.append(
                    b"<<<<<<< the patch\n%s||||||| before the patch\n%s=======\n%s>>>>>>> %s\n"
                    % (ours, base, theirs, self.release.encode())
                )
                is_clean = False
        return b"".join(lines), is_clean

    def require_resolved(self, id: str) -> None:
        if self.unresolved:
            raise StateError(
                "\n".join([f"{id} and {self.release} change the same lines", *self.unresolved]),
                "Edit between <<<<<<< and >>>>>>> there, then run this command again.\n"
                f"To give up, delete {self.folder}. The registry is as it was.",
            )

    def finish(self) -> None:
        if os.path.isdir(self.folder):
            shutil.rmtree(self.folder)


def _line_by_line(base: list[bytes], ours: list[bytes], theirs: list[bytes]) -> list[bytes] | None:
    """Changes to neighbouring lines count as a conflict, though no line was changed twice."""
    if not len(base) == len(ours) == len(theirs):
        return None
    rows = list(zip(base, ours, theirs, strict=True))
    if any(len(set(row)) == len(row) for row in rows):
        return None
    return [their if our == old else our for old, our, their in rows]
