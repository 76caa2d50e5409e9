"""What RECORD cannot say about files before they were edited. `edit` keeps it in the cache."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import NamedTuple

from patchctl.capture.listings import file_at
from patchctl.files.fingerprint import digest_of
from patchctl.sources import cache
from patchctl.storage.checksummed import checksummed, read_checksummed
from patchctl.storage.ledger import Ledger
from patchctl.system.paths import is_within


class Baseline(NamedTuple):
    executable: dict[str, bool]
    digests: dict[str, str]
    """For the files that have no sha256 in RECORD."""


def keep_baseline(ledger: Ledger, hashes: Mapping[str, str]) -> None:
    """The first one stays, since a second `edit` may come after some edits."""
    path, distribution = _path(ledger), ledger.distribution
    if os.path.exists(path):
        return
    baseline = Baseline({}, {})
    for name, recorded in hashes.items():
        node = file_at(distribution.locate(name))
        if node and name not in ledger.files and not is_within(name, distribution.dist_info):
            baseline.executable[name] = node.executable
            if not recorded.startswith("sha256="):
                baseline.digests[name] = cache.store(node.chunks())
    os.makedirs(os.path.dirname(path), exist_ok=True)
    os.replace(cache.cache_folder("sha256", cache.store([checksummed(baseline)])), path)


def read_baseline(ledger: Ledger) -> Baseline | None:
    return read_checksummed(_path(ledger), lambda content: Baseline(*content), "Delete it.")


def _path(ledger: Ledger) -> str:
    """One for each place and each RECORD that an installer wrote."""
    distribution = ledger.distribution
    installed = distribution.record.restored(ledger.rows).encode()
    return cache.cache_folder("baselines", digest_of([os.fsencode(distribution.folder), installed]))
