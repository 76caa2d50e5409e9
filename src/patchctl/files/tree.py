"""One distribution's files, with planned changes laid over what is on disk.

A path is relative to the folder that holds the dist-info, or absolute for an archive's destination.
"""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from enum import Enum
from typing import Protocol

from patchctl.errors import Conflict
from patchctl.files.node import Node, same, with_execute_bits
from patchctl.files.record import has_hash
from patchctl.system import ospath
from patchctl.system.filesystem import mode_of
from patchctl.system.paths import (
    BYTECODE_FOLDER,
    DIST_INFO,
    PREFIX,
    below_root,
    is_contained,
    is_glob,
    is_in_prefix,
    is_outside,
    is_within,
    matcher,
    parents,
)
from patchctl.system.spelling import FolderNames, folded, folds_names, refusal_of_name

MOST_LINKS = 40

Edits = dict[str, tuple[Node | None, Node | None]]


def combined(series: Iterable[Edits]) -> Edits:
    """The net effect of edits that were made one after another."""
    edits: Edits = {}
    for each in series:
        for path, (before, after) in each.items():
            first, _ = edits.get(path, (before, after))
            edits[path] = (first, after)
    return edits


class Execute(Enum):
    """What becomes of the execute bits of a file that is written."""

    KEEP = None
    SET = True
    CLEAR = False


class Disk(Protocol):
    """What a tree needs to know of an installed distribution."""

    name: str
    dist_info: str

    def locate(self, path: str) -> str: ...

    def other_owner(self, path: str) -> str: ...

    def refusal_to_touch(self, path: str) -> str: ...

    def owner_among(self, path: str, names: Collection[str]) -> str: ...


