"""Holds edits of a project's files in memory, so that a refusal changes nothing."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError
from tomlkit.items import InlineTable

from patchctl.errors import UsageError
from patchctl.projects.settings import parse_toml, read_toml
from patchctl.system import ospath
from patchctl.versions import canonical_name

Keys = tuple[str, ...]


class Edits:
    def __init__(self) -> None:
        self.plain: dict[str, bytes | None] = {}
        """The new contents of files that are not TOML. None stands for a removal."""
        self._documents: dict[str, TomlFile] = {}

    def toml(self, folder: str, name: str, template: str = "") -> TomlFile:
        path = ospath.relpath(ospath.join(folder, name))
        if path not in self._documents:
            self._documents[path] = TomlFile(path, template)
        return self._documents[path]

    def read(self, path: str) -> bytes:
        if path in self.plain:
            return self.plain[path] or b""
        if not os.path.isfile(path):
            return b""
        return Path(path).read_bytes()

    def changes(self) -> dict[str, bytes | None]:
        edited = {path: each.render() for path, each in self._documents.items() if each.is_edited}
        return edited | self.plain


class TomlFile:
    """Edits keep comments, line endings and any byte order mark."""

    def __init__(self, path: str, template: str) -> None:
        self.path = path
        self._old = ""
        self._data = parse_toml(template)
        if os.path.exists(path):
            self._data = read_toml(path)
            self._old = Path(path).read_bytes().decode()
        self._text = self._old.removeprefix("\ufeff").replace("\r\n", "\n") or template
        self.is_edited = bool(template) and not self._old

    def get(self, *keys: str) -> Any:
        """The value as plain data, or None."""
        return self.table(*keys[:-1]).get(keys[-1])

    def table(self, *keys: str) -> dict[str, Any]:
        table = self._data
        for key in keys:
            table = table.get(key, {})
            if not isinstance(table, dict):
                raise UsageError(f"{self.path}: {key} must be a table")
        return table

    def items(self, *keys: str) -> list[Any]:
        items = self.table(*keys[:-1]).get(keys[-1], [])
        if not isinstance(items, list):
            raise UsageError(f"{self.path}: {keys[-1]} must be a list")
        return items

    def key_of(self, keys: Keys, name: str) -> str:
        """How the table spells this package's or group's name, or ""."""
        same = (each for each in self.table(*keys) if canonical_name(each) == canonical_name(name))
        return next(same, "")

    def requirement(self, keys: Keys, name: str) -> str:
        """The list's requirement on this package, or ""."""
        return next((each for each in self.items(*keys) if is_about(each, name)), "")

    def lists_with(self, lists: Iterable[Keys], name: str) -> list[Keys]:
        return [keys for keys in lists if self.requirement(keys, name)]

    def under(self, *keys: str) -> list[Keys]:
        return [(*keys, name) for name in self.table(*keys)]

    def put(self, keys: Keys, name: str, requirement: str) -> None:
        """Adds the requirement to the list, in place of any on the same package."""
        if old := self.requirement(keys, name):
            self._edit((*keys, self.items(*keys).index(old)), requirement)
        else:
            self.append(keys, requirement)

    def append(self, keys: Keys, item: str) -> None:
        if self.get(*keys) is None:
            self.set(keys, [item])
        elif item not in self.items(*keys):
            self._edit((*keys, len(self.items(*keys))), item)

    def drop(self, keys: Keys, name: str) -> None:
        while old := self.requirement(keys, name):
            self.discard(keys, old)

    def discard(self, keys: Keys, item: str) -> None:
        """Takes the item out of the list. An emptied list goes too, unless it may be needed."""
        if self.items(*keys) == [item] and not self._is_needed(keys):
            self.delete(keys)
        elif item in self.items(*keys):
            self._edit((*keys, self.items(*keys).index(item)), None)

    def set(self, keys: Keys, value: Any) -> None:
        self._edit(keys, value)

    def delete(self, keys: Keys) -> None:
        """Deletes the key, and the tables that held nothing else."""
        if self.get(*keys) is None:
            return
        while len(keys) > 1 and len(self.table(*keys[:-1])) == 1:
            keys = keys[:-1]
        self._edit(keys, None)

    def render(self) -> bytes:
        text = self._text
        if not self._old.replace("\r", "").endswith("\n\n"):
            # A deleted last table leaves the blank line before it.
            text = re.sub(r"\n+\Z", "\n", text)
        if "\r\n" in self._old:
            text = text.replace("\n", "\r\n")
        if self._old.startswith("\ufeff"):
            text = "\ufeff" + text
        return text.encode()

    def _is_needed(self, keys: Keys) -> bool:
        """Other settings may name a group, such as `default-groups` and `include-group`."""
        return keys[0] in ("project", "build-system") or f'"{keys[-1]}"' in self._text

    def _edit(self, keys: tuple[Any, ...], value: Any) -> None:
        """Makes the edit in the data and in the text, and proves that the two still agree."""
        before = _canonical(self._data)
        _store(self._data, keys, value)
        if _canonical(self._data) == before:
            return
        with suppress(TOMLKitError, ValueError, LookupError, TypeError):
            document = tomlkit.parse(self._text)
            is_faithful = tomlkit.dumps(document) == self._text
            _store(document, keys, _styled(value))
            text = tomlkit.dumps(document)
            if is_faithful and _canonical(parse_toml(text)) == _canonical(self._data):
                self._text, self.is_edited = text, True
                return
        raise UsageError(
            f"{self.path} is valid TOML, but tomlkit cannot edit it without harm",
            "Put each table's parts next to each other, with headers in place of dotted keys.",
        )


def is_about(requirement: object, name: str) -> bool:
    """Whether a list's item is a requirement on this package. PDM's editable forms count."""
    if not isinstance(requirement, str):
        return False
    found = re.search(r"#egg=([\w.-]+)", requirement)
    found = found or re.match(r"\s*(?:-e\s+)?([\w.-]+)", requirement)
    return found is not None and canonical_name(found[1]) == canonical_name(name)


def _store(holder: Any, keys: tuple[Any, ...], value: Any) -> None:
    for at, key in enumerate(keys[:-1]):
        if key not in holder:
            holder[key] = _new_table(holder, is_last=at == len(keys) - 2)
        holder = holder[key]
    if value is None:
        del holder[keys[-1]]
    elif isinstance(holder, list) and keys[-1] == len(holder):
        holder.append(value)
    else:
        holder[keys[-1]] = value


def _new_table(holder: object, *, is_last: bool) -> Any:
    if type(holder) is dict:
        return {}
    if isinstance(holder, InlineTable):
        return tomlkit.inline_table()
    return tomlkit.table(is_super_table=not is_last)


def _styled(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    table = tomlkit.inline_table()
    table.update(value)
    return table


def _canonical(data: Any) -> Any:
    """A copy to compare. Values become text, since `nan` does not equal itself."""
    if isinstance(data, dict):
        return {key: _canonical(value) for key, value in data.items()}
    if isinstance(data, list):
        return list(map(_canonical, data))
    return repr(data)
