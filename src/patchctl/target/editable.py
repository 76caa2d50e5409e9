"""Finds the checkout behind an editable install."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator

from patchctl.files.record import Record
from patchctl.system import ospath
from patchctl.system.paths import BYTECODE_FOLDER, is_within


def import_root(direct_url: str, site: str, record: Record) -> str | None:
    """The folder that holds the checkout's packages, or None if the install is not editable."""
    from patchctl.system.urls import path_of

    try:
        origin = json.loads(direct_url)
        if not origin["dir_info"]["editable"]:
            return None
        project = ospath.realpath(path_of(origin["url"]))
    except (ValueError, KeyError, TypeError):
        return None
    roots: set[str] = set()
    for name in record.hashes():
        if "/" not in name and name.endswith((".pth", ".py")):
            with open(ospath.join(site, name), encoding="utf-8", errors="replace") as file:
                roots.update(map(ospath.realpath, _roots_named(name, file.read())))
    inside = [root for root in roots if is_within(root, project) and os.path.isdir(root)]
    return ospath.commonpath(inside) if inside else project


def _roots_named(name: str, text: str) -> Iterator[str]:
    if name.endswith(".pth"):
        yield from (line.strip() for line in text.splitlines() if ospath.isabs(line))
        return
    # The finders that setuptools and hatchling write map each package to its path.
    for package, written in re.findall(r"""['"](\w+)['"][:,] ?['"]([^'"]+)['"]""", text):
        path = ospath.slashed(written.replace("\\\\", "\\"))
        folder = re.sub(r"(/__init__)?\.py$", "", path)
        if ospath.isabs(path) and os.path.basename(folder) == package:
            yield os.path.dirname(folder)


def checkout_files(root: str) -> Iterator[str]:
    for folder, subfolders, names in os.walk(root):
        subfolders[:] = [
            name
            for name in subfolders
            if not name.startswith(".")
            and name not in (BYTECODE_FOLDER, "node_modules")
            and not (folder == root and name == "build")
            and not os.path.exists(ospath.join(folder, name, "pyvenv.cfg"))
        ]
        yield from (ospath.join(folder, name)[len(root) + 1 :] for name in names)
