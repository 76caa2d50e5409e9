"""A package's releases on the index, and scratch installs of them."""

from __future__ import annotations

import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import IO

from packaging.requirements import Requirement
from packaging.version import Version

from patchctl.engine.indexes import index_for
from patchctl.engine.options import Options
from patchctl.errors import Conflict, StateError, UsageError
from patchctl.model import Progress
from patchctl.registry.patch import Patch
from patchctl.sources.fetch import side_by_side
from patchctl.sources.index import CachedWheel, Index
from patchctl.sources.locations import NoWheel
from patchctl.sources.wheels import Wheel
from patchctl.system import ospath
from patchctl.system.layout import SCRATCH_SITE
from patchctl.target.environment import Target
from patchctl.versions import canonical_name, is_version, parse_version


def in_order(versions: Iterable[str]) -> list[str]:
    """The valid versions, oldest first and without duplicates."""
    parsed = {valid: text for text in versions if (valid := parse_version(text))}
    return [parsed[version] for version in sorted(parsed)]


def is_newer(version: str, than: str) -> bool:
    return Version(version) > Version(than)


class Releases:
    def __init__(
        self, options: Options, target: Target, *, pre: bool = False, by_range: bool = False
    ) -> None:
        """With `by_range`, trials may read parts of a large wheel by HTTP range requests."""
        self.options = options
        self.target = target
        self.pre = pre
        self.by_range = by_range
        self._listed: dict[str, list[str]] = {}
        self._wheels: dict[tuple[str, str], CachedWheel | NoWheel] = {}
        self._remote: dict[tuple[str, str], IO[bytes]] = {}

    @cached_property
    def index(self) -> Index:
        return index_for(self.options, self.target.interpreter.executable, self.target)

    def listed(self, package: str) -> list[str]:
        """The package's releases on the index, oldest first."""
        if package not in self._listed:
            self._listed[package] = self.index.releases(
                package, self.options.progress, pre=self.pre
            )
        return self._listed[package]

    def every(self, package: str) -> list[str]:
        """`listed`, and the yanked releases and pre-releases, oldest first."""
        with suppress(NoWheel):
            every = self.index.every_release(package, self.options.progress)
            return in_order([*every, *self.listed(package)])
        return self.listed(package)

    def matching(self, requirement: Requirement) -> list[str]:
        """The versions that match, oldest first. An exact pin needs no index, so works offline."""
        pins = [each.version for each in requirement.specifier if each.operator in ("==", "===")]
        versions = list(filter(is_version, pins)) or list(
            requirement.specifier.filter(
                self.listed(canonical_name(requirement.name)), prereleases=True
            )
        )
        if not versions:
            raise UsageError(f"the index has no release that matches {requirement}")
        return versions

    def installed(self, package: str) -> str | None:
        found = self.target.find(package)
        parsed = parse_version(found.release) if found else None
        return parsed.public if parsed else None

    def needing(self, patch: Patch) -> list[str]:
        """The known releases that the patch covers and that are not fixed yet, oldest first."""
        pinned = [each.lstrip("=") for each in patch.coverage.versions.specifiers]
        known = [*pinned, self.installed(patch.package) or ""]
        with suppress(NoWheel):
            known += [] if self.options.offline else self.listed(patch.package)
        return [version for version in in_order(known) if patch.coverage.needs(version)]

    def called_fixed(self, patch: Patch) -> list[str]:
        """The releases that the manifest calls fixed or unaffected, and that may be in use.

        Those are the installed one, and any that follow the first release to need the patch.
        """
        first, installed = self.needing(patch)[:1], self.installed(patch.package)
        return [
            version
            for version in self.listed(patch.package)
            if patch.coverage.claim(version)
            and (version == installed or all(is_newer(version, each) for each in first))
        ]

    def download(self, package: str, versions: Sequence[str], *, by_range: bool = False) -> None:
        index = self.index

        def one(version: str, progress: Progress) -> CachedWheel | IO[bytes] | NoWheel:
            try:
                return index.find(package, version, progress, by_range=by_range)
            except NoWheel as error:
                return error

        missing = [version for version in versions if (package, version) not in self._wheels]
        wheels = side_by_side(one, missing, self.options.progress)
        for version, found in zip(missing, wheels, strict=True):
            if isinstance(found, (CachedWheel, NoWheel)):
                self._wheels[package, version] = found
            else:
                self._remote[package, version] = found

    def take_remote(self, package: str, version: str) -> IO[bytes] | None:
        """The open remote wheel, if `download` chose range requests for this release.

        It is handed out only once and not kept, since it grows as it is read.
        """
        return self._remote.pop((package, version), None)

    def file(self, package: str, version: str) -> CachedWheel:
        self.download(package, [version])
        found = self._wheels[package, version]
        if isinstance(found, NoWheel):
            raise found
        return found

    def newest(self, requirement: Requirement) -> CachedWheel:
        """The wheel of the newest release that matches and that the target can install."""
        errors = []
        for version in reversed(self.matching(requirement)):
            try:
                return self.file(canonical_name(requirement.name), version)
            except NoWheel as error:
                errors.append(error)
        raise errors[0]

    def wheel(self, package: str, version: str) -> Wheel:
        try:
            return Wheel(self.file(package, version).path, f"the wheel of {package} {version}")
        except Conflict as conflict:
            raise NoWheel(str(conflict)) from None


@contextmanager
def scratch_site() -> Iterator[str]:
    with tempfile.TemporaryDirectory(prefix="patchctl-") as scratch:
        yield ospath.join(ospath.realpath(scratch), SCRATCH_SITE)


@contextmanager
def scratch_install(wheel: Wheel, beside: Target, dist_info: str = "") -> Iterator[Target]:
    """A target that has only this wheel, and whose checks see the packages of `beside` too."""
    with scratch_site() as site:
        try:
            wheel.unpack(site, dist_info or wheel.dist_info)
        except Conflict as conflict:
            raise StateError(str(conflict)) from None
        yield Target(beside.interpreter, site, beside.site)
