"""Finds the registries that are installed as packages.

Each has NAME.patchctl in a site folder: a copy of the registry or, for an editable install, a file
that holds the registry's path. The cached check loads this, so it imports little.
"""

from __future__ import annotations

import os

from patchctl.projects.settings import PYPROJECT, declares_name, is_registry_package
from patchctl.system import ospath

SUFFIX = ".patchctl"
# A file in the dist-info, with a word and a value on each line. Format 1 had no such file.
FACTS, FORMAT = "patchctl-registry", 2
# The ranks of registries: installed from an index or a wheel, installed from a folder, and not
# installed but given by path. If two patches have the same id, the higher rank wins.
SHARED, OWN, GIVEN = range(3)


class RegistryFolder:
    """The folder to read a registry from, and how the registry was installed, if it was."""

    def __init__(self, path: str, rank: int = GIVEN, entry: str = "", fault: str = "") -> None:
        self.path = path
        self.rank = rank
        self.entry = entry
        """The path of an installed registry's NAME.patchctl in the site folder."""
        self.fault = fault
        """Why an editable install's folder is not to be trusted, or ""."""
        self.packages: list[str] = []
        """The packages that an installed registry had patches for when it was built."""

    @property
    def is_installed_copy(self) -> bool:
        return self.path == self.entry


def installed_registries(sites: list[str]) -> list[RegistryFolder]:
    """Returns the registries installed in these site folders, lowest rank first.

    If two site folders have a registry of the same name, the first one is used.
    """
    found: dict[str, RegistryFolder] = {}
    for site in sites:
        if not os.path.isdir(site) or not os.access(site, os.R_OK):
            continue
        names = os.listdir(site)
        for name in sorted(each for each in names if each.endswith(SUFFIX)):
            stem = name.removesuffix(SUFFIX)
            infos = [n for n in names if n.startswith(f"{stem}-") and n.endswith(".dist-info")]
            # Require a dist-info, because an uninstall may leave the folder with only bytecode.
            if infos and name not in found:
                found[name] = _read(ospath.realpath(site), name, infos[0])
    return sorted(found.values(), key=lambda each: each.rank)


def guarded_sites(sites: list[str]) -> list[str]:
    """Those of the site folders in which a registry, and so a guard, is installed."""
    return sorted({os.path.dirname(each.entry) for each in installed_registries(sites)})


def _read(site: str, name: str, dist_info: str) -> RegistryFolder:
    entry = ospath.join(site, name)
    facts = [line.partition(" ") for line in _text(f"{site}/{dist_info}/{FACTS}").splitlines()]
    if os.path.isfile(entry):
        path = ospath.realpath(_text(entry))
        owners = {"0", _owner(site), *(value for word, _, value in facts if word == "owner")}
        fault = _distrust(path, name.removesuffix(SUFFIX), owners)
        registry = RegistryFolder(path, OWN, entry, fault)
    elif '"dir_info"' in _text(f"{site}/{dist_info}/direct_url.json"):
        registry = RegistryFolder(entry, OWN, entry)
    else:
        registry = RegistryFolder(entry, SHARED, entry)
    registry.packages = [value for word, _, value in facts if word == "package"]
    return registry


def _distrust(folder: str, name: str, owners: set[str]) -> str:
    """A path says nothing of what stands there now, and a registry's checks are code."""
    file = ospath.join(folder, PYPROJECT)
    if not is_registry_package(folder):
        return f"its {PYPROJECT} is gone, or is no longer a registry's"
    if not owners.issuperset(map(_owner, (folder, file))):
        return "it belongs to another user than when it was installed"
    if not declares_name(_text(file), name):
        return f"its {PYPROJECT} now declares another package than {name}"
    return ""


def _owner(path: str) -> str:
    return str(os.stat(path).st_uid)


def _text(path: str) -> str:
    if not os.path.isfile(path):
        return ""
    with open(path, "rb") as file:
        return os.fsdecode(file.read())
