"""The releases and wheels that the project's indexes have for a target."""

from __future__ import annotations

import functools
import io
import json
import os
import re
import threading
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, partial
from typing import IO, TYPE_CHECKING, NamedTuple

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from patchctl import limits
from patchctl.errors import MachineError, StateError
from patchctl.model import Progress
from patchctl.sources import cache
from patchctl.sources.compatibility import compatibility, wheel_fields
from patchctl.sources.download import Download
from patchctl.sources.evidence import InstalledRelease, Pin, is_release_of, pin_of
from patchctl.sources.listing import File, files_at
from patchctl.sources.locations import Location, NoWheel, Route
from patchctl.sources.locks import locked
from patchctl.sources.messages import HttpRequest, HttpResponse
from patchctl.sources.remote import RemoteFile, suits_ranges
from patchctl.sources.routes import Routes
from patchctl.sources.settings.pip import PipConfig
from patchctl.sources.settings.project import Project
from patchctl.versions import canonical_name, is_version

if TYPE_CHECKING:
    from patchctl.sources.http import Client


class CachedWheel(NamedTuple):
    path: str
    """The file's path in the cache, where it is named by its digest."""
    name: str
    """The file's name on the index."""


class Index:
    """Finds releases and wheels. It is thread-safe, and fetches each package's listing once."""

    def __init__(
        self,
        python: str,
        folders: Iterable[str] = (),
        *,
        offline: bool = False,
        named: Location | None = None,
        installed: Callable[[str], InstalledRelease | None] = lambda package: None,
    ) -> None:
        """The project is searched for from the current folder, `folders` and the target's venv.

        `named` is an index that the user named. It is the only one asked, and needs no evidence.
        """
        self.offline = offline
        self._named = named
        self._installed = functools.cache(installed)
        self._target = compatibility(python)
        self.project = Project(filter(os.path.isdir, [".", *folders, self._target.venv]))
        self.locked = functools.cache(partial(locked, self.project))
        self._pip = PipConfig(self._target.prefix)
        self._client: Client | None = None
        self._lock = threading.RLock()
        self._routed: dict[tuple[str, bool], Route] = {}
        self._listed: dict[tuple[str, bool], list[File] | MachineError] = {}
        self._digests: dict[str, str] = {}

    @property
    def client(self) -> Client:
        # urllib3 is slow to import, and a run that downloads nothing does not need it.
        from patchctl.sources.http import Client

        with self._lock:
            self._client = self._client or Client(self._pip, self._target.python)
            return self._client

    def releases(self, package: str, progress: Progress, *, pre: bool = False) -> list[str]:
        """The releases that are not yanked, oldest first."""
        files = self.files(package, progress)
        versions = sorted({file.version for file in files if not file.link.is_yanked})
        finals = [version for version in versions if not version.is_prerelease]
        return list(map(str, versions if pre else finals or versions))

    def every_release(self, package: str, progress: Progress) -> list[str]:
        """All that someone could have installed, with the yanked ones and the pre-releases."""
        return list(map(str, sorted({file.version for file in self.files(package, progress)})))

    def find(
        self, package: str, version: str, progress: Progress, *, by_range: bool = False
    ) -> CachedWheel | IO[bytes]:
        """Returns the release's best wheel for the target, downloading it if needed.

        With `by_range`, a large wheel may be returned as a remote file, which downloads only the
        parts that are read. No sdist is ever built.
        """
        what = f"{package} {version}"
        route = [[place.address for place in group] for group in self._route(package)]
        key = json.dumps([route, self._target.name, canonical_name(package), version])
        pin = self._pin(package, version)
        if self.offline:
            known = cache.remembered(key)
            if not known or (pin and not pin.admits(os.path.basename(known[0]))):
                raise cache.not_cached(what, "this command")
            return CachedWheel(*known)

        release = _release(self.files(package, progress), package, version)
        wheels = self._usable(release, package, version)
        if pin:
            wheels = [file for file in wheels if self._is_pinned(file, pin, progress)]
            if not wheels:
                raise NoWheel(f"no wheel of {what} for {self._target.name} is in {pin.named_by}")
        fitting = [each for each in wheels if self._target.meets(each.link.requires_python)]
        if not fitting:
            raise self._too_new(what, wheels[0].link.requires_python)
        file = fitting[0]
        # The digest of a file that is read in parts is never known, so a pinned one is read whole.
        found = self._open(file, progress, by_range=by_range and not pin)
        # Folders of wheels and many private indexes omit Requires-Python, so read it from the
        # wheel.
        if not file.link.requires_python:
            for stated in wheel_fields(found, "METADATA", "Requires-Python"):
                if not self._target.meets(stated):
                    raise self._too_new(what, stated)
        if not isinstance(found, str):
            return found
        cache.remember(key, os.path.basename(found), file.link.name)
        return CachedWheel(found, file.link.name)

    def wheels(self, package: str, version: str, progress: Progress) -> list[File]:
        """The release's wheels for every platform, whether they are locked or not."""
        release = _release(self.files(package, progress), package, version)
        return [file for file in release if file.tags]

    def is_allowed(self, package: str, file: File, progress: Progress) -> bool:
        """False if the lock file pins the release to other files. This may download the file."""
        pin = self._pin(package, str(file.version))
        return not pin or self._is_pinned(file, pin, progress)

    def download(self, file: File, progress: Progress) -> CachedWheel:
        return CachedWheel(
            cache.cache_folder("sha256", self._digest(file, progress)), file.link.name
        )

    def fetch(self, download: Download, progress: Progress) -> None:
        """Caches the pinned wheel that suits the target.

        Requires-Python is ignored, because a step takes only some files from the wheel.
        """
        package, _, version = download.origin.partition("==")
        files = self.files(package, progress, by_digest=True)
        wheels = self._usable(_release(files, package, version), package, version)
        digests = []
        for file in wheels:
            is_ruled_out = file.link.sha256 and file.link.sha256 not in download.digests
            digests.append(file.link.sha256 if is_ruled_out else self._digest(file, progress))
            if digests[-1] in download.digests:
                # The planner picks a cached wheel by the tags inside it. If those tags do not suit
                # the target, the planner would request this download forever.
                if not cache.find(download, self._target.python):
                    raise NoWheel(f"the tags inside {file.link.name} do not match its name")
                return
        raise StateError(
            f"{wheels[0].link.name} has the wrong sha256\n"
            f"expected {' or '.join(download.digests)}\nreceived {digests[0]}",
            "Nothing was changed. If that is the right wheel for this platform, add its digest to "
            "the step's `sha256`, which may be a list.",
        )

    @cached_property
    def _routes(self) -> Routes:
        return Routes(self._target, self._pip, self.project)

    def _route(self, package: str, by_digest: bool = False) -> Route:
        if self._named:
            return [[self._named]]
        key = canonical_name(package), by_digest
        with self._lock:
            if not by_digest:
                # This raises if the package came from no index, before any server is asked.
                self._installed(key[0])
            if key not in self._routed:
                self._routed[key] = self._routes.of(key[0], by_digest=by_digest)
            return self._routed[key]

    def files(self, package: str, progress: Progress, *, by_digest: bool = False) -> list[File]:
        key = canonical_name(package), by_digest
        with self._lock:
            if key not in self._listed:
                try:
                    files = self._list(key[0], self._route(*key), progress)
                    if not (by_digest or self._named):
                        files = self._own(key[0], files, progress)
                    self._listed[key] = files
                except MachineError as error:
                    self._listed[key] = error
            if isinstance(found := self._listed[key], MachineError):
                raise found
            return found

    def _list(self, package: str, route: Route, progress: Progress) -> list[File]:
        if self.offline:
            raise MachineError(f"--offline cannot list the releases of {package}; name them")

        def listing(*_: object) -> None:
            progress(f"Listing the releases of {package}", 0, 0)

        listing()
        asked: list[Location] = []
        for group in route:
            pages = []
            for place in dict.fromkeys(group):
                self._pip.require_secure(place)
                asked.append(place)
                pages.append(files_at(place, package, self.client, listing))
            if files := [file for page in pages for file in page or () if file.is_release]:
                return files
            # A page with no files may be a login form, so stop instead of trying the next index.
            if [] in pages:
                break
        shown = ", ".join(dict.fromkeys(place.shown for place in asked))
        raise NoWheel(f"no release of {package} is on {shown or 'any index'}")

    def _own(self, package: str, files: list[File], progress: Progress) -> list[File]:
        """Keeps the files of each server that has the locked or installed release's bytes."""
        pins = [self._pin(package, each.version) for each in self.locked(package)]
        known = [each for each in (*pins, self._installed(package)) if each]
        if not known:
            return files

        def serves(place: Location) -> bool:
            # Nobody else can publish to a folder that the user named.
            listed = [file for file in files if file.place == place]
            return place.url.startswith("file:") or any(
                self._has(listed, each, progress) for each in known
            )

        places = list(dict.fromkeys(file.place for file in files))
        if own := set(filter(serves, places)):
            return [file for file in files if file.place in own]
        raise NoWheel(
            f"{', '.join(each.shown for each in places)} does not have {package} "
            f"{known[0].version} with the bytes that {known[0].named_by} has; "
            "name its index with --index-url",
            "The package there may be somebody else's, or a file may have been replaced.",
        )

    def _has(self, files: list[File], known: Pin | InstalledRelease, progress: Progress) -> bool:
        release = [file for file in files if is_release_of(file.version, known.version)]
        if isinstance(known, Pin):
            return any(self._is_pinned(file, known, progress) for file in release)
        wheels = [file for file in release if file.tags]
        if not wheels:
            # What was built from an sdist cannot be compared with it.
            return bool(release)
        same = [file for file in wheels if set(map(str, file.tags)) == known.tags]
        return any(
            known.is_from(self._open(file, progress, by_range=True))
            for file in same or [max(wheels, key=lambda each: self._target.preference(each.tags))]
        )

    def _pin(self, package: str, version: str) -> Pin | None:
        return pin_of(self.locked(canonical_name(package)), version)

    def _is_pinned(self, file: File, pin: Pin, progress: Progress) -> bool:
        if file.link.sha256 and pin.is_by_sha256:
            return pin.admits(file.link.sha256)
        return pin.admits(self._digest(file, progress))

    def _usable(self, release: Sequence[File], package: str, version: str) -> list[File]:
        """Returns the wheels that the target can use, best first. Yanked ones come last."""
        wheels = [file for file in release if self._target.preference(file.tags)]
        if not wheels:
            raise NoWheel(f"{package} {version} has no wheel for {self._target.name}")
        return sorted(
            wheels,
            key=lambda file: (
                not file.link.is_yanked,
                file.version == Version(version),
                file.version,
                self._target.preference(file.tags),
                file.build,
            ),
            reverse=True,
        )

    def _digest(self, file: File, progress: Progress) -> str:
        """Caches the file and returns its digest."""
        return os.path.basename(str(self._open(file, progress)))

    def _open(self, file: File, progress: Progress, *, by_range: bool = False) -> str | IO[bytes]:
        """Caches the file and returns its path. With `by_range`, it may return a remote file."""
        link = file.link
        digest = self._digests.get(link.url, link.sha256)
        if re.fullmatch(r"[0-9a-f]{64}", digest) and (path := cache.cached(digest)):
            return path
        shown = f"{link.name} from {file.place.shown}"
        request = HttpRequest(link.url, shown, limits.ARCHIVE_BYTES, file.place)

        def read(response: HttpResponse) -> str | IO[bytes]:
            if by_range and suits_ranges(request, response):
                return io.BufferedReader(RemoteFile(self.client, request, response.size))
            digest = cache.store(response.chunks)
            if link.sha256 not in ("", digest):
                raise MachineError(f"{shown} does not have the sha256 that the index lists for it")
            self._digests[link.url] = digest
            return cache.cache_folder("sha256", digest)

        return self.client.get(request, read, progress)

    def _too_new(self, what: str, requires_python: str) -> NoWheel:
        return NoWheel(f"{what} requires Python {requires_python}, not {self._target.version}")


def _release(files: Sequence[File], package: str, version: str) -> list[File]:
    """The files of one release. As in pip, `1.0` also matches `1.0+cpu`."""
    if not is_version(version):
        raise NoWheel(f"{package} {version} is not a version that an index can have")
    wanted = SpecifierSet(f"=={version}")
    if release := [file for file in files if wanted.contains(file.version, prereleases=True)]:
        return release
    asked = ", ".join(dict.fromkeys(file.place.shown for file in files))
    raise NoWheel(f"{package} {version} is not on {asked}")
