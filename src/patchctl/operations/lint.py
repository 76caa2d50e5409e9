from __future__ import annotations

from typing import TYPE_CHECKING

from patchctl.engine.options import Options
from patchctl.errors import counted, machine_errors
from patchctl.model import Report

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from patchctl.engine.options import Keywords


def lint(**keywords: Unpack[Keywords]) -> Report:
    """Validates the registry, and raises `RegistryError` with every problem found.

    No package needs to be installed.
    """
    with machine_errors():
        registry = Options(**keywords).registry()
    summary = f"{', '.join(registry.folders)}: {counted(len(registry.patches), 'valid patch')}"
    return Report(notes=[*registry.notes, summary])
