from __future__ import annotations

import os
import shlex
from contextlib import suppress
from typing import TYPE_CHECKING

from patchctl.diffs.render import render
from patchctl.engine.scope import Scope
from patchctl.errors import Conflict, StateError, UsageError, machine_errors
from patchctl.files.tree import Edits, Tree
from patchctl.maintain.merge import Merger
from patchctl.maintain.releases import Releases, is_newer
from patchctl.maintain.trial import Bench
from patchctl.maintain.verdicts import Surveyor
from patchctl.model import Finding, Report
from patchctl.registry.authoring import RegistryEdit, editing
from patchctl.registry.manifest_text import ManifestText, specifiers_of
from patchctl.registry.patch import Part, Patch, active
from patchctl.sources.index import NoWheel
from patchctl.steps.base import Step
from patchctl.versions import Ranges, exactly, is_version

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from patchctl.engine.scope import Options

Carried = dict[Part[Step], Edits]
"""The diffs that no longer fit, and what each has to do on the new release."""


def refresh(id: str, *, to: str, **options: Unpack[Options]) -> Report:
    """Carries a patch over to another release, and adds that release to its range."""
    if not is_version(to):
        raise UsageError(f"--to {to} is not a version")
    with machine_errors():
        scope = Scope(**options)
        registry = scope.registry()
        (patch,) = registry.select([id])
        releases = Releases(scope, scope.target())
        surveyor = Surveyor(releases, registry)
        (finding,) = surveyor.findings([(patch, to)])
        if finding.verdict not in ("needed", "conflict", "partial"):
            raise _refusal(finding)

        beside_registry = os.path.dirname(os.path.abspath(scope.registry_folders[-1]))
        folder = os.path.relpath(os.path.join(beside_registry, f"{id}-{to}.merge"))
        merger = Merger(folder, f"{patch.package} {to}")
        carried = {} if finding.verdict == "needed" else _carry(surveyor, patch, finding, merger)
        with editing(scope.registry_folders) as edit:
            new_id = _record(surveyor, patch, to, carried, edit)
            if carried:
                changed = edit.read()
                (finding,) = Surveyor(releases, changed).findings([(changed.patches[new_id], to)])
                if finding.verdict != "needed":
                    raise _refusal(finding)
        merger.finish()

    report = Report(targets=[releases.target.label], changed=bool(edit.files), files=edit.files)
    report.findings = [finding]
    report.notes = [f"wrote {path}" for path in edit.files] or [f"{id} covers {to} already"]
    return report


def _refusal(finding: Finding) -> StateError:
    retire = f" Try: patchctl retire {shlex.quote(finding.id)}" * (finding.verdict == "upstream")
    return StateError(
        f"{finding.id} is not carried over to {finding.package} {finding.version}: "
        f"{finding.verdict}\n{finding.detail}",
        f"The registry is as it was.{retire}",
    )


def _carry(surveyor: Surveyor, patch: Patch, finding: Finding, merger: Merger) -> Carried:
    to = finding.version
    origin, before = _where_it_fits(surveyor, patch, finding)
    carried: Carried = {}
    with surveyor.bench(patch.package, to) as bench:
        tree = _below(surveyor, bench, patch, origin, to)
        for part, edits in before.items():
            mark = tree.mark()
            try:
                if _apply(bench, tree, part) != "found":
                    continue
            except Conflict:
                tree.undo(mark)
            if part.kind != "diff":
                raise _refusal(finding)
            merger.carry(edits, tree, part.key if len(before) > 1 else "")
            if merger.unresolved:
                raise StateError(
                    "\n".join(
                        [
                            f"{patch.id} and {merger.release} change the same lines",
                            *merger.unresolved,
                        ]
                    ),
                    "Edit between <<<<<<< and >>>>>>> there, then run this command again.\n"
                    f"To give up, delete {merger.folder}. The registry is as it was.",
                )
            carried[part] = tree.edits_since(mark)
    if not any(carried.values()):
        raise _refusal(finding)
    return carried


def _where_it_fits(surveyor: Surveyor, patch: Patch, finding: Finding) -> tuple[str, Carried]:
    """A covered release on which the steps apply, and what each does there."""
    releases = surveyor.releases
    needing = releases.needing(patch)
    variant = active(patch.steps, surveyor.variant(patch, finding.version))
    likely = (
        surveyor.nearest(patch, finding.version),
        releases.installed(patch.package),
        *needing[:1],
    )
    for origin in dict.fromkeys(each for each in likely if each and each in needing):
        if active(patch.steps, origin) != variant:
            continue
        with suppress(Conflict, NoWheel), surveyor.bench(patch.package, origin) as bench:
            tree = _below(surveyor, bench, patch, origin, origin)
            edits = {}
            for part in variant:
                mark = tree.mark()
                _apply(bench, tree, part)
                edits[part] = tree.edits_since(mark)
            # The scratch folder is about to go.
            for node in (
                node for each in edits.values() for sides in each.values() for node in sides
            ):
                if node:
                    node.read()
            if any(edits.values()):
                return origin, edits
    raise StateError(f"{patch.id} fits no release in its range, so there is nothing to merge from")


def _below(surveyor: Surveyor, bench: Bench, patch: Patch, origin: str, version: str) -> Tree:
    below = surveyor.below(patch, origin)
    return bench.plan(below, {each.id: surveyor.variant(each, version) for each in below})[1]


def _apply(bench: Bench, tree: Tree, part: Part[Step]) -> str:
    return bench.fetching(lambda: part.action.apply(tree, bench.context))


def _record(surveyor: Surveyor, patch: Patch, to: str, carried: Carried, edit: RegistryEdit) -> str:
    """Returns the id of the patch that covers the release now."""
    variant = surveyor.variant(patch, to)
    if not carried and variant == to and to in patch.coverage.versions:
        return patch.id
    if patch.is_bare:
        id = f"{patch.package}+{to}"
        (payload,) = patch.payloads.values()
        data = b"".join(map(render, carried.values())) or payload.read()
        edit.new_folder(id)
        edit.write(os.path.join(os.path.dirname(patch.file), f"{id}.patch"), data)
        return id

    manifest = ManifestText(patch, edit)
    old_range = specifiers_of(manifest.document)
    kept = [part for part in active(patch.steps, variant) if part not in carried]
    manifest.widen(to, [*kept, *active(patch.checks, variant)])
    for part, edits in reversed(carried.items()):
        table = manifest.table_of(part)
        specifiers = specifiers_of(table) if part.versions else old_range
        # Inside an open range, the releases after this one are likelier to be like it.
        splits = to in Ranges(specifiers) and is_newer(to, surveyor.nearest(patch, to) or to)
        if edits:
            name = manifest.unused_name(f"fix-{to}")
            edit.write(manifest.beside(name), render(edits))
            versions = [_and(each, f">={to}") for each in specifiers] if splits else [exactly(to)]
            step = {"kind": "diff", "versions": versions[0] if len(versions) == 1 else versions}
            manifest.add_step(step | {"source": name}, after=part)
        if to in Ranges(specifiers):
            specifiers = [_and(each, f"<{to}" if splits else f"!={to}") for each in specifiers]
        manifest.set_versions(table, specifiers)
    manifest.save()
    return patch.id


def _and(specifier: str, clause: str) -> str:
    return clause if specifier == "*" else f"{specifier},{clause}"
