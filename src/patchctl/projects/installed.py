"""Finds the registries that are installed as packages.

Each has NAME.patchctl in a site folder: a copy of the registry or, for an editable install, a file
that holds the registry's path.
"""

from __future__ import annotations

import os

from patchctl.projects.settings import is_registry_package
from patchctl.system import ospath

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

SUFFIX = ".patchctl"
# The ranks of registries: installed from an index or a wheel, installed from a folder, and not
# installed but given by path. If two patches have the same id, the higher rank wins.
SHARED, OWN, GIVEN = range(3)


class InstalledRegistry(str):
    """The folder to read an installed registry from."""

    entry: str
    """The path of the registry's NAME.patchctl in the site folder."""
    source: str
    """The folder that it was installed from, or "" if it came from an index or a wheel."""


def rank(folder: str) -> int:
    if not isinstance(folder, InstalledRegistry):
        return GIVEN
    return OWN if folder.source else SHARED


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


def _read(site: str, name: str, dist_info: str) -> InstalledRegistry:
    entry = ospath.join(site, name)
    if os.path.isfile(entry):
        with open(entry, "rb") as file:
            folder = source = os.fsdecode(file.read())
    else:
        source = _source_folder(ospath.join(site, dist_info, "direct_url.json"))
        # Prefer the source folder. Installers do not notice a `git pull`, so the copy may be old.
        folder = source if source and is_registry_package(source) else entry
    registry = InstalledRegistry(folder)
    registry.entry, registry.source = entry, source
    return registry


def _source_folder(direct_url: str) -> str:
    if not os.path.isfile(direct_url):
        return ""
    with open(direct_url, encoding="utf-8", errors="replace") as file:
        words = file.read().split('"')
    if "dir_info" not in words or "url" not in words:
        return ""
    # Pick out the URL by hand. Importing `json` and `urllib` would double a cached check's time.
    url = words[words.index("url") + 2]
    path = url.removeprefix("file://")
    if not os.path.isdir(path):
        from patchctl.system.urls import path_of

        path = path_of(url)
    return ospath.realpath(path)
