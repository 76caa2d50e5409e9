"""A target: an interpreter, and the folders in which it finds packages."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from functools import cached_property

from patchctl.target.distribution import LEDGER, Distribution, Site
from patchctl.target.interpreter import Interpreter


class Target:
    def __init__(self, interpreter: Interpreter, site: str = "", beside: str = "") -> None:
        """With `site`, that folder alone is patched. Checks have it and `beside` on their path."""
        self.interpreter = interpreter
        self.site = site
        self._search_first = list(filter(None, (site, beside)))
        self.name = site or interpreter.executable
        self.label = f"{self.name} ({interpreter.name})"
        standard = (interpreter.stdlib, os.path.join(interpreter.stdlib, "lib-dynload"))
        path = [site] if site else [entry for entry in interpreter.path if entry not in standard]
        # conda's lib/python3.1 is a link to python3.11, so one folder may have two names.
        real = dict.fromkeys(os.path.realpath(entry or ".") for entry in path)
        self.folders = [
            folder for folder in real if os.path.isdir(folder) and os.access(folder, os.R_OK)
        ]

    def refresh(self) -> None:
        """Forgets what was read. What is read while no lock is held cannot be relied on."""
        vars(self).pop("sites", None)

    @cached_property
    def sites(self) -> list[Site]:
        return [Site(folder) for folder in self.folders]

    @property
    def home(self) -> str:
        """Where an installer would put a new package."""
        own = map(os.path.realpath, self.interpreter.sites)
        return next((folder for folder in own if folder in self.folders), "".join(self.folders[:1]))

    @property
    def protected(self) -> list[str]:
        python = self.interpreter.executable
        programs = [os.path.realpath(os.path.dirname(python)), os.path.realpath(python)]
        return [*self.folders, *programs, os.path.realpath(self.interpreter.stdlib)]

    def find(self, name: str) -> Distribution | None:
        return next((found for site in self.sites for found in site.installed(name)), None)

    def patched(self) -> Iterator[Distribution]:
        """The distributions that patchctl has left its ledger in, unless another shadows them."""
        for site in self.sites:
            for name, found in site.distributions.items():
                for distribution in found:
                    if os.path.exists(f"{distribution.folder}/{LEDGER}"):
                        visible = self.find(name)
                        if visible and visible.site is site and distribution.has_metadata:
                            yield distribution

    def possible_shadows(self, distribution: Distribution, paths: Iterable[str]) -> list[str]:
        """The places earlier on the path from which Python would import these files instead."""
        earlier = [] if distribution.checkout else self.sites[: self.sites.index(distribution.site)]
        tops = {path.partition("/")[0] for path in paths if earlier and not path.startswith("/")}
        names = sorted(top if top.endswith(".py") else f"{top}/__init__.py" for top in tops)
        return [f"{site.path}/{name}" for site in earlier for name in names]

    def shadow_of(self, distribution: Distribution, paths: Iterable[str]) -> str:
        copies = filter(os.path.isfile, self.possible_shadows(distribution, paths))
        return next((copy for copy in copies if not _extends_its_path(copy)), "")

    def script_variables(self) -> dict[str, str]:
        """The environment of a check. It runs in a scratch folder, and writes no bytecode."""
        inherited = os.environ.get("PYTHONPATH", "")
        entries = self._search_first + inherited.split(os.pathsep) * bool(inherited)
        return os.environ | {
            "PYTHONPATH": os.pathsep.join(map(os.path.abspath, entries)),
            "PYTHONDONTWRITEBYTECODE": "1",
            "PYTHONUNBUFFERED": "1",
            # Optimisation would drop the `assert`s that a check is made of.
            "PYTHONOPTIMIZE": "",
        }


def _extends_its_path(init_file: str) -> bool:
    with open(init_file, "rb") as file:
        source = file.read()
    return b"extend_path" in source or b"declare_namespace" in source
