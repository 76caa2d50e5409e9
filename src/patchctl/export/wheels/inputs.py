"""Finds the wheels to patch: those that are named, or else the locked or installed ones."""

from __future__ import annotations

import os
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from packaging.requirements import InvalidRequirement, Requirement

from patchctl.authoring.surveys.releases import Releases
from patchctl.errors import UsageError
from patchctl.export.wheels.choice import PatchChoice
from patchctl.export.wheels.locked import ProjectLock
from patchctl.export.wheels.original import Original
from patchctl.model import Alert, Note
from patchctl.sources.download import redacted
from patchctl.system.paths import is_url
from patchctl.versions import is_version


class WantedRelease(NamedTuple):
    package: str
    version: str
    wheels: list[Original]
    """Empty if the release was not downloaded, since it needs no patch."""
    is_locked: bool = False
    """Whether the wheels are for all the lock's platforms, and not just for the target."""
    is_from_index: bool = True


def requirement_in(text: str) -> Requirement | None:
    """Parses `text` as a requirement. Returns None if it is the path of a wheel."""
    if text.endswith(".whl") and not is_url(text):
        return None
    with suppress(InvalidRequirement):
        requirement = Requirement(text)
        # Reject an existing file, since an sdist's file name also parses as a package name.
        if not requirement.url and not os.path.isfile(text):
            return requirement
    raise UsageError(
        f"{redacted(text)} cannot be read as a wheel: it is neither the path of a .whl file nor "
        "a requirement, such as requests==2.32.3"
    )


def named(
    given: dict[str, Requirement | None], releases: Releases, lock: ProjectLock, notes: list[Note]
) -> list[WantedRelease]:
    wheels = []
    fetched = set()
    for text, wanted in given.items():
        if wanted is None:
            wheels.append(Original(text, os.path.basename(text)))
        elif wanted.marker and not releases.target.interpreter.marker_holds(str(wanted.marker)):
            notes.append(Alert(f"{text} is left out, since its marker is false for the target"))
        else:
            wheels.append(Original.from_cache(*releases.newest(wanted)))
            lock.require_same(wheels[-1])
            fetched.add(wheels[-1].package)
    return [each._replace(is_from_index=each.package in fetched) for each in _grouped(wheels)]


def patched_by_registry(
    choice: PatchChoice, releases: Releases, lock: ProjectLock, notes: list[Note]
) -> list[WantedRelease]:
    found = []
    for package in choice.packages:
        entries = lock.index.locked(package)
        versions = dict.fromkeys(each.release for each in entries) or choice.versions_of(package)
        if not versions:
            where = "in the lock" if lock.is_complete else "installed"
            notes.append(Alert(f"{package} is not {where}, so it gets no wheel"))
        for version in versions:
            if not is_version(version):
                raise UsageError(f"{package} has no version that an index could have: {version!r}")
            if not choice.may_patch(package, version):
                found.append(WantedRelease(package, version, []))
            elif entries:
                of_release = [each for each in entries if each.release == version]
                wheels = [wheel for each in of_release for wheel in lock.wheels(package, each)]
                found += [each._replace(is_locked=True) for each in _grouped(wheels)]
            else:
                found += _grouped([Original.from_cache(*releases.file(package, version))])
    return found


def _grouped(wheels: Iterable[Original]) -> list[WantedRelease]:
    groups: dict[tuple[str, str], dict[str, Original]] = {}
    for wheel in wheels:
        groups.setdefault((wheel.package, wheel.version), {})[wheel.name] = wheel
    return [WantedRelease(*key, list(group.values())) for key, group in groups.items()]
