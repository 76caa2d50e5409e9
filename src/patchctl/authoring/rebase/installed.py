"""Uses the installed files in place of their release's wheel, which may not be on any index."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress

from patchctl.authoring.surveys.releases import Releases, in_order
from patchctl.engine.options import Options
from patchctl.engine.planning.drift import compare
from patchctl.engine.planning.hints import to_reinstall
from patchctl.engine.planning.request import Request
from patchctl.engine.session import run
from patchctl.errors import StateError, first_few
from patchctl.files.node import Node
from patchctl.files.tree import Tree
from patchctl.sources.locations import NoWheel
from patchctl.sources.wheels import Wheel
from patchctl.storage.ledger import Ledger
from patchctl.system.paths import is_bytecode
from patchctl.target.distribution import Distribution
from patchctl.target.environment import Target


class _InstalledWheel(Wheel):
    """A distribution's files as they were before any patch."""

    is_remote = False

    def __init__(self, distribution: Distribution) -> None:
        ledger = Ledger.read(distribution)
        listed = distribution.files(ledger.unpatched_record())
        tree = Tree(distribution, listed, compare(ledger).originals())
        # Leave out direct_url.json, or an editable install's copy would point to the checkout.
        skipped = f"{distribution.dist_info}/direct_url.json"
        self.dist_info = distribution.dist_info
        self.files = {
            path: node
            for path in listed
            if not (path == skipped or is_bytecode(path) or distribution.refusal_to_touch(path))
            and (node := tree.resolve(path))
        }
        self.edited = list(filter(tree.was_edited, self.files))

    def as_recorded(self) -> dict[str, Node]:
        return self.files


class InstalledReleases(Releases):
    """The index's releases, and the installed one."""

    def __init__(self, options: Options, target: Target, *, pre: bool = False) -> None:
        super().__init__(options, target, pre=pre)
        self._copies: dict[str, Wheel | None] = {}

    def listed(self, package: str) -> list[str]:
        installed = self.installed(package)
        if not installed:
            return super().listed(package)
        with suppress(NoWheel):
            return in_order([installed, *super().listed(package)])
        return [installed]

    def download(self, package: str, versions: Sequence[str], *, by_range: bool = False) -> None:
        elsewhere = [each for each in versions if not self._copy(package, each)]
        super().download(package, elsewhere, by_range=by_range)

    def wheel(self, package: str, version: str) -> Wheel:
        return self._copy(package, version) or super().wheel(package, version)

    def _copy(self, package: str, version: str) -> Wheel | None:
        """Returns the installed files as a wheel, or None if the index should supply the wheel.

        The index is used for any other version, and for an install that is edited or not patchable.
        """
        found = self.target.find(package)
        if not found or version != self.installed(package) or found.refusal():
            return None
        if package not in self._copies:
            copy = run(
                self.options, Request("look"), lambda _: _InstalledWheel(found), [self.target]
            )
            if copy.edited and "+" in found.release:
                raise StateError(
                    f"{package} {found.version} has been edited by hand: {first_few(copy.edited)}",
                    to_reinstall(found),
                )
            self._copies[package] = None if copy.edited else copy
        return self._copies[package]
