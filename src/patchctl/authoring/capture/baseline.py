"""The modes and hashes that RECORD lacks. `patchctl edit` caches them before files are edited."""

from __future__ import annotations

import os
from typing import NamedTuple

from patchctl.authoring.capture.comparison import RecordComparison
from patchctl.files.fingerprint import digest_of
from patchctl.sources import cache
from patchctl.storage.checksummed import checksummed, read_checksummed
from patchctl.storage.ledger import Ledger
from patchctl.system.filesystem import write_cache_file
from patchctl.system.paths import is_within


class Baseline(NamedTuple):
    executable: dict[str, bool]
    digests: dict[str, str]
    """The sha256 of each file that has none in RECORD."""


def keep_baseline(comparison: RecordComparison) -> None:
    """Saves a baseline. An existing one is kept, as the files may have been edited since."""
    path, distribution = _path(comparison.ledger), comparison.distribution
    if os.path.exists(path):
        return
    baseline = Baseline({}, {})
    for name, recorded in comparison.unpatched.items():
        node = comparison.on_disk(name)
        if node and not is_within(name, distribution.dist_info):
            baseline.executable[name] = node.executable
            if not recorded.startswith("sha256="):
                baseline.digests[name] = cache.store(node.chunks())
    os.makedirs(os.path.dirname(path), exist_ok=True)
    write_cache_file(path, checksummed(baseline))


def read_baseline(ledger: Ledger) -> Baseline | None:
    return read_checksummed(_path(ledger), lambda content: Baseline(*content), "Delete it.")


def _path(ledger: Ledger) -> str:
    """The baseline's path in the cache, keyed by the dist-info's path and the unpatched RECORD."""
    key = os.fsencode(ledger.distribution.folder), ledger.unpatched_record().encode()
    return cache.cache_folder("baselines", digest_of(key))
