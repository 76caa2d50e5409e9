"""Finds the project around the working folder, and reads its `[tool.patchctl]`.

The cached check loads this, and importing a TOML parser would double its time. So this module,
and no other, searches the text of a pyproject.toml by hand.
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
SHIM_BACKEND = "patchctl_backend"
_KEYS = ("registry", "python", "index-url")


def project_folder() -> str:
    """Returns the project folder around the working folder, or "".

    That is the nearest folder with a pyproject.toml, else the nearest with a requirements.txt, else
    the root of the git checkout. A requirements.txt beside a `patches` folder wins over a
    pyproject.toml further up, since one repository may hold several projects. A member of a uv
    workspace belongs to the workspace's root, unless it has patches or settings of its own.
    """
    fallback = ""
    for folder in ospath.upwards(ospath.getcwd()):
        if os.path.isfile(ospath.join(folder, PYPROJECT)) and not is_registry_package(folder):
            return _owner_of(folder)
        if os.path.isfile(ospath.join(folder, REQUIREMENTS)):
            if os.path.isdir(ospath.join(folder, DEFAULT_REGISTRY)):
                return folder
            fallback = fallback or folder
        if os.path.exists(ospath.join(folder, ".git")):
            return fallback or folder
    return fallback


def is_registry_package(folder: str) -> bool:
    text = _squeezed(ospath.join(folder, PYPROJECT))
    return any(f"build-backend={each}".encode() in text for each in (BACKEND, SHIM_BACKEND))


def declares_name(pyproject: str, name: str) -> bool:
    """Whether the text gives the project that name, which is spelled as in a wheel's file name."""
    for line in pyproject.lower().splitlines():
        key, _, value = line.partition("#")[0].partition("=")
        words = value.strip(" \t\"'").replace("-", " ").replace(".", " ").replace("_", " ").split()
        if key.strip(" \t\"'") in ("name", "project.name") and "_".join(words) == name:
            return True
    return False


def workspace_above(project: str) -> str:
    """The nearest folder above the project that is the root of a uv workspace, or ""."""
    for folder in ospath.upwards(project):
        text = _squeezed(ospath.join(folder, PYPROJECT))
        if b"members=[" in text and (b"tool.uv.workspace" in text or _has_short_workspace(text)):
            if folder == project:
                break
            return folder
    return ""


def _has_short_workspace(text: bytes) -> bool:
    table = text.partition(b"[tool.uv]")[2].partition(b"\n[")[0]
    return b"\nworkspace" in table


def _owner_of(project: str) -> str:
    """The workspace's root for a member, else the project. It reads the text, to parse no TOML."""
    if not (root := workspace_above(project)):
        return project
    own = ospath.join(project, DEFAULT_REGISTRY)
    has_patches = os.path.isdir(own) and not os.path.exists(f"{own}/__init__.py")
    if has_patches or b"tool.patchctl" in _squeezed(ospath.join(project, PYPROJECT)):
        return project
    lines = _squeezed(ospath.join(root, PYPROJECT)).decode(errors="replace").splitlines()
    text = "\n".join(line.partition("#")[0] for line in lines)
    header = "[tool.uv.workspace]" if "[tool.uv.workspace]" in text else "[tool.uv]"
    table = text.partition(header)[2].partition("\n[")[0].replace("\n", "")
    path = ospath.relpath(project, root).replace(" ", "")

    def is_in(key: str) -> bool:
        patterns = table.partition(f"{key}=[")[2].partition("]")[0].split(",")
        return any(_fits(path, ospath.normpath(each)) for each in patterns)

    if is_in("members") and not is_in("exclude"):
        return root
    return project


def _fits(path: str, pattern: str) -> bool:
    """Matches `*` and `**`. `fnmatch` would import `re`."""
    start, star, rest = pattern.partition("*")
    if not star or not path.startswith(start):
        return path == pattern
    path = path.removeprefix(start)
    if rest.startswith("*"):
        return any(_fits(path[at:], rest.lstrip("*/") or "*") for at in range(len(path) + 1))
    return any(_fits(path[at:], rest) for at in range(len(path.partition("/")[0]) + 1))


def configured_paths(key: str) -> list[str]:
    """The project's `registry` or `python`, as paths from the working folder."""
    if not (project := project_folder()):
        return []
    values = read_settings(ospath.join(project, PYPROJECT), _KEYS).get(key, [])
    paths = []
    for value in values:
        path = ospath.join(project, value)
        if key == "registry":
            paths.append(ospath.relpath(path))
        elif os.path.dirname(value) or os.path.exists(path):
            paths.append(path)
        else:
            # A bare name that is not in the project may be on PATH.
            paths.append(value)
    return paths


def configured_index() -> tuple[str, str, str] | None:
    """The project's `index-url`, the file that has it, and the folder that a path starts from."""
    project = project_folder() or os.curdir
    file = ospath.join(project, PYPROJECT)
    if is_registry_package(project):
        return None
    urls = read_settings(file, _KEYS).get("index-url")
    if not urls:
        return None
    if len(urls) > 1:
        raise UsageError(f"{file}: tool.patchctl.index-url takes one URL")
    return urls[0], file, project


def read_settings(file: str, keys: tuple[str, ...]) -> dict[str, list[str]]:
    """Returns `[tool.patchctl]`, with each value as a list.

    The file is parsed only if a quick text search shows that it may have that table.
    """
    text = _squeezed(file)
    if not any(form in text for form in (b"tool.patchctl", b"[tool]", b"tool={")):
        return {}
    tools = read_toml(file).get("tool")
    if not isinstance(tools, dict):
        return {}
    table = tools.get("patchctl", {})
    if not isinstance(table, dict):
        raise UsageError(f"{file}: tool.patchctl must be a table")
    settings = {key: each if isinstance(each, list) else [each] for key, each in table.items()}
    for key, values in settings.items():
        if key not in keys:
            raise UsageError(f"{file}: [tool.patchctl] takes {', '.join(keys)}, not {key!r}")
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
