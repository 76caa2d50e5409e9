"""Writes manifests, and edits them with their comments and layout kept."""

from __future__ import annotations

import os
from codecs import BOM_UTF8 as BOM
from collections.abc import Iterable
from itertools import count, groupby
from typing import Any

import tomlkit

from patchctl.files.tree import Edits
from patchctl.registry.authoring import RegistryEdit
from patchctl.registry.bare import SERIES
from patchctl.registry.location import MANIFEST
from patchctl.registry.manifest import SCHEMA
from patchctl.registry.patch import Part, Patch
from patchctl.registry.path_keys import escaped
from patchctl.system import ospath
from patchctl.system.paths import is_glob, is_in_prefix, is_url
from patchctl.versions import Ranges, pinned


def new_manifest(
    package: str, versions: str, family: str, *parts: dict[str, Any], **keys: Any
) -> bytes:
    head = {"schema": SCHEMA, "package": package, "versions": versions}
    head |= {name: value for name, value in keys.items() if value}
    return (tomlkit.dumps(head) + _tables(family, parts)).encode()


def _tables(family: str, parts: Iterable[dict[str, Any]]) -> str:
    return "".join(f"\n[[{family}]]\n{_table(part).as_string()}" for part in parts)


def diff_step(source: str, edits: Edits) -> dict[str, Any]:
    """A `diff` step for the edits, with `paths` for new files and for those under `{prefix}`.

    Without that, a new file under `tests/` would be skipped as one that no wheel ships.
    """
    placed = (path for path, (before, _) in edits.items() if not before or is_in_prefix(path))
    tops = {path.partition("/")[0] for path in placed}
    step: dict[str, Any] = {"kind": "diff", "source": source}
    if tops:
        step["paths"] = {top: top for top in sorted(tops)}
    return step


def one_or_list(values: list[str]) -> str | list[str]:
    """A single value is written without brackets."""
    if len(values) == 1:
        return values[0]
    return values


def _table(values: dict[str, Any]) -> Any:
    table = tomlkit.table()
    for name, value in escaped(values).items():
        if isinstance(value, dict):
            table[name] = tomlkit.inline_table()
            table[name].update(value)
        else:
            table[name] = value
    return table


