from __future__ import annotations

import os
from itertools import groupby

from patchctl.authoring.capture.audit import Audit, Mismatch
from patchctl.authoring.capture.listings import file_at
from patchctl.authoring.capture.script import package_sites
from patchctl.authoring.capture.shebang import as_installed
from patchctl.diffs.render import render
from patchctl.engine.options import Keywords, Options, Unpack
from patchctl.errors import MachineError, counted, first_few, machine_errors
from patchctl.files.node import Node
from patchctl.files.record import has_hash
from patchctl.files.tree import Edits
from patchctl.findings import Difference
from patchctl.model import Alert, Report, ScanResult
from patchctl.storage.transaction.recovery import require_no_journal
from patchctl.system import ospath
from patchctl.target.environment import Target


def scan(*, diff: bool = False, **keywords: Unpack[Keywords]) -> Report:
    """Lists the installed files that differ from RECORD, and that no patch explains."""
    with machine_errors():
        options = Options(**keywords)
        report = Report()
        report.result = result = ScanResult([], b"")
        for target in options.targets():
            report.targets.append(target.label)
            found = _audit(options, target, report)
            result.differences += (
                Difference(each.name, each.version, change, each.locate(path), target.name)
                for each, path, change, _ in found
            )
            if diff:
                for _, group in groupby(found, lambda each: each.distribution.folder):
                    result.diff += _diff(options, target, list(group), report)
        if report.differences:
            count = counted(len(report.differences), "installed file")
            report.failures.append(f"neither RECORD nor a patch explains {count}")
        return report


def _audit(options: Options, target: Target, report: Report) -> list[Mismatch]:
    found = []
    with options.lock(target.folders, exclusive=False):
        target.refresh()
        for site in package_sites(target):
            require_no_journal(site.path)
            audit = Audit(site, options.progress)
            found += audit.found
            report.add_notes(f"looked at {counted(audit.count, 'listed file')} of {site.path}")
            report.add_notes(*audit.unjudged.notes())
    return sorted(found, key=lambda each: (each.distribution.folder, each.path))


def _diff(options: Options, target: Target, found: list[Mismatch], report: Report) -> bytes:
    """Returns a diff from one distribution's original wheel to its installed files."""
    from patchctl.authoring.surveys.releases import Releases

    distribution = found[0].distribution
    release = f"{distribution.name} {distribution.version}"
    shipped: dict[str, Node] = {}
    if any(each.recorded for each in found):
        try:
            version = distribution.release
            shipped = Releases(options, target).wheel(distribution.name, version).files
        except MachineError as error:
            report.add_notes(
                Alert(f"warning: no wheel of {release} to compare with: {error.message}")
            )
    edits: Edits = {}
    for _, path, _, recorded in found:
        full = distribution.locate(path)
        if not recorded:
            edits[path] = (None, _file_or_link(full))
            continue
        # A listed file may have been installed as a link, so its target is what counts.
        now = file_at(full) or _file_or_link(full)
        before = as_installed(shipped.get(path), now, distribution.site.prefix)
        if has_hash(before, recorded):
            edits[path] = (before, now)
    if shipped and (unknown := [each.path for each in found if each.path not in edits]):
        why = f"the wheel of {release} does not have what was installed"
        report.add_notes(Alert(f"warning: no diff for {first_few(unknown)}, since {why}"))
    if not edits:
        return b""
    return f"# {release}\n".encode() + render(edits)


def _file_or_link(full: str) -> Node | None:
    if os.path.isfile(full) or ospath.islink(full):
        return Node.at(full)
    return None
