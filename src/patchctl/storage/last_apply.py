"""What the last `apply` established in a site folder.

A reinstall removes a package's ledger. This file outlives it, so that `check` notices.
"""

from collections.abc import Sequence
from enum import Enum
from typing import Any, NamedTuple

from patchctl.model import State
from patchctl.storage import names
from patchctl.storage.checksummed import checksummed, read_checksummed
from patchctl.system import ospath

# Format 2 added the fields that have a default.
FORMAT = 2
_STORED_KEYS = {"env_match": "variables_held"}


class EnvMatch(Enum):
    """Whether the environment has the variables that a patch's `when` asks for.

    The values are the stored ones.
    """

    YES = True
    NO = False
    NOT_YET = None
    """They were missing, but no `apply` has judged them. A later process may have them."""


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
    env_match: EnvMatch = EnvMatch.YES
    files: Sequence[str] = ()
    """For an optional patch whose package was absent, the files that it names."""
    upstream: str = ""
    fixes: Sequence[str] = ()
    summary: str = ""


LastApply = dict[tuple[str, str], LastState]
"""The last `apply`'s records, keyed by (patch id, package)."""


def read_last_apply(site: str) -> LastApply:
    def load(content: Any) -> LastApply:
        return {(item["id"], item["package"]): _decoded(item) for item in content}

    way_out = "Run `patchctl apply` with the registry, which writes it anew."
    return read_checksummed(ospath.join(site, names.LAST_APPLY), load, way_out, FORMAT) or {}


def encode_last_apply(last_apply: LastApply) -> bytes:
    return checksummed([_encoded(last_apply[key]) for key in sorted(last_apply)], FORMAT)


def _decoded(item: dict[str, Any]) -> LastState:
    match = EnvMatch(item.pop(_STORED_KEYS["env_match"], True))
    return LastState(**item, env_match=match)


def _encoded(state: LastState) -> dict[str, Any]:
    fields = state._asdict() | {"env_match": state.env_match.value}
    return {_STORED_KEYS.get(name, name): value for name, value in fields.items()}
