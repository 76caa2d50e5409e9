"""Finds the bytecode files of a source. The cached check loads this, so it imports little."""

from __future__ import annotations

import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Collection, Iterable, Iterator


def bytecode_folders(source: str, pycache_prefix: str) -> list[str]:
    folder = os.path.dirname(source)
    # Under PYTHONPYCACHEPREFIX, Python repeats the source's path without the drive letter.
    mirrored = folder[2:] if folder[1:2] == ":" else folder.replace("//", "/")
    return [f"{folder}/__pycache__", *([pycache_prefix + mirrored] if pycache_prefix else [])]


def bytecode_of(sources: Collection[str], pycache_prefix: str) -> dict[str, str]:
    """Maps each bytecode file, of any interpreter and optimisation level, to its source."""
    stems: dict[str, dict[str, str]] = {}
    for source in sources:
        for folder in bytecode_folders(source, pycache_prefix):
            stems.setdefault(folder, {})[os.path.basename(source).removesuffix(".py")] = source
    found = {}
    for folder, wanted in stems.items():
        for name in os.listdir(folder) if os.path.isdir(folder) else ():
            # The name is STEM.TAG.pyc or STEM.TAG.opt-N.pyc. pytest's tags contain dots, so try
            # each dot as the end of the stem.
            parts = name.split(".")
            for end in range(1, len(parts) - 1) if parts[-1] == "pyc" else ():
                if (stem := ".".join(parts[:end])) in wanted:
                    found[f"{folder}/{name}"] = wanted[stem]
    return found


def stale_bytecode(paths: Iterable[str], pycache_prefix: str = "") -> Iterator[str]:
    """Yields the bytecode files that a change to these paths makes stale."""
    sources = [path for path in paths if path.endswith(".py")]
    for source in sources:
        # `compileall -b` writes beside the source, and that file runs once the source is gone.
        if os.path.exists(source + "c") and not os.path.exists(source):
            yield source + "c"
    yield from bytecode_of(sources, pycache_prefix)
