"""For programs that call the API: pauses the guard, and warns of outdated loaded modules."""

from __future__ import annotations

import os
import sys

from patchctl.model import Alert, Report
from patchctl.system import ospath

# The `__spec__` of each module that was loaded before its file changed. A reload gives the module a
# new spec, which shows that its code is current again.
_outdated: dict[str, object] = {}

# How the warning about such modules begins. The CLI drops it, as it is about to exit.
OLD_CODE = "warning: old code runs until a restart in: "


class guard_paused:
    """Keeps the guard from judging while patchctl holds its lock.

    Otherwise an import could start the guard's child process, which would wait for that lock.
    """

    def __enter__(self) -> None:
        self._guards = list(getattr(sys, "patchctl_guards", ()))
        for guard in self._guards:
            guard.paused += 1

    def __exit__(self, *_: object) -> None:
        for guard in self._guards:
            guard.paused -= 1


def name_old_modules(report: Report) -> Report:
    """Adds to the report the modules that were imported before an API call changed their files."""
    changed = set(report.files) if report.changed else set()
    if not changed and not _outdated:
        return report
    names = {os.path.basename(path) for path in changed}
    for name, module in list(sys.modules.items()):
        space = {}
        if isinstance(module, type(sys)):
            # `getattr` would make a lazy module load.
            space = object.__getattribute__(module, "__dict__")
        file = str(space.get("__file__"))
        if os.path.basename(file) in names and ospath.in_real_folder(file) in changed:
            _outdated[name] = space.get("__spec__")
        if name in _outdated and _outdated[name] is space.get("__spec__"):
            report.already_imported.append(name)
    report.already_imported.sort()
    if report.already_imported:
        listed = ", ".join(report.already_imported)
        report.add_notes(Alert(OLD_CODE + listed))
    return report
