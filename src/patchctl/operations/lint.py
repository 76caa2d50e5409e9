from __future__ import annotations

from typing import TYPE_CHECKING

from patchctl.engine.scope import Scope
from patchctl.errors import counted, machine_errors
from patchctl.model import Report

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from patchctl.engine.scope import Options


def lint(**options: Unpack[Options]) -> Report:
    """Raises `RegistryError` with everything that is wrong. No package needs to be installed."""
    with machine_errors():
        registry = Scope(**options).registry()
    summary = f"{', '.join(registry.folders)}: {counted(len(registry.patches), 'valid patch')}"
    return Report(notes=[*registry.notes, summary])
