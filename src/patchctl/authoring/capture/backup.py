"""Keeps a copy of an environment's files while a script runs, and can put them all back.

Each file is copied once. If an installed file is a link into an installer's cache, the link is kept
as the backup and the copy is installed instead, so the script cannot change the cache. An installed
file is only ever replaced by a rename.
"""

from __future__ import annotations

import errno
import json
import os
import shutil
import stat
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

from patchctl.authoring.capture.listings import is_shared
from patchctl.authoring.capture.threads import MOST_THREADS, filter_in_threads
from patchctl.files.fingerprint import read_chunks
from patchctl.files.node import Node, same
from patchctl.model import Progress
from patchctl.storage.transaction.disk import remove_file
from patchctl.system import ospath, writing
from patchctl.system.copying import copy_file
from patchctl.system.filesystem import HAS_CHANGE_TIME, mode_of, set_owner
from patchctl.system.paths import is_bytecode

DRAFT = ".patchctl-draft-"
INDEX = "index.json"


class Status(NamedTuple):
    """The parts of `lstat` that show whether a path has changed. Any write changes them."""

    mode: int
    user: int
    group: int
    inode: int = 0
    size: int = 0
    modified: int = 0
    changed: int = 0
    link: str = ""

    @classmethod
    def of(cls, path: str) -> Status | None:
        try:
            now = os.lstat(path)
        except (FileNotFoundError, NotADirectoryError):
            return None
        owner = (now.st_uid, now.st_gid)
        if ospath.is_link_status(now):
            return cls(stat.S_IFLNK | mode_of(now), *owner, link=ospath.readlink(path))
        access = (stat.S_IFMT(now.st_mode) | mode_of(now), *owner)
        if stat.S_ISREG(now.st_mode):
            return cls(*access, now.st_ino, now.st_size, now.st_mtime_ns, now.st_ctime_ns)
        return cls(*access)

    @property
    def is_folder(self) -> bool:
        return stat.S_ISDIR(self.mode)

    @property
    def is_file(self) -> bool:
        return stat.S_ISREG(self.mode)


