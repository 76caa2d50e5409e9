from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress

from patchctl.capture.adopt import Capture
from patchctl.capture.entries import write_entry
from patchctl.capture.script import Recording
from patchctl.capture.script_edits import ScriptEdits
from patchctl.engine.options import Keywords, Options, Path, Unpack, as_list
from patchctl.errors import StateError, UsageError, machine_errors
from patchctl.model import Report
from patchctl.registry.authoring import RegistryEdit, editing


class _NotAdopted(Exception):
    """Raised to roll back the registry and the environment. The report holds the reason."""


def record(
    id: str, script: Iterable[Path] = (), *, summary: str = "", **keywords: Unpack[Keywords]
) -> Report:
    """Runs a patch script, given as a list of arguments, and turns its changes into patches."""
    command = as_list(script)
    if not command:
        raise UsageError(
            "there is no command to run", f"For example: patchctl record {id} -- sh fix.sh"
        )
    with machine_errors():
        options = Options(**keywords)
        target = options.target()
        target.require_likely(())
        # Create the folder and undo it at once. That rejects a bad id or registry before the script
        # runs, and leaves no new folder for the script to see.
        with editing(options.registry_folders) as edit:
            edit.new_folder(id)
            edit.undo()
        recording = Recording(options, target)
        report = Report(targets=[target.label])
        with suppress(_NotAdopted), recording.backed_up():
            recording.run(command)
            with editing(options.registry_folders) as edit:
                _write_entries(recording, edit, id, summary, report)
                report.files, report.changed = edit.files, True
        first = Report(notes=[*recording.notes, *(f"wrote {path}" for path in report.files)])
        report.notes[:0] = first.notes
        report.alerts |= first.alerts
        return report


def _write_entries(
    recording: Recording, edit: RegistryEdit, id: str, summary: str, report: Report
) -> None:
    edits = ScriptEdits(recording)
    captures = [
        Capture(
            recording.options,
            recording.target,
            package.ledger.distribution,
            originals,
            is_script=True,
        )
        for package in edits.packages
        if package.touched and (originals := edits.originals(package))
    ]
    captures = [capture for capture in captures if capture.edits]
    if not captures:
        raise StateError(
            "\n".join(
                ["the script changed nothing that a patch can hold", *map(str, edits.left_out())]
            ),
            f"It has to change packages in {recording.target.home}. If it has run there before, "
            "reinstall what `patchctl scan` lists.",
        )
    for capture in captures:
        name = id if len(captures) == 1 else f"{id}-{capture.distribution.name}"
        adopted = write_entry(edit, name, capture, summary)
        if not adopted.ok:
            report.patches = adopted.patches
            for patch in report.patches:
                patch.file, patch.line = "", 0
            raise _NotAdopted
        report.patches += adopted.patches
        report.take_notes(adopted)
    report.add_notes(*edits.left_out())
    report.notes = list(dict.fromkeys(report.notes))
