from __future__ import annotations

import os
from collections.abc import Iterable
from importlib import resources
from pathlib import Path
from typing import Any

from patchctl.engine.options import Keywords, Options, Unpack, as_list
from patchctl.errors import UsageError, machine_errors
from patchctl.fields import suggest
from patchctl.files.node import Node
from patchctl.files.payloads import Payloads
from patchctl.findings import BundledPatch
from patchctl.model import BundledResult, Report
from patchctl.registry.authoring import editing
from patchctl.registry.location import MANIFEST
from patchctl.registry.manifest import parse_manifest
from patchctl.system import ospath


def add(ids: Iterable[str] = (), **keywords: Unpack[Keywords]) -> Report:
    """Copies patches that ship with patchctl into the registry.

    With no id, it only lists them, in the report's `bundled`.
    """
    with machine_errors():
        bundled = _bundled()
        report = Report()
        if not (wanted := as_list(ids)):
            report.result = BundledResult([_described(id, files) for id, files in bundled.items()])
            return report
        with editing(Options(**keywords).registries) as edit:
            for id in dict.fromkeys(wanted):
                if id not in bundled:
                    raise UsageError(f"no patch {id!r} is bundled; {suggest(id, bundled)}")
                there = edit.read().patches.get(id)
                if there and there.text.encode() == bundled[id][MANIFEST]:
                    report.notes.append(f"{os.path.dirname(there.file)} is there already")
                    continue
                folder = edit.new_folder(id)
                for name, data in bundled[id].items():
                    edit.write(ospath.join(folder, name), data)
                report.notes.append(f"added {folder}")
        report.files, report.changed = edit.files, bool(edit.files)
        return report


def _bundled() -> dict[str, dict[str, bytes]]:
    folder: Any = resources.files("patchctl") / "bundled"
    if not folder.is_dir():
        # Only patchctl's wheel has `bundled`. A source checkout has `patches` at its root instead.
        folder = Path(__file__).parents[3] / "patches"
    return {
        patch.name: {file.name: file.read_bytes() for file in patch.iterdir() if file.is_file()}
        for patch in sorted(folder.iterdir(), key=lambda patch: patch.name)
        if (patch / MANIFEST).is_file()
    }


def _described(id: str, files: dict[str, bytes]) -> BundledPatch:
    payloads = Payloads({name: Node.file(data) for name, data in files.items()})
    patch = parse_manifest(id, id, files[MANIFEST], payloads)
    return BundledPatch(id, patch.package, str(patch.coverage.versions), patch.summary)
