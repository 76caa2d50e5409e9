from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress

from patchctl.authoring.capture.adopt import Capture
from patchctl.authoring.capture.entries import conclude, write_patches
from patchctl.authoring.capture.script import Recording
from patchctl.authoring.capture.script_edits import ScriptEdits
from patchctl.engine.options import Keywords, Options, Path, Unpack, as_list
from patchctl.errors import UsageError, machine_errors
from patchctl.model import Report
from patchctl.registry.authoring import editing


class _NotAdopted(Exception):
    """Raised to roll back the environment. The report holds the reason."""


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
        with editing(options.registries) as edit:
            edit.new_folder(id)
            edit.undo()
        recording = Recording(options, target)
        with suppress(_NotAdopted), recording.backed_up():
            recording.run(command)
            found = ScriptEdits(recording)
            with editing(options.registries) as edit:
                report = write_patches(edit, id, Capture.by_script(found), summary)
                conclude(report, edit)
            if not report.ok:
                raise _NotAdopted
            report.add_notes(*found.left_out.notes())
        first = Report(notes=recording.notes)
        report.notes[:0] = first.notes
        report.alerts |= first.alerts
        return report
