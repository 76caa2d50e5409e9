"""Decides which index serves a package. docs/indexes.md states the same rules."""

from __future__ import annotations

import re

from patchctl.sources.compatibility import Compatibility
from patchctl.sources.locations import Location, NoWheel, Route, public_index
from patchctl.sources.settings import pdm, poetry
from patchctl.sources.settings.pip import PipConfig
from patchctl.sources.settings.project import Project, read_text
from patchctl.sources.settings.requirements import Requirements
from patchctl.sources.settings.uv import Uv


class Routes:
    def __init__(self, target: Compatibility, pip: PipConfig, project: Project) -> None:
        self._target = target
        self._project = project
        self._requirements = Requirements(self._project)
        # If pip names an index and the project does not use uv, ignore the user's own uv.toml.
        # Otherwise that file would override pip's index.
        self._uv = Uv(self._project, with_user_files=self._uses_uv() or not pip.names_an_index)
        configured = pip.locations() if self._uv.default is None else self._uv.default
        self._configured = [*self._uv.links, *configured]

    def of(self, package: str, *, by_digest: bool = False) -> Route:
        """Returns the locations to ask for a package.

        Raises `NoWheel` if the project takes the package from git or a folder. With `by_digest` the
        wanted file is pinned by its hash, so the usual indexes are returned instead.
        """
        default = self._requirements.over(self._configured, package)
        try:
            if own := self._own(package, default):
                return own
        except NoWheel:
            if not by_digest:
                raise
        route = [*([place] for place in self._uv.first), default]
        return [[place for group in route for place in group]] if self._uv.merges else route

    def _own(self, package: str, default: list[Location]) -> Route:
        places = (
            self._uv.pinned(package, self._target.marker_holds)
            or self._requirements.direct(package)
            or self._locked(package, default)
        )
        if places:
            return [places]
        project = self._project
        return poetry.route(project, package, default) or pdm.route(project, package, default)

    def _locked(self, package: str, default: list[Location]) -> list[Location]:
        places = self._uv.locked(package) or [
            entry.location(entry.text("index"))
            for entry in self._project.locked("pylock.toml", "packages", package)
            if entry.text("index")
        ]
        # If the lock file names only the public index, use this machine's own index or mirror.
        if all(place.address == public_index().address for place in places):
            return []
        # A lock file holds no credentials, so prefer the configured index with the same address.
        known = {place.address: place for place in [*default, *self._uv.known]}
        return [known.get(place.address, place) for place in places]

    def _uses_uv(self) -> bool:
        venv = self._target.venv
        made_it = venv and re.search(r"(?m)^uv\s*=", read_text(f"{venv}/pyvenv.cfg"))
        return bool(made_it or self._project.paths("uv.lock"))
