"""Finds the registries that are installed as packages.

Each has NAME.patchctl in a site folder: a copy of the registry or, for an editable install, a file
that holds the registry's path. The cached check loads this, so it imports little.
"""

from __future__ import annotations

import os

from patchctl.projects.settings import PYPROJECT, is_registry_package
from patchctl.system import ospath

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

SUFFIX = ".patchctl"
# A file in the dist-info, with a word and a value on each line. Format 1 had no such file.
FACTS, FORMAT = "patchctl-registry", 2
# The ranks of registries: installed from an index or a wheel, installed from a folder, and not
# installed but given by path. If two patches have the same id, the higher rank wins.
SHARED, OWN, GIVEN = range(3)


class InstalledRegistry(str):
    """The folder to read an installed registry from."""

    entry: str
    """The path of the registry's NAME.patchctl in the site folder."""
    rank: int
    packages: list[str]
    """The packages that it had patches for when it was built."""
    fault: str
    """Why an editable install's folder is not to be trusted, or ""."""


def rank(folder: str) -> int:
    return folder.rank if isinstance(folder, InstalledRegistry) else GIVEN


def is_installed_copy(folder: str) -> bool:
    return isinstance(folder, InstalledRegistry) and folder == folder.entry


def installed_registries(sites: Iterable[str]) -> list[InstalledRegistry]:
    """Returns the registries installed in these site folders, lowest rank first.

    If two site folders have a registry of the same name, the first one is used.
    """
    found: dict[str, InstalledRegistry] = {}
    for site in sites:
        names = os.listdir(site) if os.path.isdir(site) and os.access(site, os.R_OK) else []
        for name in sorted(each for each in names if each.endswith(SUFFIX)):
            stem = name.removesuffix(SUFFIX)
            infos = [n for n in names if n.startswith(f"{stem}-") and n.endswith(".dist-info")]
            # Require a dist-info, because an uninstall may leave the folder with only bytecode.
            if infos and name not in found:
                found[name] = _read(ospath.realpath(site), name, infos[0])
    return sorted(found.values(), key=rank)


def guarded_sites(sites: Iterable[str]) -> list[str]:
    """Those of the site folders in which a registry, and so a guard, is installed."""
    return sorted({os.path.dirname(each.entry) for each in installed_registries(sites)})


def _read(site: str, name: str, dist_info: str) -> InstalledRegistry:
    entry = ospath.join(site, name)
    facts = [line.partition(" ") for line in _text(f"{site}/{dist_info}/{FACTS}").splitlines()]
    if os.path.isfile(entry):
        registry = InstalledRegistry(ospath.realpath(_text(entry)))
        owners = {"0", _owner(site), *(value for word, _, value in facts if word == "owner")}
        registry.rank, registry.fault = OWN, _distrust(registry, name.removesuffix(SUFFIX), owners)
    else:
        registry = InstalledRegistry(entry)
        is_from_folder = '"dir_info"' in _text(f"{site}/{dist_info}/direct_url.json")
        registry.rank, registry.fault = OWN if is_from_folder else SHARED, ""
    registry.entry = entry
    registry.packages = [value for word, _, value in facts if word == "package"]
    return registry


def _distrust(folder: str, name: str, owners: set[str]) -> str:
    """A path says nothing of what stands there now, and a registry's checks are code."""
    file = ospath.join(folder, PYPROJECT)
    if not is_registry_package(folder):
        return f"its {PYPROJECT} is gone, or is no longer a registry's"
    if not owners.issuperset(map(_owner, (folder, file))):
        return "it belongs to another user than when it was installed"
    # Read the name by hand. Importing a TOML parser would double a cached check's time.
    for line in _text(file).lower().splitlines():
        key, _, value = line.partition("#")[0].partition("=")
        words = value.strip(" \t\"'").replace("-", " ").replace(".", " ").replace("_", " ").split()
        if key.strip(" \t\"'") in ("name", "project.name") and "_".join(words) == name:
            return ""
    return f"its {PYPROJECT} now declares another package than {name}"


def _owner(path: str) -> str:
    return str(os.stat(path).st_uid)


def _text(path: str) -> str:
    if not os.path.isfile(path):
        return ""
    with open(path, "rb") as file:
        return os.fsdecode(file.read())
