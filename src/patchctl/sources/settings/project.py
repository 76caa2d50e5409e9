"""The files of the project that patchctl runs in."""

from __future__ import annotations

import os
import re
from codecs import BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Iterable, Iterator
from functools import cache
from typing import Any, NamedTuple

from patchctl.errors import UsageError
from patchctl.projects.settings import parse_toml
from patchctl.sources.locations import Location, location
from patchctl.system import ospath
from patchctl.system.user_folders import is_open_to_all
from patchctl.versions import canonical_name

_AT_THE_ROOT = (".git", "uv.lock", "poetry.lock", "pdm.lock")
_KINDS: dict[type, str] = {dict: "a table", str: "text"}
_ENCODINGS = {BOM_UTF16_BE: "utf-16", BOM_UTF16_LE: "utf-16"}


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

    def is_on(self, key: str) -> bool:
        return is_true(self.values.get(key))

    def table(self, *keys: str) -> Settings:
        inner = self
        for key in keys:
            inner = next(iter(inner.tables(key)), Settings(self.path, {}))
        return inner

    def tables(self, key: str) -> list[Settings]:
        return [Settings(self.path, each) for each in self._each(key, dict)]

    def about(self, package: str) -> Any:
        """The value under the package's name, however that is spelled, or None."""
        by_name = dict(zip(map(canonical_name, self.values), self.values.values(), strict=True))
        return by_name.get(package)

    def tables_for(self, package: str) -> list[Settings]:
        found = _listed(self.about(package))
        return [Settings(self.path, each) for each in found if isinstance(each, dict)]

    def among(self, keys: Iterable[str]) -> list[str]:
        """Names each of these settings that the table has and does not switch off."""
        return [f"{key} in {self.path}" for key in keys if not is_false(self.values.get(key, ""))]

    def besides(self, known: set[str]) -> list[str]:
        """Names each setting of the table that is not among the known ones."""
        return self.among(sorted(self.values.keys() - known))

    def locations(self, key: str) -> list[Location]:
        return [self.location(each, is_flat=key == "find-links") for each in self.texts(key)]

    def location(self, text: str, *, is_flat: bool = False) -> Location:
        if not text:
            raise UsageError(f"{self.path}: an index has no URL")
        return location(text, self.path, self.folder, is_flat=is_flat)

    def _each(self, key: str, kind: type) -> list[Any]:
        values = _listed(self.values.get(key, []))
        if not all(isinstance(each, kind) for each in values):
            raise UsageError(f"{self.path}: {key} must be {_KINDS[kind]}")
        return values


def _listed(value: Any) -> list[Any]:
    if isinstance(value, list):
        return value
    return [value]


def is_true(value: object) -> bool:
    return str(value).lower() in ("1", "y", "yes", "t", "true", "on")


def is_false(value: object) -> bool:
    return str(value).lower() in ("", "0", "n", "no", "f", "false", "off", "[]")


def first(tables: Iterable[Settings], key: str) -> Settings:
    """The first table that has the key, or an empty one."""
    return next((table for table in tables if key in table.values), Settings("", {}))


def gathered(tables: Iterable[Settings], key: str) -> list[Settings]:
    """The tables under the key in each of `tables`."""
    return [inner for table in tables for inner in table.tables(key)]


def variables(**keys: str) -> list[Settings]:
    """A table for each of these variables that is set, with its value under the given key."""
    return [Settings(name, {keys[name]: os.environ[name]}) for name in filter(os.getenv, keys)]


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
        return gathered(gathered(self.files("pyproject.toml"), "tool"), name)


def _read(path: str) -> Settings:
    """Parses a TOML file. A missing file gives an empty table."""
    try:
        return Settings(path, parse_toml(read_text(path)))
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
    """A missing file has no text."""
    if not os.path.isfile(path):
        return ""
    with open(path, "rb") as file:
        data = file.read()
    return data.decode(_ENCODINGS.get(data[:2], "utf-8-sig"), "replace")


def as_variable(name: str) -> str:
    return re.sub(r"[^A-Z0-9]", "_", name.upper())


def expanded(text: str) -> str:
    """Replaces each `${NAME}` with that environment variable, as pip and PDM do."""
    return re.sub(r"\$\{(\w+)\}", lambda found: os.environ.get(found[1], found[0]), text)
