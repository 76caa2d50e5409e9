"""Merges a change into a release's file, and saves files with conflicts for the user to resolve."""

from __future__ import annotations

import os
import re
from codecs import BOM_UTF8
from itertools import dropwhile
from typing import NamedTuple

from patchctl.authoring.rebase.git import merge_file
from patchctl.authoring.rebase.merge_folder import MergeFolder
from patchctl.diffs.hunks import split_lines
from patchctl.diffs.matching import LineMatcher
from patchctl.diffs.render import render
from patchctl.engine.options import Options
from patchctl.errors import Conflict, StateError
from patchctl.files.node import data_of, fingerprint_of
from patchctl.files.tree import Edits, Execute, Tree
from patchctl.model import Alert, Note
from patchctl.projects.settings import DEFAULT_REGISTRY
from patchctl.pysource.scopes import moved
from patchctl.system import ospath

_OURS, _BASE = "the patch", "before the patch"
_CONFLICT = re.compile(
    rb"(?ms)^<{7} the patch\r?\n(.*?)^\|{7} before the patch\r?\n(.*?)^={7}\r?\n(.*?)^>{7} .*?\n"
)
LINES_TO_SHOW = 200


class _Sides(NamedTuple):
    """The texts of a three-way merge, in the order in which git takes them."""

    ours: bytes
    base: bytes
    theirs: bytes

    @property
    def is_binary(self) -> bool:
        return any(b"\0" in side for side in self)

    def with_their_line_ends(self) -> _Sides:
        """A wheel that was built on Windows may have other line ends than the repository."""
        ours, base, theirs = self
        is_crlf = 0 < theirs.count(b"\n") == theirs.count(b"\r\n")
        if is_crlf and b"\r" not in base + ours:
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
        self._results: dict[str, bytes] = {}
        self._unresolved: list[str] = []
        self._marker = re.compile(
            rb"(?m)^(<{7} the patch|\|{7} before the patch|>{7} %s)"
            % re.escape(self.release.encode())
        )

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
                if base and base.executable != ours.executable and (merged := tree.resolve(path)):
                    tree.place(path, merged, Execute(ours.executable))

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
        data = theirs
        if sides.ours != theirs:
            data = merge_file(sides, (_OURS, _BASE, self.release))
        how = f"with {source} as the base"
        if by_line and (joined := _CONFLICT.sub(_line_by_line, data)) != data:
            data, how = joined, f"{how}, joining changes to neighbouring lines"
        remark = "" if standing else f"{self.release} lacks it; empty it to leave it out"
        if not self._marker.search(data) and (
            why := moved(path, (sides.base, sides.ours), (theirs, data))
        ):
            data, remark = self._all_marked(theirs, data), why
        if self._marker.search(data):
            data = self._resolved(ospath.join(subfolder, path), data, theirs, remark)
            how = "as you resolved it"

        mark = tree.mark()
        if data or (standing and ours is not None):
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
        """Returns the three sides between conflict markers, in git's diff3 style."""
        texts = map(_as_whole_lines, (ours, base, theirs))
        layout = b"<<<<<<< the patch\n%s||||||| before the patch\n%s=======\n%s>>>>>>> %s\n"
        return layout % (*texts, self.release.encode())

    def _all_marked(self, theirs: bytes, result: bytes) -> bytes:
        """Returns the release's file, with each change that `result` makes marked as a conflict."""
        old, new = split_lines(theirs), split_lines(result)
        pieces = []
        for tag, old_start, old_end, new_start, new_end in LineMatcher(old, new).get_opcodes():
            lines = old[old_start:old_end]
            if tag == "equal":
                pieces += lines
            else:
                pieces.append(self.marked(new[new_start:new_end], lines, lines))
        return b"".join(pieces)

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
                data = merge_file(sides, (_OURS, _BASE, self.release))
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


def _line_by_line(conflict: re.Match[bytes]) -> bytes:
    """Resolves a conflict line by line, unless the sides differ in length or clash on a line."""
    ours, base, theirs = map(split_lines, conflict.groups())
    if not len(base) == len(ours) == len(theirs):
        return conflict[0]
    rows = list(zip(base, ours, theirs, strict=True))
    if any(len(set(row)) == len(row) for row in rows):
        return conflict[0]
    return b"".join(their if our == old else our for old, our, their in rows)
