"""Poetry, with its own tables alone, or with `[project]` and `[dependency-groups]` beside them."""

from __future__ import annotations

from typing import Any
from urllib.parse import parse_qsl, urlsplit

from patchctl.errors import UsageError
from patchctl.projects.declare import installer
from patchctl.projects.declare.edits import Keys
from patchctl.projects.declare.installer import DEPENDENCIES, DEV, GROUPS, standard_lists
from patchctl.projects.reference import Reference
from patchctl.system.urls import path_of

_MAIN = ("tool", "poetry", "dependencies")
_GROUP = ("tool", "poetry", "group")


class PoetryInstaller(installer.Installer):
    install_command = "poetry lock && poetry install"
    removal_command = "poetry lock && poetry install --sync"

    def add_registry(self, group: str) -> None:
        file, name = self.file, self.package.name
        self.remove_old_names(self._tables())
        there = self._entries(name)
        source = {"path": self.package.path, "develop": True}
        if there:
            source = self.followed(file, file.get(*there[0]))
        entries = there or [(*_MAIN, name)]
        lists = file.lists_with(standard_lists(file), name)
        if group:
            entries, lists = [(*self._table_of(group), name)], self._lists_of(group)
        elif not there and lists and lists[0][0] == GROUPS:
            entries = [(*self._table_of(lists[0][1]), name)]
        elif not there and not lists and file.get(*DEPENDENCIES):
            # Poetry's table then only says where a dependency in `[project]` comes from.
            lists = [DEPENDENCIES]
        self.place_pin(file, lists)
        file.set(entries[0], source)
        for keys in there:
            if keys not in entries:
                file.delete(keys)

    def add_patchctl(self, reference: Reference, *, replaces: bool) -> None:
        file = self.file
        there, lists = self._entries("patchctl"), standard_lists(file)
        listed = file.lists_with(lists, "patchctl")
        if (there or listed) and not replaces:
            return
        if listed or (not there and self._lists_of(DEV)):
            requirement = reference.requirement
            if reference.path:
                requirement = f"patchctl @ {reference.path}"
            default = installer.group_in(file, DEV)
            installer.put_patchctl(file, lists, default, requirement, replaces=True)
            return
        for keys in there or [(*self._table_of(DEV), "patchctl")]:
            if keys[:-1] != _MAIN:
                file.set(keys, _source(reference))

    def remove(self, name: str) -> None:
        installer.drop_everywhere(self.file, standard_lists(self.file), name)
        for keys in self._entries(name):
            if name != "patchctl" or keys[:-1] != _MAIN:
                self.file.delete(keys)

    def _tables(self) -> list[Keys]:
        groups = [(*keys, "dependencies") for keys in self.file.under(*_GROUP)]
        return [_MAIN, ("tool", "poetry", "dev-dependencies"), *groups]

    def _entries(self, name: str) -> list[Keys]:
        return [(*keys, key) for keys in self._tables() if (key := self.file.key_of(keys, name))]

    def _table_of(self, group: str) -> Keys:
        return (*installer.group_in(self.file, group, _GROUP), "dependencies")

    def _lists_of(self, group: str) -> list[Keys]:
        """The standard group of that name, if there is one. Poetry then installs only its items."""
        key = self.file.key_of((GROUPS,), group)
        return [(GROUPS, key)] if key else []


def _source(reference: Reference) -> Any:
    """The reference in Poetry's own form."""
    if reference.path:
        return {"path": reference.path}
    if not reference.url:
        return reference.requirement.removeprefix("patchctl")
    parts = urlsplit(reference.url)
    more = {key: value for key, value in parse_qsl(parts.fragment) if key == "subdirectory"}
    url = reference.url.partition("#")[0]
    if parts.scheme == "file":
        return {"path": path_of(url)} | more
    if parts.scheme.startswith("git+"):
        if "@" in parts.path:
            url, _, more["rev"] = url.rpartition("@")
        return {"git": url.removeprefix("git+")} | more
    if "+" in parts.scheme:
        raise UsageError("Poetry takes no repository but git's", "Give --patchctl a wheel.")
    return {"url": url} | more
