"""Writes captured edits into the registry: as a new patch, or into an existing one."""

from __future__ import annotations

import os

from patchctl import fields
from patchctl.capture.adopt import Capture
from patchctl.diffs.render import render
from patchctl.engine.options import Options
from patchctl.errors import StateError
from patchctl.model import Alert, Report
from patchctl.registry.authoring import RegistryEdit
from patchctl.registry.location import MANIFEST
from patchctl.registry.manifest_text import ManifestText, new_manifest
from patchctl.registry.patch import Patch
from patchctl.target.environment import Target
from patchctl.versions import exactly

DIFF = "fix.diff"


def from_edits(
    options: Options, target: Target, edit: RegistryEdit, id: str, package: str, summary: str
) -> Report:
    folder = edit.new_folder(id)
    capture = Capture(options, target, package)
    known = edit.read().patches
    after = [other for other in capture.patches_on_the_same_files() if other in known]
    name, versions = capture.distribution.name, exactly(capture.distribution.version)
    manifest = new_manifest(
        name, versions, "steps", capture.step(DIFF), after=after, summary=summary
    )
    edit.write(os.path.join(folder, MANIFEST), manifest)
    edit.write(os.path.join(folder, DIFF), capture.diff())
    return capture.adopt(edit.read(), id)


def fold_in(
    options: Options, target: Target, edit: RegistryEdit, patch: Patch, summary: str
) -> Report:
    package = next(filter(target.find, patch.packages), patch.package)
    capture = Capture(options, target, package)
    layers = capture.plan.layers
    if patch.id not in layers or layers[patch.id].patch.revision != patch.revision:
        raise StateError(
            f"{patch.id} is not applied as the registry has it, so the edits cannot be folded in",
            "Make them a patch of their own, by giving another id and no --update.",
        )
    above = list(layers)[list(layers).index(patch.id) + 1 :]
    if later := [other for other in capture.patches_on_the_same_files() if other in above]:
        raise StateError(f"{later[-1]} changes the same files after {patch.id}; update that one")

    layer = layers[patch.id]
    last = patch.behaviour["steps"][layer.patch.steps.index(layer.steps[-1])] if layer.steps else {}
    source = patch.payloads.get(last.get("source", "")) if last.get("kind") == "diff" else None
    written, folded = render(layer.edits), capture.diff(layer.edits)
    if not folded:
        raise StateError(
            f"your edits undo all of {patch.id}",
            "To be rid of it, delete its entry and run `patchctl apply --orphans revert`.",
        )
    # Rewrite a diff that patchctl wrote, and keep any comment above it. Otherwise add a step.
    if source and written and source.read().endswith(written) and _places_new_files(capture, last):
        comment = source.read().removesuffix(written)
        path = os.path.join(os.path.dirname(patch.file), last["source"])
        edit.write(path, comment + folded)
        manifest = ManifestText(patch, edit) if summary else None
    else:
        manifest = ManifestText(patch, edit)
        name = manifest.unused_name("update")
        edit.write(manifest.beside(name), capture.diff())
        variant = {"versions": last["versions"]} if "versions" in last else {}
        manifest.add_step(capture.step(name) | variant)
    if manifest:
        if summary:
            manifest.set_summary(summary)
        manifest.save()
    report = capture.adopt(edit.read(), patch.id)
    if patch.coverage.versions.specifiers != [exactly(capture.distribution.version)]:
        report.notes.append(
            Alert(
                f"warning: {patch.id} also covers other releases, where the edits were not tried\n"
                "`patchctl survey` tries those that you name, and `refresh` carries the edits over."
            )
        )
    return report


def _places_new_files(capture: Capture, step: fields.Table) -> bool:
    """Whether the step's `paths` already places every file that the edits add."""
    return bool(capture.step("").get("paths", {}).items() <= step.get("paths", {}).items())
