"""Which folders are the registry."""

from __future__ import annotations

import os

DEFAULT_REGISTRY = "patches"
MANIFEST = "patch.toml"


def registry_folders(given: list[str]) -> list[str]:
    """Empty if none is named and there is no `./patches`."""
    from_variable = os.environ.get("PATCHCTL_REGISTRY", "").split(os.pathsep)
    named = given or list(filter(None, from_variable))
    return named or ([DEFAULT_REGISTRY] if os.path.lexists(DEFAULT_REGISTRY) else [])
