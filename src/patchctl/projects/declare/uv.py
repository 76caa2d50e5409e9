"""uv, and any other project with `[project]`. In a workspace, every member gets the registry."""

from __future__ import annotations

from patchctl.projects.declare import installer
from patchctl.projects.declare.edits import Keys, TomlFile
from patchctl.projects.declare.installer import DEPENDENCIES, DEV, GROUPS, group_in
from patchctl.projects.declare.workspace import has_member, members_of
from patchctl.projects.reference import Reference
from patchctl.projects.settings import PYPROJECT
from patchctl.system import ospath

_SOURCES = ("tool", "uv", "sources")
_OLD_DEV = ("tool", "uv", "dev-dependencies")


class UvInstaller(installer.Installer):
    install_command = removal_command = "uv sync"

    def add_registry(self, group: str) -> None:
        self.remove_old_names([_SOURCES])
        files = self._files()
        chosen = {file: file.lists_with(_lists(file), self.package.name) for file in files}
        # A new member follows the others, if they all have the registry in one group.
        usual = {keys for places in chosen.values() for keys in places}
        if len(usual) != 1 or next(iter(usual))[0] != GROUPS:
            usual = {DEPENDENCIES}
        for file in files:
            places = chosen[file] or list(usual)
            if group:
                places = [group_in(file, group)]
                file.drop(_OLD_DEV, self.package.name)
            self._add_to(file, places, is_alone=len(files) == 1)
        self._add_source()
        if group and group != DEV:
            self.install_command += f" --group {group}"
        if len(files) > 1:
            self.notes.append("Every member of the workspace has it. Run init again for a new one.")
        self.notes.append(f"pip and tox need it named beside the project: -e ./{self.package.path}")

    def add_patchctl(self, reference: Reference, *, replaces: bool) -> None:
        # Only the source makes a path relative. The requirement still has a URL, so that a tool
        # that reads no sources fails, and does not ask an index for the name.
        requirement = installer.patchctl_at(installer.PROJECT_ROOT, reference)
        lists, default = _lists(self.file), group_in(self.file, DEV)
        if not installer.put_patchctl(self.file, lists, default, requirement, replaces=replaces):
            return
        if reference.path:
            self.file.set((*_SOURCES, "patchctl"), {"path": reference.path})
        elif "index" not in self.file.table(*_SOURCES, "patchctl") or reference.url:
            self.file.delete((*_SOURCES, "patchctl"))

    def remove(self, name: str) -> None:
        files = [self.file]
        if name != "patchctl":
            files = list(self._files())
        for file in files:
            installer.drop_everywhere(file, _lists(file), name)
            if not file.lists_with(_lists(file), name):
                file.delete((*_SOURCES, file.key_of(_SOURCES, name)))

    def _files(self) -> list[TomlFile]:
        """The root's pyproject.toml, then each member's."""
        members = [self.edits.toml(each, PYPROJECT) for each in members_of(self.project)]
        return [self.file, *(each for each in members if each.table("project"))]

    def _add_to(self, file: TomlFile, places: list[Keys], *, is_alone: bool) -> None:
        if places == [DEPENDENCIES] and not file.table("project"):
            # A root that is no package has only groups. Its members bring the registry, if any.
            places = [group_in(file, DEV)] if is_alone else []
        if DEPENDENCIES in places:
            installer.require_static(file)
        self.place_pin(file, places)

    def _add_source(self) -> None:
        name = self.package.name
        # Members inherit the root's source, but may have one of their own.
        for file in self._files():
            if key := file.key_of(_SOURCES, name):
                file.set((*_SOURCES, key), self.followed(file, file.get(*_SOURCES, key)))
        if self.file.key_of(_SOURCES, name):
            return
        if has_member(self.project, ospath.join(self.project, self.package.path)):
            self.file.set((*_SOURCES, name), {"workspace": True})
        else:
            self.file.set((*_SOURCES, name), {"path": self.package.path, "editable": True})


def _lists(file: TomlFile) -> list[Keys]:
    return [*installer.standard_lists(file), _OLD_DEV]
