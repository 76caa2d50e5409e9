"""Merges a change into a release's file, and saves files with conflicts for the user to resolve."""

from __future__ import annotations

import os
import re
from codecs import BOM_UTF8
from copy import copy
from itertools import dropwhile
from typing import NamedTuple

from patchctl.authoring.rebase.merge_folder import MergeFolder
from patchctl.authoring.rebase.narrowing import narrowed
from patchctl.authoring.rebase.three_way import Clash, Piece, clashes, merged
from patchctl.diffs.hunks import split_lines
from patchctl.diffs.render import render
from patchctl.engine.options import Options
from patchctl.errors import Conflict, StateError
from patchctl.files.node import data_of, fingerprint_of
from patchctl.files.tree import Edits, Execute, Tree
from patchctl.model import Alert, Note
from patchctl.projects.settings import DEFAULT_REGISTRY
from patchctl.pysource.scopes import moved
from patchctl.system import ospath

LINES_TO_SHOW = 200


class _Sides(NamedTuple):
    """The texts of a three-way merge, with the base in the middle."""

    ours: bytes
    base: bytes
    theirs: bytes

    @property
    def is_binary(self) -> bool:
        return any(b"\0" in side for side in self)

    def with_their_line_ends(self) -> _Sides:
        """A wheel that was built on Windows may have other line ends than the repository."""
        ours, base, theirs = self
        if _is_crlf(theirs) and b"\r" not in base + ours:
            return _Sides(ours.replace(b"\n", b"\r\n"), base.replace(b"\n", b"\r\n"), theirs)
        return self


