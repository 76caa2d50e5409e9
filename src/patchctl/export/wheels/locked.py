"""The original wheels that the project's lock stands for, each held against its hash."""

from __future__ import annotations

import glob
import os
from contextlib import suppress
from functools import cached_property

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import parse_wheel_filename
from packaging.version import Version

from patchctl.errors import StateError, UsageError
from patchctl.export.wheels.labels import patched_wheels
from patchctl.export.wheels.origin import origin_of
from patchctl.export.wheels.original import Original, with_version
from patchctl.export.wheels.platforms import is_usable
from patchctl.files.fingerprint import holds
from patchctl.model import Alert, Note, Progress
from patchctl.sources import cache
from patchctl.sources.evidence import Pin
from patchctl.sources.fetch import side_by_side
from patchctl.sources.index import Index
from patchctl.sources.listing import File
from patchctl.sources.locks import Locked, LockedFile
from patchctl.sources.settings.project import read_text
from patchctl.system import ospath

_LOCK_FILES = ("uv.lock", "poetry.lock", "pdm.lock", "pylock.toml")
_ANY_TARGET = ">=3.9"


class ProjectLock:
    def __init__(self, index: Index, output: str, progress: Progress, notes: list[Note]) -> None:
        self.index = index
        self._output = output
        self._progress = progress
        self._notes = notes

    @cached_property
    def is_complete(self) -> bool:
        """Whether there is a lock that names every package. Requirements without hashes may not."""
        project = self.index.project
        return any(map(project.paths, _LOCK_FILES)) or any(
            "--hash" in read_text(path)
            for folder in project.folders
            for pattern in ("requirements*.txt", "requirements/*.txt")
            for path in filter(os.path.isfile, glob.glob(f"{glob.escape(folder)}/{pattern}"))
        )

    @cached_property
    def pythons(self) -> SpecifierSet:
        for file in self.index.project.files("pyproject.toml"):
            if stated := file.table("project").text("requires-python"):
                try:
                    return SpecifierSet(stated)
                except InvalidSpecifier:
                    raise UsageError(f"{file.path}: requires-python is not a range") from None
        return SpecifierSet(_ANY_TARGET)

    def can_use(self, name: str) -> bool:
        """Whether the file is a wheel that one of the project's Pythons can install."""
        with suppress(ValueError):
            return is_usable(parse_wheel_filename(name)[3], self.pythons)
        return False

    def wheels(self, package: str, entry: Locked) -> list[Original]:
        """Downloads the entry's wheels that the project's Pythons can use."""
        files = [
            each
            for each in self._original_files(package, entry)
            if not each.name or self.can_use(each.name)
        ]
        wheels = []
        if self.index.offline and files:
            wheels = [_cached(each, entry) for each in files]
        elif files or not entry.files:
            wheels = self._downloaded(package, entry, files)
        if not wheels:
            raise StateError(
                f"{entry.path} has no wheel of {package} {entry.release} for Python {self.pythons}",
                "patchctl builds no sdist. Build its wheel, and name the file.",
            )
        return wheels

    def require_same(self, wheel: Original) -> None:
        """Holds a wheel from the index against the patched one that has replaced it in the lock."""
        for entry in self.index.locked(wheel.package):
            if entry.is_patched and entry.release == wheel.version:
                for file in self._original_files(wheel.package, entry):
                    if file.name == wheel.name and file.hash not in ("", f"sha256:{wheel.sha256}"):
                        raise _not_served(file, entry)

    def _downloaded(self, package: str, entry: Locked, files: list[LockedFile]) -> list[Original]:
        listed = self.index.wheels(package, entry.release, self._progress)
        found = listed
        if files:
            matches = side_by_side(
                lambda file, progress: self._match(file, entry, listed, progress),
                files,
                self._progress,
            )
            found = [file for each in matches for file in each]
            for file, matched in zip(files, matches, strict=True):
                if not matched and (file.name or not self._is_sdist(package, file, entry)):
                    raise _not_served(file, entry)
        usable = {each.link.name: each for each in found if self.can_use(each.link.name)}
        cached = side_by_side(self.index.download, usable.values(), self._progress)
        return [Original.from_cache(*each) for each in cached]

    def _is_sdist(self, package: str, locked: LockedFile, entry: Locked) -> bool:
        """A requirements file has only hashes, and one of them is the sdist's."""
        files = self.index.files(package, self._progress)
        sdists = [each for each in files if not each.tags and each.version == _release(entry)]
        return bool(self._match(locked, entry, sdists, self._progress))

    def _match(
        self, locked: LockedFile, entry: Locked, listed: list[File], progress: Progress
    ) -> list[File]:
        pin = Pin(entry.path, _release(entry), frozenset([locked.hash]))

        def has_hash(file: File) -> bool:
            # A download is checked against the digest that the index lists.
            if file.link.sha256 and pin.is_by_sha256:
                return pin.admits(file.link.sha256)
            return pin.admits(os.path.basename(self.index.download(file, progress).path))

        named = [each for each in listed if locked.name in ("", each.link.name)]
        return [each for each in named if not locked.hash or has_hash(each)]

    def _original_files(self, package: str, entry: Locked) -> list[LockedFile]:
        """The entry's files or, if those are patched, the ones that they were made from.

        An empty list stands for all the release's wheels.
        """
        if not entry.is_patched:
            return entry.files
        stored = self._stored(package, entry)
        # A pin without hashes stands for every wheel of its version.
        locked = entry.files or [LockedFile(os.path.basename(path), "") for path in stored]
        files = [_traced(each, entry, stored) for each in locked]
        if not files or not all(each.hash for each in files):
            self._notes.append(
                Alert(
                    f"warning: the originals of {package} {entry.release} are held against no "
                    f"hash, since {entry.path} has patched wheels that are not in {self._output} "
                    "or that name no original"
                )
            )
        if all(each.name for each in files):
            return files
        known = {each.name: each for each in files}
        listed = self.index.wheels(package, entry.release, self._progress)
        names = [each.link.name for each in listed if each.version == _release(entry)]
        return [known.get(name, LockedFile(name, "")) for name in sorted({*names, *known} - {""})]

    def _stored(self, package: str, entry: Locked) -> list[str]:
        """The entry's patched wheels in the output folder, and in a folder that the lock names."""
        named = (entry.index_url, os.path.dirname(entry.direct))
        folders = [ospath.join(os.path.dirname(entry.path), each) for each in named if each]
        return [
            path
            for folder in dict.fromkeys(map(ospath.abspath, [self._output, *folders]))
            for path, version in patched_wheels(folder, package, entry.release)
            if version == entry.version
        ]


