"""Reads and edits conda's record of a package, in conda-meta.

conda uninstalls the files in that record and never reads RECORD. conda uses the `files` list, and
mamba uses `paths_data`. patchctl puts the files that patches add at the start of both lists. It
leaves the rest of the text alone, so that a revert restores the same bytes.
"""

from __future__ import annotations

import json
import os
import re
from collections.abc import Collection, Iterable, Iterator, Set
from contextlib import suppress
from typing import Any, NamedTuple

from patchctl.files.record import record_hash
from patchctl.system import ospath
from patchctl.system.paths import BYTECODE_FOLDER
from patchctl.target.distribution import CONDA_META, Distribution, Site

_MARK = "patchctl"


class CondaRecord(NamedTuple):
    path: str
    text: str
    files: list[str]
    entries: list[dict[str, Any]]

    def listing(self, added: Collection[str]) -> bytes:
        """Returns the record's new contents, with `added` replacing patchctl's earlier entries."""
        meta = os.path.dirname(self.path)
        ours = {entry["_path"] for entry in self.entries if entry.get(_MARK)}
        kinds = dict.fromkeys(added, "hardlink")
        kinds |= dict.fromkeys(_bytecode(added, meta), "pyc_file")
        theirs = set(self.files) - ours
        entries = [
            {"_path": name, "path_type": kind, _MARK: True}
            for path, kind in sorted(kinds.items())
            if (name := ospath.relpath(path, os.path.dirname(meta))) not in theirs
        ]
        names = [entry["_path"] for entry in entries]
        if set(names) == ours:
            return self.text.encode()
        text = _edited(self.text, "files", self.files, ours, names)
        return _edited(text, "paths", self.entries, ours, entries).encode()

    def hashes(self, site: Site) -> dict[str, str]:
        """Maps each file's full path to its hash in RECORD's format, or to "" if it has none."""
        hashes = {f"{site.prefix}/{name}": "" for name in self.files}
        for entry in self.entries:
            # A noarch package's paths start with `site-packages/`, as in its archive. Map that
            # to the real site folder.
            top, _, rest = entry["_path"].partition("/")
            if top == "site-packages":
                full = f"{site.path}/{rest}"
            else:
                full = f"{site.prefix}/{entry['_path']}"
            digest = entry.get("sha256_in_prefix")
            if not digest and not entry.get("prefix_placeholder"):
                digest = entry.get("sha256")
            if digest and full in hashes and entry.get("path_type") != "softlink":
                hashes[full] = record_hash(digest)
        return hashes


def conda_record(distribution: Distribution) -> CondaRecord | None:
    """Returns the record of the conda package that installed the distribution, or None."""
    site = distribution.site
    name = ospath.relpath(f"{distribution.folder}/RECORD", site.prefix)
    records = conda_records(site, mentioning=name, likely=distribution.name)
    return next((each for each in records if name in each.files and each.entries), None)


def listed_by_conda(site: Site, paths: Collection[str]) -> set[str]:
    listed = {name for record in conda_records(site) for name in record.files}
    return {path for path in paths if listed and ospath.relpath(path, site.prefix) in listed}


def conda_records(site: Site, *, mentioning: str = "", likely: str = "") -> Iterator[CondaRecord]:
    """Yields the environment's records whose text contains `mentioning`.

    Records whose names start with `likely` come first. The others follow, because conda may use a
    different name for a package.
    """
    if not site.is_conda:
        return
    meta = ospath.join(site.prefix, CONDA_META)
    for name in sorted(os.listdir(meta), key=lambda name: (not name.startswith(likely), name)):
        path = ospath.join(meta, name)
        if name.endswith(".json") and os.path.isfile(path):
            # Skip a damaged record. conda cannot read it either.
            with suppress(ValueError, LookupError, TypeError, AttributeError):
                with open(path, "rb") as file:
                    text = file.read().decode()
                # Records are large, and searching one is much quicker than parsing it.
                if mentioning in text:
                    content = json.loads(text.removeprefix("\ufeff"))
                    entries = content.get("paths_data", {}).get("paths", [])
                    yield CondaRecord(path, text, list(content["files"]), entries)


def _bytecode(paths: Iterable[str], meta: str) -> Iterator[str]:
    """Yields the bytecode files that Python will write for these sources.

    If an uninstall left them behind, their folders would keep the package importable.
    """
    pythons = (re.match(r"python-(\d+)\.(\d+)\.", name) for name in os.listdir(meta))
    tags = [f"cpython-{found[1]}{found[2]}" for found in pythons if found]
    for folder, name in map(os.path.split, paths):
        if name.endswith(".py"):
            yield from (f"{folder}/{BYTECODE_FOLDER}/{name[:-3]}.{tag}.pyc" for tag in tags)


def _edited(text: str, key: str, array: list[Any], dropped: Set[str], head: list[Any]) -> str:
    """Returns `text` with the JSON array under `key` edited.

    The items of `head` are put first, and the items whose paths are in `dropped` are removed.
    """
    decode = json.JSONDecoder().raw_decode
    starts = (found.end() for found in re.finditer(rf'"{key}"\s*:\s*\[', text))
    start = position = next(each for each in starts if decode(text, each - 1)[0] == array)
    items = [f"\n{json.dumps(each)}" for each in head]
    for item in array:
        end = _after_space(text, decode(text, _after_space(text, position))[1])
        if (item["_path"] if isinstance(item, dict) else item) not in dropped:
            items.append(text[position:end])
        position = end + 1
    return text[:start] + ",".join(items) + text[position - 1 :]


def _after_space(text: str, position: int) -> int:
    while text[position].isspace():
        position += 1
    return position
