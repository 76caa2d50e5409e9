"""A target: an interpreter, and the folders in which it finds packages."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable, Iterator
from functools import cached_property
from itertools import takewhile

from patchctl.errors import UsageError
from patchctl.system import ospath
from patchctl.system.layout import OUTPUT_VARIABLES, standard_folders
from patchctl.system.paths import is_glob
from patchctl.target import probe
from patchctl.target.distribution import LEDGER, Distribution, Site
from patchctl.target.guess import Guess
from patchctl.target.interpreter import Interpreter


class Target:
    def __init__(
        self, interpreter: Interpreter, site: str = "", beside: str = "", guess: Guess | None = None
    ) -> None:
        """If `site` is given, only that folder is patched.

        Check scripts then get `site` and `beside`, another folder of packages, on PYTHONPATH.
        """
        self.interpreter = interpreter
        self.site = site
        self.guess = guess
        self._search_first = list(filter(None, (site, beside)))
        self.name = site or interpreter.executable
        self.label = f"{self.name} ({interpreter.name})"
        standard = set(map(os.path.normcase, standard_folders(interpreter.stdlib)))
        if site:
            path = [site]
        else:
            path = [entry for entry in interpreter.path if os.path.normcase(entry) not in standard]
        # conda's lib/python3.1 is a link to python3.11, so one folder may have two names.
        real = dict.fromkeys(ospath.realpath(entry or ".") for entry in path)
        self.folders = [
            folder for folder in real if os.path.isdir(folder) and os.access(folder, os.R_OK)
        ]

    def refresh(self) -> None:
        """Forgets the folders' contents, which may have changed before they were locked."""
        vars(self).pop("sites", None)

    @cached_property
    def sites(self) -> list[Site]:
        return [Site(folder) for folder in self.folders]

    @property
    def home(self) -> str:
        """The site folder in which an installer would put a new package."""
        # Prefer a `site-packages` folder. On Windows, Python lists the prefix itself first.
        sites = sorted(self.interpreter.sites, key=lambda each: not each.endswith("-packages"))
        own = map(ospath.realpath, sites)
        return next((folder for folder in own if folder in self.folders), "".join(self.folders[:1]))

    @property
    def protected(self) -> list[str]:
        python = self.interpreter.executable
        programs = [ospath.realpath(os.path.dirname(python)), ospath.realpath(python)]
        return [*self.folders, *programs, ospath.realpath(self.interpreter.stdlib)]

    def find(self, name: str) -> Distribution | None:
        return next((found for site in self.sites for found in site.installed(name)), None)

    def version_of(self, name: str) -> str | None:
        return found.version if (found := self.find(name)) else None

    def provider_of(self, paths: Iterable[str]) -> tuple[str, str] | None:
        """Returns the first of these paths that is installed, and its distribution's name.

        A glob is matched by the folders before its first wildcard.
        """
        for path in paths:
            parts = list(takewhile(lambda part: not is_glob(part), path.split("/")))
            # A diff's path may start with `src/`, so try it without its leading folders too. Never
            # shorten it to the file name alone, which could match an unrelated package.
            for ending in ("/".join(parts[start:]) for start in range(max(len(parts) - 1, 1))):
                for site in self.sites:
                    is_there = ending and os.path.lexists(f"{site.path}/{ending}")
                    if is_there and site.owners.get(ending):
                        return ending, Distribution(site, min(site.owners[ending])).name
        return None

    def require_likely(self, packages: Collection[str]) -> None:
        """Refuses a guessed target that is unlikely to be the one meant for these packages."""
        guess = self.guess
        if guess and guess.is_forbidden:
            raise UsageError(
                f"the project in {guess.project} has no virtual environment, and none is active",
                f"Make or activate one. To use the global Python, say so: --python {self.name}",
            )
        if guess and packages and not any(map(self.find, packages)):
            hint = ["Install them, or name the target with --python."]
            hint += [f"Also found: --python {python}" for python in guess.others()]
            raise UsageError(
                f"no target was named, and {self.name} has none of the registry's packages: "
                + ", ".join(sorted(packages)),
                "\n".join(hint),
            )

    def patched(self) -> Iterator[Distribution]:
        """Yields each distribution with a ledger, unless an earlier site has the same package."""
        for site in self.sites:
            for distribution in site:
                if os.path.exists(f"{distribution.folder}/{LEDGER}") and distribution.has_metadata:
                    visible = self.find(distribution.name)
                    if visible and visible.site is site:
                        yield distribution

    def script_variables(self) -> dict[str, str]:
        """Returns the environment variables for a check script.

        PYTHONPATH is made absolute, because the script runs in a scratch folder.
        """
        entries = list(self._search_first)
        if inherited := os.environ.get("PYTHONPATH"):
            entries += inherited.split(os.pathsep)
        return (
            probe.variables()
            | OUTPUT_VARIABLES
            | {
                "PYTHONPATH": os.pathsep.join(map(ospath.abspath, entries)),
                "PYTHONDONTWRITEBYTECODE": "1",
                "PYTHONUNBUFFERED": "1",
                # Optimisation would drop the `assert`s that a check is made of.
                "PYTHONOPTIMIZE": "",
                # A lazy import of a missing module would pass.
                "PYTHON_LAZY_IMPORTS": "",
                "PYTHON_COLORS": "0",
            }
        )
