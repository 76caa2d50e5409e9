"""A package's releases on the index, and scratch installs of them."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from packaging.version import Version

from patchctl.engine.scope import Scope
from patchctl.errors import Conflict, MachineError, StateError
from patchctl.registry.patch import Patch
from patchctl.sources.fetch import release_wheel, side_by_side
from patchctl.sources.index import Index, NoWheel
from patchctl.sources.wheels import Wheel
from patchctl.target.environment import Target
from patchctl.versions import parse_version, without_label

if TYPE_CHECKING:
    from patchctl.model import Progress


def in_order(versions: Iterable[str]) -> list[str]:
    """The valid ones, oldest first, each release once."""
    parsed = {valid: text for text in versions if (valid := parse_version(text))}
    return [parsed[version] for version in sorted(parsed)]


def is_newer(version: str, than: str) -> bool:
    return Version(version) > Version(than)


class Releases:
    def __init__(self, scope: Scope, target: Target, *, pre: bool = False) -> None:
        self.scope = scope
        self.target = target
        self.pre = pre
        self._index = Index(target.interpreter.executable)
        self._listed: dict[str, list[str]] = {}
        self._paths: dict[tuple[str, str], str | NoWheel] = {}

    def listed(self, package: str) -> list[str]:
        if package not in self._listed:
            if self.scope.offline:
                raise MachineError(f"--offline cannot list the releases of {package}; name them")
            self.scope.progress(f"Listing the releases of {package}", 0, 0)
            self._listed[package] = in_order(self._index.releases(package, pre=self.pre))
        return self._listed[package]

    def installed(self, package: str) -> str | None:
        found = self.target.find(package)
        parsed = parse_version(without_label(found.version)) if found else None
        return parsed.public if parsed else None

    def needing(self, patch: Patch) -> list[str]:
        """The known releases in the patch's range, oldest first. The index may be out of reach."""
        pinned = [each.lstrip("=") for each in patch.coverage.versions.specifiers]
        known = [*pinned, self.installed(patch.package) or ""]
        with suppress(MachineError):
            known += self.listed(patch.package)
        return [version for version in in_order(known) if patch.coverage.needs(version)]

    def download(self, package: str, versions: Sequence[str]) -> None:
        def one(version: str, progress: Progress) -> str | NoWheel:
            abi = self.target.interpreter.abi
            try:
                return release_wheel(
                    self._index, package, version, abi, self.scope.offline, progress
                )
            except NoWheel as error:
                return error

        missing = [version for version in versions if (package, version) not in self._paths]
        paths = side_by_side(one, missing, self.scope.progress)
        self._paths.update(((package, v), path) for v, path in zip(missing, paths, strict=True))

    def wheel(self, package: str, version: str) -> Wheel:
        self.download(package, [version])
        path = self._paths[package, version]
        if isinstance(path, NoWheel):
            raise path
        try:
            return Wheel(path, f"the wheel of {package} {version}")
        except Conflict as conflict:
            raise NoWheel(str(conflict)) from None


@contextmanager
def scratch_install(wheel: Wheel, beside: Target, dist_info: str = "") -> Iterator[Target]:
    """A target that has only this wheel, and whose checks see the packages of `beside` too."""
    with tempfile.TemporaryDirectory(prefix="patchctl-") as scratch:
        site = os.path.join(os.path.realpath(scratch), "site-packages")
        try:
            wheel.unpack(site, dist_info or wheel.dist_info)
        except Conflict as conflict:
            raise StateError(str(conflict)) from None
        yield Target(beside.interpreter, site, beside.site)
