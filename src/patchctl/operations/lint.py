from __future__ import annotations

from typing import TYPE_CHECKING

from patchctl.errors import machine_errors
from patchctl.model import Report
from patchctl.operations.scope import Scope

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from patchctl.operations.scope import Options


def lint(**options: Unpack[Options]) -> Report:
    """Raises `RegistryError` with everything that is wrong. No package needs to be installed."""
    with machine_errors():
        registry = Scope(**options).registry()
    count = len(registry.patches)
    return Report(
        notes=[f"{', '.join(registry.folders)}: {count} valid patch{'es' * (count != 1)}"]
    )
