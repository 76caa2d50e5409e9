"""The options that the verbs share. The cached check loads this, so it imports little."""

from __future__ import annotations

import os

from patchctl.errors import UsageError
from patchctl.model import Listener
from patchctl.projects.installed import RegistryFolder, installed_registries
from patchctl.registry.location import default_registry, is_empty, registries_to_read
from patchctl.system import ospath
from patchctl.system.lock import Lock
from patchctl.target.locate import addresses

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from typing import TypedDict

    from typing_extensions import Unpack as Unpack

    from patchctl.model import Progress
    from patchctl.registry.load import Registry
    from patchctl.target.environment import Target
    from patchctl.target.locate import Address

    Path = str | os.PathLike[str]
    Paths = Path | Iterable[Path] | None

    class Keywords(TypedDict, total=False):
        registry: Paths
        python: Paths
        site: Paths
        offline: bool
        index_url: str | None
        lock_timeout: float
        progress: Progress | None
else:
    # These stand-ins let the verbs import the types in the usual way.
    Keywords = Path = Paths = Unpack = object


LOCK_TIMEOUT = 300.0
ORPHAN_POLICIES = ("fail", "revert", "keep")


def as_list(given: Paths) -> list[str]:
    if isinstance(given, (str, os.PathLike)):
        return [os.fspath(given)]
    return [os.fspath(each) for each in given or ()]


def as_paths(given: Paths) -> list[str]:
    return list(map(ospath.slashed, as_list(given)))


class Options:
    def __init__(
        self,
        *,
        registry: Paths = None,
        python: Paths = None,
        site: Paths = None,
        offline: bool = False,
        index_url: str | None = None,
        lock_timeout: float = LOCK_TIMEOUT,
        progress: Progress | None = None,
    ) -> None:
        self._given = as_paths(registry)
        self._registries: list[RegistryFolder] | None = None
        self._addresses: list[Address] = []
        self._pythons, self._sites = as_paths(python), as_paths(site)
        self.offline = offline
        self.index_url = index_url
        self.lock_timeout = lock_timeout
        self.progress = Listener.of(progress)

    @property
    def registries(self) -> list[RegistryFolder]:
        """First any registries that are installed in the target, then those given or found."""
        if self._registries is None:
            named = registries_to_read(self._given)
            installed = self._installed_registries()
            if installed:
                same = set(map(ospath.realpath, named))
                installed = [each for each in installed if each.path not in same]
            self._registries = [*installed, *map(RegistryFolder, named)]
        return self._registries

    @registries.setter
    def registries(self, registries: list[RegistryFolder]) -> None:
        self._registries = registries

    @property
    def registry_folders(self) -> list[str]:
        return [each.path for each in self.registries]

    def _installed_registries(self) -> list[RegistryFolder]:
        try:
            targets = self.addresses()
        except UsageError:
            # Some verbs need no target. A verb that needs one raises this error again later.
            return []
        found = [installed_registries(each.likely_sites()) for each in targets]
        if len({tuple(each.path for each in of_target) for of_target in found}) > 1:
            raise UsageError(
                "the targets have different registries installed", "Run patchctl for each of them."
            )
        return found[0]

    def lock(self, folders: Iterable[str], *, exclusive: bool) -> Lock:
        return Lock(folders, exclusive=exclusive, timeout=self.lock_timeout, progress=self.progress)

    def addresses(self) -> list[Address]:
        self._addresses = self._addresses or addresses(self._pythons, self._sites)
        return self._addresses

    def targets(self) -> list[Target]:
        from patchctl.target.environment import Target
        from patchctl.target.interpreter import Interpreter

        return [
            Target(Interpreter(each.python), each.site, guess=each.guess)
            for each in self.addresses()
        ]

    def target(self) -> Target:
        if max(len(self._pythons), len(self._sites)) > 1:
            raise UsageError("this command takes one target")
        return self.targets()[0]

    def registry(self) -> Registry:
        from patchctl.registry.load import Registry

        if self.registries:
            return Registry(self.registries)
        if is_empty(folder := default_registry()):
            import shlex

            raise UsageError(
                f"there is no registry: {folder} holds no patch, and was not named",
                "If its last patch was removed on purpose, name it: "
                f"patchctl apply --registry {shlex.quote(folder)} --orphans revert\n"
                "Otherwise restore its patches, or start with `patchctl add` or "
                "`patchctl new ID --package NAME`.",
            )
        raise UsageError(
            "there is no registry: no --registry, no $PATCHCTL_REGISTRY and none in ./patches",
            "Start one with `patchctl add` or `patchctl new ID --package NAME`.",
        )

    def registry_if_any(self) -> Registry | None:
        if not self.registries:
            return None
        return self.registry()
