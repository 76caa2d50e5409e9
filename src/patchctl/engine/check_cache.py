"""Writes the check cache after a successful `apply`, with the facts that the plan depended on."""

from __future__ import annotations

import os
from contextlib import suppress
from typing import Any

from patchctl.engine.inputs import all_facts
from patchctl.engine.planning.imports import (
    patched_files,
    patched_sources,
    read_files,
    shadowed_patches,
)
from patchctl.engine.planning.selection import TargetPlan
from patchctl.engine.planning.states import Results, new_last_apply, statuses
from patchctl.engine.preflight.cache import cache_folders, write_cache
from patchctl.engine.session import Session
from patchctl.files.facts import Facts
from patchctl.model import Report
from patchctl.registry.load import Registry
from patchctl.storage import names
from patchctl.storage.checksummed import Damaged
from patchctl.storage.last_apply import read_last_apply
from patchctl.storage.ledger import Ledger
from patchctl.system import ospath
from patchctl.system.filesystem import is_writable
from patchctl.target.environment import Target
from patchctl.target.locate import Address
from patchctl.target.pth import has_startup_code
from patchctl.target.shadows import question, suffixes


def save_check_cache(session: Session, registry: Registry) -> None:
    """Errors are ignored, since without a cache the next run is only slower."""
    if registry.notes or registry.depends_on_kernel:
        return
    for plan in session.targets:
        with suppress(OSError, Damaged):
            _save(plan, registry)


def _save(plan: TargetPlan, registry: Registry) -> None:
    target = plan.target
    last_apply = new_last_apply(plan)
    is_remembered = all(read_last_apply(site) == known for site, known in last_apply.items())
    if not is_remembered or not _is_settled(plan):
        return
    address = Address(target.interpreter.executable, target.site)
    homes = map(ospath.realpath, cache_folders(address))
    home = next((each for each in homes if last_apply.get(each) and is_writable(each)), "")
    if not home or not (imports := _imports(plan)):
        return
    ledgers = [each.new_ledger for each in plan.plans.values()]
    facts = all_facts(registry, target, {each.package for each in plan.subjects}, ledgers)
    if imports["shadows"]:
        # These shadows are harmless, which was judged by the contents of RECORD.
        records = Facts("package")
        for ledger in ledgers:
            records.observe_file(f"{ledger.distribution.folder}/RECORD")
        facts += records.all
    report = Report(statuses(plan, Results(is_written=True)), targets=[target.label])
    write_cache(home, address, target.folders, registry.folders, facts, imports, report)


def _is_settled(plan: TargetPlan) -> bool:
    """Whether the facts alone decide the next answer."""
    target = plan.target
    is_open = any(each.is_orphan or each.awaits_variables for each in plan.subjects)
    has_journal = any(os.path.lexists(f"{s}/{names.JOURNAL_COMMITTED}") for s in target.folders)
    # A shim may set variables that running the interpreter directly would not.
    return not (is_open or has_journal or target.interpreter.is_behind_shim)


def _imports(plan: TargetPlan) -> dict[str, Any] | None:
    """Returns the import queries that `Recheck` repeats, with their current answers.

    Returns None if a patch is shadowed, since that result must not be cached.
    """
    interpreter = plan.target.interpreter
    ledgers = [each.new_ledger for each in plan.plans.values()]
    found: dict[str, str] = {}
    questions = []
    all_suffixes = interpreter.suffixes
    for ledger in ledgers:
        distribution, entries = ledger.distribution, ledger.entries.values()
        paths = [path for each in entries for path in (*patched_files(each), *read_files(each))]
        questions.append(question(distribution, paths))
        own_suffixes = suffixes(interpreter, distribution)
        all_suffixes = [each for each in own_suffixes if each not in all_suffixes] + all_suffixes
        found |= interpreter.find_shadows(distribution.site.path, questions[-1], own_suffixes, {})
    if found and any(shadowed_patches(interpreter, ledger, {}) for ledger in ledgers):
        return None
    sources = [path for ledger in ledgers for path in patched_sources(ledger)]
    path, asks_target = _search(plan.target, ledgers)
    return {
        "description": interpreter.description,
        "has_startup_code": asks_target,
        "path": path,
        "suffixes": all_suffixes,
        "questions": questions,
        "shadows": found,
        "sources": sources,
        "code_digests": interpreter.code_digests(list(filter(os.path.isfile, sources))),
    }


def _search(target: Target, ledgers: list[Ledger]) -> tuple[list[str], bool]:
    """Returns where imports are searched for, and whether start-up code may have a say in that."""
    interpreter = target.interpreter
    if target.site and not interpreter.searches(target.site):
        return [target.site], False
    # The probe started before this run patched any .pth file, so its `sys.path` may be stale.
    is_stale = any(path.endswith(".pth") for ledger in ledgers for path in ledger.files)
    # With `--site`, the interpreter's own folders are no facts.
    return interpreter.path, is_stale or bool(target.site) or has_startup_code(interpreter)
