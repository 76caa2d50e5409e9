"""Finds the bytecode files of a source. The cached check loads this, so it imports little."""

from __future__ import annotations

import os

from patchctl.system import ospath

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Collection, Iterable, Iterator, Mapping


def linked_folders(search_path: Iterable[str], pycache_prefix: str) -> dict[str, str]:
    """Maps each entry of `sys.path` that lies behind a link to its real path.

    Under PYTHONPYCACHEPREFIX, Python files bytecode by the entry's spelling. Otherwise the spelling
    does not matter, and the map is empty.
    """
    if not pycache_prefix:
        return {}
    real = {ospath.abspath(entry): ospath.realpath(entry or ".") for entry in search_path}
    return {spelled: path for spelled, path in real.items() if spelled != path}


def bytecode_folders(source: str, pycache_prefix: str, links: Mapping[str, str]) -> list[str]:
    folder = os.path.dirname(source)
    folders = [f"{folder}/__pycache__"]
    if pycache_prefix:
        spellings = [
            spelled + folder.removeprefix(real)
            for spelled, real in links.items()
            if source.startswith(f"{real}/")
        ]
        for each in (folder, *spellings):
            # Python repeats the source's path without the drive letter.
            mirrored = each[2:] if each[1:2] == ":" else each.replace("//", "/")
            folders.append(pycache_prefix + mirrored)
    return folders


def bytecode_of(
    sources: Collection[str], pycache_prefix: str, links: Mapping[str, str]
) -> dict[str, str]:
    """Maps each bytecode file, of any interpreter and optimisation level, to its source."""
    stems: dict[str, dict[str, str]] = {}
    for source in sources:
        for folder in bytecode_folders(source, pycache_prefix, links):
            stems.setdefault(folder, {})[os.path.basename(source).removesuffix(".py")] = source
    found = {}
    for folder, wanted in stems.items():
        if not os.path.isdir(folder):
            continue
        for name in os.listdir(folder):
            if not name.endswith(".pyc"):
                continue
            # The name is STEM.TAG.pyc or STEM.TAG.opt-N.pyc. pytest's tags contain dots, so try
            # each dot as the end of the stem.
            parts = name.split(".")
            for end in range(1, len(parts) - 1):
                if (stem := ".".join(parts[:end])) in wanted:
                    found[f"{folder}/{name}"] = wanted[stem]
    return found


def stale_bytecode(
    paths: Iterable[str], pycache_prefix: str = "", links: Mapping[str, str] = {}
) -> Iterator[str]:
    """Yields the bytecode files that a change to these paths makes stale."""
    sources = [path for path in paths if path.endswith(".py")]
    for source in sources:
        # `compileall -b` writes beside the source, and that file runs once the source is gone.
        if os.path.exists(source + "c") and not os.path.exists(source):
            yield source + "c"
    yield from bytecode_of(sources, pycache_prefix, links)
