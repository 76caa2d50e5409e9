"""Turns `--python` and `--site` into paths, without starting an interpreter."""

from __future__ import annotations

import os
import sys

from patchctl.errors import UsageError
from patchctl.projects.settings import configured_paths
from patchctl.system import ospath
from patchctl.system.layout import (
    PROGRAM_SUFFIX,
    is_program,
    likely_sites,
    own_python,
    prefix_of,
    pythons_in,
)
from patchctl.target.guess import Guess


class Address:
    """An interpreter, and optionally a `pip install --target` tree to patch instead of its own."""

    def __init__(self, python: str, site: str = "", guess: Guess | None = None) -> None:
        self.python = python
        self.site = site
        self.guess = guess
        """Set if the user named no target."""
        self.is_own = ospath.is_same(python, own_python())
        self.prefix = prefix_of(python)

    def likely_sites(self) -> list[str]:
        """Returns the site folders that can be guessed without starting the interpreter."""
        if self.site:
            return [self.site]
        if self.is_own:
            return [folder for folder in own_path() if folder.endswith("-packages")]
        sites = likely_sites(self.prefix)
        # Global Pythons of several versions may share a prefix, so prefer this version's folders.
        name = os.path.basename(ospath.realpath(self.python))
        return [site for site in sites if name in site.split("/")] or sites


def addresses(pythons: list[str], sites: list[str]) -> list[Address]:
    if not pythons and not os.environ.get("VIRTUAL_ENV"):
        pythons = configured_paths("python")
    if not pythons and not sites:
        guess = Guess()
        return [Address(guess.python, guess=guess)]
    found = list(dict.fromkeys(map(_interpreter, pythons))) or [Guess().python]
    if not sites:
        return [Address(python) for python in found]
    if len(found) > 1:
        raise UsageError("--site goes with one --python at most")
    for site in sites:
        if not os.path.isdir(site):
            raise UsageError(f"--site {site} is not a folder")
    return [Address(found[0], site) for site in dict.fromkeys(map(ospath.realpath, sites))]


def own_path() -> list[str]:
    """Returns `sys.path` without the script's folder or working folder that Python puts first."""
    starts = ("", ospath.getcwd(), os.path.dirname(ospath.realpath(sys.argv[0] or ".")))
    is_safe = sys.flags.isolated or getattr(sys.flags, "safe_path", False)
    path = list(map(ospath.slashed, sys.path))
    if not is_safe and path and path[0] in starts:
        return path[1:]
    return path


def _interpreter(given: str) -> str:
    # Links are not resolved, because resolving a venv's `python` loses the venv.
    names = dict.fromkeys((given, given + PROGRAM_SUFFIX))
    candidates = [*names, *pythons_in(given)]
    if "/" not in given:
        candidates += [ospath.join(folder, name) for folder in os.get_exec_path() for name in names]
    for candidate in candidates:
        if is_program(candidate):
            return ospath.abspath(candidate)
    raise UsageError(f"--python {given} is neither an interpreter nor a virtual environment")
