"""The options that the verbs share. The cached check loads this, so it imports little."""

from __future__ import annotations

import os

from patchctl.errors import UsageError
from patchctl.model import Listener
from patchctl.projects.installed import installed_registries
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
        self._folders: list[str] | None = None
        self._addresses: list[Address] = []
        self._pythons, self._sites = as_paths(python), as_paths(site)
        self.offline = offline
        self.index_url = index_url
        self.lock_timeout = lock_timeout
        self.progress = Listener.of(progress)

    @property
    def registry_folders(self) -> list[str]:
        """The registry folders: first any installed in the target, then those given or found."""
        if self._folders is None:
            named = registries_to_read(self._given)
            installed = self._installed_registries()
            same = {ospath.realpath(folder) for folder in named} if installed else ()
            self._folders = [each for each in installed if each not in same] + named
        return self._folders

    @registry_folders.setter
    def registry_folders(self, folders: list[str]) -> None:
        self._folders = folders

    def _installed_registries(self) -> list[str]:
        try:
            targets = self.addresses()
        except UsageError:
            # Some verbs need no target. A verb that needs one raises this error again later.
            return []
        first, *others = (installed_registries(each.likely_sites()) for each in targets)
        if any(each != first for each in others):
            raise UsageError(
                "the targets have different registries installed", "Run patchctl for each of them."
            )
        return list(first)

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

        if not self.registry_folders and is_empty(folder := default_registry()):
            import shlex

            raise UsageError(
                f"there is no registry: {folder} holds no patch, and was not named",
                "If its last patch was removed on purpose, name it: "
                f"patchctl apply --registry {shlex.quote(folder)} --orphans revert\n"
                "Otherwise restore its patches, or start with `patchctl add` or "
                "`patchctl new ID --package NAME`.",
            )
        if not self.registry_folders:
            raise UsageError(
                "there is no registry: no --registry, no $PATCHCTL_REGISTRY and none in ./patches",
                "Start one with `patchctl add` or `patchctl new ID --package NAME`.",
            )
        return Registry(self.registry_folders)

    def registry_if_any(self) -> Registry | None:
        return self.registry() if self.registry_folders else None
