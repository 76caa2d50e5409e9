from __future__ import annotations

import os

from patchctl.engine.options import Paths, as_paths
from patchctl.errors import UsageError, machine_errors
from patchctl.model import Alert, Progress, Report
from patchctl.projects.declare import NEXT_COMMAND, Declaration
from patchctl.projects.reference import doubt_about, given_reference, own_reference
from patchctl.projects.settings import project_folder
from patchctl.registry.authoring import editing
from patchctl.registry.location import default_registry, registry_folders
from patchctl.system import ospath


def init(
    *, patchctl: str | None = None, registry: Paths = None, progress: Progress | None = None
) -> Report:
    """Makes the registry a package that carries the guard, and a dependency of the project."""
    with machine_errors():
        folders = registry_folders(as_paths(registry))
        if len(folders) > 1:
            raise UsageError("init takes one registry", "Run it for each, with --registry.")
        folder = folders[0] if folders else default_registry()
        if not folders and os.path.lexists(folder):
            raise UsageError(f"{folder} is not a registry", "Name another folder with --registry.")
        project = project_folder() or os.path.dirname(ospath.abspath(folder))
        declaration = Declaration(project, folder)
        given = given_reference(patchctl) if patchctl else None
        reference = declaration.make_package(given, own_reference)
        declaration.add_dependency()

        # Do not load the registry. It may refer to patches in another registry that is not
        # installed yet.
        with editing([folder], validates=False) as edit:
            for path, data in declaration.changes.items():
                edit.write(path, data)

    report = Report(changed=bool(edit.files), files=edit.files)
    report.notes += edit.notes() or ["Nothing was changed."]
    report.notes.append(f"The project depends on {declaration.name}, in the folder {folder}.")
    if doubt := doubt_about(reference):
        report.notes.append(Alert(f"warning: {doubt}"))
    if edit.files:
        report.notes.append(f"Next: {NEXT_COMMAND[declaration.installer]}, then commit.")
        if declaration.installer == "uv":
            report.notes.append(f"pip and tox need it named beside the project: -e ./{folder}")
    return report
