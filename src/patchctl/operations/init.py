from __future__ import annotations

import glob
import os
import re
from contextlib import suppress
from itertools import product

from patchctl.engine.options import Keywords, Options, Unpack, as_paths
from patchctl.engine.planning.selection import applied_ids
from patchctl.errors import UsageError, machine_errors
from patchctl.model import Alert, Report
from patchctl.operations.revert import revert
from patchctl.projects.declare import refusals
from patchctl.projects.declare.choice import installers_of, require_fit
from patchctl.projects.declare.edits import Edits
from patchctl.projects.declare.package import RegistryPackage
from patchctl.projects.declare.workspace import root_of
from patchctl.projects.installed import SUFFIX, RegistryFolder, installed_registries
from patchctl.projects.reference import doubt_about, own_reference, parse_reference
from patchctl.projects.settings import PYPROJECT, is_registry_package, project_folder
from patchctl.registry.authoring import editing
from patchctl.registry.load import Registry
from patchctl.registry.location import default_registry, registry_folders
from patchctl.storage.names import GUARD_CACHE, REVERTED
from patchctl.system import ospath
from patchctl.system.paths import is_within
from patchctl.target.environment import Target
from patchctl.target.locate import Address
from patchctl.versions import canonical_name


def init(
    *,
    patchctl: str | None = None,
    group: str | None = None,
    remove: bool = False,
    **keywords: Unpack[Keywords],
) -> Report:
    """Makes the registry a package that carries the guard, and a dependency of the project."""
    if remove and (patchctl or group):
        raise UsageError("--remove goes with neither --patchctl nor --group")
    if group is not None and not re.fullmatch(r"[A-Za-z0-9]([\w.-]*[A-Za-z0-9])?", group, re.A):
        raise UsageError(f"--group {group!r} is not a name that a group can have")
    with machine_errors():
        folders = registry_folders(as_paths(keywords.get("registry")))
        if len(folders) > 1:
            raise UsageError("init takes one registry", "Run it for each, with --registry.")
        if folders:
            folder = folders[0]
        elif os.path.lexists(folder := default_registry()):
            raise UsageError(f"{folder} is not a registry", "Name another folder with --registry.")
        project = root_of(project_folder() or os.path.dirname(ospath.abspath(folder)))
        if remove:
            return _remove(project, folder, keywords)
        return _add(project, folder, patchctl, group or "", keywords)


def _add(project: str, folder: str, given: str | None, group: str, keywords: Keywords) -> Report:
    edits = Edits()
    package = RegistryPackage(edits, project, folder)
    installers = installers_of(edits, project, package)
    require_fit(installers, group)
    if given:
        reference = parse_reference(given, project, "--patchctl")
    else:
        reference = package.reference() or own_reference(project)
    package.build_with(reference)
    for installer in installers:
        installer.add_registry(group)
        installer.add_patchctl(reference, replaces=bool(given))
    for target in _targets(keywords, project, package.name):
        if target.interpreter.version < refusals.OLDEST:
            raise refusals.too_old(f"{target.label} has {target.interpreter.name}")

    report = _write(edits, folder)
    report.notes.append(f"The project depends on {package.name}, in the folder {folder}.")
    if doubt := doubt_about(reference, project):
        report.add_notes(Alert(f"warning: {doubt}"))
    if report.changed:
        report.notes += [note for installer in installers for note in installer.notes]
        report.notes.append(f"Next: {installers[0].install_command}, then commit.")
    return report


def _remove(project: str, folder: str, keywords: Keywords) -> Report:
    if not is_registry_package(folder):
        raise UsageError(f"init has not set up {folder}, so there is nothing to remove")
    edits = Edits()
    package = RegistryPackage(edits, project, folder)
    installers = installers_of(edits, project, package)
    names = [package.name]
    if not _has_another_registry(project, folder):
        names.append("patchctl")
    for installer in installers:
        for name in names:
            installer.remove(name)
    package.remove()

    targets = _targets(keywords, project, package.name)
    reverted = _revert(targets, package.name, keywords)
    if not reverted.ok:
        reverted.add_notes(Alert("The project's files were not changed."))
        return reverted
    report = _write(edits, folder)
    report.patches, report.targets = reverted.patches, reverted.targets
    report.add_notes(*(Alert(note) for note in reverted.notes if note in reverted.alerts))
    if not targets:
        report.notes.append(
            "No environment of the project was found. "
            "To take the patches out of one: patchctl revert --all --python PATH"
        )
    commands = " && ".join(installer.removal_command for installer in installers)
    report.notes.append(f"Next, to uninstall {package.name}: {commands}")
    return report


def _write(edits: Edits, folder: str) -> Report:
    # Do not load the registry. It may refer to patches in another that is not installed yet.
    with editing([RegistryFolder(folder)], validates=False) as edit:
        changes = edits.changes()
        # Write the registry's files first. That makes its folder, where the drafts are kept.
        for path in sorted(changes, key=lambda each: not is_within(each, ospath.relpath(folder))):
            data = changes[path]
            if data is None:
                edit.remove(path)
            else:
                edit.write(path, data)
    notes = edit.notes() or ["Nothing was changed."]
    return Report(changed=bool(edit.files), files=edit.files, notes=notes)


def _targets(keywords: Keywords, project: str, name: str) -> list[Target]:
    """The targets that were named, or else the project's environment if it has one."""
    options = Options(**keywords)
    try:
        first = options.addresses()[0]
    except UsageError:
        if keywords.get("python") or keywords.get("site"):
            raise
        return []
    if first.guess and not _is_projects(first, project, name):
        return []
    return options.targets()


def _is_projects(address: Address, project: str, name: str) -> bool:
    """Whether a guessed environment is this project's. It may just be the one patchctl runs in."""
    return is_within(ospath.realpath(address.prefix), ospath.realpath(project)) or any(
        os.path.lexists(f"{site}/{_entry_name(name)}") for site in address.likely_sites()
    )


def _revert(targets: list[Target], name: str, keywords: Keywords) -> Report:
    """Reverts every patch but those of the other registries that are installed."""
    sites = [site for target in targets for site in target.folders]
    own = _entry_name(name)
    others = [each for each in installed_registries(sites) if os.path.basename(each.entry) != own]
    kept = set(Registry(others).patches)
    applied = {id for target in targets for id in applied_ids(target)}
    report = Report()
    if targets and not kept:
        report = revert(all=True, **keywords)
    elif applied - kept:
        report = revert(sorted(applied - kept), **keywords)
    if report.ok:
        for site, file in product(sites, (REVERTED, GUARD_CACHE)):
            with suppress(FileNotFoundError):
                os.unlink(ospath.join(site, file))
    return report


def _entry_name(name: str) -> str:
    return canonical_name(name).replace("-", "_") + SUFFIX


def _has_another_registry(project: str, folder: str) -> bool:
    files = (
        file
        for depth in (1, 2, 3)
        for file in glob.iglob(f"{glob.escape(project)}/{'*/' * depth}{PYPROJECT}")
    )
    folders = {ospath.realpath(os.path.dirname(file)) for file in files}
    return any(map(is_registry_package, folders - {ospath.realpath(folder)}))