class Backup:
    def __init__(self, folder: str, skipped: Collection[str]) -> None:
        """The copies go in `folder`. Nothing at or below `skipped` is watched."""
        self.folder = folder
        self.skipped = skipped
        self._roots: list[str] = []
        self.before: dict[str, Status] = {}
        self._numbers: dict[str, int] = {}
        self._shared: dict[str, str] = {}
        """Maps each file that was a link into a cache to its target, or to "" for a hard link."""
        self._last_tick = 0

    def take(self, paths: Iterable[str], installed: Collection[str], progress: Progress) -> None:
        """Backs up `paths` and all below them.

        `installed` has the installers' files. One that is a link to a cache is backed up as a file.
        """
        seen = set(self.skipped)
        for root in sorted(paths):
            # Keep only the topmost paths as roots. The script may turn a folder into a link, and a
            # later walk from a root below that folder would follow the link.
            if root not in seen:
                self._roots.append(root)
                self.before.update(_walk([root], seen))
        for path, status in list(self.before.items()):
            if os.path.basename(path).startswith(DRAFT):
                writing.unlink(path)
                del self.before[path]
            elif status.is_file or (status.link and path in installed and is_shared(path)):
                self._numbers[path] = len(self._numbers)
        self._for_each_file(self._keep, "Backing up the environment", progress)
        self._last_tick = max((each.changed for each in self.before.values()), default=0)
        index = [(path, number, self.before[path]) for path, number in self._numbers.items()]
        with open(ospath.join(self.folder, INDEX), "x", encoding="utf-8") as file:
            file.write(json.dumps(index))

    def _keep(self, path: str) -> None:
        link, kept = self.before[path].link, self._kept(path)
        if not link and os.lstat(path).st_nlink == 1:
            copy_file(path, kept)
            return
        try:
            os.link(ospath.realpath(path) if link else path, kept)
        except OSError:
            copy_file(path, kept)
        self._replace(path, lambda draft: copy_file(path, draft))
        self.before[path] = Status.of(path) or self.before[path]
        self._shared[path] = link

    def node(self, path: str) -> Node | None:
        """What stood at `path` before the script."""
        status = self.before.get(path)
        if status is None:
            return None
        if status.is_file:
            kept = self._kept(path)
            return Node(lambda: read_chunks(kept), status.size, stat.S_IMODE(status.mode))
        if status.is_folder:
            return Node.folder(stat.S_IMODE(status.mode))
        if status.link:
            return Node.link(status.link)
        return None

    def touched(self) -> dict[str, Status | None]:
        """The paths that were written, made or removed, as they are now. Folders come first."""
        now = dict(_walk(self._roots, set(self.skipped)))
        paths = {*now, *self.before}
        touched = [path for path in paths if not self._is_untouched(path, now.get(path))]
        return {path: now.get(path) for path in sorted(touched)}

    def _is_untouched(self, path: str, now: Status | None) -> bool:
        if now != self.before.get(path):
            return False
        # A write within one tick of the file system's clock leaves the timestamps unchanged, so
        # compare the contents of recently changed files.
        is_recent = now and now.is_file and (now.changed >= self._last_tick or not HAS_CHANGE_TIME)
        return not is_recent or same(self.node(path), Node.at(path))

    def put_back(self) -> None:
        touched = self.touched()
        for path, now in touched.items():
            if now and now.is_folder:
                os.chmod(path, now.mode | stat.S_IRWXU)
        for path, now in reversed(touched.items()):
            if now:
                self._make_way(path, now)
        for path in filter(self.before.__contains__, touched):
            self._make_again(path)
        for path in reversed(touched):
            if (old := self.before.get(path)) and old.is_folder:
                set_owner(path, (old.user, old.group))
                os.chmod(path, stat.S_IMODE(old.mode))

    def _make_way(self, path: str, now: Status) -> None:
        """Removes what is new at `path`, or what the old file or folder could not replace."""
        old = self.before.get(path)
        if old and old.is_folder == now.is_folder:
            return
        if now.is_folder:
            shutil.rmtree(path)
        else:
            writing.unlink(path)

    def _make_again(self, path: str) -> None:
        old = self.before[path]
        os.makedirs(os.path.dirname(path), exist_ok=True)
        if old.is_folder:
            os.makedirs(path, exist_ok=True)
        elif old.is_file:
            self._restore(path)
        elif old.link:
            self.link(path, old.link)

    def _restore(self, path: str) -> None:
        link, kept = self._shared.pop(path, ""), self._kept(path)
        if link and os.path.isfile(link):
            self.link(path, link)
            return
        try:
            writing.replace(kept, path)
        except OSError as error:
            if error.errno != errno.EXDEV:
                raise
            self._replace(path, lambda draft: copy_file(kept, draft))

    def discard(self, progress: Progress) -> None:
        """Deletes the backup. Untouched files are linked to the cache again, to save space."""
        remove_file(ospath.join(self.folder, INDEX))

        def release(path: str) -> None:
            if path in self._shared and self._is_untouched(path, Status.of(path)):
                self._restore(path)
            remove_file(self._kept(path))

        self._for_each_file(release, "Removing the backup", progress)

    def _for_each_file(self, work: Callable[[str], None], what: str, progress: Progress) -> None:
        # This work waits for the disk, so it gains from more threads than there are cores.
        filter_in_threads(work, list(self._numbers), what, progress, MOST_THREADS)

    def link(self, path: str, target: str) -> None:
        self._replace(path, lambda draft: writing.symlink(target, draft))

    def write(self, path: str, data: bytes) -> None:
        def make(draft: str) -> None:
            with open(draft, "xb") as file:
                file.write(data)
            shutil.copymode(path, draft)

        self._replace(path, make)

    def _replace(self, path: str, make: Callable[[str], None]) -> None:
        draft = ospath.join(os.path.dirname(path), f"{DRAFT}{self._numbers.get(path, '')}")
        try:
            make(draft)
            writing.replace(draft, path)
        except BaseException:
            remove_file(draft)
            raise

    def _kept(self, path: str) -> str:
        """The path of a file's backup, named by number so a script's `find -name` skips it."""
        return f"{self.folder}/{self._numbers[path]}"


def _walk(roots: Iterable[str], seen: set[str]) -> Iterator[tuple[str, Status]]:
    pending = list(roots)
    while pending:
        path = pending.pop()
        if path not in seen and (status := Status.of(path)):
            seen.add(path)
            yield path, status
            if status.is_folder:
                with suppress(PermissionError):
                    pending += (f"{path}/{name}" for name in os.listdir(path))


def clear_leftovers(folder: str) -> str:
    """Empties the backup of a run that was killed.

    The copies of the files that have changed since are moved to a new folder, which is returned.
    """
    index = []
    with suppress(FileNotFoundError, ValueError), open(ospath.join(folder, INDEX), "rb") as file:
        index = json.load(file)
    rescued = f"{folder}-rescued-{os.urandom(4).hex()}"
    for path, number, status in index:
        kept = f"{folder}/{number}"
        if Status.of(path) != tuple(status) and os.path.exists(kept) and not is_bytecode(path):
            copy = ospath.join(rescued, ospath.as_relative(path))
            os.makedirs(rescued, 0o700, exist_ok=True)
            os.makedirs(os.path.dirname(copy), exist_ok=True)
            # The backup may be a link to an installer's cache, which an edit must not reach.
            copy_file(kept, copy)
    for name in os.listdir(folder):
        writing.unlink(ospath.join(folder, name))
    if os.path.isdir(rescued):
        return rescued
    return ""
