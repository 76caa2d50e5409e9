"""The files that a manifest's `source` keys name: diffs, scripts and files to copy."""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Mapping

from patchctl import limits
from patchctl.errors import Conflict, Invalid
from patchctl.files.litter import is_litter
from patchctl.files.node import Node
from patchctl.system import ospath
from patchctl.system.paths import BYTECODE_FOLDER, glob_regex, is_glob, is_url, is_within, tidy


class Payloads:
    """Payloads held in memory or in the undo file."""

    is_stored = True
    """If true, some validation is skipped, so that an applied patch loads under stricter rules."""

    def __init__(self, nodes: Mapping[str, Node]) -> None:
        self.used = dict(nodes)

    def shown(self, name: str) -> str:
        return name

    def tree(self, name: str) -> dict[str, Node]:
        """The files at or under `name`, keyed by the rest of the path: "" or "/inner/file"."""
        if is_url(name):
            # Keep the URL out of the message, since it may hold a password.
            raise Invalid("must be a file here, and not a URL; download it first", key="source")
        name = tidy(name)
        found = {path.removeprefix(name): node for path, node in self._find(name).items()}
        if not found:
            raise Invalid(f"{self.shown(name)} does not exist, or holds no file", key="source")
        return found

    def glob(self, pattern: str) -> list[str]:
        """Returns the names that match. Only `FolderPayloads` expands globs."""
        return [pattern]

    def read(self, name: str) -> bytes:
        node = self.tree(name).get("")
        if node is None:
            raise Invalid(f"{self.shown(name)} is a folder, not a file", key="source")
        if node.size > limits.DIFF_BYTES:
            raise Invalid(limits.exceeded(limits.DIFF_BYTES), file=self.shown(name))
        return node.read()

    def _find(self, name: str) -> dict[str, Node]:
        return {path: node for path, node in self.used.items() if is_within(path, name)}


class FolderPayloads(Payloads):
    """Payloads beside a manifest. `used` grows as steps and checks ask for them."""

    is_stored = False

    def __init__(self, folder: str) -> None:
        super().__init__({})
        self.folder = folder
        self.listed: dict[str, list[str]] = {}

    def shown(self, name: str) -> str:
        return ospath.join(self.folder, name)

    def glob(self, pattern: str) -> list[str]:
        folder, name = os.path.split(pattern)
        if is_url(pattern) or not is_glob(name) or os.path.lexists(self.shown(pattern)):
            return [pattern]
        try:
            names = self.listed[self.shown(folder)] = os.listdir(self.shown(folder))
        except OSError as error:
            raise Invalid(f"{self.shown(folder)} cannot be read: {error.strerror}") from error
        found = [each for each in names if glob_regex(name).fullmatch(each) and each[0] != "."]
        found = [each for each in found if not is_litter(each)]
        if not found:
            raise Invalid(f"no file matches {self.shown(pattern)}")
        return [ospath.join(folder, each) for each in sorted(found, key=_numbers_in_order)]

    def _find(self, name: str) -> dict[str, Node]:
        if not name or ospath.isabs(name):
            raise Invalid("must name a file or folder, relative to the manifest", key="source")
        try:
            node = Node.at(self.shown(name), follow=True)
            if node and node.is_folder:
                self.listed[self.shown(name)] = os.listdir(self.shown(name))
        except (OSError, Conflict) as error:
            raise Invalid(f"cannot be read: {error}", key="source") from error
        if node is None:
            if ospath.islink(self.shown(name)):
                raise Invalid(f"{self.shown(name)} is a link that leads nowhere", key="source")
            return {}
        if not node.is_folder:
            return {name: self.used.setdefault(name, node)}
        names = self.listed[self.shown(name)]
        found = {}
        for child in sorted(set(names) - {BYTECODE_FOLDER}):
            found.update(self._find(f"{name}/{child}"))
        return found


def digest_with_lf(node: Node) -> str:
    """The digest of a text file with CRLF read as LF, as it was before a checkout on Windows.

    A binary file, or one with mixed line endings, keeps its own digest.
    """
    digest, last = hashlib.sha256(), b""
    for chunk in node.chunks():
        # Hold back a trailing CR, since its LF may be in the next chunk.
        joined = last + chunk
        text = joined.removesuffix(b"\r")
        last = joined[len(text) :]
        if b"\0" in text or not text.count(b"\r") == text.count(b"\r\n") == text.count(b"\n"):
            return node.fingerprint
        digest.update(text.replace(b"\r\n", b"\n"))
    if last:
        return node.fingerprint
    return digest.hexdigest()


def _numbers_in_order(name: str) -> str:
    """Puts `2.diff` before `10.diff`."""
    return re.sub(r"[0-9]+", lambda number: number[0].zfill(20), name)
