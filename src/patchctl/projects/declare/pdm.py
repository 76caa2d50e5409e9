"""PDM. An editable dependency must be in a development group. It overrides a plain one."""

from __future__ import annotations

from patchctl.model import Alert
from patchctl.projects.declare import installer
from patchctl.projects.declare.edits import Keys
from patchctl.projects.declare.installer import DEPENDENCIES, DEV, HATCH_ROOT, PROJECT_ROOT, rooted
from patchctl.projects.reference import Reference

_GROUPS = ("tool", "pdm", "dev-dependencies")
_DIRECT_REFERENCES = ("tool", "hatch", "metadata", "allow-direct-references")
_METADATA = (DEPENDENCIES, ("project", "optional-dependencies"))
# Under these backends, PDM has no word for the project's folder in `[project]`.
_ROOTLESS = ("setuptools.build_meta", "flit_core.buildapi")


class PdmInstaller(installer.Installer):
    install_command = "pdm lock --update-reuse && pdm install"
    removal_command = "pdm lock --update-reuse && pdm sync --clean"

    def add_registry(self, group: str) -> None:
        file, name = self.file, self.package.name
        there = file.lists_with(self._lists(), name)
        groups = [keys for keys in there if keys[0] != "project"]
        if group:
            groups = [installer.group_in(file, group, _GROUPS)]
            installer.drop_everywhere(file, [each for each in there if each not in groups], name)
            self._tidy(there)
        elif DEPENDENCIES in there or not there:
            self._add_for_production()
            groups = groups or [installer.group_in(file, DEV, _GROUPS)]
        for keys in groups:
            old = file.requirement(keys, name)
            mark = "-e " if not old or old.startswith("-e") else ""
            if not old or "file:" in old:
                file.put(keys, name, mark + rooted(name, PROJECT_ROOT, self.package.path))

    def add_patchctl(self, reference: Reference, *, replaces: bool) -> None:
        requirement = installer.patchctl_at(PROJECT_ROOT, reference)
        default = installer.group_in(self.file, DEV, _GROUPS)
        installer.put_patchctl(self.file, self._lists(), default, requirement, replaces=replaces)

    def remove(self, name: str) -> None:
        there = self.file.lists_with(self._lists(), name)
        installer.drop_everywhere(self.file, there, name)
        self._tidy(there)

    def _tidy(self, left: list[Keys]) -> None:
        """Takes back hatchling's permission, if the last direct reference just left `[project]`."""
        if DEPENDENCIES in left and "@" not in str([self.file.get(*each) for each in _METADATA]):
            self.file.delete(_DIRECT_REFERENCES)

    def _lists(self) -> list[Keys]:
        return [*installer.standard_lists(self.file), *self.file.under(*_GROUPS)]

    def _add_for_production(self) -> None:
        file, name = self.file, self.package.name
        backend = file.get("build-system", "build-backend")
        if backend in _ROOTLESS:
            file.drop(DEPENDENCIES, name)
            self.notes.append(
                Alert(
                    f"warning: under {backend}, PDM takes a relative path only in a development "
                    "group, so `pdm install --prod` leaves the patches out\n"
                    f"After such an install, run: pip install ./{self.package.path}"
                )
            )
            return
        installer.require_static(file)
        root = PROJECT_ROOT
        if backend == "hatchling.build":
            root = HATCH_ROOT
            file.set(_DIRECT_REFERENCES, True)
        file.put(DEPENDENCIES, name, rooted(name, root, self.package.path))
