"""The output folder. A wheel that is there already is neither built nor written again."""

from __future__ import annotations

import filecmp
import json
import os
import zipfile
from collections.abc import Callable
from contextlib import suppress

from patchctl.errors import Conflict
from patchctl.export.wheels.build import Built
from patchctl.files.fingerprint import digest_of
from patchctl.model import PatchStatus, Report
from patchctl.sources.archives import damage_as_conflict
from patchctl.sources.cache import cache_folder
from patchctl.system import ospath, writing
from patchctl.system.filesystem import write_cache_file


class OutputFolder:
    def __init__(self, folder: str, drafts: str) -> None:
        self.folder = folder
        self._drafts = drafts
        self._made: dict[str, tuple[str, Built]] = {}

    def make(self, name: str, inputs: Callable[[], str], build: Callable[[str], Built]) -> Built:
        """Calls `build` with a draft's path, unless the folder has the wheel from these inputs."""
        built = self._remembered(name, inputs) or build(ospath.join(self._drafts, name))
        self._made[name] = inputs(), built
        return built

    def publish(self, report: Report) -> None:
        for name, (inputs, built) in sorted(self._made.items()):
            draft, final = ospath.join(self._drafts, name), ospath.join(self.folder, name)
            if os.path.exists(draft) and not _is_same(draft, final):
                os.makedirs(self.folder, exist_ok=True)
                # Rename into place, so that an index serving the folder never sees half a wheel.
                partial = ospath.join(self.folder, f".{name}.partial")
                writing.move_out(draft, partial)
                os.replace(partial, final)
                report.changed = True
                report.notes.append(f"wrote {final}")
            else:
                report.notes.append(f"{final} is up to date")
            report.files.append(final)
            stamp = [self._stat(name), inputs, list(map(vars, built.rows)), *built[1:]]
            with suppress(OSError):
                os.makedirs(cache_folder("built"), exist_ok=True)
                write_cache_file(self._stamp(name), json.dumps(stamp).encode())

    def _remembered(self, name: str, inputs: Callable[[], str]) -> Built | None:
        with suppress(OSError, ValueError, TypeError), open(self._stamp(name), "rb") as file:
            stat, its_inputs, rows, notes, alerts, scripted = json.load(file)
            if stat == self._stat(name) and its_inputs == inputs():
                return Built([PatchStatus(**row) for row in rows], notes, alerts, scripted)
        return None

    def _stamp(self, name: str) -> str:
        path = ospath.abspath(ospath.join(self.folder, name))
        return cache_folder("built", digest_of([os.fsencode(path)]))

    def _stat(self, name: str) -> list[int]:
        found = os.stat(ospath.join(self.folder, name))
        return [found.st_size, found.st_mtime_ns, found.st_ctime_ns, found.st_ino]


def _is_same(draft: str, final: str) -> bool:
    """Whether both unpack to the same files. Another zlib packs them into other bytes."""
    if not os.path.isfile(final):
        return False
    if filecmp.cmp(draft, final, shallow=False):
        return True
    with suppress(Conflict), damage_as_conflict(final):
        return _contents(draft) == _contents(final)
    return False


def _contents(wheel: str) -> list[tuple[str, int, str]]:
    with zipfile.ZipFile(wheel) as archive:
        return [
            (each.filename, each.external_attr, digest_of(archive.open(each)))
            for each in archive.infolist()
        ]
