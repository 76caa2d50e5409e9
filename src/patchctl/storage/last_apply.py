"""What the last `apply` established in a site folder.

A reinstall removes a package's ledger. This file outlives it, so that `check` notices.
"""

import os
from typing import TYPE_CHECKING, Any, NamedTuple

from patchctl.storage import names
from patchctl.storage.checksummed import checksummed, read_checksummed

if TYPE_CHECKING:
    from patchctl.model import State

# Format 2 added `registry`.
FORMAT = 2


class Expectation(NamedTuple):
    id: str
    package: str
    version: str | None
    state: "State"
    detail: str
    revision: str
    coverage: dict[str, Any]
    """The manifest's keys that say where the patch is needed."""
    registry: str = ""
    """The folder that the patch came from, relative to the site folder."""


def read_last_apply(site: str) -> dict[str, Expectation]:
    def load(content: Any) -> dict[str, Expectation]:
        return {item["id"]: Expectation(**item) for item in content}

    way_out = "Run `patchctl apply` with the registry, which writes it anew."
    return read_checksummed(os.path.join(site, names.LAST_APPLY), load, way_out, FORMAT) or {}


def encode_last_apply(expected: dict[str, Expectation]) -> bytes:
    return checksummed([expected[id]._asdict() for id in sorted(expected)], FORMAT)
