"""Makes sure that patchctl's patches are in place before a patched package is imported.

Each registry's wheel has a copy of this file, which runs whenever Python starts. The copy outlives
upgrades of patchctl, so it leaves all that it can to patchctl/preflight/watcher.py.
"""

import _thread
import os
import sys
from _frozen_importlib_external import PathFinder

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# Python's own start-up imports these, so the guard lets them through.
_START_UP = ("sitecustomize", "usercustomize", "_virtualenv", "_distutils_hack", "__editable__")
_INSTALLERS = ("pip", "setuptools", "pkg_resources", "wheel", "uv", "poetry", "pdm")


class Guard:
    """An import finder that only vets imports. Python calls it with the import lock held."""

    def __init__(self) -> None:
        self.patchctl_sites: list[str] = []
        self.patchctl_threads: list[int] = []
        """The ids of the threads that are running patchctl's API. Their imports are not guarded."""
        self._watcher: Any = None
        self._said: set[str] = set()

    def find_spec(self, name: str, path: "Any" = None, target: object = None) -> None:
        top = name.partition(".")[0]
        if top in sys.stdlib_module_names or top.startswith((*_START_UP, "_patchctl_")):
            return
        mode = os.environ.get("PATCHCTL_GUARD") or "apply"
        if mode == "off" or top == "patchctl" or _thread.get_ident() in self.patchctl_threads:
            return
        # Do nothing if no guarded site folder is on the path, as in pip's isolated builds.
        if not any(site in sys.path for site in self.patchctl_sites):
            return
        # Move back to the front. An earlier finder, such as pytest's, would bypass the guard.
        if self in sys.meta_path[1:] and not _thread._count():
            sys.meta_path.insert(0, sys.meta_path.pop(sys.meta_path.index(self)))
        try:
            self._watcher = self._watcher or load("preflight", "watcher")["Watcher"](self, load)
            cause = self._watcher.refusal(name, path, mode)
        except LookupError as error:
            # The guard cannot tell what is patched, so it stops every import from its site folders.
            # Installers are exempt, because they are needed to repair the environment.
            spec = None if top in _INSTALLERS else PathFinder.find_spec(name, path)
            sites = tuple(site + os.sep for site in self.patchctl_sites)
            cause = str(error) if spec and (spec.origin or "").startswith(sites) else ""
        if cause:
            message = f"patchctl stopped the import of {name}\n{cause}"
            # Print the cause too, because a program may catch the ImportError and hide it.
            if sys.stderr and cause not in self._said:
                self._said.add(cause)
                sys.stderr.write(f"{message}\n")
            raise ImportError(message, name=name)


def load(package: str, module: str) -> "dict[str, Any]":
    """Runs one of patchctl's modules without importing it, and returns its globals.

    An import could deadlock, by waiting for a thread that itself waits for the import lock.
    """
    found = PathFinder.find_spec("patchctl", [each for each in sys.path if each])
    folders = found.submodule_search_locations if found else None
    spec = PathFinder.find_spec(module, [os.path.join(each, package) for each in folders or ()])
    if spec is None:
        raise LookupError(
            "error: a registry of patches is installed, but patchctl is not\n"
            "  Install the project's dependencies again, or set PATCHCTL_GUARD=off."
        )
    loader: Any = spec.loader
    names = {"__name__": f"patchctl.{package}.{module}"}
    exec(loader.get_code(module), names)
    return names


def install() -> None:
    """Adds this site folder to the guard. The first registry creates it, and the rest share it."""
    guards: list[Any] = [each for each in sys.meta_path if hasattr(each, "patchctl_sites")]
    if not guards:
        guards.append(Guard())
        sys.meta_path.insert(0, guards[0])
    if (site := os.path.dirname(__file__)) not in guards[0].patchctl_sites:
        guards[0].patchctl_sites.append(site)
