"""Finds the edits that someone made to an installed package, and the files as they were before."""

from __future__ import annotations

import base64
import os
import re
from collections.abc import Callable, Iterator

from patchctl.errors import StateError, UsageError
from patchctl.files.node import Node
from patchctl.files.paths import BYTECODE_FOLDER, parents
from patchctl.files.record import record_hash
from patchctl.planning.outcome import named
from patchctl.sources.cache import cached
from patchctl.sources.wheels import Wheel
from patchctl.storage.ledger import Ledger
from patchctl.target.distribution import Distribution
from patchctl.target.environment import Target
from patchctl.versions import canonical_name

_LITTER = re.compile(
    r".*(~|\.py[co]|\.orig|\.rej|\.bak|\.tmp|\.sw[a-p]|\.un~|___jb_\w+___)|#.*#|\.#.*|\._.*|4913"
    rf"|\.DS_Store|Thumbs\.db|{BYTECODE_FOLDER}|\.(\w+_cache|ipynb_checkpoints|idea|vscode|git|pc)"
)


def installed(target: Target, package: str) -> Distribution:
    found = target.find(canonical_name(package))
    if found is None:
        raise StateError(f"{package} is not installed in {target.name}", "Is --python right?")
    if refusal := found.refusal():
        raise StateError(f"{found.name} cannot be patched: {refusal}")
    return found


def editable_in_place(target: Target, package: str) -> Distribution:
    found = installed(target, package)
    if found.checkout:
        raise UsageError(
            f"{found.name} is an editable install, so RECORD does not know its files",
            "Edit the checkout, save `git diff` to a file, and give that to `patchctl new --diff`.",
        )
    return found


class HandEdits:
    """Edits to files that no patch has touched. The ledger knows about the others."""

    def __init__(self, ledger: Ledger) -> None:
        self.distribution = distribution = ledger.distribution
        self.hashes = distribution.record.restored(ledger.rows).hashes()
        self.changed = [
            path
            for path, recorded in self.hashes.items()
            if path not in ledger.files and recorded.startswith("sha256=") and self._differs(path)
        ]
        self.added = [path for path in self._unlisted() if path not in ledger.files]

    def _differs(self, path: str) -> bool:
        node = Node.at(self.distribution.locate(path), follow=True)
        return not (node and node.is_file and record_hash(node.signature) == self.hashes[path])

    def _unlisted(self) -> Iterator[str]:
        distribution = self.distribution
        tops = {path.partition("/")[0] for path in self.hashes if "/" in path}
        pending = sorted(tops - {distribution.dist_info})
        for path in pending:
            full = distribution.locate(path)
            if path in self.hashes or not os.path.lexists(full):
                continue
            if os.path.isdir(full) and not os.path.islink(full):
                names = sorted(name for name in os.listdir(full) if not _LITTER.fullmatch(name))
                is_own = any(f"{path}/{name}" in self.hashes for name in names)
                if is_own or not distribution.other_owner(path):
                    pending += (f"{path}/{name}" for name in names)
            elif not distribution.other_owner(path):
                yield path

    def originals(self, get_wheel: Callable[[], Wheel]) -> dict[str, Node | None]:
        """From what `edit` kept, else from the release's wheel, and always true to RECORD."""
        installed_folders = {above for path in self.hashes for above in parents(path)}
        new_folders = {above for path in self.added for above in parents(path)} - installed_folders
        found: dict[str, Node | None] = dict.fromkeys([*sorted(new_folders), *self.added])
        for path in self.changed:
            kept = cached(_digest(self.hashes[path]))
            found[path] = Node.at(kept) if kept else None
        if lacking := [path for path in self.changed if found[path] is None]:
            wheel = get_wheel()
            found |= {path: wheel.files.get(path) for path in lacking}
        wrong = [
            path
            for path in self.changed
            if not (node := found[path]) or record_hash(node.signature) != self.hashes[path]
        ]
        if wrong:
            raise StateError(
                f"the index's wheel does not have the originals of {named(wrong)}",
                "Save your edits, reinstall, and begin with `patchctl edit`.",
            )
        for path in self.changed:
            edited, original = Node.at(self.distribution.locate(path), follow=True), found[path]
            if original and edited and edited.is_file:
                found[path] = original.with_mode(edited.mode)
        return found

    def shared(self) -> list[str]:
        """The edited files that an installer's cache has under another name."""
        return [path for path in self.changed if is_shared(self.distribution.locate(path))]


def is_shared(path: str) -> bool:
    """uv and conda install files as hard links, and uv also as absolute symbolic links."""
    if os.path.islink(path):
        return os.path.isabs(os.readlink(path)) and os.path.isfile(path)
    return os.path.isfile(path) and os.stat(path).st_nlink > 1


def _digest(recorded: str) -> str:
    try:
        return base64.urlsafe_b64decode(recorded.removeprefix("sha256=") + "==").hex()
    except ValueError:
        return ""
