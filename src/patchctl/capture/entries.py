"""Writes captured edits into the registry: as a new patch, or into an existing one."""

from __future__ import annotations

import os
import re

from patchctl import fields
from patchctl.capture.adopt import Capture
from patchctl.capture.steps import PayloadNames, Steps
from patchctl.diffs.render import render
from patchctl.engine.options import Options
from patchctl.errors import StateError
from patchctl.files.node import with_execute_bits
from patchctl.model import Alert, Report
from patchctl.registry.authoring import RegistryEdit
from patchctl.registry.location import MANIFEST
from patchctl.registry.manifest_text import ManifestText, new_manifest
from patchctl.registry.patch import Patch
from patchctl.system import ospath
from patchctl.target.environment import Target
from patchctl.versions import pinned


def from_edits(
    options: Options, target: Target, edit: RegistryEdit, id: str, package: str, summary: str
) -> Report:
    # A bad id is refused before any wheel is downloaded.
    edit.new_folder(id)
    return write_entry(edit, id, Capture.by_hand(options, target, package), summary)


def write_entry(edit: RegistryEdit, id: str, capture: Capture, summary: str) -> Report:
    """Writes the edits as a new patch, and records it as applied. The report says if that fails."""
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


def fold_in(
    options: Options, target: Target, edit: RegistryEdit, patch: Patch, summary: str
) -> Report:
    package = next(filter(target.find, patch.packages), patch.package)
    capture = Capture.by_hand(options, target, package)
    layers = capture.plan.layers
    if patch.id not in layers or layers[patch.id].patch.revision not in (
        patch.revision,
        patch.exact_revision,
    ):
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
    # If the last step is a diff that patchctl wrote, rewrite it and keep any comment above it.
    # Otherwise add a step.
    old, written = _without_headings(source.read() if source else b""), _without_headings(written)
    if written and old.endswith(written) and _can_join(capture.steps(PayloadNames()), last):
        comment = old.removesuffix(written)
        path = ospath.join(os.path.dirname(patch.file), last["source"])
        edit.write(path, comment + folded)
        manifest = ManifestText(patch, edit) if summary else None
    else:
        manifest = ManifestText(patch, edit)
        names = PayloadNames(manifest.unused_name("update"), manifest.unused_name("files", ""))
        steps = capture.steps(names)
        _write_payloads(edit, os.path.dirname(manifest.file), steps)
        variant = {"versions": last["versions"]} if "versions" in last else {}
        for step in steps.tables:
            manifest.add_steps([step | variant])
    if manifest:
        if summary:
            manifest.set("summary", summary)
        manifest.save()
    report = capture.adopt(edit.read(), patch.id)
    if patch.coverage.versions.specifiers != [pinned(capture.distribution.version)]:
        report.add_notes(
            Alert(
                f"warning: {patch.id} also covers other releases, where the edits were not tried\n"
                "`patchctl survey` tries those that you name, and `refresh` carries the edits over."
            )
        )
    return report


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
