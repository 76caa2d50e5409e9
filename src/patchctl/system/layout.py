"""Where a Python environment keeps things. The cached check loads this, so it imports little."""

from __future__ import annotations

import os
import sys

from patchctl.system import ospath

# Site folders that the operating system's package manager fills.
SYSTEM_SITES = ("/usr/lib/python", "/usr/lib64/python", "/nix/store/")
# Patches and ledgers call the scripts' folder `{prefix}/bin` on every system.
SCRIPTS = "bin"
# Force UTF-8 on Windows, where Python's redirected output uses a code page that lacks most letters.
OUTPUT_VARIABLES = {"PYTHONIOENCODING": "utf-8"} if sys.platform == "win32" else {}


def own_python() -> str:
    return ospath.slashed(sys.executable)


if sys.platform == "win32":
    EXTENSION_SUFFIX = ".pyd"
    PROGRAM_SUFFIX = ".exe"
    PYTHON_ON_PATH = "python.exe"
    SCRIPTS_ON_DISK = "Scripts"
    SCRATCH_SITE = "Lib/site-packages"
    INSTALLED_FOLDERS = (SCRIPTS_ON_DISK, "etc", "Include", "Lib", "Library", "share")
    HOME_VARIABLE, USER_SITE_VARIABLE = "USERPROFILE", "APPDATA"

    def pythons_in(prefix: str) -> list[str]:
        # A venv has python.exe in Scripts. conda and a full install have it in the prefix itself.
        pythons = [f"{prefix}/Scripts/python.exe", f"{prefix}/python.exe"]
        return sorted(pythons, key=is_program, reverse=True)

    def prefix_of(python: str) -> str:
        folder = os.path.dirname(python)
        if folder.lower().endswith("/scripts"):
            return os.path.dirname(folder)
        return folder

    def is_program(path: str) -> bool:
        # Avoid `isfile`, which fails on the special link that is the Microsoft Store's python.exe.
        is_there = os.path.lexists(path) and not os.path.isdir(path)
        return is_there and path.lower().endswith(PROGRAM_SUFFIX)

    def way_to_prefix(site: str) -> str:
        return "../../" if site.lower().endswith("/lib/site-packages") else ""

    def standard_folders(stdlib: str) -> tuple[str, ...]:
        prefix = os.path.dirname(stdlib)
        return stdlib, f"{prefix}/DLLs", prefix

    def likely_sites(prefix: str) -> list[str]:
        return [f"{prefix}/Lib/site-packages"]

    def machine() -> str:
        return os.environ.get("PROCESSOR_ARCHITECTURE", "")

else:
    EXTENSION_SUFFIX = ".so"
    PROGRAM_SUFFIX = ""
    PYTHON_ON_PATH = "python3"
    SCRIPTS_ON_DISK = SCRIPTS
    SCRATCH_SITE = "lib/python3/site-packages"
    INSTALLED_FOLDERS = (SCRIPTS_ON_DISK, "etc", "include", "lib", "lib64", "share")
    HOME_VARIABLE = USER_SITE_VARIABLE = "HOME"

    def pythons_in(prefix: str) -> list[str]:
        """The interpreters that an environment may have, the usual one first."""
        return [f"{prefix}/bin/python", f"{prefix}/bin/python3"]

    def prefix_of(python: str) -> str:
        return os.path.dirname(os.path.dirname(python))

    def is_program(path: str) -> bool:
        return os.access(path, os.X_OK) and os.path.isfile(path)

    def way_to_prefix(site: str) -> str:
        """The relative path from a site folder up to its prefix, or "" for an unknown layout."""
        *_, library, python, name = ["", "", *site.split("/")]
        if name not in ("site-packages", "dist-packages"):
            return ""
        if library in ("lib", "lib64") and python.startswith("py"):
            return "../../../"
        return ""

    def standard_folders(stdlib: str) -> tuple[str, ...]:
        return stdlib, f"{stdlib}/lib-dynload"

    def likely_sites(prefix: str) -> list[str]:
        """The site folders that can be guessed without starting the interpreter."""
        return [
            f"{library}/{name}/{kind}-packages"
            for library in (f"{prefix}/lib", f"{prefix}/local/lib")
            if os.path.isdir(library)
            for name in os.listdir(library)
            if name.startswith(("python3", "pypy3"))
            for kind in ("site", "dist")
        ]

    def machine() -> str:
        return os.uname().machine
