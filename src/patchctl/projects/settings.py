"""Finds the project around the working folder, and reads its `[tool.patchctl]`.

The cached check loads this, so it imports little.
"""

from __future__ import annotations

import os
import sys

from patchctl.errors import UsageError
from patchctl.system import ospath

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

PYPROJECT = "pyproject.toml"
REQUIREMENTS = "requirements.txt"
DEFAULT_REGISTRY = "patches"
BACKEND = "patchctl.backend"


def project_folder() -> str:
    """Returns the project folder around the working folder, or "".

    That is the nearest folder with a pyproject.toml, else the nearest with a requirements.txt, else
    the root of the git checkout. A requirements.txt beside a `patches` folder wins over a
    pyproject.toml further up, since one repository may hold several projects.
    """
    fallback = ""
    for folder in ospath.upwards(ospath.getcwd()):
        if os.path.isfile(ospath.join(folder, PYPROJECT)) and not is_registry_package(folder):
            return folder
        if os.path.isfile(ospath.join(folder, REQUIREMENTS)):
            if os.path.isdir(ospath.join(folder, DEFAULT_REGISTRY)):
                return folder
            fallback = fallback or folder
        if os.path.exists(ospath.join(folder, ".git")):
            return fallback or folder
    return fallback


def is_registry_package(folder: str) -> bool:
    return f"build-backend={BACKEND}".encode() in _squeezed(ospath.join(folder, PYPROJECT))


def configured_paths(key: str) -> list[str]:
    """The project's `registry` or `python`, as paths from the working folder."""
    if not (project := project_folder()):
        return []
    values = read_settings(ospath.join(project, PYPROJECT), ("registry", "python")).get(key, [])
    paths = []
    for value in values:
        path = ospath.join(project, value)
        if key == "registry":
            paths.append(ospath.relpath(path))
        else:
            # Keep a bare name that is not in the project as it is, since it may be on PATH.
            paths.append(path if os.path.dirname(value) or os.path.exists(path) else value)
    return paths


def read_settings(file: str, keys: tuple[str, ...]) -> dict[str, list[str]]:
    """Returns `[tool.patchctl]`, with each value as a list.

    The file is parsed only if a quick text search shows that it may have that table.
    """
    text = _squeezed(file)
    if not any(form in text for form in (b"tool.patchctl", b"[tool]", b"tool={")):
        return {}
    tools = read_toml(file).get("tool")
    table = tools.get("patchctl", {}) if isinstance(tools, dict) else {}
    if not isinstance(table, dict):
        raise UsageError(f"{file}: tool.patchctl must be a table")
    settings = {key: each if isinstance(each, list) else [each] for key, each in table.items()}
    for key, values in settings.items():
        if key not in keys:
            raise UsageError(f"{file}: [tool.patchctl] takes {' and '.join(keys)}, not {key!r}")
        if not all(isinstance(value, str) and value for value in values):
            raise UsageError(f"{file}: tool.patchctl.{key} must be text, or a list of texts")
    return settings


def read_toml(file: str) -> dict[str, Any]:
    try:
        with open(file, encoding="utf-8-sig") as stream:
            return parse_toml(stream.read())
    except ValueError as error:
        raise UsageError(f"{file} is not valid TOML: {error}") from None


def parse_toml(text: str) -> dict[str, Any]:
    if sys.version_info >= (3, 11):
        import tomllib
    else:
        import tomli as tomllib
    return tomllib.loads(text)


def _squeezed(file: str) -> bytes:
    """Returns the file without spaces, tabs and quotes, so a search can ignore formatting."""
    if not os.path.isfile(file):
        return b""
    with open(file, "rb") as stream:
        return stream.read().translate(None, b" \t\"'")
