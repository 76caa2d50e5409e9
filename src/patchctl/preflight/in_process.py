"""What patchctl's API owes the program that calls it."""

from __future__ import annotations

import _thread
import os
import sys

from patchctl.model import Alert
from patchctl.system import ospath

TYPE_CHECKING = False
if TYPE_CHECKING:
    from patchctl.model import Report

# The spec of each module that has old code. Reloading a module gives it a new one.
_outdated: dict[str, object] = {}


class OldCode(Alert):
    """A note about the calling process, which is of no use to a command that is about to end."""


class guard_paused:
    """While patchctl holds its lock, a guard that it set off would wait for that lock."""

    def __enter__(self) -> None:
        lists = (getattr(finder, "patchctl_threads", None) for finder in sys.meta_path)
        self._lists = [each for each in lists if each is not None]
        for threads in self._lists:
            threads.append(_thread.get_ident())

    def __exit__(self, *_: object) -> None:
        for threads in self._lists:
            threads.remove(_thread.get_ident())


def name_old_modules(report: Report) -> Report:
    """Names the modules that this process loaded before a call of the API changed their files."""
    changed = set(report.files) if report.changed else set()
    names = {os.path.basename(path) for path in changed}
    for name, module in list(sys.modules.items()) if changed or _outdated else ():
        # `getattr` would make a lazy module load.
        space = object.__getattribute__(module, "__dict__") if isinstance(module, type(sys)) else {}
        folder, file = os.path.split(str(space.get("__file__")))
        if file in names and ospath.join(ospath.realpath(folder), file) in changed:
            _outdated[name] = space.get("__spec__")
        if name in _outdated and _outdated[name] is space.get("__spec__"):
            report.already_imported.append(name)
    report.already_imported.sort()
    if report.already_imported:
        listed = ", ".join(report.already_imported)
        report.notes.append(OldCode(f"warning: old code runs until a restart in: {listed}"))
    return report
