"""Writes the guard's cache: the modules to guard, and file stamps that reveal a lost patch."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import Any

from patchctl.files.fingerprint import holds
from patchctl.planning.imports import patched_files
from patchctl.planning.selection import TargetPlan
from patchctl.preflight.watcher import encode, installed_in, stamp
from patchctl.projects.installed import InstalledRegistry
from patchctl.projects.settings import PYPROJECT
from patchctl.pysource.imports import is_module_name, module_of
from patchctl.registry.load import Registry
from patchctl.registry.location import MANIFEST
from patchctl.storage.ledger import Ledger
from patchctl.storage.names import GUARD_CACHE
from patchctl.system import ospath
from patchctl.system.filesystem import write_cache_file
from patchctl.system.paths import BYTECODE_FOLDER, is_within, parents, tidy
from patchctl.target.distribution import LEDGER
from patchctl.target.environment import Target

# A stamp that matches no file, and so forces a full check.
_CHANGED = "changed"


def save_after_apply(
    plan: TargetPlan, registry: Registry, installed: list[InstalledRegistry]
) -> None:
    """Writes the guard's cache now, so the first import is fast even if the guard cannot write."""
    if set(map(ospath.realpath, registry.folders)).issuperset(map(ospath.realpath, installed)):
        cache = with_stamps(watch_list(plan.target, registry, installed), plan, registry, ())
        for home in {os.path.dirname(each.entry) for each in installed}:
            save(cache, home)


def save(cache: dict[str, Any], home: str) -> None:
    """Writes the cache atomically. Errors are ignored, since the guard works without a cache."""
    with suppress(OSError):
        write_cache_file(ospath.join(home, GUARD_CACHE), encode(cache | {"home": home}))


def watch_list(
    target: Target, registry: Registry, installed: list[InstalledRegistry]
) -> dict[str, Any]:
    """Returns a cache that lists the modules to guard, but marks no package as verified."""
    sites = {site: installed_in(site) for site in map(ospath.realpath, target.interpreter.sites)}
    sites |= {home: installed_in(home) for home in (os.path.dirname(r.entry) for r in installed)}
    named: dict[str, set[str]] = {each.name: set() for each in target.patched()}
    for patch in registry.patches.values():
        for package in patch.packages:
            named.setdefault(package, set()).update(patch.named_files())
    modules: dict[str, list[str]] = {}
    for package, paths in named.items():
        # Also guard the modules that the patches name but this package's RECORD lacks. A patch may
        # add them, or a renamed fork may provide them.
        found = {module_of(path.removeprefix("src/")) for path in paths}
        packages = _with_required(package, registry)
        for module in filter(None, found.union(_import_roots(_files_of(target, package)))):
            modules.setdefault(module, []).extend(packages)

    manifests: dict[str, object] = {}
    payloads: dict[str, object] = {}
    # The registry may have changed since it was read, as by `git pull`. So store the listings as
    # they were read, and stamp a file only if its contents still match.
    for path, names in registry.listings.items():
        listed = sorted(set(names) - {BYTECODE_FOLDER})
        (payloads if MANIFEST in names else manifests)[path] = listed
    for path, fingerprint in registry.fingerprints.items():
        kind = manifests if os.path.basename(path) in (MANIFEST, PYPROJECT) else payloads
        now = stamp(path)
        kind[path] = now if holds(path, fingerprint) else _CHANGED
    for each in installed:
        for path in (each.entry, each.source and ospath.join(each.source, PYPROJECT)):
            manifests.setdefault(path, stamp(path))
    stamps = {"sites": sites, "manifests": manifests, "payloads": payloads}
    return {**stamps, "modules": modules, "packages": {}, "roots": {}}


def _with_required(package: str, registry: Registry) -> list[str]:
    """The package, and every package whose patches its own patches require, however indirectly."""
    packages = [package]
    for each in packages:
        patches = (patch for patch in registry.patches.values() if each in patch.packages)
        required = (registry.patches[id] for patch in patches for id in patch.requires)
        packages += sorted({name for patch in required for name in patch.packages} - {*packages})
    return packages


def with_stamps(
    cache: dict[str, Any], plan: TargetPlan, registry: Registry, failing: Collection[str]
) -> dict[str, Any]:
    """Returns the cache with file stamps that mark each package as verified, except `failing`."""
    ledgers = {each.distribution.name: each.new_ledger for each in plan.plans.values()}
    is_lasting = not registry.depends_on_kernel
    packages, roots = {}, {}
    for package in {each for found in cache["modules"].values() for each in found} - {*failing}:
        found = plan.target.find(package)
        files, env = {}, {}
        if found:
            ledger = ledgers.get(package) or Ledger(found)
            paths = [f"{found.folder}/{name}" for name in (LEDGER, "RECORD")]
            paths += map(found.locate, _watched_files(ledger))
            files = {path: stamp(path) for path in paths}
            for entry in ledger.entries.values():
                env.update(entry.behaviour.get("env", {}))
                for path in patched_files(entry):
                    for module in map(module_of, (path, *(f"{p}.py" for p in parents(path)))):
                        if module in cache["modules"]:
                            roots[module] = found.checkout or found.site.path
        packages[package] = {"files": files, "env": env, "is_lasting": is_lasting}
        # List the `when.env` tables that did not hold. A program whose variables match one of them
        # needs a patch that is not applied, so the guard must not trust the cache for it.
        packages[package]["unless"] = [
            each.patch.coverage.when.env
            for each in plan.subjects
            if each.package == package and each.patch and each.variables_held is None
        ]
    return cache | {"packages": packages, "roots": roots}


def _files_of(target: Target, package: str) -> Collection[str]:
    found = target.find(package)
    if found and found.has_record:
        return found.files(found.record)
    # A package with no RECORD cannot be patched, but the guard must still stop its import. Guess
    # its module's name.
    return [f"{package.replace('-', '_')}.py"] if found else []


def _import_roots(files: Collection[str]) -> set[str]:
    """Returns the outermost modules. Their parents are namespace packages, which may be shared."""
    modules = set(filter(None, map(module_of, files)))
    if not modules:
        # A distribution with only data files is imported by its top folders, as namespaces.
        return {
            top for path in files if "/" in path and is_module_name(top := path.partition("/")[0])
        }
    return {
        module
        for module in modules
        if modules.isdisjoint(module.rsplit(".", n)[0] for n in range(1, module.count(".") + 1))
    }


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
