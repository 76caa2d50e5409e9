"""Turns `--python` and `--site` into paths, without starting an interpreter."""

from __future__ import annotations

import os
import sys

from patchctl.errors import UsageError

_TOOL_MARKERS = ("pipx_metadata.json", "uv-receipt.toml")
_UV_CACHE_BUCKETS = ("archive-v", "environments-v")


class Address:
    """An interpreter, and the `pip install --target` tree that stands in for its packages."""

    def __init__(self, python: str, site: str = "") -> None:
        self.python = python
        self.site = site
        self.is_own = python == sys.executable

    @property
    def prefix(self) -> str:
        return os.path.dirname(os.path.dirname(self.python))


def addresses(pythons: list[str], sites: list[str]) -> list[Address]:
    found = list(dict.fromkeys(map(_interpreter, pythons))) or [_default_interpreter()]
    if not sites:
        return [Address(python) for python in found]
    if len(found) > 1:
        raise UsageError("--site goes with one --python at most")
    for site in sites:
        if not os.path.isdir(site):
            raise UsageError(f"--site {site} is not a folder")
    return [Address(found[0], site) for site in dict.fromkeys(map(os.path.realpath, sites))]


def own_path() -> list[str]:
    """`sys.path`, less the folder that is only there because of how patchctl was started."""
    starts = ("", os.getcwd(), os.path.dirname(os.path.realpath(sys.argv[0] or ".")))
    is_safe = sys.flags.isolated or getattr(sys.flags, "safe_path", False)
    return sys.path[1:] if not is_safe and sys.path and sys.path[0] in starts else sys.path[:]


def _interpreter(given: str) -> str:
    # Never resolved: a venv's `python` is a link, and is the venv's only under its own name.
    candidates = [given, f"{given}/bin/python", f"{given}/bin/python3"]
    if "/" not in given:
        candidates += [os.path.join(folder, given) for folder in os.get_exec_path()]
    for candidate in candidates:
        if _is_program(candidate):
            return os.path.abspath(candidate)
    raise UsageError(f"--python {given} is neither an interpreter nor a virtual environment")


def _is_program(path: str) -> bool:
    return os.path.isfile(path) and os.access(path, os.X_OK)


def _default_interpreter() -> str:
    if not _is_standalone():
        return sys.executable
    homes = [os.environ.get("VIRTUAL_ENV"), os.environ.get("CONDA_PREFIX"), ".venv"]
    candidates = [f"{home}/bin/python" for home in homes if home]
    candidates += [os.path.join(folder, "python3") for folder in os.get_exec_path()]
    for candidate in map(os.path.abspath, candidates):
        # uvx puts the tool's own environment first on PATH.
        prefix = os.path.realpath(Address(candidate).prefix)
        if _is_program(candidate) and not _is_tool_environment(prefix):
            return candidate
    raise UsageError("no environment to patch was found", "Name one with --python.")


def _is_standalone() -> bool:
    in_zipapp = not os.path.exists(__file__)
    return in_zipapp or _is_tool_environment(os.path.realpath(sys.prefix))


def _is_tool_environment(prefix: str) -> bool:
    folders = prefix.split("/")[-3:-1]
    return any(folder.startswith(_UV_CACHE_BUCKETS) for folder in folders) or any(
        os.path.exists(os.path.join(prefix, marker)) for marker in _TOOL_MARKERS
    )
