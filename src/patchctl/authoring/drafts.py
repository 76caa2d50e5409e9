"""What every source of a new patch has in common."""

from __future__ import annotations

from typing import NamedTuple

from patchctl.authoring.rebase.installed import InstalledReleases
from patchctl.authoring.surveys.releases import Releases
from patchctl.engine.execute import execute
from patchctl.engine.options import as_list
from patchctl.engine.planning.request import Request
from patchctl.engine.session import run
from patchctl.model import Report
from patchctl.registry.authoring import RegistryEdit, editing
from patchctl.registry.manifest_text import ManifestText


class Draft(NamedTuple):
    """The patch that is to be made, whatever its source."""

    releases: InstalledReleases
    id: str
    package: str
    summary: str
    fixes: list[str]
    upstream: str = ""


def add_fixes(report: Report, draft: Draft) -> None:
    """Adds the draft's `fixes` to a manifest that was written without them."""
    with editing(draft.releases.options.registries) as edit:
        manifest = ManifestText(edit.read().patches[draft.id], edit)
        listed = as_list(manifest.document.get("fixes"))
        manifest.set("fixes", list(dict.fromkeys([*listed, *draft.fixes])))
        manifest.save()
    if manifest.file not in report.files:
        report.files += edit.files
        report.notes += edit.notes()
    report.changed = True


def dry_run(releases: Releases, edit: RegistryEdit, ids: set[str]) -> Report:
    request = Request("apply", edit.read(), ids, "keep", dry_run=True)
    return run(releases.options, request, execute, [releases.target])
