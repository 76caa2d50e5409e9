"""Finds the text that a diff's section was made from, in a repository or a nearby release."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from patchctl.authoring.rebase.git import Repository
from patchctl.authoring.rebase.lineage import Lineage
from patchctl.authoring.rebase.renames import endings, only_alike
from patchctl.authoring.surveys.releases import Releases, is_newer
from patchctl.diffs.apply import Placed
from patchctl.diffs.content import is_blob, patched
from patchctl.diffs.section import Section
from patchctl.errors import Conflict, MachineError
from patchctl.files.node import Node, data_of
from patchctl.files.tree import Tree
from patchctl.sources.locations import NoWheel
from patchctl.sources.wheels import Wheel
from patchctl.versions import is_version

LATER_RELEASES = 8
EARLIER_RELEASES = 2
# A fix may be years newer than the release, so the 12th, the 16th and so on are tried last.
DISTANT_RELEASES = (12, 16, 24, 32, 48)


class Base(NamedTuple):
    data: bytes
    source: str


def with_section(section: Section, data: bytes, origin: str = "") -> bytes:
    """Returns `data` with the section applied by git's hash or by context, or raises `Conflict`."""
    path = section.new_path or section.old_path or ""
    return patched(section, data, path, origin, by_number=False, explains=bool(origin))


class Bases:
    def __init__(
        self, releases: Releases, package: str, version: str, repository: Repository | None = None
    ) -> None:
        self._releases = releases
        self._package, self._version = package, version
        self._repository = repository
        self.lineage = Lineage(repository, package, version) if repository else None
        self._wheels: dict[str, Wheel | None] = {}
        self._later_names: dict[str, str] = {}
        self.failure = ""
        """Why the index could not be asked."""

    def in_repository(self, section: Section) -> Base | None:
        if not (self._repository and section.old_path and section.old_blob):
            return None
        data = self._repository.blob(section.old_blob)
        if data is None:
            return None
        return Base(data, "the repository's file")

    def former_names(self, tree: Tree, path: str) -> Iterator[str]:
        """Yields what the release calls a file that a later release has under the diff's `path`.

        That is the installed file which is much like it, and which the later release lacks.
        """
        packages = {each.partition("/")[0] for each in tree.owned() if "/" in each}
        inner = next((each for each in endings(path) if each.partition("/")[0] in packages), "")
        if not inner:
            return
        suffix = os.path.splitext(inner)[1]
        for version, wheel in self._nearby():
            if is_newer(version, self._version) and (later := wheel.files.get(inner)):
                gone = (each for each in tree.owned() if each not in wheel.files)
                files = {
                    each: data_of(tree.resolve(each)) for each in gone if each.endswith(suffix)
                }
                if former := only_alike(later.read(), files):
                    self._later_names[former] = inner
                    yield path.removesuffix(inner) + former
                return

    def in_releases(self, placed: Placed) -> Base | None:
        """Returns a merge base for the section from a nearby release, or None.

        The base is a file with the diff's old hash, or a later release's file with the diff
        reversed. Failing those, it is a file that the diff fits.
        """
        section, old, new = placed
        fitting = None
        for version, wheel in self._nearby():
            name = f"{self._package} {version}"
            before, after = (self._file(wheel, path or "") for path in (old, new))
            if before and is_blob(before.read(), section.old_blob):
                return Base(before.read(), f"the file of {name}")
            with suppress(Conflict):
                if before:
                    with_section(section, before.read())
                    fitting = Base(before.read(), f"the file of {name}, which the diff fits,")
                    if not section.old_blob:
                        break
                    continue
            with suppress(Conflict):
                if after and is_newer(version, self._version):
                    undone = with_section(section.reversed(), after.read())
                    if with_section(section, undone) == after.read():
                        return Base(undone, f"{name} less the diff")
        return fitting

    def _file(self, wheel: Wheel, path: str) -> Node | None:
        return wheel.files.get(self._later_names.get(path, path)) or wheel.files.get(path)

    def _nearby(self) -> Iterator[tuple[str, Wheel]]:
        """Yields nearby releases, later ones first, since a fix is usually made on newer code."""
        if self.failure or not is_version(self._version):
            return
        try:
            listed = self._releases.listed(self._package)
            later = [each for each in listed if is_newer(each, self._version)]
            earlier = [each for each in reversed(listed) if is_newer(self._version, each)]
            distant = [later[nth - 1] for nth in DISTANT_RELEASES if nth <= len(later)]
            for version in later[:LATER_RELEASES] + earlier[:EARLIER_RELEASES] + distant:
                if version not in self._wheels:
                    self._wheels[version] = None
                    with suppress(NoWheel):
                        self._wheels[version] = self._releases.wheel(self._package, version)
                if wheel := self._wheels[version]:
                    yield version, wheel
        except MachineError as error:
            self.failure = error.message.partition("\n")[0]
