"""The options that the verbs share."""

from __future__ import annotations

import os

from patchctl.errors import UsageError
from patchctl.registry.location import registry_folders
from patchctl.target.locate import addresses

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from typing import TypedDict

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
        lock_timeout: float
        progress: Progress | None


LOCK_TIMEOUT = 300.0
ORPHAN_POLICIES = ("fail", "revert", "keep")


def as_list(given: Paths) -> list[str]:
    if isinstance(given, (str, os.PathLike)):
        return [os.fspath(given)]
    return [os.fspath(each) for each in given or ()]


class Options:
    def __init__(
        self,
        *,
        registry: Paths = None,
        python: Paths = None,
        site: Paths = None,
        offline: bool = False,
        lock_timeout: float = LOCK_TIMEOUT,
        progress: Progress | None = None,
    ) -> None:
        self.registry_folders = registry_folders(as_list(registry))
        self._pythons, self._sites = as_list(python), as_list(site)
        self.offline = offline
        self.lock_timeout = lock_timeout
        self.progress: Progress = progress or (lambda what, done, total: None)

    def addresses(self) -> list[Address]:
        return addresses(self._pythons, self._sites)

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

        if not self.registry_folders:
            raise UsageError(
                "there is no registry: no --registry, no $PATCHCTL_REGISTRY and none in ./patches",
                "Start one with `patchctl add` or `patchctl new`.",
            )
        return Registry(self.registry_folders)

    def registry_if_any(self) -> Registry | None:
        return self.registry() if self.registry_folders else None
