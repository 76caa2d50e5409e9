"""Writes the check cache after a successful `apply`, with the facts that the plan depended on."""

from __future__ import annotations

import os
from contextlib import suppress
from typing import Any

from patchctl.engine.session import Session
from patchctl.model import Report
from patchctl.planning.imports import patched_files, patched_sources, read_files, shadowed_patches
from patchctl.planning.selection import TargetPlan
from patchctl.planning.states import Results, new_last_apply, statuses
from patchctl.preflight.cache import Facts, cache_folders, listing_digest, write_cache
from patchctl.registry.load import Registry
from patchctl.storage import names
from patchctl.storage.checksummed import Damaged
from patchctl.storage.last_apply import read_last_apply
from patchctl.system import ospath
from patchctl.system.filesystem import is_writable
from patchctl.system.layout import HOME_VARIABLE, USER_SITE_VARIABLE
from patchctl.target.distribution import LEDGER
from patchctl.target.environment import Target
from patchctl.target.locate import Address
from patchctl.target.shadows import question, suffixes


def save_check_cache(session: Session, registry: Registry) -> None:
    """Errors are ignored, since without a cache the next run is only slower."""
    if registry.notes or registry.depends_on_kernel:
        return
    read = Facts()
    read.files.update(registry.fingerprints)
    read.executable.update(registry.executable)
    if any(part.action.outside for patch in registry.patches.values() for part in patch.steps):
        read.variables[HOME_VARIABLE] = os.environ.get(HOME_VARIABLE)
    for name in {name for patch in registry.patches.values() for name in patch.coverage.when.env}:
        read.observe_condition(name)
    read.folders.update({path: listing_digest(found) for path, found in registry.listings.items()})
    for plan in session.targets:
        with suppress(OSError, Damaged):
            _save(plan, (registry.folders, read))


def _save(plan: TargetPlan, registry: tuple[list[str], Facts]) -> None:
    target = plan.target
    last_apply = new_last_apply(plan)
    is_remembered = all(read_last_apply(site) == known for site, known in last_apply.items())
    is_open = any(each.is_orphan or each.awaits_variables for each in plan.subjects)
    if not is_remembered or is_open:
        return
    if any(os.path.lexists(f"{site}/{names.JOURNAL_COMMITTED}") for site in target.folders):
        return
    address = Address(target.interpreter.executable, target.site)
    # Do not cache for a shim. It may set variables that running the interpreter directly would not.
    if target.interpreter.is_behind_shim:
        return
    for home in map(ospath.realpath, cache_folders(address)):
        if last_apply.get(home) and is_writable(home):
            if imports := _imports(plan):
                report = Report(statuses(plan, Results(is_written=True)), targets=[target.label])
                facts = _facts(plan, address)
                # Any shadows left are harmless. That judgement read RECORD, so track RECORD too.
                for each in plan.plans.values() if imports["shadows"] else ():
                    facts.observe_file(f"{each.distribution.folder}/RECORD")
                write_cache(home, address, target.folders, facts, imports, registry, report)
            return


def _imports(plan: TargetPlan) -> dict[str, Any] | None:
    """Returns the import queries that `Recheck` repeats, with their current answers.

    Returns None if a patch is shadowed, since that result must not be cached.
    """
    target, interpreter = plan.target, plan.target.interpreter
    ledgers = [each.new_ledger for each in plan.plans.values()]
    found: dict[str, str] = {}
    questions, changes_path = [], False
    all_suffixes = interpreter.suffixes
    for ledger in ledgers:
        distribution, entries = ledger.distribution, ledger.entries.values()
        paths = [path for each in entries for path in (*patched_files(each), *read_files(each))]
        questions.append(question(distribution, paths))
        own_suffixes = suffixes(interpreter, distribution)
        all_suffixes = [each for each in own_suffixes if each not in all_suffixes] + all_suffixes
        found |= interpreter.find_shadows(distribution.site.path, questions[-1], own_suffixes, {})
        # The probe started before this run patched any .pth file, so its `sys.path` may be stale.
        # Count a patched .pth file as start-up code, so that `Recheck` asks the target again.
        changes_path |= any(path.endswith(".pth") for path in ledger.files)
    if found and any(shadowed_patches(interpreter, ledger, {}) for ledger in ledgers):
        return None
    sources = [path for ledger in ledgers for path in patched_sources(ledger)]
    is_tree = bool(target.site) and not interpreter.searches(target.site)
    return {
        "description": interpreter.description,
        "has_startup_code": not is_tree and (changes_path or _has_startup_code(target)),
        "path": [target.site] if is_tree else interpreter.path,
        "suffixes": all_suffixes,
        "questions": questions,
        "shadows": found,
        "sources": sources,
        "code_digests": interpreter.code_digests(list(filter(os.path.isfile, sources))),
    }


