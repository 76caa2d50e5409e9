from __future__ import annotations

import os
from typing import TYPE_CHECKING

from patchctl import fields
from patchctl.checks.unchanged import definition_digest, find_definition
from patchctl.diffs.render import render
from patchctl.engine.converge import converge
from patchctl.engine.scope import Scope, as_list
from patchctl.engine.session import run
from patchctl.errors import CheckFailed, Invalid, StateError, UsageError, machine_errors
from patchctl.files.paths import is_url
from patchctl.files.payloads import FolderPayloads
from patchctl.files.tree import Tree
from patchctl.maintain.adopt import Capture
from patchctl.maintain.capture import installed
from patchctl.model import Alert, Report
from patchctl.planning.request import Request
from patchctl.pysource.lookup import namesakes
from patchctl.registry.authoring import RegistryEdit, editing
from patchctl.registry.location import MANIFEST
from patchctl.registry.manifest_text import ManifestText, new_manifest
from patchctl.registry.patch import Patch
from patchctl.target.environment import Target
from patchctl.versions import exactly

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from patchctl.engine.scope import Options, Paths

DIFF = "fix.diff"


def new(
    id: str,
    *,
    package: str | None = None,
    diff: Paths = None,
    watch: str | None = None,
    summary: str = "",
    update: bool = False,
    **options: Unpack[Options],
) -> Report:
    """Makes a registry entry from edits made in place, from diffs, or as a watch."""
    diffs = as_list(diff)
    if sum(map(bool, (diffs, watch, update))) > 1:
        raise UsageError("give only one of --diff, --watch and --update")
    with machine_errors():
        scope = Scope(**options)
        target = scope.target()
        with editing(scope.registry_folders) as edit:
            if update:
                report = _update(scope, target, edit, edit.read().select([id])[0], summary)
            elif not package:
                raise UsageError("--package is required, unless --update is given")
            elif diffs or watch:
                _write_diffs_or_watch(target, edit, id, package, diffs, watch, summary)
                request = Request("apply", edit.read(), {id}, "keep", dry_run=True)
                report = run(scope, request, converge, [target])
                if report.ok and not watch:
                    report.notes.append("Next: patchctl apply")
            else:
                report = _from_edits(scope, target, edit, id, package, summary)
            if not report.ok:
                edit.undo()
                for patch in report.patches:
                    patch.file, patch.line = "", 0
        report.files, report.changed = edit.files, bool(edit.files)
        report.notes[:0] = [f"wrote {path}" for path in edit.files]
        return report


def _from_edits(
    scope: Scope, target: Target, edit: RegistryEdit, id: str, package: str, summary: str
) -> Report:
    folder = edit.new_folder(id)
    capture = Capture(scope, target, package)
    known = edit.read().patches
    after = [other for other in capture.patches_on_the_same_files() if other in known]
    name, versions = capture.distribution.name, exactly(capture.distribution.version)
    manifest = new_manifest(
        name, versions, "steps", capture.step(DIFF), after=after, summary=summary
    )
    edit.write(os.path.join(folder, MANIFEST), manifest)
    edit.write(os.path.join(folder, DIFF), capture.diff())
    return capture.adopt(edit.read(), id)


def _update(scope: Scope, target: Target, edit: RegistryEdit, patch: Patch, summary: str) -> Report:
    capture = Capture(scope, target, patch.package)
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


def _write_diffs_or_watch(
    target: Target,
    edit: RegistryEdit,
    id: str,
    package: str,
    diffs: list[str],
    watch: str | None,
    summary: str,
) -> None:
    folder = edit.new_folder(id)
    found = installed(target, package)
    versions = exactly(found.version)
    try:
        if diffs:
            family, parts = "steps", []
            for number, diff in enumerate(diffs, 1):
                source, name = ("", diff) if is_url(diff) else os.path.split(diff)
                stored = DIFF if number == 1 else f"fix-{number}.diff"
                edit.write(os.path.join(folder, stored), FolderPayloads(source).read(name))
                parts.append({"kind": "diff", "source": stored})
        else:
            tree = Tree(found, found.files(found.record), {})
            definition = find_definition(tree, target.interpreter.parse, fields.TARGET.parse(watch))
            digest = definition_digest(namesakes(definition))
            family = "checks"
            parts = [{"kind": "unchanged", "target": str(watch), "digest": digest}]
            # A watch has to cover later releases, since its job is to notice a change in one.
            versions = versions if versions.startswith("===") else ">=" + versions[2:]
    except (Invalid, CheckFailed) as fault:
        raise UsageError(f"{'--diff' if diffs else '--watch'}: {fault}") from None
    editable = bool(diffs and found.checkout)
    manifest = new_manifest(
        found.name, versions, family, *parts, editable=editable, summary=summary
    )
    edit.write(os.path.join(folder, MANIFEST), manifest)
