"""The releases and wheels that the project's indexes have for a target."""

from __future__ import annotations

import io
import json
import re
import threading
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import IO, TYPE_CHECKING, NamedTuple

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from patchctl import limits
from patchctl.errors import MachineError, StateError
from patchctl.model import Progress
from patchctl.sources import cache
from patchctl.sources.compatibility import compatibility, wheel_fields
from patchctl.sources.download import Download
from patchctl.sources.listing import File, files_at
from patchctl.sources.locations import Location, NoWheel, Route
from patchctl.sources.messages import HttpRequest, HttpResponse
from patchctl.sources.remote import RemoteFile, suits_ranges
from patchctl.sources.routes import Routes
from patchctl.sources.settings.pip import PipConfig
from patchctl.versions import canonical_name

if TYPE_CHECKING:
    from patchctl.sources.http import Client


class CachedWheel(NamedTuple):
    path: str
    """The file's path in the cache, where it is named by its digest."""
    name: str
    """The file's name on the index."""


class Index:
    """Finds releases and wheels. It is thread-safe, and fetches each package's listing once."""

    def __init__(self, python: str, folders: Iterable[str] = (), *, offline: bool = False) -> None:
        """The project is searched for from the current folder, `folders` and the target's venv."""
        self.offline = offline
        self._folders = list(folders)
        self._target = compatibility(python)
        self._pip = PipConfig(self._target.prefix)
        self._client: Client | None = None
        self._lock = threading.RLock()
        self._routed: dict[tuple[str, bool], Route] = {}
        self._listed: dict[tuple[str, bool], list[File] | MachineError] = {}

    @property
    def client(self) -> Client:
        # urllib3 is slow to import, and a run that downloads nothing does not need it.
        from patchctl.sources.http import Client

        with self._lock:
            self._client = self._client or Client(self._pip, self._target.python)
            return self._client

    def releases(self, package: str, progress: Progress, *, pre: bool = False) -> list[str]:
        """The releases that are not yanked, oldest first."""
        files = self._files(package, progress)
        versions = sorted({file.version for file in files if not file.link.is_yanked})
        finals = [version for version in versions if not version.is_prerelease]
        return list(map(str, versions if pre else finals or versions))

    def every_release(self, package: str, progress: Progress) -> list[str]:
        """All that someone could have installed, with the yanked ones and the pre-releases."""
        return list(map(str, sorted({file.version for file in self._files(package, progress)})))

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
        if self.offline:
            if known := cache.remembered(key):
                return CachedWheel(*known)
            raise cache.not_cached(what, "this command")

        wheels = self._wheels(self._files(package, progress), what, version)
        file = next(
            (each for each in wheels if self._target.meets(each.link.requires_python)), None
        )
        if not file:
            raise self._too_new(what, wheels[0].link.requires_python)
        found = self._download(file, progress, by_range)
        source = cache.cache_folder("sha256", found) if isinstance(found, str) else found
        # Folders of wheels and many private indexes omit Requires-Python, so read it from the
        # wheel.
        if not file.link.requires_python:
            for stated in wheel_fields(source, "METADATA", "Requires-Python"):
                if not self._target.meets(stated):
                    raise self._too_new(what, stated)
        if not isinstance(found, str):
            return found
        cache.remember(key, found, file.link.name)
        return CachedWheel(cache.cache_folder("sha256", found), file.link.name)

    def fetch(self, download: Download, progress: Progress) -> None:
        """Caches the pinned wheel that suits the target.

        Requires-Python is ignored, because a step takes only some files from the wheel.
        """
        package, _, version = download.origin.partition("==")
        files = self._files(package, progress, by_digest=True)
        wheels = self._wheels(files, f"{package} {version}", version)
        digests = []
        for file in wheels:
            is_ruled_out = file.link.sha256 and file.link.sha256 not in download.digests
            digests.append(file.link.sha256 if is_ruled_out else self._download(file, progress))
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
        return Routes(self._target, self._pip, self._folders)

    def _route(self, package: str, by_digest: bool = False) -> Route:
        key = canonical_name(package), by_digest
        with self._lock:
            if key not in self._routed:
                self._routed[key] = self._routes.of(key[0], by_digest=by_digest)
            return self._routed[key]

    def _files(self, package: str, progress: Progress, *, by_digest: bool = False) -> list[File]:
        key = canonical_name(package), by_digest
        with self._lock:
            if key not in self._listed:
                try:
                    self._listed[key] = self._list(key[0], self._route(*key), progress)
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

    def _wheels(self, files: Sequence[File], what: str, version: str) -> list[File]:
        """Returns the release's wheels that the target can use, best first.

        As in pip, `1.0` also matches `1.0+cpu`, and a yanked file is accepted as a last resort.
        """
        try:
            exact, wanted = Version(version), SpecifierSet(f"=={version}")
        except ValueError:
            raise NoWheel(f"{what} is not a version that an index can have") from None
        release = [file for file in files if wanted.contains(file.version, prereleases=True)]
        if not release:
            asked = ", ".join(dict.fromkeys(file.place.shown for file in files))
            raise NoWheel(f"{what} is not on {asked}")
        wheels = [file for file in release if self._target.preference(file.tags)]
        if not wheels:
            raise NoWheel(f"{what} has no wheel for {self._target.name}")
        return sorted(
            wheels,
            key=lambda file: (
                not file.link.is_yanked,
                file.version == exact,
                file.version,
                self._target.preference(file.tags),
                file.build,
            ),
            reverse=True,
        )

    def _download(self, file: File, progress: Progress, by_range: bool = False) -> str | IO[bytes]:
        """Caches the file and returns its digest. With `by_range`, it may return a remote file."""
        link = file.link
        if re.fullmatch(r"[0-9a-f]{64}", link.sha256) and cache.cached(link.sha256):
            return link.sha256
        shown = f"{link.name} from {file.place.shown}"
        request = HttpRequest(link.url, shown, limits.ARCHIVE_BYTES, file.place)

        def read(response: HttpResponse) -> str | IO[bytes]:
            if by_range and suits_ranges(request, response):
                return io.BufferedReader(RemoteFile(self.client, request, response.size))
            return cache.store(response.chunks)

        found = self.client.get(request, read, progress)
        if isinstance(found, str) and link.sha256 not in ("", found):
            raise MachineError(f"{shown} does not have the sha256 that the index lists for it")
        return found

    def _too_new(self, what: str, requires_python: str) -> NoWheel:
        return NoWheel(f"{what} requires Python {requires_python}, not {self._target.version}")
