"""Writes captured edits into the registry: as a new patch, or into an existing one."""

from __future__ import annotations

import os
import re

from patchctl import fields
from patchctl.authoring.capture.adopt import Capture
from patchctl.authoring.capture.steps import PayloadNames, Steps
from patchctl.diffs.render import render
from patchctl.errors import StateError
from patchctl.files.node import with_execute_bits
from patchctl.model import Alert, Report
from patchctl.registry.authoring import RegistryEdit
from patchctl.registry.load import Registry
from patchctl.registry.location import MANIFEST
from patchctl.registry.manifest_text import ManifestText, new_manifest
from patchctl.registry.patch import Patch
from patchctl.system import ospath
from patchctl.versions import pinned


def write_patches(edit: RegistryEdit, id: str, captures: list[Capture], summary: str) -> Report:
    """Writes a new patch for each package's edits, and records it as applied.

    If that fails for one, its report is returned, and `conclude` takes all the patches out again.
    """
    if len(captures) == 1:
        return _write_patch(edit, id, captures[0], summary)
    report = Report(targets=[captures[0].target.label])
    for capture in captures:
        adopted = _write_patch(edit, f"{id}-{capture.distribution.name}", capture, summary)
        if not adopted.ok:
            return adopted
        report.patches += adopted.patches
        report.take_notes(adopted)
    report.notes = list(dict.fromkeys(report.notes))
    return report


def conclude(report: Report, edit: RegistryEdit) -> None:
    """Undoes the edit of the registry if the report is a failure. Reports what stays written."""
    if not report.ok:
        edit.undo()
        for patch in report.patches:
            patch.file, patch.line = "", 0
    report.files, report.changed = edit.files, bool(edit.files)
    report.notes[:0] = edit.notes()


def _write_patch(edit: RegistryEdit, id: str, capture: Capture, summary: str) -> Report:
    folder, steps = edit.new_folder(id), capture.steps(PayloadNames())
    known = edit.read().patches
    after = [other for other in capture.patches_on_the_same_files() if other in known]
    name, versions = capture.distribution.name, pinned(capture.distribution.version)
    manifest = new_manifest(name, versions, "steps", *steps.tables, after=after, summary=summary)
    edit.write(ospath.join(folder, MANIFEST), manifest)
    _write_payloads(edit, folder, steps)
    return capture.adopt(edit.read(), id)


def _write_payloads(edit: RegistryEdit, folder: str, steps: Steps) -> None:
    for name, node in steps.payloads.items():
        path = ospath.join(folder, name)
        edit.write(path, b"".join(node.chunks()))
        if node.executable:
            os.chmod(path, with_execute_bits(os.stat(path).st_mode, True))


def fold_in(edit: RegistryEdit, patch: Patch, capture: Capture, summary: str) -> Report:
    """Adds the edits to an applied patch, and replays the patches above it."""
    registry = edit.read()
    _require_applied(patch.id, registry, capture)
    above = [layer.patch.id for layer in capture.above(patch.id)]
    for id in above:
        _require_applied(id, registry, capture)
    _write_update(edit, patch, capture.lowered_to(patch.id), summary)
    registry = edit.read()
    capture.require_same_result(registry, patch.id)
    report = capture.adopt(registry, patch.id, above)
    if patch.coverage.versions.specifiers != [pinned(capture.distribution.version)]:
        report.add_notes(
            Alert(
                f"warning: {patch.id} also covers other releases, where the edits were not tried\n"
                "`patchctl survey` tries those that you name, and `refresh` carries the edits over."
            )
        )
    return report


def _write_update(edit: RegistryEdit, patch: Patch, capture: Capture, summary: str) -> None:
    layer = capture.plan.layers[patch.id]
    folded = capture.diff(layer.edits)
    if not folded:
        raise StateError(
            f"your edits undo all of {patch.id}",
            "To be rid of it, delete its entry and run `patchctl apply --orphans revert`.",
        )
    last: fields.Table = {}
    if layer.steps:
        last = patch.behaviour["steps"][layer.patch.steps.index(layer.steps[-1])]
    # If the last step is a diff that patchctl wrote, rewrite it and keep any comment above it.
    # Otherwise add a step.
    old, written = _without_headings(_diff_of(patch, last)), _without_headings(render(layer.edits))
    manifest = None
    if written and old.endswith(written) and _can_join(capture.steps(PayloadNames()), last):
        path = ospath.join(os.path.dirname(patch.file), last["source"])
        edit.write(path, old.removesuffix(written) + folded)
    else:
        manifest = _with_new_steps(edit, patch, capture, last)
    if summary:
        manifest = manifest or ManifestText(patch, edit)
        manifest.set("summary", summary)
    if manifest:
        manifest.save()


def _require_applied(id: str, registry: Registry, capture: Capture) -> None:
    patch, layer = registry.patches.get(id), capture.plan.layers.get(id)
    if not (patch and layer and layer.patch.revision in (patch.revision, patch.exact_revision)):
        raise StateError(
            f"{id} is not applied as the registry has it, so the edits cannot be folded in",
            "Make them a patch of their own, by giving another id and no --update.",
        )


def _with_new_steps(
    edit: RegistryEdit, patch: Patch, capture: Capture, last: fields.Table
) -> ManifestText:
    """The manifest with steps for the edits, which are for the same versions as its `last`."""
    manifest = ManifestText(patch, edit)
    names = PayloadNames(manifest.unused_name("update"), manifest.unused_name("files", ""))
    steps = capture.steps(names)
    _write_payloads(edit, os.path.dirname(manifest.file), steps)
    for step in steps.tables:
        if "versions" in last:
            step["versions"] = last["versions"]
        manifest.add_steps([step])
    return manifest


def _diff_of(patch: Patch, step: fields.Table) -> bytes:
    """The diff that `step` applies. It is empty for a step of another kind."""
    if step.get("kind") == "diff" and (source := patch.payloads.get(step.get("source", ""))):
        return source.read()
    return b""


def _without_headings(diff: bytes) -> bytes:
    """Drops the function's name from each `@@` line, since not every stored diff has it."""
    return re.sub(rb"(?m)^(@@ [^@]+ @@).*", rb"\1", diff)


def _can_join(steps: Steps, diff: fields.Table) -> bool:
    """Whether the new steps can be merged into the existing `diff` step.

    They must all be diffs, and need no `paths` entry that the existing step lacks.
    """
    return all(
        step["kind"] == "diff" and step.get("paths", {}).items() <= diff.get("paths", {}).items()
        for step in steps.tables
    )
