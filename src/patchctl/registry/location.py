"""Which folders are the registry."""

from __future__ import annotations

import os

from patchctl.projects.settings import (
    DEFAULT_REGISTRY,
    configured_paths,
    is_registry_package,
    project_folder,
)
from patchctl.system import ospath

MANIFEST = "patch.toml"
# These are a registry's packaging files, and what installers and build tools leave beside them.
_PACKAGING = ("pyproject.toml", "PKG-INFO", "uv.lock", "poetry.lock", "pdm.lock", "build", "dist")


def registries_to_read(given: list[str]) -> list[str]:
    """The registry's folders: those given, else from the environment, settings or default.

    The list is empty if none is named and the default `patches` is not a registry. An empty folder
    is none, since a failed mount or checkout leaves one too.
    """
    if given:
        return given
    if from_variable := list(
        filter(None, os.environ.get("PATCHCTL_REGISTRY", "").split(os.pathsep))
    ):
        return list(map(ospath.slashed, from_variable))
    return configured_paths("registry") or list(filter(_is_registry, [default_registry()]))


def registry_folders(given: list[str]) -> list[str]:
    """The folders to write to: those that are read, else an empty default `patches`."""
    return registries_to_read(given) or list(filter(is_empty, [default_registry()]))


def default_registry() -> str:
    """`patches` in the working folder or else the project's, preferring a registry."""
    if _is_registry(DEFAULT_REGISTRY):
        return DEFAULT_REGISTRY
    of_project = ospath.relpath(ospath.join(project_folder(), DEFAULT_REGISTRY))
    if is_empty(DEFAULT_REGISTRY) and not _is_registry(of_project):
        return DEFAULT_REGISTRY
    return of_project


def is_empty(folder: str) -> bool:
    """Whether this is a folder with nothing but a README and hidden files."""
    try:
        return all(name.lower().startswith((".", "readme")) for name in os.listdir(folder))
    except OSError:
        return False


def is_packaging(path: str) -> bool:
    """Whether a top-level entry of a packaged registry is a packaging file, and so not a patch."""
    name = os.path.basename(path)
    is_listed = name in _PACKAGING or name.endswith(".egg-info")
    return is_listed and not os.path.exists(ospath.join(path, MANIFEST))


def _is_registry(folder: str) -> bool:
    """Whether `folder` looks like a registry, since an application may have its own `patches`.

    A broken link or an unreadable folder counts as a registry, so that the fault gets reported.
    """
    try:
        names = [name for name in os.listdir(folder) if not name.startswith(".")]
    except (FileNotFoundError, NotADirectoryError):
        return ospath.islink(folder) and not os.path.exists(folder)
    except OSError:
        return not os.path.isfile(folder)
    if is_registry_package(folder):
        return True
    return any(_is_patch(ospath.join(folder, name)) for name in names)


def _is_patch(path: str) -> bool:
    """Whether `path` looks like a patch, even one that is misnamed or in the wrong place."""
    name = os.path.basename(path)
    is_bare = any(name.partition(mark)[2][:1].isdigit() for mark in ("+", "=="))
    try:
        names = [name, *os.listdir(path)]
    except PermissionError:
        return True
    except OSError:
        names = [name]
    lowered = (each.lower() for each in names)
    return is_bare or any(
        n.endswith((".patch", ".diff")) or n.startswith(MANIFEST) for n in lowered
    )
