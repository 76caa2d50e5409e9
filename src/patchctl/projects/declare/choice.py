"""Tells from a project's files how it is installed."""

from __future__ import annotations

import os

from patchctl.errors import UsageError
from patchctl.projects.declare.edits import Edits, TomlFile
from patchctl.projects.declare.hatch import HatchInstaller, has_environments
from patchctl.projects.declare.installer import DEPENDENCIES, Installer, is_dynamic, standard_lists
from patchctl.projects.declare.package import RegistryPackage
from patchctl.projects.declare.pdm import PdmInstaller
from patchctl.projects.declare.poetry import PoetryInstaller
from patchctl.projects.declare.refusals import OTHER_WAYS, require_new_python
from patchctl.projects.declare.requirements import RequirementsInstaller, is_locked_by_requirements
from patchctl.projects.declare.uv import UvInstaller
from patchctl.projects.declare.workspace import members_of
from patchctl.projects.settings import PYPROJECT, REQUIREMENTS

_TOOLS: dict[str, type[Installer]] = {
    "uv": UvInstaller,
    "poetry": PoetryInstaller,
    "pdm": PdmInstaller,
}


def installers_of(edits: Edits, project: str, package: RegistryPackage) -> list[Installer]:
    """The project's installer, and then hatch if the project has its environments too."""
    file = edits.toml(project, PYPROJECT)
    kinds = [_TOOLS[name] for name in _tools(file, project)[:1]]
    if has_environments(edits, project):
        kinds.append(HatchInstaller)
    if not kinds and _uses_requirements(edits, project):
        kinds.append(RequirementsInstaller)
    if not kinds:
        kinds.append(UvInstaller)
    return [kind(edits, project, package) for kind in kinds]


def require_fit(installers: list[Installer], group: str) -> None:
    """Raises `UsageError` if the project could not be installed with the registry in it."""
    first = installers[0]
    file, project = first.file, first.project
    has_pixi = any(os.path.exists(f"{project}/pixi.{each}") for each in ("toml", "lock"))
    if has_pixi or file.table("tool", "pixi"):
        raise UsageError("init does not set up a project that pixi installs", OTHER_WAYS)
    files = [file, *(first.edits.toml(each, PYPROJECT) for each in members_of(project))]
    for each in files:
        require_new_python(each)
    is_listed = file.lists_with(standard_lists(file), first.package.name)
    if len(installers) > 1 and not (group or is_listed):
        raise UsageError(
            "hatch installs the project before anything else, so its dependencies cannot hold "
            "the registry",
            "Put it in a group, and in hatch's environments: patchctl init --group dev",
        )


def _uses_requirements(edits: Edits, project: str) -> bool:
    file = edits.toml(project, PYPROJECT)
    if not file.table("project") or is_dynamic(file) or is_locked_by_requirements(edits, project):
        return True
    return not file.get(*DEPENDENCIES) and os.path.exists(f"{project}/{REQUIREMENTS}")


def _tools(file: TomlFile, project: str) -> list[str]:
    """The tools that manage the project, the likeliest first."""
    found = [each for each in _TOOLS if os.path.exists(f"{project}/{each}.lock")]
    if file.table("tool", "uv", "workspace"):
        found.append("uv")
    if file.table("tool", "poetry"):
        found.append("poetry")
    if file.table("project") and not is_dynamic(file):
        # `[tool.uv.pip]` is for requirements files, and says nothing of the project.
        found += [each for each in ("uv", "pdm") if set(file.table("tool", each)) - {"pip"}]
    if str(file.get("build-system", "build-backend")).startswith("poetry"):
        found.append("poetry")
    return found
