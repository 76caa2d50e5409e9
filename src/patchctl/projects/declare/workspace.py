"""The members of a uv workspace."""

from __future__ import annotations

import glob
import os
from fnmatch import fnmatchcase

from patchctl.projects.declare.edits import TomlFile
from patchctl.projects.settings import PYPROJECT, is_registry_package, workspace_above
from patchctl.system import ospath


def root_of(project: str) -> str:
    """The root of the workspace that the project is a member of, else the project."""
    root = workspace_above(project)
    if root and has_member(root, project):
        return root
    return project


def members_of(root: str) -> list[str]:
    """The members' folders, without the root and any registry."""
    found = {
        ospath.normpath(os.path.dirname(file))
        for pattern in _patterns(root, "members")
        for file in glob.glob(f"{glob.escape(root)}/{pattern}/{PYPROJECT}", recursive=True)
    }
    return [
        each
        for each in sorted(found - {root})
        if not is_registry_package(each) and not _matches(root, "exclude", each)
    ]


def has_member(root: str, folder: str) -> bool:
    """Whether the folder is a member, or will be once it has a pyproject.toml."""
    depth = ospath.relpath(folder, root).count("/")
    deep_enough = (each for each in _matches(root, "members", folder) if _reaches(each, depth))
    return any(deep_enough) and not _matches(root, "exclude", folder)


def _reaches(pattern: str, depth: int) -> bool:
    """In `members`, a single `*` stands for one folder only."""
    return "**" in pattern or pattern.count("/") == depth


def _matches(root: str, key: str, folder: str) -> list[str]:
    path = ospath.relpath(folder, root)
    return [each for each in _patterns(root, key) if fnmatchcase(path, each)]


def _patterns(root: str, key: str) -> list[str]:
    file = TomlFile(ospath.relpath(ospath.join(root, PYPROJECT)), "")
    return [ospath.normpath(str(each)) for each in file.items("tool", "uv", "workspace", key)]