class Merger:
    """Offers files with conflicts in `folder`, and reads them back once the user resolves them."""

    def __init__(self, options: Options, id: str, package: str, version: str, command: str) -> None:
        """`command` is what the user is told to run after resolving the conflicts."""
        registry = ospath.abspath([DEFAULT_REGISTRY, *options.registry_folders][-1])
        path = ospath.relpath(ospath.join(registry, os.pardir, f"{id}-{version}.merge"))
        self.folder = MergeFolder(path, command)
        self.id, self.package = id, package
        self.release = f"{package} {version}"
        self.notes: list[Note] = []
        """Messages for the user about the files that needed a merge."""
        self.has_users_work = False
        """Whether any of the result comes from a file that the user saved."""
        self.disputed: dict[str, list[range]] = {}
        """For each file with conflicts left, the lines of the base that they are about."""
        self._results: dict[str, bytes] = {}
        self._unresolved: list[str] = []
        self._marker = re.compile(
            rb"(?m)^(<{7} the patch|\|{7} before the patch|>{7} %s)"
            % re.escape(self.release.encode())
        )

    def on_trial(self, folder: str) -> Merger:
        """Returns a merger that offers its files in `folder`, and so leaves the user's alone."""
        trial = copy(self)
        trial.folder = MergeFolder(folder, self.folder.command)
        trial.notes, trial.disputed, trial._unresolved = [], {}, []
        return trial

    def rebase(self, edits: Edits, tree: Tree, subfolder: str, origin: str) -> None:
        """Merges into `tree` the edits that a step made to the release `origin`."""
        for name, (base, ours) in edits.items():
            path = tree.expand(name)
            if any(node.is_folder for node in filter(None, (base, ours))):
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
                tree.place(path, ours, Execute(ours.executable))
            else:
                self.merge(tree, path, data_of(base), ours.read(), source, subfolder, by_line=True)
                if base and base.executable != ours.executable and (node := tree.resolve(path)):
                    tree.place(path, node, Execute(ours.executable))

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
        theirs = data_of(standing)
        sides = _Sides(ours or b"", base, theirs)
        if sides.is_binary and sides.ours != theirs:
            raise Conflict(f"{path} is binary, and both the patch and {self.release} change it")
        sides = sides.with_their_line_ends()
        pieces = merged(*sides)
        how = f"with {source} as the base"
        if by_line and (joined := list(map(_line_by_line, pieces))) != pieces:
            pieces, how = joined, f"{how}, joining changes to neighbouring lines"
        # A file is deleted as a whole, so the conflict over that is all of it.
        if ours is not None:
            pieces = _smallest(pieces)
        data = self._written(pieces, theirs)
        if ours and not standing and clashes(pieces):
            # The user may want all of the file, so it is there around the patch's changes.
            data = self._all_marked(sides.base, sides.ours)
        remark = "" if standing else f"{self.release} lacks it; empty it to leave it out"
        if not self._marker.search(data) and (
            why := moved(path, (sides.base, sides.ours), (theirs, data))
        ):
            data, remark = self._all_marked(theirs, data), why
        if self._marker.search(data):
            data = self._resolved(ospath.join(subfolder, path), data, theirs, remark)
            how = "as you resolved it"
            if self._marker.search(data):
                self.disputed[path] = _disputed(pieces, sides)
        self._put(tree, path, data, how, is_deletion=ours is None)

    def _put(self, tree: Tree, path: str, data: bytes, how: str, *, is_deletion: bool) -> None:
        mark, standing = tree.mark(), tree.resolve(path)
        if data or (standing and not is_deletion):
            tree.write(path, data)
        elif standing:
            tree.remove(path)
        self._show(tree, mark, path, how)

    def _show(self, tree: Tree, mark: int, path: str, how: str) -> None:
        shown = render(tree.edits_since(mark)).decode(errors="replace").splitlines()
        remark = "" if shown else "; it does not change"
        shown = list(dropwhile(lambda line: not line.startswith("@@"), shown))
        if shown[LINES_TO_SHOW:]:
            shown[LINES_TO_SHOW:] = ["... the stored diff has the rest"]
        self.notes.append(Alert(f"merged {path}, {how}{remark}"))
        self.notes += ["\n".join(f"  | {line}" for line in shown)] if shown else []

    def marked(self, ours: list[bytes], base: list[bytes], theirs: list[bytes]) -> bytes:
        """Returns `theirs`, with each change from `base` to `ours` marked as a conflict."""
        return self._written(narrowed(Clash(ours, base, theirs)), b"".join(theirs))

    def _written(self, pieces: list[Piece], model: bytes) -> bytes:
        """Returns the text with its conflicts in git's diff3 style, and `model`'s line ends."""
        layout = b"<<<<<<< the patch\n%s||||||| before the patch\n%s=======\n%s>>>>>>> %s\n"
        if _is_crlf(model):
            layout = layout.replace(b"\n", b"\r\n")
        text = bytearray()
        for piece in pieces:
            if isinstance(piece, bytes):
                text += piece
                continue
            # A conflict marker must be at the start of a line.
            if text and not text.endswith(b"\n"):
                text += b"\n"
            text += layout % (*map(_as_whole_lines, piece[:3]), self.release.encode())
        return bytes(text)

    def _all_marked(self, before: bytes, after: bytes) -> bytes:
        """Returns `before`, with each change that `after` makes marked as a conflict."""
        old = split_lines(before)
        return self.marked(split_lines(after), old, old)

    def _resolved(self, name: str, marked: bytes, theirs: bytes, remark: str) -> bytes:
        """Returns the user's copy of a file with conflicts, first creating it from `marked`."""
        self.folder.offer(name, marked)
        data = _styled_like(theirs or marked, self.folder.take(name, marked).read())
        if self._marker.search(data):
            place = self.folder.locate(name)
            if remark:
                place += f" ({remark})"
            self._unresolved.append(place)
        self.has_users_work = True
        return data

    def require_resolved(self) -> None:
        if self._unresolved:
            raise StateError(
                "\n".join(
                    [f"{self.id} does not merge cleanly with {self.release}", *self._unresolved]
                ),
                f"The registry is as it was. To give up, delete {self.folder.path}.\n"
                f"Edit between <<<<<<< and >>>>>>> in each file, then run: {self.folder.command}",
            )

    def take_saved(self, tree: Tree, start: int) -> None:
        """Puts the folder's other files into `tree`, whose edits since `start` are the patch's."""
        edits = tree.edits_since(start)
        for name, path in self.folder.untaken().items():
            standing = tree.resolve(path)
            current = data_of(standing)
            if not tree.owns(path) and not _is_in_package(tree, path):
                raise self.folder.refusal(name, f"has no place in {self.release}")
            saved = self.folder.take(name, current)
            data = _styled_like(current, saved.read())
            if path in edits and not self.folder.was_offered(name):
                # The user may have started from the release's file, which lacks the patch's change.
                sides = _Sides(current, data_of(edits[path][0]), data)
                data = self._written(merged(*sides), current)
            if self._marker.search(data):
                raise self.folder.refusal(name, "has conflict markers, or clashes with the patch")
            mark = tree.mark()
            try:
                tree.write(path, data, Execute.KEEP if standing else Execute(saved.executable))
            except Conflict as conflict:
                raise self.folder.refusal(name, f"cannot go into the patch: {conflict}") from None
            self.has_users_work = True
            self._show(tree, mark, path, "as you saved it")
        made = tree.edits_since(start).items()
        self._results = {
            path: now.read() for path, (_, now) in made if now and path.endswith(".py")
        }

    def offer_results(self) -> str:
        """Lets the user mend the merged files. Returns the hint that says how, or ""."""
        for path, data in self._results.items():
            if path not in self.folder.taken_paths():
                self.folder.offer(path, data)
        if not self._results:
            return ""
        folder = self.folder
        return f"To mend it by hand, edit the files in {folder.path}, then run: {folder.command}"


