"""Builds the guard's cache: what the hook has to know, and the facts on which that rests.

| Key | Holds |
|---|---|
| `python` | The version that was judged or, if a marker may tell them apart, the exact build. |
| `sites` | The folders whose installed registries were read. |
| `installs` | The dist-infos in those, and in any other folder that has a patched package. |
| `stamps` | The identity and contents of the registries' files, and of the patched ones. |
| `unless` | The `when.env` tables that no program has met. One that does needs a new judgement. |
| `modules` | For each guarded module, the packages that have it. |
| `is_stopping` | Whether any package has a `cause` for which its import is stopped. |
"""

from __future__ import annotations

import marshal
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from patchctl.files.fingerprint import holds
from patchctl.guard import hook
from patchctl.guard.environment import Guarded
from patchctl.guard.modules import guarded_modules, holding
from patchctl.planning.imports import patched_files
from patchctl.planning.selection import TargetPlan
from patchctl.projects.settings import PYPROJECT
from patchctl.storage.ledger import Ledger
from patchctl.storage.names import GUARD_CACHE
from patchctl.system import ospath
from patchctl.system.filesystem import write_cache_file
from patchctl.system.paths import BYTECODE_FOLDER, is_within, tidy
from patchctl.target.distribution import LEDGER

Cache = dict[str, Any]
# Matches no file, and so forces a new judgement.
_CHANGED = ("changed", "changed")


def build(guarded: Guarded, plan: TargetPlan | None, causes: Mapping[str, str]) -> Cache:
    """`plan` is None if the environment could not be judged. `causes` are by package."""
    registry, target = guarded.registry, guarded.target
    plans = plan.plans.values() if plan else ()
    ledgers = {each.distribution.name: each.ledger for each in plans}
    sites, stamps = set(guarded.sites), _registry_stamps(guarded)
    modules: dict[str, list[dict[str, Any]]] = {}
    for name in sorted(guarded.packages().union(causes)):
        package, names = _package(guarded, name, ledgers.get(name), causes.get(name, ""))
        for module in names:
            modules.setdefault(module, []).append(package)
        if found := target.find(name):
            sites.add(found.site.path)
            paths = [f"{found.folder}/{each}" for each in (LEDGER, "RECORD")]
            paths += map(found.locate, _watched_files(ledgers.get(name) or Ledger(found)))
            stamps |= {path: _stamp(path) for path in paths}
    unless = [
        each.patch.coverage.when.env
        for each in (plan.subjects if plan else ())
        if each.patch and each.awaits_variables
    ]
    has_marker = any(patch.coverage.marker for patch in registry.patches.values())
    interpreter = target.interpreter
    return {
        "format": hook.FORMAT,
        "python": interpreter.description["build"] if has_marker else interpreter.version[:2],
        "sites": list(map(guarded.portable, guarded.sites)),
        "installs": {guarded.portable(site): hook.installed_in(site) for site in sites},
        "stamps": {guarded.portable(path): stamp for path, stamp in stamps.items()},
        "unless": unless,
        "modules": modules,
        "is_stopping": any(causes.values()),
    }


def save(guarded: Guarded, cache: Cache) -> None:
    """Errors are ignored, since the guard works without a cache."""
    if guarded.is_whole and not guarded.registry.depends_on_kernel and guarded.keeps_cache():
        with suppress(OSError):
            write_cache_file(ospath.join(guarded.home, GUARD_CACHE), marshal.dumps(cache, 4))


def _package(
    guarded: Guarded, name: str, ledger: Ledger | None, cause: str
) -> tuple[dict[str, Any], set[str]]:
    """Returns what the hook knows of a package, and the package's modules."""
    found = guarded.target.find(name)
    entries = list(ledger.entries.values()) if ledger else []
    patches = [patch for patch in guarded.registry.patches.values() if name in patch.packages]
    named = [path for patch in patches for path in patch.named_files()]
    modules = guarded_modules(name, found, named)
    # Another copy of one of these must not run. A program may well have its own `tests`, though.
    patched = holding(modules, [path for entry in entries for path in patched_files(entry)])
    # Python's start imports helpers such as setuptools' `_distutils_hack`, whatever the program.
    helpers = {each for each in modules - patched - holding(modules, named) if each[0] == "_"}
    modules = modules - helpers or modules
    if cause:
        patched |= holding(modules, named) or modules
    package = {
        "name": name,
        "cause": cause,
        "root": guarded.portable(found.checkout or found.site.path) if found else "",
        "dist_info": found.dist_info if found else "",
        "patched": sorted(patched),
        "env": {k: v for entry in entries for k, v in entry.behaviour.get("env", {}).items()},
    }
    return package, modules


def _stamp(path: str) -> object:
    return hook.identity(path), hook.contents(path)


def _registry_stamps(guarded: Guarded) -> dict[str, object]:
    """A registry may have changed since it was read, as by a pull. Its stamps then never hold."""
    stamps: dict[str, object] = {}
    for each in guarded.installed:
        stamps |= {path: _stamp(path) for path in (each.entry, ospath.join(each, PYPROJECT))}
    for path, names in guarded.registry.listings.items():
        stamp = _stamp(path)
        is_as_read = hook.contents(path) == sorted(set(names) - {BYTECODE_FOLDER})
        stamps[path] = stamp if is_as_read else _CHANGED
    for path, fingerprint in guarded.registry.fingerprints.items():
        stamp = _stamp(path)
        stamps[path] = stamp if holds(path, fingerprint) else _CHANGED
    return stamps


def _watched_files(ledger: Ledger) -> Iterator[str]:
    """Yields the patched files and witnesses that the guard is to watch.

    An archive may hold many files, so only one per folder is sampled. `check` reads them all.
    """
    for entry in ledger.entries.values():
        steps = entry.behaviour["steps"]
        folders = [tidy(step["to"]) for step in steps if step["kind"] == "archive"]
        folders += ledger.outside if folders else []
        sampled: set[str] = set()
        for path in entry.touched:
            folder = next((each for each in folders if is_within(path, each)), "")
            if folder in sampled or ledger.files[path].is_folder:
                continue
            if folder:
                sampled.add(folder)
            yield path
        yield from (
            path for path in entry.witnesses if not any(is_within(path, each) for each in folders)
        )