class ManifestText:
    """One patch's manifest, open for editing.

    A patch of bare diffs is given a manifest, in a folder that is named after the patch's id.
    """

    def __init__(self, patch: Patch, edit: RegistryEdit) -> None:
        self.patch = patch
        self.edit = edit
        self.file = patch.file
        if patch.is_bare:
            self._make_room()
            versions = str(patch.coverage.versions)
            data = new_manifest(patch.package, versions, "steps", *patch.behaviour["steps"])
        else:
            with open(patch.file, "rb") as file:
                data = file.read()
        self._bom = BOM if data.startswith(BOM) else b""
        self._ending = "\r\n" if b"\r\n" in data else "\n"
        text = data.decode("utf-8-sig").replace("\r\n", "\n")
        self.document: Any = tomlkit.parse(text.removesuffix("\n") + "\n")

    def _make_room(self) -> None:
        """Puts bare diffs in a folder, and drops the `series` file that the manifest replaces."""
        patch, folder = self.patch, os.path.dirname(self.patch.file)
        if patch.has_folder:
            self.file = ospath.join(folder, MANIFEST)
            if os.path.basename(patch.file) == SERIES:
                self.edit.remove(patch.file)
            return
        self.file = ospath.join(folder, patch.id, MANIFEST)
        for name, node in patch.payloads.items():
            self.edit.write(self.beside(name), node.read())
            self.edit.remove(ospath.join(folder, name))

    def beside(self, name: str) -> str:
        return ospath.join(os.path.dirname(self.file), name)

    def unused_name(self, stem: str, extension: str = ".diff") -> str:
        name, numbers = stem + extension, count(2)
        while os.path.lexists(self.beside(name)):
            name = f"{stem}-{next(numbers)}{extension}"
        return name

    def table_of(self, part: Part[Any]) -> Any:
        return self.document[part.key.partition("[")[0]][_number(part) - 1]

    def set_versions(self, table: Any, specifiers: list[str], key: str = "versions") -> None:
        old = table.get(key)
        if isinstance(old, list):
            # Edit the list in place, so that comments between its items are kept.
            for index, specifier in enumerate(specifiers):
                if index >= len(old):
                    old.append(specifier)
                elif old[index] != specifier:
                    old[index] = specifier
            while len(old) > len(specifiers):
                old.pop()
        elif specifiers != [old]:
            below = "versions" if table is self.document else "kind"
            _set(table, key, one_or_list(specifiers), below)

    def set_ranges(self, key: str, specifiers: list[str]) -> None:
        if specifiers:
            self.set_versions(self.document, specifiers, key)
        else:
            self.document.pop(key, None)

    def widen(self, version: str, parts: Iterable[Part[Any]]) -> None:
        """Adds a release to the patch's `versions`, and to those of `parts` that have the key."""
        for table in [self.document, *(self.table_of(part) for part in parts if part.versions)]:
            specifiers = list(map(str, _as_list(table["versions"])))
            if version not in Ranges(specifiers):
                self.set_versions(table, [*specifiers, pinned(version)])

    def set(self, key: str, value: str | list[str]) -> None:
        """Sets a top-level key, or removes it if `value` is empty."""
        if value:
            _set(self.document, key, value, "versions")
        else:
            self.document.pop(key, None)

    def drop_dependency(self, id: str) -> None:
        """Takes a patch out of `after` and `requires`."""
        for key in {"after", "requires"}.intersection(self.document):
            if kept := [each for each in _as_list(self.document[key]) if each != id]:
                self.document[key] = kept
            else:
                del self.document[key]

    def add_steps(self, tables: list[dict[str, Any]], after: Part[Any] | None = None) -> None:
        steps = self.document.setdefault("steps", tomlkit.aot())
        index = _number(after) if after else len(steps)
        for added, values in enumerate(tables):
            if not isinstance(steps, tomlkit.items.AoT):
                steps.insert(index + added, escaped(values))
            elif index:
                _add_below(_last_item(steps[index - 1]), _tables("steps", [values]))
            else:
                steps.append(_table(values))

    def replace_step(self, part: Part[Any], tables: list[dict[str, Any]]) -> None:
        """Replaces a step with `tables`. The first of them keeps the step's place and comments."""
        if not tables:
            del self.document["steps"][_number(part) - 1]
            return
        table, first = self.table_of(part), _table(tables[0])
        for key in [key for key in table if key not in first]:
            del table[key]
        for key in first:
            table[key] = _item(first, key) if key == "paths" else first[key]
        self.add_steps(tables[1:], after=part)

    def spell_out_globs(self) -> None:
        """Replaces globs in `diff` sources with file names, so that new diffs do not match them."""
        steps = zip(self.patch.steps, self.patch.behaviour["steps"], strict=True)
        for _, group in groupby(steps, lambda pair: pair[0].key):
            parts, tables = zip(*group, strict=True)
            patterns = _as_list(self.table_of(parts[0]).get("source", ""))
            if parts[0].kind == "diff" and any(is_glob(p) and not is_url(p) for p in patterns):
                sources = [escaped(table)["source"] for table in tables]
                if tables[0].get("reverse"):
                    sources.reverse()
                self.table_of(parts[0])["source"] = sources

    def set_checks(self, tables: list[dict[str, Any]]) -> None:
        self.document.pop("checks", None)
        text = tomlkit.dumps(self.document).rstrip("\n") + "\n"
        self.document = tomlkit.parse(text + _tables("checks", tables))

    def save(self) -> None:
        text = tomlkit.dumps(self.document).replace("\n", self._ending)
        self.edit.write(self.file, self._bom + text.encode())


def _number(part: Part[Any]) -> int:
    return int(part.key.rstrip("]").partition("[")[2])


def _set(table: Any, key: str, value: Any, below: str) -> None:
    if key in table or isinstance(table, tomlkit.items.InlineTable):
        table[key] = value
    else:
        _add_below(_item(table, below), tomlkit.dumps({key: value}))


def _add_below(item: Any, text: str) -> None:
    """Adds text right below an item. tomlkit's own way puts it after the next table's comments."""
    item.trivia.trail += text


def _item(table: Any, key: str) -> Any:
    if isinstance(table, tomlkit.items.Table):
        return table.value.item(key)
    return table.item(key)


def _last_item(table: Any) -> Any:
    item = _item(table, list(table)[-1])
    if isinstance(item, tomlkit.items.Table) and item:
        return _last_item(item)
    return item


def _as_list(written: Any) -> list[Any]:
    if isinstance(written, list):
        return written
    return [written]
