from __future__ import annotations

import os
import re
import shlex
from typing import TYPE_CHECKING

from patchctl.diffs.render import render
from patchctl.engine.options import Options
from patchctl.errors import StateError, UsageError, machine_errors
from patchctl.findings import Finding
from patchctl.model import Report
from patchctl.rebase.merge import Merger
from patchctl.rebase.steps import Rebased, rebase
from patchctl.registry.authoring import RegistryEdit, editing
from patchctl.registry.bare import SERIES, write_series
from patchctl.registry.manifest_text import ManifestText
from patchctl.registry.patch import Part, Patch, active
from patchctl.sources.download import redacted
from patchctl.steps.base import Step
from patchctl.surveys.releases import Releases, is_newer
from patchctl.surveys.verdicts import Surveyor
from patchctl.versions import Ranges, exactly, is_version

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from patchctl.engine.options import Keywords


def refresh(id: str, *, to: str, **keywords: Unpack[Keywords]) -> Report:
    """Carries a patch over to another release, and adds that release to its range."""
    if not is_version(to):
        raise UsageError(f"--to {to} is not a version")
    with machine_errors():
        options = Options(**keywords)
        registry = options.registry()
        (patch,) = registry.select([id])
        releases = Releases(options, options.target())
        registry.prefer(releases.target.find)
        surveyor = Surveyor(releases, registry)
        (finding,) = surveyor.findings([(patch, to)])
        if finding.verdict not in ("needed", "conflict", "partial"):
            raise _refusal(finding)

        beside_registry = os.path.dirname(os.path.abspath(options.registry_folders[-1]))
        folder = os.path.relpath(os.path.join(beside_registry, f"{id}-{to}.merge"))
        merger = Merger(folder, f"{patch.package} {to}")
        rebased = {} if finding.verdict == "needed" else rebase(surveyor, patch, to, merger)
        if finding.verdict != "needed" and not rebased:
            raise _refusal(finding)
        with editing(options.registry_folders) as edit:
            new_id = _write_to_registry(surveyor, patch, to, rebased, edit)
            if rebased:
                changed = edit.read()
                changed.prefer(releases.target.find)
                (finding,) = Surveyor(releases, changed).findings([(changed.patches[new_id], to)])
                if finding.verdict != "needed":
                    raise _refusal(finding)
        merger.finish()

    report = Report(targets=[releases.target.label], changed=bool(edit.files), files=edit.files)
    report.findings = [finding]
    report.notes = [f"wrote {path}" for path in edit.files] or [f"{id} covers {to} already"]
    return report


def _refusal(finding: Finding) -> StateError:
    hint = "The registry is as it was."
    if finding.verdict == "upstream":
        hint += f" Try: patchctl retire {shlex.quote(finding.id)}"
    return StateError(
        f"{finding.id} is not carried over to {finding.package} {finding.version}: "
        f"{finding.verdict}\n{finding.detail}",
        hint,
    )


def _write_to_registry(
    surveyor: Surveyor,
    patch: Patch,
    to: str,
    rebased: dict[Part[Step], Rebased],
    edit: RegistryEdit,
) -> str:
    """Returns the id of the patch that covers the release now."""
    variant = surveyor.variant(patch, to)
    if not rebased and variant == to and to in patch.coverage.versions:
        return patch.id
    if patch.is_bare:
        return _write_sibling(patch, to, rebased, edit)

    manifest = ManifestText(patch, edit)
    kept = [part for part in active(patch.steps, variant) if part not in rebased]
    manifest.widen(to, [*kept, *active(patch.checks, variant)])
    for part, (origin, edits) in reversed(rebased.items()):
        table = manifest.table_of(part)
        old, new = _split_range((part.versions or patch.coverage.versions).specifiers, origin, to)
        manifest.set_versions(table, old)
        if edits:
            stem = os.path.splitext(os.path.basename(redacted(table["source"])))[0]
            name = manifest.unused_name(f"{re.sub(r'-[0-9][^-]*$', '', stem)}-{to}")
            edit.write(manifest.beside(name), render(edits))
            versions = new[0] if len(new) == 1 else new
            manifest.add_step({"kind": "diff", "versions": versions, "source": name}, after=part)
    manifest.save()
    return patch.id


def _write_sibling(
    patch: Patch, to: str, rebased: dict[Part[Step], Rebased], edit: RegistryEdit
) -> str:
    """Writes bare diffs for the release, laid out as the patch's own are. Returns their id."""
    id = f"{patch.package}+{to}"
    edit.new_folder(id)
    registry = os.path.dirname(patch.paths[0])
    steps = []
    for part, step in zip(patch.steps, patch.behaviour["steps"], strict=True):
        name = step["source"]
        data = render(rebased[part].edits) if part in rebased else patch.payloads[name].read()
        if not data:
            # The release has this part of the series already.
            continue
        steps.append({"source": name} if part in rebased else step)
        if patch.has_folder:
            edit.write(os.path.join(registry, id, name), data)
        else:
            number_and_title = os.path.splitext(name)[0].removeprefix(patch.id)
            edit.write(os.path.join(registry, f"{id}{number_and_title}.patch"), data)
    if os.path.basename(patch.file) == SERIES:
        edit.write(os.path.join(registry, id, SERIES), write_series(steps))
    return id


def _split_range(specifiers: list[str], origin: str, to: str) -> tuple[list[str], list[str]]:
    """Splits a step's range into one for the old diff and one for the new diff."""
    old, new = [], []
    for specifier in specifiers:
        start = "" if specifier == "*" else f"{specifier},"
        if to not in Ranges([specifier]):
            old.append(specifier)
        elif specifier != exactly(to) and is_newer(to, origin):
            # Later releases go to the new diff, since they are more like this one.
            old.append(f"{start}<{to}")
            new.append(f"{start}>={to}")
        elif specifier != exactly(to):
            old.append(f"{start}!={to}")
    return old, new or [exactly(to)]
