"""The files of the project that patchctl runs in."""

from __future__ import annotations

import os
import re
from codecs import BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Iterable, Iterator
from functools import cache
from typing import Any, NamedTuple
from urllib.parse import unquote

from patchctl.errors import UsageError
from patchctl.projects.settings import parse_toml
from patchctl.sources.download import redacted
from patchctl.sources.locations import Location, NoWheel, location
from patchctl.system import ospath
from patchctl.system.user_folders import is_open_to_all
from patchctl.versions import canonical_name, has_label

_AT_THE_ROOT = (".git", "uv.lock", "poetry.lock", "pdm.lock")


class Settings(NamedTuple):
    """A table of a TOML file. A value of the wrong type is an error that names the file."""

    path: str
    values: dict[str, Any]

    @property
    def folder(self) -> str:
        return os.path.dirname(self.path)

    def text(self, key: str) -> str:
        return "".join(self._each(key, str)[:1])

    def texts(self, key: str) -> list[str]:
        return self._each(key, str)

    def table(self, *keys: str) -> Settings:
        inner = next(iter(self.tables(keys[0])), Settings(self.path, {}))
        return inner.table(*keys[1:]) if keys[1:] else inner

    def tables(self, key: str) -> list[Settings]:
        return [Settings(self.path, each) for each in self._each(key, dict)]

    def tables_for(self, package: str) -> list[Settings]:
        """The tables under the package's name, however that is spelled."""
        values = [value for key, value in self.values.items() if canonical_name(key) == package]
        found = [each for value in values for each in _listed(value)]
        return [Settings(self.path, each) for each in found if isinstance(each, dict)]

    def location(self, text: str, *, is_flat: bool = False) -> Location:
        if not text:
            raise UsageError(f"{self.path}: an index has no URL")
        return location(text, self.path, self.folder, is_flat=is_flat)

    def _each(self, key: str, kind: type) -> list[Any]:
        values = _listed(self.values.get(key, []))
        if not all(isinstance(each, kind) for each in values):
            raise UsageError(f"{self.path}: {key} must be {'a table' if kind is dict else 'text'}")
        return values


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


class Project:
    def __init__(self, starts: Iterable[str]) -> None:
        """Each of `starts` is a folder that may lie anywhere inside the project."""
        self.folders = list(dict.fromkeys(each for start in starts for each in _upwards(start)))
        self.read = cache(_read)

    def paths(self, name: str) -> list[str]:
        """The files of that name, nearest first."""
        return list(filter(os.path.isfile, (ospath.join(each, name) for each in self.folders)))

    def files(self, name: str) -> list[Settings]:
        return list(map(self.read, self.paths(name)))

    def tool(self, name: str) -> list[Settings]:
        tables = (file.table("tool", name) for file in self.files("pyproject.toml"))
        return [table for table in tables if table.values]

    def locked(self, lock: str, key: str, package: str) -> list[Settings]:
        """Returns the package's entries in the nearest lock file, except for patched wheels."""
        return [
            entry
            for file in self.files(lock)[:1]
            for entry in file.tables(key)
            if canonical_name(entry.text("name")) == package
            and not has_label(entry.text("version"))
        ]


def _read(path: str) -> Settings:
    """Parses a TOML file. A missing file gives an empty table."""
    try:
        return Settings(path, parse_toml(read_text(path)) if os.path.isfile(path) else {})
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path} is not valid TOML: {error}") from None


def _upwards(start: str) -> Iterator[str]:
    for folder in ospath.upwards(ospath.abspath(start)):
        yield folder
        is_root = any(os.path.exists(ospath.join(folder, name)) for name in _AT_THE_ROOT)
        # Stop below a sticky folder such as /tmp, because any user can put settings there.
        if is_root or is_open_to_all(os.path.dirname(folder)):
            return


def read_text(path: str) -> str:
    with open(path, "rb") as file:
        data = file.read()
    is_wide = data.startswith((BOM_UTF16_BE, BOM_UTF16_LE))
    return data.decode("utf-16" if is_wide else "utf-8-sig", "replace")


def as_variable(name: str) -> str:
    return re.sub(r"[^A-Z0-9]", "_", name.upper())


def expanded(text: str) -> str:
    """Replaces each `${NAME}` with that environment variable, as pip and PDM do."""
    return re.sub(r"\$\{(\w+)\}", lambda found: os.environ.get(found[1], found[0]), text)


def direct(package: str, source: str, named_by: str) -> list[Location]:
    """Returns the location of a wheel that the project names by URL or path.

    A patched wheel gives an empty list. Any source that is not a wheel raises `NoWheel`.
    """
    name = unquote(redacted(source.partition("#")[0])).rpartition("/")[2]
    if not name.endswith(".whl") or "-" not in name:
        raise NoWheel(
            f"{named_by} takes {package} from no index, so its releases are not known",
            "A package of that name on an index may be somebody else's.",
        )
    if has_label(name.split("-")[1]):
        return []
    return [location(source, named_by, os.path.dirname(named_by), is_flat=True)]