class Tree:
    def __init__(
        self, disk: Disk, listed: Mapping[str, str], originals: Mapping[str, Node | None]
    ) -> None:
        """`listed` has the installer's hashes. `originals` has the files as they were unpatched."""
        self.disk = disk
        self.listed = listed
        self.overlay = dict(originals)
        self._originals = originals
        self.reads: dict[str, Node | None] = {}
        """Every file that was read. Empty it before a step to learn what that step reads."""
        self._on_disk: dict[str, Node | None] = {}
        self._log: list[tuple[str, Node | None]] = []
        self._planned_children: dict[str, set[str]] = {}
        self._folds_names = folds_names(disk.locate(f"{disk.dist_info}/RECORD"))
        self._folder_names = FolderNames()
        self._spellings: dict[str, str] = {}
        for path in originals:
            self._index(path)

    def on_disk(self, path: str) -> Node | None:
        if path not in self._on_disk:
            self._on_disk[path] = self._look_up(path)
        return self._on_disk[path]

    def _look_up(self, path: str) -> Node | None:
        # A link to a folder is not followed, so paths below one count as absent.
        parent = next(parents(path), None)
        if parent is not None and not self._is_folder_on_disk(parent):
            return None
        if refusal_of_name(path) or self._is_alias(path):
            return None
        return Node.at(self.disk.locate(path))

    def _is_folder_on_disk(self, path: str) -> bool:
        node = self.on_disk(path)
        return node is not None and node.is_folder

    def _is_alias(self, path: str) -> bool:
        """Whether `path` opens a file whose real name differs, as in letter case.

        Such a path counts as absent, so that each file has only one path in a tree.
        """
        if not self._folds_names or path in self.listed or path == PREFIX:
            return False
        # Allow a folder that RECORD itself spells differently from the disk, such as `include` for
        # a Windows venv's `Include`.
        return self._folder_names.is_alias(self.disk.locate(path)) and not any(
            is_within(each, path) for each in self.listed
        )

    def get(self, path: str) -> Node | None:
        if path in self.overlay:
            return self.overlay[path]
        return self.on_disk(path)

    def resolve(self, path: str) -> Node | None:
        """The file at `path`, through any links."""
        node = None
        step = path
        for _ in range(MOST_LINKS):
            node = self.get(step)
            if node is None or node.link_target is None:
                break
            step = ospath.normpath(ospath.join(os.path.dirname(step), node.link_target))
            if step not in self.overlay and not is_contained(step):
                node = Node.at(self.disk.locate(step), follow=True)
                break
        if node and not node.is_file:
            node = None
        self.reads.setdefault(path, node)
        return node

    def file(self, path: str) -> Node:
        node = self.resolve(path)
        if node is None:
            self.require_real_folders(path)
            raise Conflict(f"{path} is missing, or is not a file")
        return node

    def read(self, path: str) -> bytes:
        return self.file(path).read()

    def owns(self, path: str) -> bool:
        if path in self.overlay:
            node = self.overlay[path]
            return node is not None and not node.is_folder
        return path in self.listed

    def owned(self) -> Iterator[str]:
        return filter(self.owns, {**self.listed, **self.overlay})

    def is_as_installed(self, path: str, node: Node | None) -> bool:
        """Whether `node` is what the installer put at `path`, by RECORD."""
        if node is None or node.is_folder:
            return path not in self.listed
        return has_hash(node, self.listed.get(path, ""))

    def was_edited(self, path: str) -> bool:
        """Whether something other than an installer or patchctl has changed the file."""
        # A file that RECORD lists without a hash cannot be compared, so it counts as unedited.
        return self.listed.get(path) != "" and not self.is_as_installed(path, self.original(path))

    def original(self, path: str) -> Node | None:
        """The file before any patch. If uv installed it as a link into its cache, follows that."""
        node = self._originals[path] if path in self._originals else self.on_disk(path)
        if node and ospath.isabs(node.link_target or "") and self.listed.get(path):
            return Node.at(node.link_target or "", follow=True)
        return node

    def fresh(self) -> Tree:
        """Returns a new tree of the same files, with no planned changes."""
        return Tree(self.disk, self.listed, self._originals)

    def copy(self) -> Tree:
        other = self.fresh()
        other.overlay = dict(self.overlay)
        for path in self.overlay:
            other._index(path)
        return other

    def expand(self, pattern: str) -> str:
        return pattern.replace(DIST_INFO, self.disk.dist_info)

    def glob(self, pattern: str) -> list[str]:
        """The distribution's files that match. A plain name may also be an unlisted file."""
        pattern = self.expand(pattern)
        if not is_glob(pattern) or self.owns(pattern):
            self.require_real_folders(pattern)
            node = self.get(pattern)
            if node is None or node.is_folder:
                return []
            return [pattern]
        matches = matcher(pattern)
        return sorted(path for path in self.owned() if matches(path) and self.get(path))

    def select(self, pattern: str) -> list[str]:
        paths = self.glob(pattern)
        if not paths:
            wanted = self.expand(pattern)
            alike = (
                p for p in self.owned() if p.endswith(f"/{wanted}") or wanted.endswith(f"/{p}")
            )
            message = f"{self.disk.name} has no file {wanted}"
            if nearest := min(alike, key=len, default=""):
                message += f"; did you mean {nearest}?"
            raise Conflict(message)
        return paths

    def children(self, folder: str) -> list[str]:
        names = set(self._planned_children.get(folder, ()))
        if self._is_folder_on_disk(folder):
            names.update(os.listdir(self.disk.locate(folder)))
        paths = (f"{folder}/{name}" for name in sorted(names) if name != BYTECODE_FOLDER)
        return [path for path in paths if self.get(path)]

    def below(self, folder: str) -> list[str]:
        """Everything under `folder`, each folder before what it holds."""
        found = self.children(folder)
        for path in found:
            node = self.get(path)
            if node and node.is_folder:
                found.extend(self.children(path))
        return found

    def write(self, path: str, data: bytes, execute: Execute = Execute.KEEP) -> None:
        self.place(path, Node.file(data), execute)

    def place(self, path: str, content: Node, execute: Execute = Execute.KEEP) -> None:
        """Puts a file or a link at `path`.

        A file keeps the mode of the one that it replaces. A new one is as readable as its folder.
        """
        existing = self.get(path)
        if existing and existing.is_folder and self.children(path):
            raise Conflict(f"{path} is a folder, and the path of a file is needed")
        replaced = self.resolve(path)
        if content.is_file:
            mode = replaced.mode if replaced else self._folder_mode(path) & 0o664
            if execute is not Execute.KEEP:
                mode = with_execute_bits(mode, execute is Execute.SET)
            content = content.with_mode(mode)
            if same(content, replaced):
                return
        self.make_folder(os.path.dirname(path))
        self.put(path, content)

    def make_folder(self, path: str) -> None:
        if not below_root(path):
            return
        node = self.get(path)
        if node is None:
            self.make_folder(os.path.dirname(path))
            self.put(path, Node.folder(self._folder_mode(path) & 0o2775))
        elif node.is_file:
            raise Conflict(f"{path} is a file")
        elif not node.is_folder:
            raise Conflict(f"{path} is a link, and nothing is written through a link")

    def remove(self, *paths: str) -> None:
        """Removes the files and any folder left empty, which Python could otherwise import."""
        for path in paths:
            self.put(path, None)
        for folder in sorted({above for path in paths for above in parents(path)}, reverse=True):
            if not self.children(folder):
                self.put(folder, None)

    def put(self, path: str, node: Node | None) -> None:
        before = self.get(path)
        if same(before, node):
            return
        # A file under the prefix that is in `originals` belongs to this distribution even if RECORD
        # lacks it, as happens after conda-pack, or before `new` adopts an added file.
        is_ours = is_in_prefix(path) and path in self._originals
        if not is_ours and (refusal := self.disk.refusal_to_touch(path)):
            raise Conflict(refusal)
        if self._has_planned_twin(path) or self._is_alias(path):
            raise Conflict(
                f"this file system cannot tell {path} from another name in its folder, "
                "such as one that differs only in case"
            )
        self._log.append((path, before))
        self.overlay[path] = node
        self._index(path)

    def _has_planned_twin(self, path: str) -> bool:
        if not self._folds_names:
            return False
        twin = self._spellings.get(folded(path), path)
        return twin != path and twin in self.overlay

    def mark(self) -> int:
        """Returns the current position in the change log, to pass to `edits_since` or `undo`."""
        return len(self._log)

    def edits_since(self, mark: int) -> Edits:
        before: dict[str, Node | None] = {}
        for path, node in self._log[mark:]:
            before.setdefault(path, node)
        return {
            path: (node, self.get(path))
            for path, node in before.items()
            if not same(node, self.get(path))
        }

    def undo(self, mark: int) -> None:
        for path, node in reversed(self._log[mark:]):
            self.overlay[path] = node
            if node is self._on_disk.get(path, False):
                del self.overlay[path]
        del self._log[mark:]

    @contextmanager
    def temporarily(self, files: Mapping[str, Node | None] = {}) -> Iterator[int]:
        """Puts `files` in place. Those and any other changes are undone when the block ends."""
        mark = self.mark()
        try:
            for path, node in files.items():
                self.put(path, node)
            yield mark
        finally:
            self.undo(mark)

    def _index(self, path: str) -> None:
        folder, _, name = path.rpartition("/")
        self._planned_children.setdefault(folder, set()).add(name)
        if self._folds_names:
            self._spellings[folded(path)] = path

    def _folder_mode(self, path: str) -> int:
        for folder in parents(path):
            node = self.get(folder)
            if node and node.is_folder:
                return node.mode
        return mode_of(os.stat(self.disk.locate(ospath.root_of(path) if is_outside(path) else "")))

    def require_real_folders(self, path: str) -> None:
        for folder in parents(path):
            node = self.get(folder)
            if node and node.link_target is not None:
                raise Conflict(f"{folder} is a link, and nothing is written through a link")
