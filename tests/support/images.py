"""Folders held in memory, hard links and mtimes included, and what a power cut leaves of them.

The model of a power cut. Until it is synced, each of these may be lost, whatever else is kept:

- a file's contents (it is then empty, or cut short), a mode, an mtime: until that file or
  folder is synced;
- a new, removed or renamed name: until its folder is synced (for a rename, either folder).

Two things are relied on: a rename happens whole or not at all, and the changes to one name, or
to one file's contents, reach the disk in order.
"""

import os
import shutil
import stat
from typing import NamedTuple


class Inode(NamedTuple):
    kind: str
    data: bytes | str | None
    mode: int
    mtime: int

    @classmethod
    def at(cls, path):
        if not os.path.lexists(path):
            return None
        status = os.lstat(path)
        mode = stat.S_IMODE(status.st_mode)
        if stat.S_ISLNK(status.st_mode):
            return cls("link", os.readlink(path), 0, 0)
        if stat.S_ISDIR(status.st_mode):
            return cls("folder", None, mode, 0)
        with open(path, "rb") as file:
            return cls("file", file.read(), mode, status.st_mtime_ns)


class Image:
    def __init__(self, roots, inodes, entries):
        self.roots = roots
        self.inodes = inodes
        self.entries = entries
        """By folder and name, the inode. A root's number is its path."""

    @classmethod
    def of(cls, roots):
        image = cls([str(root) for root in roots], {}, {})

        def read(path, folder):
            for entry in os.scandir(path):
                number = entry.stat(follow_symlinks=False).st_ino
                image.entries[folder, entry.name] = number
                image.inodes[number] = Inode.at(entry.path)
                if entry.is_dir(follow_symlinks=False):
                    read(entry.path, number)

        for root in image.roots:
            read(root, root)
        return image

    def copy(self):
        return Image(self.roots, dict(self.inodes), dict(self.entries))

    def walk(self):
        """Each path that can be reached, with its inode's number; folders before their files."""
        children = {}
        for (folder, name), number in self.entries.items():
            if number is not None:
                children.setdefault(folder, []).append((name, number))
        found = [(root, root) for root in self.roots]
        for path, folder in found:
            found += [(f"{path}/{name}", number) for name, number in children.get(folder, ())]
        return found[len(self.roots) :]

    def contents(self):
        return {path: self.inodes[number] for path, number in self.walk()}

    def restore(self):
        for entry in [entry for root in self.roots for entry in os.scandir(root)]:
            (shutil.rmtree if entry.is_dir(follow_symlinks=False) else os.unlink)(entry.path)
        made = {}
        for path, number in self.walk():
            kind, data, mode, mtime = self.inodes[number]
            if made.setdefault(number, path) != path:
                os.link(made[number], path, follow_symlinks=False)
            elif kind == "link":
                os.symlink(data, path)
            elif kind == "folder":
                os.mkdir(path)
                os.chmod(path, mode)
            else:
                with open(path, "wb") as file:
                    file.write(data)
                os.chmod(path, mode)
                os.utime(path, ns=(mtime, mtime))

    def place(self, path):
        """The folder's number and the name, or None for a path outside the roots."""
        parent, name = os.path.split(path)
        if parent in self.roots:
            return parent, name
        above = self.place(parent) if name else None
        return above and (self.entries[above], name)


class Effect(NamedTuple):
    """What is kept or lost as one."""

    names: dict
    fields: dict
    """By inode and field, the value."""
    synced_by: set

    @property
    def keys(self):
        return {*self.names, *self.fields}

    def make(self, image):
        image.entries.update(self.names)
        for (number, field), value in self.fields.items():
            image.inodes[number] = image.inodes[number]._replace(**{field: value})


class PowerCuts:
    """Follows recorded operations from `start`, leaving out the syncs of the line `without`."""

    def __init__(self, start, operations, without=None):
        self.cached, self._durable = start.copy(), start.copy()
        self._pending = []
        self.moments = []
        """What is durable and what is not, before each run of syncs and at the end. A cut at any
        other time is one of these, with the later effects lost."""
        is_dirty = False
        for operation in operations:
            path = operation.path
            place = self.cached.place(path)
            if operation.name == "fsync" and operation.source != without:
                if is_dirty:
                    self.moments.append((self._durable.copy(), list(self._pending)))
                is_dirty = False
                self._sync(self.cached.entries[place] if place else path)
            elif place:
                for effect in list(self._effects(operation, place)):
                    effect.make(self.cached)
                    self._pending.append(effect)
                    is_dirty = True
        self.moments.append((self._durable, self._pending))

    def _effects(self, operation, place):
        name, after, entries = operation.name, operation.after, self.cached.entries
        if name in ("create", "mkdir", "symlink") and entries.get(place) is None:
            number = f"new {len(self.cached.inodes)}"
            # An inode that no name leads to is no part of an image.
            self.cached.inodes[number] = self._durable.inodes[number] = after
            yield Effect({place: number}, {}, {place[0]})
        elif name in ("link", "rename"):
            source = self.cached.place(operation.source)
            if entries[source] != entries.get(place):
                gone = {source: None} if name == "rename" else {}
                yield Effect(
                    {place: entries[source], **gone}, {}, {folder for folder, _ in (place, *gone)}
                )
        elif name in ("unlink", "rmdir"):
            yield Effect({place: None}, {}, {place[0]})
        elif after:
            number = entries[place]
            before = self.cached.inodes[number]
            if before.data != after.data:
                for data in (after.data[: len(after.data) // 2], after.data):
                    yield Effect({}, {(number, "data"): data}, {number})
            if before.mode != after.mode:
                yield Effect({}, {(number, "mode"): after.mode}, {number})
            if name == "utime":
                yield Effect({}, {(number, "mtime"): after.mtime}, {number})

    def _sync(self, number):
        pending = self._pending
        kept = _with_earlier(pending, {i for i, e in enumerate(pending) if number in e.synced_by})
        for index in sorted(kept):
            pending[index].make(self._durable)
        self._pending = [effect for index, effect in enumerate(pending) if index not in kept]

    def choices(self, random, mixtures):
        """By moment, the effects kept: none, all, each alone, all but each, and random sets."""
        for moment, (_, pending) in enumerate(self.moments):
            everything = set(range(len(pending)))
            sets = [set(), everything]
            for index in everything:
                sets += [_with_earlier(pending, {index}), everything - _with_later(pending, index)]
            for _ in range(mixtures):
                share = random.random()
                sets.append(
                    _with_earlier(pending, {i for i in everything if random.random() < share})
                )
            for kept in dict.fromkeys(map(frozenset, sets)):
                yield moment, kept

    def image(self, moment, kept):
        durable, pending = self.moments[moment]
        image = durable.copy()
        for index in sorted(kept):
            pending[index].make(image)
        return image


def _with_earlier(effects, chosen):
    return _closure(effects, chosen, range(len(effects) - 1, -1, -1))


def _with_later(effects, index):
    return _closure(effects, {index}, range(index, len(effects)))


def _closure(effects, chosen, order):
    found, keys = set(), set()
    for index in order:
        if index in chosen or not keys.isdisjoint(effects[index].keys):
            found.add(index)
            keys |= effects[index].keys
    return found