def _smallest(pieces: list[Piece]) -> list[Piece]:
    smallest: list[Piece] = []
    for piece in pieces:
        smallest += narrowed(piece) if isinstance(piece, Clash) else [piece]
    return smallest


def _disputed(pieces: list[Piece], sides: _Sides) -> list[range]:
    """Returns the base's lines in each clash, and a neighbour on each side.

    A clean merge that was refused has no clash, so all that the patch changes is in dispute.
    """
    ours, base, _ = map(split_lines, sides)
    found = clashes(pieces) or clashes(narrowed(Clash(ours, base, base)))
    return [range(max(each.start - 1, 0), each.start + len(each.base) + 1) for each in found]


def _is_crlf(data: bytes) -> bool:
    return 0 < data.count(b"\n") == data.count(b"\r\n")


def _as_whole_lines(lines: list[bytes]) -> bytes:
    if not lines:
        return b""
    return b"".join(lines).removesuffix(b"\n") + b"\n"


def _is_in_package(tree: Tree, path: str) -> bool:
    top, slash, _ = path.partition("/")
    return bool(slash) and any(each.startswith(f"{top}/") for each in tree.owned())


def _styled_like(model: bytes, saved: bytes) -> bytes:
    """Takes out the BOM or the CRLF that an editor gave the saved file, if `model` has none."""
    if not model or b"\0" in saved:
        return saved
    if not model.startswith(BOM_UTF8):
        saved = saved.removeprefix(BOM_UTF8)
    if b"\r\n" not in model:
        saved = saved.replace(b"\r\n", b"\n")
    return saved


def _line_by_line(piece: Piece) -> Piece:
    """Resolves a conflict line by line, unless the sides differ in length or clash on a line."""
    if isinstance(piece, bytes):
        return piece
    ours, base, theirs, _ = piece
    if not len(base) == len(ours) == len(theirs):
        return piece
    rows = list(zip(base, ours, theirs, strict=True))
    if any(len(set(row)) == len(row) for row in rows):
        return piece
    return b"".join(their if our == old else our for old, our, their in rows)
