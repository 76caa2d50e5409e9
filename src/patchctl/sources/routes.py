"""Decides which index serves a package. docs/indexes.md states the same rules."""

from __future__ import annotations

import re
from collections.abc import Callable
from itertools import chain
from urllib.parse import unquote

from patchctl.errors import UsageError
from patchctl.sources.compatibility import Compatibility
from patchctl.sources.cutoff import cutoff_of
from patchctl.sources.download import redacted
from patchctl.sources.locations import Location, NoWheel, Route, host_of, public_index
from patchctl.sources.locks import Locked, locked, locked_in
from patchctl.sources.settings import pdm, poetry, uv
from patchctl.sources.settings.choice import Choice
from patchctl.sources.settings.pip import PipConfig
from patchctl.sources.settings.project import Project, Settings, is_false, read_text
from patchctl.sources.settings.requirements import Requirements
from patchctl.versions import has_label

_TOOLS = {"uv": uv, "poetry": poetry, "pdm": pdm}
_WAY_OUT = "Name the index with --index-url, or with index-url in [tool.patchctl]."


class Routes:
    def __init__(self, target: Compatibility, pip: PipConfig, project: Project) -> None:
        self._pip = pip
        self._project = project
        self._requirements = Requirements(project)
        self._locking = [name for name in _TOOLS if project.paths(f"{name}.lock")]
        self._is_uvs_venv = bool(
            re.search(r"(?m)^uv\s*=", read_text(f"{target.prefix}/pyvenv.cfg"))
        )

    def of(self, package: str, *, by_digest: bool = False) -> Route:
        """Returns the locations to ask for a package.

        Raises `NoWheel` if the project takes the package from git or a folder, and `UsageError` if
        it is not clear where the installer would take it from. With `by_digest` the wanted file is
        pinned by its hash, so no other can be taken for it, and neither is an error.
        """
        choices = self._choices(package)
        choice = next(iter(choices.values()))
        entries = locked(self._project, package)
        if by_digest:
            return self._for_digest(package, choice, entries)
        if len({self._answer(package, *each) for each in choices.items()}) > 1:
            raise UsageError(
                f"the project has files of {' and '.join(choices)}, which disagree on {package}",
                f"{_WAY_OUT} Or delete the lock file or the settings that are out of use.",
            )
        if choice.unmodelled:
            raise UsageError(
                f"cannot tell which index serves {package}: "
                f"patchctl does not follow {choice.unmodelled[0]}",
                _WAY_OUT,
            )
        return _up_to_cutoff(self._route(package, choice, entries), choice.cutoff)

    def _choices(self, package: str) -> dict[str, Choice]:
        """The answer of the project's installer, or of each that it has the files of."""
        project = self._project
        if tools := self._locking or [name for name in _TOOLS if _TOOLS[name].is_declared(project)]:
            return {name: _TOOLS[name].choose(project, package) for name in tools}
        if self._is_uvs_venv or (not self._pip.names_an_index and uv.is_configured(project)):
            return {"uv": uv.choose(project, package)}
        return {"pip": self._pip.choose(self._requirements, package)}

    def _answer(self, package: str, tool: str, choice: Choice) -> frozenset[str]:
        """The releases and the addresses that one installer's files give for the package."""
        entries = locked_in(self._project, f"{tool}.lock", package)
        places = chain.from_iterable(self._route(package, choice, entries))
        return frozenset([each.version for each in entries] + [each.address for each in places])

    def _for_digest(self, package: str, choice: Choice, entries: list[Locked]) -> Route:
        try:
            route = self._route(package, choice, entries)
        except (NoWheel, UsageError):
            route = choice.route
        if self._locking:
            return route
        # An image often has the project's pyproject.toml, but was filled by pip from a mirror.
        pips = self._pip.choose(self._requirements, package).route[0]
        return _mapped(route, lambda place: pips if _is_public(place) else [place])

    def _route(self, package: str, choice: Choice, entries: list[Locked]) -> Route:
        entries = [each for each in entries if not each.is_patched]
        sources = [Settings(each.path, {"url": each.direct}) for each in entries]
        # A lock gives each package's source. A pin in a requirements file does not.
        if not any(each.path.endswith((".lock", ".toml")) for each in entries):
            sources = uv.sources(self._project, package) + poetry.sources(self._project, package)
            sources += self._requirements.urls(package)
        places = [place for source in sources for place in _direct(package, source)]
        places += [place for entry in entries for place in _indexes(package, entry, choice)]
        # A lock that names only the public index leaves the way to it to this machine's settings.
        if all(map(_is_public, places)):
            return choice.route
        return [places]


def _direct(package: str, source: Settings) -> list[Location]:
    """The wheel that a source names by URL or path, unless that is a patched one."""
    text = "".join(map(source.text, ("git", "url", "path")))
    if not text and not source.is_on("workspace"):
        return []
    path = unquote(redacted(text.partition("#")[0])).replace("\\", "/")
    wheel = re.search(r"(?:^|/)[^/-]+-([^/-]+)-[^/]+\.whl$", path)
    if not wheel:
        raise NoWheel(
            f"{source.path} takes {package} from no index, so its releases are not known",
            "A package of that name on an index may be somebody else's. "
            "If an index has this one, name it with --index-url.",
        )
    if has_label(wheel[1]):
        return []
    return [source.location(text, is_flat=True)]


def _indexes(package: str, entry: Locked, choice: Choice) -> list[Location]:
    """The index that a lock's entry names. It gets a login only from a setting with that URL."""
    if entry.index_url:
        place = Settings(entry.path, {}).location(entry.index_url)
        if known := [each for each in choice.known if each.address == place.address]:
            return known[:1]
        if choice.unknown:
            place = choice.unknown._replace(url=place.url, named_by=place.named_by)
            # A lock does not say whether a folder is an index or a flat list, so try both.
            return [place, place._replace(is_flat=place.url.startswith("file:"))]
    elif entry.direct or not entry.path.endswith("pylock.toml"):
        return []
    else:
        # `pip lock` writes no index, so only the files' host tells where they came from.
        hosts = {host_of(file.url) for file in entry.files}
        if known := [each for each in choice.known if host_of(each.url) in hosts]:
            return known
    raise UsageError(
        f"{entry.path} takes {package} from a server that is no index in the installer's settings",
        _WAY_OUT,
    )


def _up_to_cutoff(route: Route, table: Settings) -> Route:
    text = str(table.values.get("exclude-newer", ""))
    if is_false(text):
        return route
    cutoff = cutoff_of(text, table.path)
    note = f", for files known to be older than exclude-newer in {table.path}"
    return _mapped(
        route, lambda each: [each._replace(cutoff=cutoff, named_by=each.named_by + note)]
    )


def _mapped(route: Route, change: Callable[[Location], list[Location]]) -> Route:
    return [[new for place in group for new in change(place)] for group in route]


def _is_public(place: Location) -> bool:
    return place.address == public_index().address
