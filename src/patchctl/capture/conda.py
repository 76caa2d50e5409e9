"""Reads conda's lists of installed files.

conda rewrites scripts and libraries without updating RECORD, so RECORD's hashes may be wrong.
"""

from __future__ import annotations

import json
import os
from collections.abc import Iterator
from contextlib import suppress

from patchctl.files.record import record_hash
from patchctl.system import ospath
from patchctl.target.distribution import Site

META = "conda-meta"


def conda_packages(site: Site) -> Iterator[dict[str, str]]:
    """For each conda package, a map from full path to hash in RECORD's format, or to ""."""
    folder = ospath.join(site.prefix, META)
    for name in sorted(os.listdir(folder)) if site.prefix and os.path.isdir(folder) else ():
        if name.endswith(".json"):
            # Skipping a damaged list hides no change: RECORD is then used for that package.
            with suppress(ValueError, LookupError, TypeError, AttributeError):
                yield _read(site, ospath.join(folder, name))


def _read(site: Site, path: str) -> dict[str, str]:
    with open(path, "rb") as file:
        package = json.load(file)
    hashes = {f"{site.prefix}/{name}": "" for name in package["files"]}
    for entry in package.get("paths_data", {}).get("paths", ()):
        # For a noarch package, conda gives the path that the file has in the archive.
        top, _, rest = entry["_path"].partition("/")
        full = (
            f"{site.path}/{rest}" if top == "site-packages" else f"{site.prefix}/{entry['_path']}"
        )
        as_shipped = None if entry.get("prefix_placeholder") else entry.get("sha256")
        digest = entry.get("sha256_in_prefix") or as_shipped
        if digest and full in hashes and entry.get("path_type") != "softlink":
            hashes[full] = record_hash(digest)
    return hashes
