from __future__ import annotations

from patchctl.engine.options import Keywords, Options, Unpack
from patchctl.errors import counted, machine_errors
from patchctl.model import Report


def lint(**keywords: Unpack[Keywords]) -> Report:
    """Validates the registry, and raises `RegistryError` with every problem found.

    No package needs to be installed.
    """
    with machine_errors():
        registry = Options(**keywords).registry()
    summary = f"{', '.join(registry.folders)}: {counted(len(registry.patches), 'valid patch')}"
    return Report(notes=[*registry.notes, summary])
