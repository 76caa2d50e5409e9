"""Tries the releases that an advisory calls fixed, and writes those that are into the manifest."""

from __future__ import annotations

import shlex

from packaging.version import Version

from patchctl.authoring.advisories.record import Advisory
from patchctl.authoring.surveys.claims import claims
from patchctl.authoring.surveys.releases import Releases, is_newer
from patchctl.authoring.surveys.verdicts import Surveyor
from patchctl.errors import PatchctlError, first_few
from patchctl.findings import Finding
from patchctl.model import Alert, Note
from patchctl.registry.authoring import RegistryEdit, editing
from patchctl.registry.manifest_text import ManifestText


def write_fixed_ranges(advisory: Advisory, releases: Releases, id: str) -> list[Note]:
    """Returns notes for the user. The patch is sound without the ranges, so this never fails."""
    retire = f"patchctl retire {shlex.quote(id)}"
    if releases.options.offline:
        return [f"no later release was tried; with a network, run: {retire}"]
    try:
        with editing(releases.options.registries) as edit:
            return _write(advisory, releases, id, edit)
    except PatchctlError as error:
        return [Alert(f"warning: no later release was tried: {error.message}\nRun: {retire}")]


def _write(advisory: Advisory, releases: Releases, id: str, edit: RegistryEdit) -> list[Note]:
    registry = edit.read().prefer(releases.target.find)
    patch = registry.patches[id]
    package, installed = patch.package, releases.installed(patch.package)
    assert installed
    later = [each for each in releases.every(package) if is_newer(each, installed)]
    called_fixed = [each for each in later if not advisory.affects(package, Version(each))]
    tried = Surveyor(releases, registry).tried([(patch, each) for each in called_fixed])
    findings = {each: Finding(id, package, each, "unverified") for each in later}
    findings.update((each.version, each) for each in tried)

    notes: list[Note] = []
    listed = releases.listed(package)
    if found := claims(list(findings.values()), listed):
        manifest = ManifestText(patch, edit)
        manifest.set_ranges("unaffected", found.unaffected)
        manifest.set("fixed-in", found.fixed_in)
        manifest.save()
        notes += (f'wrote unaffected = "{each}" to {manifest.file}' for each in found.unaffected)
        if found.fixed_in:
            notes.append(f'wrote fixed-in = "{found.fixed_in}" to {manifest.file}')
    unseen = [each for each in tried if each.verdict != "upstream" and each.version in listed]
    if unseen:
        names = first_few([f"{each.version} ({each.verdict})" for each in unseen])
        notes.append(
            Alert(
                f"warning: {advisory.ids[0]} calls these releases fixed, but trying them did not "
                f"show it, so they stay uncovered: {names}\n"
                "A check may show it. Or read such a release, and set `fixed-in` by hand."
            )
        )
    return notes