def _has_startup_code(target: Target) -> bool:
    """Whether anything but the folders on `sys.path` could affect what the target imports."""
    interpreter = target.interpreter
    with open(interpreter.executable, "rb") as program:
        is_script = program.read(2) == b"#!"
    # Assume so for a wrapper script, for a zip on the path (only the target can read its bytecode),
    # and for `--site` (the cache does not track the interpreter's own folders).
    if is_script or target.site or any(map(os.path.isfile, interpreter.path)):
        return True
    sites = set(map(ospath.realpath, filter(None, [*interpreter.sites, interpreter.user_site])))
    for folder in filter(os.path.isdir, interpreter.path):
        for name in os.listdir(folder):
            is_hook = name.partition(".")[0] in ("sitecustomize", "usercustomize")
            lines = (
                _lines(f"{folder}/{name}")
                if name.endswith(".pth") and ospath.realpath(folder) in sites
                else []
            )
            if is_hook or name.endswith(".start") or any(map(_is_code, lines)):
                return True
    return False


def _facts(plan: TargetPlan, address: Address) -> Facts:
    target, interpreter = plan.target, plan.target.interpreter
    facts = Facts()
    # Track missing site folders too, since Python adds them to its path once they exist.
    possible = [] if target.site else [*interpreter.sites, interpreter.user_site]
    missing = [path for path in possible if path and not os.path.exists(path)]
    for folder in {*target.folders, *missing, *([] if target.site else interpreter.path)}:
        facts.observe_folder(folder)
    if interpreter.user_site and not target.site:
        facts.variables[USER_SITE_VARIABLE] = os.environ.get(USER_SITE_VARIABLE)
    facts.observe_file(f"{address.prefix}/pyvenv.cfg")
    packages = {subject.package for subject in plan.subjects}
    for site in target.sites:
        facts.observe_file(f"{site.path}/{names.LAST_APPLY}")
        for name in site.names:
            if name.endswith(".pth"):
                facts.observe_file(f"{site.path}/{name}")
                for folder in _missing_folders(site.path, name):
                    facts.observe_folder(folder)
        for candidate in (each for name in packages for each in site.distributions.get(name, ())):
            facts.observe_folder(candidate.folder)
            for name in (LEDGER, "INSTALLER", "direct_url.json", "PKG-INFO"):
                facts.observe_file(f"{candidate.folder}/{name}")

    for distribution_plan in plan.plans.values():
        distribution, ledger = distribution_plan.distribution, distribution_plan.new_ledger
        for entry in ledger.entries.values():
            facts.files.update((distribution.locate(p), s) for p, s in entry.witnesses.items())
        for path, file in ledger.files.items():
            if not file.is_folder:
                facts.files[distribution.locate(path)] = file.after
            if file.changes_execute_bit:
                facts.executable[distribution.locate(path)] = file.ends_executable
    return facts


def _missing_folders(site: str, pth_file: str) -> list[str]:
    """Returns the folders that a .pth file names but that do not exist, as before a mount."""
    lines = _lines(f"{site}/{pth_file}")
    named = (line.rstrip() for line in lines if not line.startswith("#") and not _is_code(line))
    return [path for line in named if not os.path.exists(path := ospath.join(site, line))]


def _lines(pth_file: str) -> list[str]:
    with open(pth_file, encoding="utf-8-sig", errors="replace") as file:
        return file.read().splitlines()


def _is_code(pth_line: str) -> bool:
    return pth_line.startswith(("import ", "import\t"))
