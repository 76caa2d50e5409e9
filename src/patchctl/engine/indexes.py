"""Opens the project's index for a target, with what the target shows of each package's origin."""

from __future__ import annotations

from functools import partial

from patchctl.engine.options import Options
from patchctl.projects.settings import configured_index
from patchctl.sources.evidence import InstalledRelease
from patchctl.sources.index import Index
from patchctl.sources.locations import NoWheel, location
from patchctl.storage.ledger import Ledger
from patchctl.target.environment import Target
from patchctl.versions import parse_version


def index_for(options: Options, python: str, target: Target | None = None) -> Index:
    """Without `target`, the index is good only for files that are pinned by their digest."""
    named = None
    if options.index_url:
        named = location(options.index_url, "--index-url")
    elif configured := configured_index():
        named = location(*configured)
    return Index(
        python,
        options.registry_folders,
        offline=options.offline,
        named=named,
        installed=partial(_installed, target),
    )


def _installed(target: Target | None, package: str) -> InstalledRelease | None:
    """The installed release, or None if its files cannot be compared with a wheel's.

    Raises `NoWheel` if the package was installed from a folder or a repository.
    """
    found = target.find(package) if target else None
    # conda and the system build from source, and leave the path of their build in direct_url.json.
    if not found or found.refusal() or found.installer == "conda":
        return None
    if found.is_from_source_tree:
        raise NoWheel(
            f"{package} was installed from a folder or a repository; "
            "if an index has its releases, name that with --index-url",
            "A package of that name on an index may be somebody else's.",
        )
    if not (version := parse_version(found.release)):
        return None
    lines = found.read("WHEEL").splitlines()
    tags = frozenset(line[4:].strip() for line in lines if line.startswith("Tag:"))
    files = Ledger.read(found).unpatched_record().hashes()
    return InstalledRelease(found.site.path, version, tags, files)
