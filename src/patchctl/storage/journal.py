"""What a transaction is about to do in one site folder: enough to undo it, or to tidy up."""

import os
import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from patchctl.files.fingerprint import DIRECTORY
from patchctl.storage.checksummed import checksummed, read_checksummed, require_safe_path
from patchctl.system import ospath

SPARE_PREFIX = ".patchctl-spare-"
WAY_OUT = (
    "Run `patchctl apply --force` or `patchctl revert --all --force`. It saves the journal and "
    "the old files elsewhere, says where, and goes on from what the files hold now."
)


class Item(NamedTuple):
    path: str
    old: str | None
    new: str | None
    spare: str
    """The base path of its temporary files. Add `.new` for the new file, `.old` for the backup."""
    old_access: tuple[int, int, int]
    """The path's mode, user and group before the change. A new path has its folder's owner."""
    record: str
    """The RECORD, or conda's record, of the install that the path is part of, if any."""

    @property
    def had_file(self) -> bool:
        return self.old not in (None, DIRECTORY)

    @property
    def gets_file(self) -> bool:
        return self.new not in (None, DIRECTORY)


class Journal(NamedTuple):
    """One transaction's changes.

    Paths are absolute in memory. They are stored relative to the site folder, which may be moved.
    """

    site: str
    items: list[Item]
    records: dict[str, list[tuple[str, int | None]]]
    """The (fingerprint, mtime) pairs that each RECORD may have during the transaction.

    Any other RECORD means that the package was reinstalled. The mtime is None unless an installer
    could have written the same bytes.
    """
    purged: list[tuple[str, str]]
    """Each cache to purge, with the temporary path to which it is moved until the commit."""
    outside: list[str]
    pycache_prefix: str
    links: Mapping[str, str] = {}
    """From `linked_folders`. It is stored only if there are any."""

    def encode(self) -> bytes:
        content = self._with_paths(lambda path: path.removeprefix(self.site + "/"))._asdict()
        del content["site"]
        if not self.links:
            del content["links"]
        return checksummed(content)

    @classmethod
    def read(cls, site: str, name: str) -> "Journal | None":
        def load(content: Any) -> Journal:
            journal = cls(site, **content | {"items": [Item(*item) for item in content["items"]]})
            for item in journal.items:
                is_folder = not item.had_file and not item.gets_file
                require_safe_path(item.path, journal.outside, is_folder=is_folder)
                _require_spare(item.spare)
            for path, aside in journal.purged:
                _require_cache(path, site)
                _require_spare(aside)
            return journal._with_paths(in_site)

        def in_site(path: str) -> str:
            # An item that is part of no install has "" for its record.
            return ospath.join(site, path) if path else ""

        return read_checksummed(ospath.join(site, name), load, WAY_OUT)

    def _with_paths(self, change: Callable[[str], str]) -> "Journal":
        items = [
            each._replace(
                path=change(each.path), spare=change(each.spare), record=change(each.record)
            )
            for each in self.items
        ]
        records = {change(path): known for path, known in self.records.items()}
        return self._replace(items=items, records=records)


def _require_spare(path: str) -> None:
    if not re.fullmatch(rf"{re.escape(SPARE_PREFIX)}[\w-]+", os.path.basename(path)):
        raise ValueError(f"it names {path} as a temporary file")


def _require_cache(path: str, site: str) -> None:
    from patchctl.system.protected import refusal_to_purge

    require_safe_path(path, [ospath.root_of(path)], is_folder=True)
    if refusal := refusal_to_purge(path, [site]):
        raise ValueError(refusal)
