"""A wheel, seen as the files that an installer would put in a site folder."""

from __future__ import annotations

import os
import re

from patchctl.errors import Conflict
from patchctl.files.fingerprint import digest_of
from patchctl.files.node import Node
from patchctl.files.record import OFF_LIMITS, row_for, spelled
from patchctl.sources.archives import read_archive
from patchctl.system.layout import SCRIPTS, way_to_prefix
from patchctl.system.paths import PREFIX

_IN_SITE = re.compile(r"[^/]+\.data/(?:purelib|platlib)/(.+)", re.DOTALL)
_IN_PREFIX = re.compile(r"[^/]+\.data/(?:scripts/(.+)|data/([^/]+)/(.+))", re.DOTALL)


class Wheel:
    def __init__(self, path: str, shown: str) -> None:
        members = {
            name: node for name, node in read_archive(path, shown).items() if not node.is_folder
        }
        folders = {name.removesuffix("/METADATA") for name in members if _is_metadata(name)}
        if len(folders) != 1:
            raise Conflict(f"{shown} is not a wheel: it needs exactly one dist-info folder")
        self.dist_info = folders.pop()
        self.files: dict[str, Node] = {}
        self.members: dict[str, str] = {}
        """The name in the archive of each of `files`."""
        self.elsewhere: dict[str, Node] = {}
        """Headers and the like, which cannot be patched."""
        for name, node in members.items():
            if not node.is_file:
                raise Conflict(f"{shown}: {name} is a link, which a wheel cannot hold")
            if moved := _IN_SITE.fullmatch(name):
                self.files[moved[1]], self.members[moved[1]] = node, name
            elif (moved := _IN_PREFIX.fullmatch(name)) and str(moved[2]).lower() not in OFF_LIMITS:
                path = f"{PREFIX}/{moved[2] or SCRIPTS}/{moved[1] or moved[3]}"
                self.files[path], self.members[path] = node, name
            elif name.partition("/")[0].endswith(".data") and "/" in name:
                self.elsewhere[name] = node
            elif not name.startswith(f"{self.dist_info}/RECORD"):
                self.files[name], self.members[name] = node, name

    def unpack(self, site: str, dist_info: str) -> None:
        """Lays the files out in an empty scratch folder, with `dist_info` as that folder's name."""
        rows = []
        for name, node in self.files.items():
            is_metadata = name.startswith(self.dist_info + "/")
            path = dist_info + name.removeprefix(self.dist_info) if is_metadata else name
            path = spelled(path, way_to_prefix(site))
            full = os.path.normpath(os.path.join(site, path))
            _make_folders(os.path.dirname(full))
            with open(full, "xb") as file:
                digest = digest_of(chunk for chunk in node.chunks() if file.write(chunk))
            os.chmod(full, node.mode)
            rows.append(row_for(path, Node(node.chunks, node.size, node.mode, digest), "\n"))
        with open(os.path.join(site, dist_info, "RECORD"), "x", encoding="utf-8") as record:
            record.writelines([*rows, f"{dist_info}/RECORD,,\n"])


def _is_metadata(name: str) -> bool:
    return bool(re.fullmatch(r"[^/]+-[^/]+\.dist-info/METADATA", name))


def _make_folders(path: str) -> None:
    """Sets fixed modes. They end up in a patched wheel's ledger, so the umask must not count."""
    if not os.path.isdir(path):
        _make_folders(os.path.dirname(path))
        os.mkdir(path)
        os.chmod(path, 0o755)
