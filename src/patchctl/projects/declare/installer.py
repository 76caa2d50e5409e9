"""What `init` asks of each installer, and what those that read pyproject.toml have in common."""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from typing import Any
from urllib.parse import quote

from packaging.requirements import InvalidRequirement, Requirement

from patchctl.errors import UsageError
from patchctl.projects.declare.edits import Edits, Keys, TomlFile
from patchctl.projects.declare.package import RegistryPackage
from patchctl.projects.reference import Reference
from patchctl.projects.settings import PYPROJECT
from patchctl.system import ospath

DEPENDENCIES = ("project", "dependencies")
GROUPS = "dependency-groups"
DEV = "dev"
PROJECT_ROOT = "file:///${PROJECT_ROOT}"
HATCH_ROOT = "{root:uri}"


class Installer(ABC):
    install_command: str
    """Installs the registry's package."""
    removal_command: str
    """Takes it out of the environment, once the project no longer depends on it."""

    def __init__(self, edits: Edits, project: str, package: RegistryPackage) -> None:
        self.edits, self.project, self.package = edits, project, package
        self.file = edits.toml(project, PYPROJECT)
        self.notes: list[str] = []

    @abstractmethod
    def add_registry(self, group: str) -> None:
        """Makes the project depend on the registry. With no `group`, it stays where it is."""

    @abstractmethod
    def add_patchctl(self, reference: Reference, *, replaces: bool) -> None:
        """Makes patchctl a development dependency. One that is there stays, unless `replaces`."""

    @abstractmethod
    def remove(self, name: str) -> None:
        """Takes the registry's package, or patchctl, out of the project's files."""

    def pin_in(self, file: TomlFile, lists: list[Keys]) -> str:
        """The user's own requirement on the registry if its version fits, else an exact pin."""
        name, version = self.package.name, self.package.version
        for keys in file.lists_with(lists, name):
            there = file.requirement(keys, name)
            try:
                if not Requirement(there).specifier.contains(version, prereleases=True):
                    continue
            except InvalidRequirement:
                pass
            return there
        return f"{name}=={version}"

    def place_pin(self, file: TomlFile, places: list[Keys]) -> None:
        """Leaves the requirement on the registry in these lists, and in no other."""
        name, lists = self.package.name, standard_lists(file)
        moved = self.pin_in(file, lists)
        for keys in places:
            if file.requirement(keys, name):
                file.put(keys, name, self.pin_in(file, [keys]))
            else:
                file.put(keys, name, moved)
        for keys in lists:
            if keys not in places:
                file.drop(keys, name)

    def followed(self, file: TomlFile, source: Any) -> Any:
        """The source, with its path mended if the registry moved. Raises if the old one remains."""
        folder = os.path.dirname(file.path)
        if not isinstance(source, dict) or "path" not in source:
            return source
        old = ospath.join(folder, str(source["path"]))
        if self.package.is_at(folder, source["path"]) or os.path.isfile(old):
            return source
        if os.path.exists(ospath.join(old, PYPROJECT)):
            raise UsageError(
                f"{self.package.path} and {source['path']} are both packages named "
                f"{self.package.name}",
                f"Give one of them another `name` in its {PYPROJECT}.",
            )
        registry = ospath.join(self.project, self.package.path)
        return source | {"path": ospath.relpath(registry, folder or os.curdir)}

    def remove_old_names(self, tables: list[Keys]) -> None:
        """Removes the dependency under any name that the registry's package had before."""
        for keys in tables:
            current = self.file.key_of(keys, self.package.name)
            for name, source in list(self.file.table(*keys).items()):
                path = source.get("path") if isinstance(source, dict) else None
                if name != current and path and self.package.is_at(self.project, path):
                    self.remove(name)


def standard_lists(file: TomlFile) -> list[Keys]:
    return [DEPENDENCIES, *file.under("project", "optional-dependencies"), *file.under(GROUPS)]


def group_in(file: TomlFile, group: str, table: Keys = (GROUPS,)) -> Keys:
    return (*table, file.key_of(table, group) or group)


def is_dynamic(file: TomlFile) -> bool:
    return "dependencies" in file.items("project", "dynamic")


def require_static(file: TomlFile) -> None:
    if is_dynamic(file):
        raise UsageError(
            f"{file.path} has dynamic dependencies, so the registry cannot be added to them",
            "Put it in a dependency group: patchctl init --group dev",
        )


def rooted(name: str, root: str, path: str) -> str:
    """A requirement on a path in the project. `root` is the installer's word for that folder."""
    return f"{name} @ {root}/{quote(path)}"


def patchctl_at(root: str, reference: Reference) -> str:
    if reference.path:
        return rooted("patchctl", root, reference.path)
    return reference.requirement


def put_patchctl(
    file: TomlFile, lists: list[Keys], default: Keys, requirement: str, *, replaces: bool
) -> bool:
    """Lists patchctl in `default`, unless one of `lists` has it. Returns whether it was written."""
    there = file.lists_with(lists, "patchctl")
    is_bare = any(file.requirement(keys, "patchctl").strip() == "patchctl" for keys in there)
    is_unsafe = is_bare and not file.get("tool", "uv", "sources", "patchctl")
    if there and not (replaces or is_unsafe):
        return False
    # The project's metadata is the user's alone, since a library publishes it.
    places = [keys for keys in there or [default] if keys[0] != "project"]
    for keys in places:
        file.put(keys, "patchctl", requirement)
    return bool(places)


def drop_everywhere(file: TomlFile, lists: list[Keys], name: str) -> None:
    for keys in lists:
        # `init` never puts patchctl in the project's metadata, so it is the user's if it is there.
        if name != "patchctl" or keys[0] != "project":
            file.drop(keys, name)
