"""A scratch install whose folders are unpacked only once something looks into them."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import cached_property
from itertools import chain

from patchctl import limits
from patchctl.authoring.surveys.releases import scratch_site
from patchctl.errors import Conflict
from patchctl.model import Progress
from patchctl.sources.wheels import Wheel, make_folders, scratch_path, write_file, write_record
from patchctl.system.paths import parents
from patchctl.target.distribution import Distribution, Site
from patchctl.target.environment import Target
from patchctl.target.scripts import AT_ONCE

# From this size on, a file's time goes to zlib and hashlib, which let other threads run.
_BULKY_BYTES = limits.MIB
_REMOVING_THREADS = 8


class NeedsWholeWheel(Exception):
    """Tells the caller to retry in a `scratch_install`, which hashes and checks every file."""


@contextmanager
def partial_install(
    wheel: Wheel, beside: Target, progress: Progress, dist_info: str = ""
) -> Iterator[Target]:
    """As `scratch_install`, but any use of it may raise `NeedsWholeWheel`."""
    with scratch_site() as site:
        yield _PartialTarget(_Unpacker(wheel, site, dist_info or wheel.dist_info), beside, progress)
        _remove_files(site)


def _remove_files(site: str) -> None:
    """Empties the folders side by side, since a disk can be slow to free each file's blocks."""

    def empty(folder: str, names: list[str]) -> None:
        # `scratch_site` removes whatever is left.
        with suppress(OSError):
            for name in names:
                os.unlink(f"{folder}/{name}")

    with ThreadPoolExecutor(_REMOVING_THREADS) as pool:
        for folder, _, names in os.walk(site):
            pool.submit(empty, folder, names)


class _Unpacker:
    """Unpacks a wheel folder by folder, and checks each file against the wheel's RECORD."""

    def __init__(self, wheel: Wheel, site: str, dist_info: str) -> None:
        self.site = site
        self.is_remote = wheel.is_remote
        try:
            self._files = wheel.renamed(wheel.as_recorded(), dist_info)
        except Conflict:
            raise NeedsWholeWheel from None
        # The files and folders in each folder that is not unpacked yet.
        self._packed: dict[str, set[str]] = {}
        for path in self._files:
            self._packed.setdefault(path.rpartition("/")[0], set()).add(path)
        for folder in {above for each in self._packed for above in (each, *parents(each))} - {""}:
            self._packed.setdefault(folder.rpartition("/")[0], set()).add(folder)
        self._unpack("")
        self._unpack(dist_info)
        write_record(site, dist_info, self._files)

    def unpack_around(self, path: str) -> None:
        """Unpacks the folders above `path`, and `path` itself if it is a folder.

        For `a/b.py` it also unpacks `a/b/`, since Python would import that package first.
        """
        folder, slash, name = path.rpartition("/")
        for each in reversed([f"{folder}{slash}{name.partition('.')[0]}", path, *parents(path)]):
            self._unpack(each)

    def unpack_all(self, progress: Progress) -> None:
        paths = sorted(path for each in self._packed.values() for path in each)
        self._packed.clear()
        for folder in (path for path in paths if path not in self._files):
            self._write(folder)
        sizes = {path: self._files[path].size for path in paths if path in self._files}
        bulky = [path for path in sizes if sizes[path] >= _BULKY_BYTES]
        small = [path for path in sizes if sizes[path] < _BULKY_BYTES]
        bulky.sort(key=sizes.__getitem__, reverse=True)
        pool = ThreadPoolExecutor(AT_ONCE)
        try:
            written = chain(map(self._write, small), pool.map(self._write, bulky))
            for done, _ in enumerate(written, 1):
                if done % 100 == 0 or done == len(sizes):
                    progress("Unpacking the wheel for its checks", done, len(sizes))
        finally:
            pool.shutdown(cancel_futures=True)

    def _unpack(self, folder: str) -> None:
        for path in self._packed.pop(folder, ()):
            self._write(path)

    def _write(self, path: str) -> None:
        full, node = scratch_path(self.site, path), self._files.get(path)
        if node is None:
            make_folders(full)
            return
        try:
            digest = write_file(full, node)
        except Conflict:
            raise NeedsWholeWheel from None
        if digest != node.fingerprint:
            raise NeedsWholeWheel


class _PartialDistribution(Distribution):
    def __init__(self, site: Site, dist_info: str, unpack_around: Callable[[str], None]) -> None:
        super().__init__(site, dist_info)
        self._unpack_around = unpack_around

    def locate(self, path: str) -> str:
        self._unpack_around(path)
        return super().locate(path)


class _PartialTarget(Target):
    def __init__(self, unpacker: _Unpacker, beside: Target, progress: Progress) -> None:
        super().__init__(beside.interpreter, unpacker.site, beside.site)
        self._unpacker = unpacker
        self._progress = progress

    @cached_property
    def sites(self) -> list[Site]:
        site, unpack_around = Site(self.site), self._unpacker.unpack_around
        for found in site.distributions.values():
            found[:] = [_PartialDistribution(site, each.dist_info, unpack_around) for each in found]
        return [site]

    def script_variables(self) -> dict[str, str]:
        """Unpacks the whole wheel first, since a script is about to run and may read any file."""
        # Run code only from a downloaded wheel, which was checked against the index's digest.
        if self._unpacker.is_remote:
            raise NeedsWholeWheel
        self._unpacker.unpack_all(self._progress)
        return super().script_variables()