def _traced(locked: LockedFile, entry: Locked, stored: list[str]) -> LockedFile:
    """The original of a locked patched wheel, as far as it is known."""
    sha256 = locked.hash.removeprefix("sha256:")
    for path in stored:
        if locked.name not in ("", os.path.basename(path)):
            continue
        is_locked = not locked.hash or holds(path, sha256)
        if is_locked and (origin := origin_of(path)):
            return LockedFile(origin.name, f"sha256:{origin.sha256}")
        if not is_locked and locked.name and sha256 != locked.hash:
            raise StateError(
                f"{path} does not have the hash that {entry.path} has for it",
                "Restore the file, or remove it to have it built again.",
            )
    if not locked.name.endswith(".whl"):
        return LockedFile("", "")
    return LockedFile(with_version(locked.name, entry.release), "")


def _cached(locked: LockedFile, entry: Locked) -> Original:
    sha256 = locked.hash.removeprefix("sha256:")
    if locked.name and sha256.isalnum() and (path := cache.cached(sha256)):
        return Original.from_cache(path, locked.name)
    raise cache.not_cached(locked.name or f"the file names for {entry.path}", "this command")


def _release(entry: Locked) -> Version:
    return Version(entry.release)


def _not_served(locked: LockedFile, entry: Locked) -> StateError:
    what = " with the hash ".join(filter(None, [locked.name or "file", locked.hash]))
    source = f"the patched wheel in {entry.path}" if entry.is_patched else entry.path
    return StateError(
        f"the index has no {what}, which {source} names",
        "Nothing was written. The file was removed or replaced, or this is another index.",
    )
