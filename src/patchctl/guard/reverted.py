"""The patches that `revert` took out of a guarded site folder. The guard does not put them back."""

from __future__ import annotations

import os
from collections.abc import Iterable
from contextlib import suppress

from patchctl.storage.checksummed import Damaged, checksummed, read_checksummed
from patchctl.storage.names import REVERTED
from patchctl.system import ospath
from patchctl.system.filesystem import write_cache_file

FORMAT = 1


def read_reverted(home: str) -> set[str]:
    way_out = "Run `patchctl apply`, which removes it."
    return read_checksummed(ospath.join(home, REVERTED), set, way_out, FORMAT) or set()


def update_reverted(home: str, *, add: Iterable[str] = (), remove: Iterable[str] = ()) -> None:
    ids: set[str] = set()
    with suppress(Damaged):
        ids = read_reverted(home)
    ids = ids.union(add).difference(remove)
    path = ospath.join(home, REVERTED)
    if ids:
        write_cache_file(path, checksummed(sorted(ids), FORMAT))
    elif os.path.lexists(path):
        os.unlink(path)
