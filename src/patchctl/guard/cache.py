"""Builds the guard's cache: what the hook has to know, and the facts on which that rests.

| Key | Holds |
|---|---|
| `python` | The version that was judged or, if a marker may tell them apart, the exact build. |
| `sites` | The folders whose installed registries were read. |
| `installs` | The dist-infos in those, and in any other folder that has a patched package. |
| `stamps` | The identity and contents of each path that `_stamps` takes from the facts. |
| `unless` | The `when.env` tables that no program has met. One that does needs a new judgement. |
| `modules` | For each guarded module, the packages that have it. |
| `is_stopping` | Whether any package has a `cause` for which its import is stopped. |
"""

from __future__ import annotations

import marshal
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from patchctl.engine.inputs import all_facts
from patchctl.engine.planning.imports import patched_files
from patchctl.engine.planning.selection import TargetPlan
from patchctl.engine.planning.subject import Subject
from patchctl.engine.preflight.cache import fact_holds
from patchctl.files.facts import Fact
from patchctl.guard import hook
from patchctl.guard.environment import Guarded
from patchctl.guard.modules import guarded_modules, holding
from patchctl.registry.patch import Patch
from patchctl.storage.ledger import Entry, Ledger
from patchctl.storage.names import GUARD_CACHE
from patchctl.system import ospath
from patchctl.system.filesystem import write_cache_file
from patchctl.target.distribution import Distribution

Cache = dict[str, Any]
# Matches no file, and so forces a new judgement.
_CHANGED = ("changed", "changed")


def build(guarded: Guarded, plan: TargetPlan | None, causes: Mapping[str, str]) -> Cache:
    """`plan` is None if the environment could not be judged. `causes` are by package."""
    target = guarded.target
    ledgers: dict[str, Ledger] = {}
    unless = []
    if plan:
        ledgers = {each.distribution.name: each.ledger for each in plan.plans.values()}
        unless = _unjudged_variables(plan.subjects)
    packages = sorted(guarded.packages().union(causes))
    modules: dict[str, list[dict[str, Any]]] = {}
    for name in packages:
        package, names = _package(guarded, name, ledgers.get(name), causes.get(name, ""))
        for module in names:
            modules.setdefault(module, []).append(package)
    sites = {*guarded.sites, *(each.site.path for each in filter(None, map(target.find, packages)))}
    stamps = _stamps(all_facts(guarded.registry, target, packages, ledgers.values()))
    return {
        "format": hook.FORMAT,
        "python": _python(guarded),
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


def _stamps(facts: list[Fact]) -> dict[str, object]:
    """The hook judges the facts more cheaply than `check` does, by three rules.

    It goes by a stamp of each path. It looks at only the first path of a batch. And it leaves out
    the search path and the variables, which differ by program, since it sees each import itself.
    """
    watched = [fact for fact in facts if fact.is_about_path and fact.scope != "environment"]
    stamps: dict[str, object] = {}
    sampled = set()
    for fact in watched:
        if fact.batch in sampled:
            continue
        if fact.batch:
            sampled.add(fact.batch)
        if fact.name not in stamps:
            stamps[fact.name] = hook.identity(fact.name), hook.contents(fact.name)
    # No lock covers a registry, so it may have changed since it was read, as by a pull.
    for fact in watched:
        if fact.scope == "registry" and not _still_holds(fact):
            stamps[fact.name] = _CHANGED
    return stamps


def _still_holds(fact: Fact) -> bool:
    try:
        return fact_holds(fact)
    except OSError:
        return False


def _python(guarded: Guarded) -> object:
    interpreter = guarded.target.interpreter
    if any(patch.coverage.marker for patch in guarded.registry.patches.values()):
        return interpreter.description["build"]
    return interpreter.version[:2]


def _unjudged_variables(subjects: list[Subject]) -> list[dict[str, str]]:
    return [
        each.patch.coverage.when.env for each in subjects if each.patch and each.awaits_variables
    ]


def _package(
    guarded: Guarded, name: str, ledger: Ledger | None, cause: str
) -> tuple[dict[str, Any], set[str]]:
    """Returns what the hook knows of a package, and the package's modules."""
    found = guarded.target.find(name)
    entries = list(ledger.entries.values()) if ledger else []
    patches = [patch for patch in guarded.registry.patches.values() if name in patch.packages]
    modules, patched = _modules(name, found, patches, entries, is_stopped=bool(cause))
    package = {
        "name": name,
        "cause": cause,
        "root": "",
        "dist_info": "",
        "patched": sorted(patched),
        "env": {k: v for entry in entries for k, v in entry.behaviour.get("env", {}).items()},
    }
    if found:
        package["root"] = guarded.portable(found.checkout or found.site.path)
        package["dist_info"] = found.dist_info
    return package, modules


def _modules(
    name: str,
    found: Distribution | None,
    patches: Sequence[Patch],
    entries: Sequence[Entry],
    *,
    is_stopped: bool,
) -> tuple[set[str], set[str]]:
    """Returns the modules to guard, and those of which no other copy may run."""
    named = [path for patch in patches for path in patch.named_files()]
    modules = guarded_modules(name, found, named)
    # Another copy of one of these must not run. A program may well have its own `tests`, though.
    patched = holding(modules, [path for entry in entries for path in patched_files(entry)])
    # Python's start imports helpers such as setuptools' `_distutils_hack`, whatever the program.
    helpers = {each for each in modules - patched - holding(modules, named) if each[0] == "_"}
    if helpers != modules:
        modules -= helpers
    if is_stopped:
        patched |= holding(modules, named) or modules
    return modules, patched
