"""The files that make a registry's wheel a guard that needs no other package."""

from __future__ import annotations

from collections.abc import Iterator
from importlib import resources
from typing import Any

import importlib_metadata
from packaging.specifiers import SpecifierSet

from patchctl.guard.hook.stops import CARRIED

# What `check` and `apply` need. Each of these distributions has one package, of its own name.
_LIBRARIES = ("distlib", "packaging", "tomli", "unidiff", "urllib3")
_NOT_NEEDED = ("authoring", "backend.py", "bundled", "export", "operations")
_LICENCES = ("licen", "copying", "notice", "authors")
OLDEST_MINOR = 10


def guard_files(name: str, dist_info: str) -> dict[str, bytes]:
    """`name` is the registry's. Each has a hook of its own, so that none removes another's."""
    hook = f"_patchctl_{name}"
    own = resources.files("patchctl")
    files = dict(_sources(own / "guard" / "hook", hook))
    for part in own.iterdir():
        if part.name not in _NOT_NEEDED:
            files.update(_sources(part, f"{hook}/{CARRIED}/patchctl/{part.name}"))
    for library in _LIBRARIES:
        files.update(_sources(resources.files(library), f"{hook}/{CARRIED}/{library}"))
        files.update(_licences(library, f"{dist_info}/licenses/{library}"))
    return files | {
        # Python's own is enough for what the guard reads.
        f"{hook}/{CARRIED}/importlib_metadata.py": b"from importlib.metadata import *\n",
        # Python runs these files in the order of their names, and `+` comes before any digit.
        f"+{hook}.pth": f"import {hook}; {hook}.install()\n".encode(),
        f"{dist_info}/entry_points.txt": (
            f"[pyinstaller40]\nhook-dirs = {hook}.bundling:hook_dirs\n".encode()
        ),
    }


def start_file(name: str) -> dict[str, bytes]:
    """For a Python that ignores a .pth file's code. The same name would turn that code off."""
    return {f"+_patchctl_{name}_entry.start": f"_patchctl_{name}:install\n".encode()}


def python_tag() -> str:
    """The wheel's tag. The libraries were chosen for this Python, and may not suit an older one."""
    stated = [importlib_metadata.metadata(each).get("Requires-Python") for each in _LIBRARIES]
    allowed = SpecifierSet(",".join(filter(None, stated)))
    minor = next(each for each in range(OLDEST_MINOR, 100) if f"3.{each}.99" in allowed)
    return "py3" if minor == OLDEST_MINOR else f"py3{minor}"


def _sources(source: Any, path: str) -> Iterator[tuple[str, bytes]]:
    if source.is_dir():
        for child in source.iterdir():
            yield from _sources(child, f"{path}/{child.name}")
    elif path.endswith(".py"):
        yield path, source.read_bytes()


def _licences(library: str, folder: str) -> Iterator[tuple[str, bytes]]:
    for file in importlib_metadata.files(library) or ():
        top, name = file.parts[0], file.parts[-1]
        if top.endswith(".dist-info") and name.lower().startswith(_LICENCES):
            yield f"{folder}/{name}", file.read_binary()
