from __future__ import annotations

import os
from typing import TYPE_CHECKING

from patchctl import fields
from patchctl.capture.entries import DIFF, fold_in, from_edits
from patchctl.capture.hand_edits import installed
from patchctl.checks.unchanged import definition_digest, find_definition
from patchctl.engine.execute import execute
from patchctl.engine.options import Options, as_list
from patchctl.engine.session import run
from patchctl.errors import CheckFailed, Invalid, UsageError, machine_errors
from patchctl.files.payloads import FolderPayloads
from patchctl.files.tree import Tree
from patchctl.model import Report
from patchctl.planning.request import Request
from patchctl.pysource.lookup import namesakes
from patchctl.registry.authoring import RegistryEdit, editing
from patchctl.registry.location import MANIFEST
from patchctl.registry.manifest_text import new_manifest
from patchctl.system.paths import is_url
from patchctl.target.environment import Target
from patchctl.versions import exactly

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from patchctl.engine.options import Keywords, Paths


def new(
    id: str,
    *,
    package: str | None = None,
    diff: Paths = None,
    watch: str | None = None,
    summary: str = "",
    update: bool = False,
    **keywords: Unpack[Keywords],
) -> Report:
    """Makes a registry entry from edits made in place, from diffs, or as a watch."""
    diffs = as_list(diff)
    if sum(map(bool, (diffs, watch, update))) > 1:
        raise UsageError("give only one of --diff, --watch and --update")
    with machine_errors():
        options = Options(**keywords)
        target = options.target()
        with editing(options.registry_folders) as edit:
            if update:
                report = fold_in(options, target, edit, edit.read().select([id])[0], summary)
            elif not package:
                raise UsageError("--package is required, unless --update is given")
            elif diffs or watch:
                _write_diffs_or_watch(target, edit, id, package, diffs, watch, summary)
                request = Request("apply", edit.read(), {id}, "keep", dry_run=True)
                report = run(options, request, execute, [target])
                if report.ok and not watch:
                    report.notes.append("Next: patchctl apply")
            else:
                report = from_edits(options, target, edit, id, package, summary)
            if not report.ok:
                edit.undo()
                for patch in report.patches:
                    patch.file, patch.line = "", 0
        report.files, report.changed = edit.files, bool(edit.files)
        report.notes[:0] = [f"wrote {path}" for path in edit.files]
        return report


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
