"""What the last `apply` established in a site folder.

A reinstall removes a package's ledger. This file outlives it, so that `check` notices.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

from patchctl.model import State
from patchctl.storage import names
from patchctl.storage.checksummed import checksummed, read_checksummed
from patchctl.system import ospath

# Format 2 added the fields that have a default.
FORMAT = 2


class LastState(NamedTuple):
    id: str
    package: str
    version: str | None
    state: State
    detail: str
    revision: str
    coverage: dict[str, Any]
    """The manifest's keys that say where the patch is needed."""
    registry: str = ""
    """The folder that the patch came from, relative to the site folder."""
    variables_held: bool | None = True
    """Whether `apply` saw the variables that the patch's `when` asks for.

    None if only the guard has checked, in a process that lacked them. They are then checked again,
    since a later process may have them.
    """
    files: Sequence[str] = ()
    """For an optional patch whose package was absent, the files that it names."""
    upstream: str = ""
    fixes: Sequence[str] = ()
    summary: str = ""


LastApply = dict[tuple[str, str], LastState]
"""The last `apply`'s records, keyed by (patch id, package)."""


def read_last_apply(site: str) -> LastApply:
    def load(content: Any) -> LastApply:
        return {(item["id"], item["package"]): LastState(**item) for item in content}

    way_out = "Run `patchctl apply` with the registry, which writes it anew."
    return read_checksummed(ospath.join(site, names.LAST_APPLY), load, way_out, FORMAT) or {}


def encode_last_apply(last_apply: LastApply) -> bytes:
    return checksummed([last_apply[key]._asdict() for key in sorted(last_apply)], FORMAT)
