"""PDM. Its word for the project's folder depends on the build backend, and some have none."""

from __future__ import annotations

import shlex

from patchctl.projects.declare import installer
from patchctl.projects.declare.edits import Keys
from patchctl.projects.declare.installer import DEPENDENCIES, DEV, HATCH_ROOT, PROJECT_ROOT, rooted
from patchctl.projects.reference import Reference

_GROUPS = ("tool", "pdm", "dev-dependencies")
_MEMBERS = ("tool", "pdm", "workspace", "members")
_ROOTS = {"hatchling.build": HATCH_ROOT, "setuptools.build_meta": "", "flit_core.buildapi": ""}


class PdmInstaller(installer.Installer):
    install_command = "pdm lock --update-reuse && pdm install"
    removal_command = "pdm lock --update-reuse && pdm sync --clean"

    def add_registry(self, group: str) -> None:
        file, name = self.file, self.package.name
        places = there = file.lists_with(self._lists(), name)
        if group:
            places = [installer.group_in(file, group, _GROUPS)]
            installer.drop_everywhere(
                self.file, [each for each in there if each not in places], name
            )
        places = places or [DEPENDENCIES]
        if DEPENDENCIES in places:
            installer.require_static(file)
        # Under any other backend, a path cannot be both relative and editable.
        if self._root() == PROJECT_ROOT:
            self._add_by_path(places)
        else:
            self._add_as_member(places)

    def add_patchctl(self, reference: Reference, *, replaces: bool) -> None:
        if reference.path and not self._root():
            installer.drop_everywhere(self.file, self._lists(), "patchctl")
            self.notes.append(
                "Under this build backend, PDM cannot depend on a file in the project. "
                f"Install patchctl as a tool: pipx install {shlex.quote(f'./{reference.path}')}"
            )
            return
        requirement = installer.patchctl_at(self._root(), reference)
        default = installer.group_in(self.file, DEV, _GROUPS)
        installer.put_patchctl(self.file, self._lists(), default, requirement, replaces=replaces)

    def remove(self, name: str) -> None:
        installer.drop_everywhere(self.file, self._lists(), name)
        if name == self.package.name:
            self.file.discard(_MEMBERS, self.package.path)

    def _root(self) -> str:
        return _ROOTS.get(str(self.file.get("build-system", "build-backend")), PROJECT_ROOT)

    def _lists(self) -> list[Keys]:
        return [*installer.standard_lists(self.file), *self.file.under(*_GROUPS)]

    def _add_by_path(self, places: list[Keys]) -> None:
        file, name = self.file, self.package.name
        if places == [DEPENDENCIES]:
            # Only a development group can make it editable. That overrides the plain dependency.
            places = [*places, installer.group_in(file, DEV, _GROUPS)]
        for keys in places:
            old = file.requirement(keys, name)
            is_editable = old.startswith("-e") or (not old and keys != DEPENDENCIES)
            mark = "-e " if is_editable else ""
            if not old or "/" in old:
                file.put(keys, name, mark + rooted(name, PROJECT_ROOT, self.package.path))

    def _add_as_member(self, places: list[Keys]) -> None:
        """The pin makes a PDM that has no workspaces fail, where it would leave the patches out."""
        file, name = self.file, self.package.name
        for keys in places:
            if "/" in file.requirement(keys, name):
                file.drop(keys, name)
            file.put(keys, name, self.pin_in(file, [keys]))
        file.append(_MEMBERS, self.package.path)
        self.notes.append("The registry is a workspace member. An older PDM has no workspaces.")
