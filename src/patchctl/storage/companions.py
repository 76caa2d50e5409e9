"""The file in a patched wheel that lists the patches of the other wheels built with it.

Installing an unpatched wheel over a patched one removes its ledger. The lists in the other wheels
still show that the patch is missing.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

from patchctl.storage.checksummed import checksummed, read_checksummed
from patchctl.target.distribution import Distribution

COMPANIONS = "patchctl.companions"


class Companion(NamedTuple):
    """A patch in another wheel."""

    id: str
    package: str
    coverage: dict[str, Any]
    """The manifest's keys that say where the patch is needed."""


def encode_companions(companions: Iterable[Companion]) -> bytes:
    return checksummed([each._asdict() for each in companions])


def read_companions(distribution: Distribution) -> list[Companion]:
    companions = read_checksummed(
        f"{distribution.folder}/{COMPANIONS}",
        lambda content: [Companion(**item) for item in content],
        f"Install the patched wheel of {distribution.name} again.",
    )
    return companions or []
