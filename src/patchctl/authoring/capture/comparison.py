"""The comparison of a distribution's files with its RECORD, for `scan`, `new` and `record`."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from enum import Enum, auto
from functools import cached_property

from patchctl.authoring.capture.listings import Listings, file_at, own_folders
from patchctl.files.node import Node
from patchctl.files.record import can_judge, has_hash
from patchctl.storage.ledger import Ledger
from patchctl.system import ospath
from patchctl.system.paths import BYTECODE_FOLDER, PREFIX, parents


class Match(Enum):
    SAME = auto()
    DIFFERENT = auto()
    NO_HASH = auto()


def _reraise(error: OSError) -> None:
    raise error


class RecordComparison:
    """Knows what the installer put there. A path is the tree's, or a full one from `elsewhere`."""

    def __init__(self, ledger: Ledger, listings: Listings) -> None:
        self.ledger = ledger
        self.distribution = ledger.distribution
        self.listings = listings
        self.hashes = listings.hashes(ledger)
        """The files that can be patched, with their hashes before any patch."""

    @cached_property
    def elsewhere(self) -> dict[str, str]:
        """The hashes of the listed files that a patch cannot reach."""
        return self.listings.elsewhere(self.ledger)

    @cached_property
    def unpatched(self) -> dict[str, str]:
        """Like `hashes`, but only for the files that no patch has changed."""
        return {path: each for path, each in self.hashes.items() if path not in self.ledger.files}

    @cached_property
    def folders(self) -> set[str]:
        """Every folder that has a listed file somewhere below it."""
        nearest = set(map(os.path.dirname, self.hashes))
        return nearest.union(*map(parents, nearest))

    def top_folders(self) -> list[str]:
        """The folders in which a new file belongs to the distribution."""
        in_site = {path.partition("/")[0] for path in self.hashes if "/" in path} - {PREFIX}
        return [*sorted(in_site), *own_folders(self.distribution, self.hashes)]

    def locate(self, path: str) -> str:
        """The full path of a file that RECORD or the ledger lists.

        An editable install's RECORD lists files in the site folder, and not in its checkout.
        """
        distribution = self.distribution
        if distribution.checkout and path not in self.ledger.files and not path.startswith(PREFIX):
            return ospath.join(distribution.site.path, path)
        return distribution.locate(path)

    def recorded(self, path: str) -> str:
        if path in self.hashes:
            return self.hashes[path]
        return self.elsewhere.get(path, "")

    def on_disk(self, path: str) -> Node | None:
        return file_at(self.locate(path))

    def before_patches(self, path: str) -> Node | None:
        """The original that the ledger keeps of a patched path."""
        patched = self.ledger.files[path]
        return self.ledger.node(patched.before, patched.before_mode)

    def match(self, path: str, node: Node | None) -> Match:
        """Whether `node` is what an installer put at `path`."""
        recorded = self.recorded(path)
        if not can_judge(recorded):
            return Match.NO_HASH
        if has_hash(node, recorded) or self.listings.is_anothers(self.distribution, path, node):
            return Match.SAME
        return Match.DIFFERENT

    def match_on_disk(self, path: str) -> Match:
        return self.match(path, self.on_disk(path))

    def unlisted(
        self,
        top: str,
        enters: Callable[[str], bool] = lambda folder: True,
        on_error: Callable[[OSError], None] = _reraise,
    ) -> Iterator[str]:
        """The paths below the folder `top` that RECORD does not list, without bytecode folders.

        A folder is among them only if `enters` declines it. No link below `top` is followed.
        """
        root = self.locate(top)
        for found, folders, names in os.walk(root, onerror=on_error):
            here = top + ospath.slashed(found).removeprefix(root)
            entered = []
            for name in sorted(set(folders) - {BYTECODE_FOLDER}):
                if not ospath.islink(f"{found}/{name}") and enters(f"{here}/{name}"):
                    entered.append(name)
                else:
                    names.append(name)
            folders[:] = entered
            for name in sorted(names):
                if (path := f"{here}/{name}") not in self.hashes:
                    yield path
