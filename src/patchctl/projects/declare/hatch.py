"""hatch's environments. They get the registry themselves, so it stays out of the metadata."""

from __future__ import annotations

import os

from patchctl.projects.declare import installer
from patchctl.projects.declare.edits import Edits, Keys, TomlFile
from patchctl.projects.declare.installer import HATCH_ROOT
from patchctl.projects.reference import Reference
from patchctl.projects.settings import PYPROJECT

_OWN_FILE = "hatch.toml"
_EXTRA = "extra-dependencies"


def environments_in(edits: Edits, project: str) -> tuple[TomlFile, Keys]:
    """The file and the table that define the environments."""
    file = edits.toml(project, _OWN_FILE)
    if file.table("envs"):
        return file, ("envs",)
    return edits.toml(project, PYPROJECT), ("tool", "hatch", "envs")


def has_environments(edits: Edits, project: str) -> bool:
    file, keys = environments_in(edits, project)
    return bool(file.table(*keys)) or os.path.exists(f"{project}/{_OWN_FILE}")


class HatchInstaller(installer.Installer):
    install_command = "hatch run patchctl apply"
    removal_command = "hatch env prune"

    def add_registry(self, group: str) -> None:
        name, path = self.package.name, self.package.path
        file, table = environments_in(self.edits, self.project)
        members = [(*keys, "workspace", "members") for keys in self._heads("workspace")]
        is_copy = file.lists_with(self._lists(), name) and not any(
            path in file.items(*keys) for keys in members
        )
        for keys in self._heads(_EXTRA):
            file.put((*keys, _EXTRA), name, installer.rooted(name, HATCH_ROOT, path))
        # A member is installed as editable. hatch before 1.16 has none, and installs a copy.
        if not is_copy:
            for keys in members:
                file.append(keys, path)
        self.notes.append(
            f"hatch's environments have it, as set in [{'.'.join(table)}]. "
            f"Outside them, install ./{path} beside the project."
        )

    def add_patchctl(self, reference: Reference, *, replaces: bool) -> None:
        file, table = environments_in(self.edits, self.project)
        requirement = installer.patchctl_at(HATCH_ROOT, reference)
        default = (*table, "default", _EXTRA)
        installer.put_patchctl(file, self._lists(), default, requirement, replaces=replaces)

    def remove(self, name: str) -> None:
        file, table = environments_in(self.edits, self.project)
        installer.drop_everywhere(file, self._lists(), name)
        if name == self.package.name:
            for keys in file.under(*table):
                file.discard((*keys, "workspace", "members"), self.package.path)

    def _lists(self) -> list[Keys]:
        file, table = environments_in(self.edits, self.project)
        return [(*keys, key) for keys in file.under(*table) for key in ("dependencies", _EXTRA)]

    def _heads(self, key: str) -> list[Keys]:
        """The environments that do not inherit this key. The others get it from one of these."""
        file, table = environments_in(self.edits, self.project)
        heads = []
        for name in dict.fromkeys(["default", "hatch-test", *file.table(*table)]):
            settings = file.table(*table, name)
            is_root = name in ("default", "hatch-test") or settings.get("template") == name
            # hatch's other environments are for its own tools, such as the formatter.
            is_for_tools = name.startswith("hatch-") and name != "hatch-test"
            if (is_root or key in settings or settings.get("detached")) and not is_for_tools:
                heads.append((*table, name))
        return heads
