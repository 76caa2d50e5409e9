"""uv's indexes, from its variables, uv.toml, pyproject.toml and uv.lock."""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from typing import NamedTuple

from patchctl.errors import UsageError
from patchctl.sources.locations import Location, is_among
from patchctl.sources.settings.project import (
    Project,
    Settings,
    as_variable,
    direct,
)
from patchctl.system import ospath
from patchctl.system.user_folders import uv_folders

_NOT_AN_INDEX = ("git", "url", "path", "editable", "directory", "virtual", "workspace")


class _Index(NamedTuple):
    name: str
    place: Location
    is_default: bool = False
    is_explicit: bool = False


class Uv:
    def __init__(self, project: Project, *, with_user_files: bool) -> None:
        self._project = project
        tables = [*_variables(), *_files(project, with_user_files)]
        self._tables = [each for table in tables for each in (table, table.table("pip"))]
        self._insecure = [
            host for table in self._tables for host in table.texts("allow-insecure-host")
        ]
        self._indexes = [index for table in self._tables for index in self._declared(table)]
        self.links = [
            self._place(table, each)._replace(is_flat=True)
            for table in self._tables
            for each in table.texts("find-links")
        ]
        self._has_no_index = any(table.values.get("no-index") for table in self._tables)
        strategies = filter(None, (table.text("index-strategy") for table in self._tables))
        self.merges = next(strategies, "").startswith("unsafe-")

    @property
    def known(self) -> list[Location]:
        return [*(index.place for index in self._indexes), *self.links]

    @property
    def first(self) -> list[Location]:
        """The indexes that come before the default one, in order."""
        general = [each for each in self._indexes if not (each.is_default or each.is_explicit)]
        return [] if self._has_no_index else [each.place for each in general]

    @property
    def default(self) -> list[Location] | None:
        """The default index as a list: empty if uv disables it, None if uv does not set it."""
        index = next((each for each in self._indexes if each.is_default), None)
        if self._has_no_index or (index and index.is_explicit):
            return []
        return [index.place] if index else None

    def pinned(self, package: str, marker_holds: Callable[[str], bool]) -> list[Location]:
        """Returns the package's locations in `[tool.uv.sources]`.

        There may be several, since uv allows a different source for each of a project's extras.
        """
        for table in self._project.tool("uv"):
            places = []
            for source in table.table("sources").tables_for(package):
                try:
                    if source.text("marker") and not marker_holds(source.text("marker")):
                        continue
                except (ValueError, KeyError):
                    raise UsageError(f"{table.path}: {package}'s marker is not valid") from None
                name = source.text("index")
                places += [self._named(name, table)] if name else _direct(package, source)
            if places:
                return places
        return []

    def locked(self, package: str) -> list[Location]:
        places = []
        for entry in self._project.locked("uv.lock", "package", package):
            source = entry.table("source")
            if registry := source.text("registry"):
                place = self._place(source, registry)
                # uv.lock does not say whether a folder is an index or a flat list, so try both.
                is_local = place.url.startswith("file:")
                places += [place, place._replace(is_flat=True)] if is_local else [place]
            places += _direct(package, source)
        return places

    def _named(self, name: str, table: Settings) -> Location:
        # A source may name an index in pyproject.toml, even if uv.toml overrides `[tool.uv]`.
        beside = [index for each in self._project.tool("uv") for index in self._declared(each)]
        for index in [*self._indexes, *beside]:
            if index.name == name:
                return index.place
        raise UsageError(f"{table.path}: no [[tool.uv.index]] has the name {name!r}")

    def _declared(self, table: Settings) -> list[_Index]:
        indexes = []
        for entry in table.tables("index"):
            name = entry.text("name")
            prefix = f"UV_INDEX_{as_variable(name)}"
            place = self._place(entry, entry.text("url")).with_login(
                os.environ.get(f"{prefix}_USERNAME"), os.environ.get(f"{prefix}_PASSWORD")
            )
            ignored = entry.values.get("ignore-error-codes")
            place = place._replace(
                is_flat=entry.text("format") == "flat",
                absent_statuses=(404, *ignored) if isinstance(ignored, list) else (404,),
            )
            flags = (entry.values.get(key) is True for key in ("default", "explicit"))
            indexes.append(_Index(name, place, *flags))
        for key in ("extra-index-url", "index-url"):
            for url in table.texts(key):
                indexes.append(_Index("", self._place(table, url), key == "index-url"))
        return indexes

    def _place(self, table: Settings, text: str) -> Location:
        place = table.location(text)
        return place._replace(verify=not is_among(place.url, self._insecure))


def _direct(package: str, source: Settings) -> list[Location]:
    key = next((key for key in _NOT_AN_INDEX if source.values.get(key)), None)
    return direct(package, str(source.values[key]), source.path) if key else []


def _variables() -> list[Settings]:
    """Converts uv's environment variables into the equivalent settings tables."""
    tables = []
    for name in ("UV_INDEX", "UV_DEFAULT_INDEX"):
        for word in os.environ.get(name, "").split():
            named = re.fullmatch(r"([\w.-]+)=(.*)", word)
            index = {"name": named[1], "url": named[2]} if named else {"url": word}
            tables.append(Settings(name, {"index": index | {"default": name != "UV_INDEX"}}))
    for name, key, separator in (
        ("UV_EXTRA_INDEX_URL", "extra-index-url", None),
        ("UV_INDEX_URL", "index-url", None),
        ("UV_FIND_LINKS", "find-links", ","),
        ("UV_INDEX_STRATEGY", "index-strategy", None),
        ("UV_INSECURE_HOST", "allow-insecure-host", None),
    ):
        if value := os.environ.get(name):
            tables.append(Settings(name, {key: value.split(separator)}))
    return tables


def _files(project: Project, with_user_files: bool) -> list[Settings]:
    if named := os.environ.get("UV_CONFIG_FILE"):
        if not os.path.isfile(named):
            raise UsageError(f"UV_CONFIG_FILE: there is no file {named}")
        return [project.read(ospath.abspath(named))]
    files = []
    for folder in project.folders:
        own = project.read(f"{folder}/uv.toml")
        files.append(
            own if own.values else project.read(f"{folder}/pyproject.toml").table("tool", "uv")
        )
    if with_user_files and not os.environ.get("UV_NO_CONFIG"):
        files += (project.read(f"{folder}/uv.toml") for folder in uv_folders())
    return files
