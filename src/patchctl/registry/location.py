"""Which folders are the registry."""

from __future__ import annotations

import os

DEFAULT_REGISTRY = "patches"
MANIFEST = "patch.toml"


def registry_folders(given: list[str]) -> list[str]:
    """Empty if none is named and `./patches` is missing or is something else."""
    from_variable = os.environ.get("PATCHCTL_REGISTRY", "").split(os.pathsep)
    named = given or list(filter(None, from_variable))
    return named or ([DEFAULT_REGISTRY] if _is_registry(DEFAULT_REGISTRY) else [])


def _is_registry(folder: str) -> bool:
    """An application may have a `patches` of its own. A broken registry must still be reported."""
    try:
        names = [name for name in os.listdir(folder) if not name.startswith(".")]
    except (FileNotFoundError, NotADirectoryError):
        return os.path.islink(folder) and not os.path.exists(folder)
    except OSError:
        return True
    # A registry whose last patch was retired is empty, but for a README.
    is_empty = all(name.lower().startswith("readme") for name in names)
    return is_empty or any(_is_patch(os.path.join(folder, name)) for name in names)


def _is_patch(path: str) -> bool:
    """Also true of a patch with a wrong name or in a wrong place."""
    name = os.path.basename(path)
    is_bare = any(name.partition(mark)[2][:1].isdigit() for mark in ("+", "=="))
    try:
        names = [name, *os.listdir(path)]
    except OSError as error:
        names = [name, MANIFEST] if isinstance(error, PermissionError) else [name]
    lowered = (each.lower() for each in names)
    return is_bare or any(
        n.endswith((".patch", ".diff")) or n.startswith(MANIFEST) for n in lowered
    )
