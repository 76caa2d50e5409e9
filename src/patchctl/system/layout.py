"""Where a Python environment keeps things. The cached check loads this, so it imports little."""

from __future__ import annotations

import os

EXTENSION_SUFFIX = ".so"
# Site folders that the operating system's package manager fills.
SYSTEM_SITES = ("/usr/lib/python", "/usr/lib64/python", "/nix/store/")
PYTHON_ON_PATH = "python3"
SCRIPTS = "bin"
SCRATCH_SITE = "lib/python3/site-packages"


def pythons_in(prefix: str) -> list[str]:
    """The interpreters that an environment may have, the usual one first."""
    return [f"{prefix}/bin/python", f"{prefix}/bin/python3"]


def prefix_of(python: str) -> str:
    return os.path.dirname(os.path.dirname(python))


def is_program(path: str) -> bool:
    return os.access(path, os.X_OK) and os.path.isfile(path)


def way_to_prefix(site: str) -> str:
    """The `../` that RECORD puts before a file under the prefix, or "" for any other layout."""
    *_, library, python, name = ["", "", *site.split("/")]
    if name not in ("site-packages", "dist-packages"):
        return ""
    return "../../../" if library in ("lib", "lib64") and python.startswith("py") else ""


def standard_folders(stdlib: str) -> tuple[str, ...]:
    return stdlib, f"{stdlib}/lib-dynload"


def likely_sites(prefix: str) -> list[str]:
    """The site folders that can be guessed without starting the interpreter."""
    return [
        f"{library}/{name}/{kind}-packages"
        for library in (f"{prefix}/lib", f"{prefix}/local/lib")
        for name in (os.listdir(library) if os.path.isdir(library) else ())
        if name.startswith(("python3", "pypy3"))
        for kind in ("site", "dist")
    ]


def machine() -> str:
    return os.uname().machine
