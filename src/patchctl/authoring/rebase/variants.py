"""Writes what was merged for a release into the registry, beside the diffs for other releases."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from itertools import groupby
from typing import Any

from patchctl.authoring.rebase.steps import Rebased
from patchctl.authoring.surveys.releases import is_newer
from patchctl.diffs.mail import as_comment
from patchctl.diffs.render import render
from patchctl.registry.authoring import RegistryEdit
from patchctl.registry.bare import SERIES, write_series
from patchctl.registry.manifest_text import ManifestText, diff_step, one_or_list
from patchctl.registry.patch import Part, Patch, active
from patchctl.registry.steps.base import Step
from patchctl.registry.steps.diff import Diff
from patchctl.system import ospath
from patchctl.system.paths import tidy
from patchctl.versions import Ranges, pinned

Merged = Mapping[Part[Step], Rebased]


def write_variant(patch: Patch, variant: str, to: str, merged: Merged, edit: RegistryEdit) -> str:
    """Updates the registry so that the patch covers the release `to`, and returns the patch's id.

    `variant` is the release whose steps were tried. A patch of bare diffs may get a new id.
    """
    if not merged and variant == to and to in patch.coverage.versions:
        return patch.id
    if patch.is_bare:
        return _write_bare(patch, to, merged, edit)

    manifest = ManifestText(patch, edit)
    keys = {part.key for part in merged}
    kept = [part for part in active(patch.steps, variant) if part.key not in keys]
    manifest.widen(to, [*kept, *active(patch.checks, variant)])
    if merged:
        manifest.spell_out_globs()
    # A step with several sources has a part for each. Go backwards, so that inserting steps does
    # not shift the indexes of the steps still to be written.
    for key, group in groupby(reversed(patch.steps), lambda part: part.key):
        if key in keys:
            _write_steps(manifest, list(group)[::-1], to, merged)
    manifest.save()
    return patch.id


def _write_steps(manifest: ManifestText, parts: list[Part[Step]], to: str, merged: Merged) -> None:
    patch, first = manifest.patch, parts[0]
    origin = next(merged[part].origin for part in parts if part in merged)
    old, new = _split_range((first.versions or patch.coverage.versions).specifiers, origin, to)
    versions = {}
    if old or first.versions:
        versions["versions"] = one_or_list(new)
    steps: list[dict[str, Any]] = []
    for part in parts:
        step = patch.behaviour["steps"][patch.steps.index(part)]
        if part not in merged:
            steps.append({"kind": "diff", **versions} | step | versions)
        elif edits := merged[part].edits:
            stem = os.path.splitext(os.path.basename(step["source"]))[0]
            name = manifest.unused_name(f"{re.sub(r'-[0-9][^-]*$', '', stem)}-{to}")
            manifest.edit.write(manifest.beside(name), _diff(patch, part, merged))
            steps.append({"kind": "diff", **versions} | diff_step(name, edits))
    if old:
        manifest.set_versions(manifest.table_of(first), old)
        manifest.add_steps(steps, after=first)
    else:
        # The old diffs covered only this release and do not fit it, so replace them.
        manifest.replace_step(first, steps)
        _remove_diffs(manifest, merged.keys() & parts)


def _remove_diffs(manifest: ManifestText, replaced: set[Part[Step]]) -> None:
    """Removes the files of the replaced steps, except those that another step uses."""
    patch = manifest.patch
    in_use = {_source(patch, part) for part in set(patch.steps) - replaced}
    for source in {_source(patch, part) for part in replaced} - in_use:
        if source in patch.payloads and not source.startswith(os.pardir):
            manifest.edit.remove(manifest.beside(source))


def _write_bare(patch: Patch, to: str, merged: Merged, edit: RegistryEdit) -> str:
    """Writes bare diffs for the release, laid out as the patch's own are. Returns their id."""
    in_place = to in patch.coverage.versions
    id = patch.id
    if not in_place:
        id = f"{patch.package}+{to}"
        edit.new_folder(id)
    registry = os.path.dirname(patch.paths[0])
    steps = []
    for part, step in zip(patch.steps, patch.behaviour["steps"], strict=True):
        name = step["source"]
        if patch.has_folder:
            path = ospath.join(registry, id, name)
        else:
            stem, extension = os.path.splitext(name.replace(patch.id, id, 1))
            path = ospath.join(registry, stem + (extension if in_place else ".patch"))
        if part not in merged:
            steps.append(step)
            if not in_place:
                edit.write(path, patch.payloads[name].read())
        elif merged[part].edits:
            steps.append({"source": name})
            edit.write(path, _diff(patch, part, merged))
        elif in_place:
            # The release has this diff's change already.
            edit.remove(path)
    if os.path.basename(patch.file) == SERIES:
        edit.write(ospath.join(registry, id, SERIES), write_series(steps))
    return id


def _source(patch: Patch, part: Part[Step]) -> str:
    return tidy(patch.behaviour["steps"][patch.steps.index(part)].get("source", ""))


def _diff(patch: Patch, part: Part[Step], merged: Merged) -> bytes:
    """Returns the merged change as a diff, headed by the old diff's comment."""
    old, diff = patch.payloads.get(_source(patch, part)), part.action
    data = render(merged[part].edits)
    if old and isinstance(diff, Diff):
        return as_comment(old.read(), diff.sections) + data
    return data


def _split_range(specifiers: list[str], origin: str | None, to: str) -> tuple[list[str], list[str]]:
    """Splits a step's range into one for the old diff and one for the new diff."""
    old, new = [], []
    for specifier in specifiers:
        start = "" if specifier == "*" else f"{specifier},"
        is_alone = Ranges([specifier]).is_one_release
        if to not in Ranges([specifier]):
            old.append(specifier)
        elif not is_alone and origin and is_newer(to, origin):
            # The new diff also covers later releases, which are more like `to` than like `origin`.
            old.append(f"{start}<{to}")
            new.append(f"{start}>={to}")
        elif not is_alone:
            old.append(f"{start}!={to}")
    return old, new or [pinned(to)]
