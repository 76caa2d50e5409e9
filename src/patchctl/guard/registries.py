"""Reads the installed registries, so that a fault in one stops only its own packages."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from patchctl.errors import PatchctlError, RegistryError
from patchctl.projects.installed import RegistryFolder
from patchctl.projects.settings import PYPROJECT, read_settings
from patchctl.registry.bare import bare_name, bare_release
from patchctl.registry.load import Registry
from patchctl.registry.location import MANIFEST
from patchctl.storage.last_apply import read_last_apply
from patchctl.system import ospath
from patchctl.system.paths import is_within
from patchctl.versions import canonical_name


class Readable(NamedTuple):
    registry: Registry
    """The registries that have no fault."""
    faults: dict[str, RegistryError]
    """The faults of the others, by each package that they patch."""
    is_whole: bool


def read_installed(installed: list[RegistryFolder]) -> Readable:
    faulty: dict[RegistryFolder, RegistryError] = {}
    while True:
        folders = [each for each in installed if each not in faulty]
        try:
            registry = Registry(folders)
            break
        except RegistryError as error:
            files = [problem.file for problem in error.problems]
            named = [each for each in folders if any(is_within(file, each.path) for file in files)]
            faulty |= dict.fromkeys(named or folders, error)
    faults = {
        package: error for each, error in faulty.items() for package in _patched_by(each, registry)
    }
    return Readable(registry, faults, not faulty)


def _patched_by(faulty: RegistryFolder, others: Registry) -> set[str]:
    """The packages that a registry had patches for when it was built or applied, or has now."""
    packages = set(faulty.packages)
    site = os.path.dirname(faulty.entry)
    with suppress(PatchctlError):
        for known in read_last_apply(site).values():
            if ospath.normpath(ospath.join(site, known.registry)) == faulty.path:
                packages.add(known.package)
    if faulty.fault:
        return packages
    # A patch that it switches off in another registry must not be applied meanwhile.
    with suppress(PatchctlError, OSError):
        file = ospath.join(faulty.path, PYPROJECT)
        disabled = read_settings(file, ("disable",)).get("disable", ())
        for id in others.patches.keys() & disabled:
            packages.update(others.patches[id].packages)
    return packages | named_packages(faulty.path)


def named_packages(folder: str) -> set[str]:
    """The packages that a registry's patches are for, as far as can be told if it has faults."""
    try:
        names = os.listdir(folder)
    except OSError:
        return set()
    return {canonical_name(each) for name in names for each in _named_by(folder, name)}


def _named_by(folder: str, name: str) -> Iterator[str]:
    # Take off one extension after another, since a misnamed diff may have two.
    stem = name
    while stem and not (bare := bare_release(stem) or bare_name(stem)):
        stem = stem.rpartition(".")[0]
    if stem and bare:
        yield bare.package
    with suppress(OSError), open(ospath.join(folder, name, MANIFEST), "rb") as file:
        text = file.read().decode(errors="replace")
        for value in re.findall(r"(?im)^\W*package\W*?=\s*(\[[^]]*|.*)", text):
            yield from re.findall(r"""["'](\w[\w.-]*)""", value)
