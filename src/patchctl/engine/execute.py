"""Carries a plan out. `apply`, `revert`, `new` and `wheel` differ only in their requests."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator

from patchctl.engine.session import Session
from patchctl.engine.verify import verify
from patchctl.errors import StateError
from patchctl.files.node import Node, fingerprint_of, same
from patchctl.model import Alert, Report
from patchctl.planning.bookkeeping import conda_change
from patchctl.planning.imports import runs_at_start, shadowed_patches
from patchctl.planning.outcome import Outcome
from patchctl.planning.selection import TargetPlan
from patchctl.planning.states import Results, new_last_apply
from patchctl.storage import names
from patchctl.storage.last_apply import LastApply, encode_last_apply
from patchctl.storage.ledger import Ledger
from patchctl.system import ospath
from patchctl.system.filesystem import is_writable
from patchctl.system.paths import is_in_prefix
from patchctl.target.distribution import Distribution
from patchctl.target.interpreter import Interpreter
from patchctl.transaction.commit import Change, Transaction, transact


def execute(session: Session) -> Report:
    report = session.report()
    if not report.ok:
        return report
    transactions = _transactions(session)
    files = sorted(
        change.path
        for _, plan in session.plans()
        for change in plan.changes.values()
        if any(node and not node.is_folder for node in (change.old, change.new))
    )
    unseen = list(_unseen_requirements(session))
    if session.request.dry_run:
        report.files = files
        report.notes += unseen
        return report

    for transaction in transactions:
        transaction.require_writable()
    if session.request.force:
        session.notes.extend(_rescue_drifted(session))
    if displaced := [path for _, plan in session.plans() for path in plan.displaced]:
        session.notes.append(_rescue_displaced(displaced))
    results = Results()
    new_shadows = list(
        map(_NewShadows, session.targets if session.request.action == "apply" else ())
    )

    def checks_hold() -> bool:
        nonlocal results
        layers = ((t, plan, each) for t, plan in session.plans() for each in plan.layers.values())
        shadowed = dict(item for each in new_shadows for item in each.failures().items())
        results = Results({**shadowed, **verify(layers, session.options).failures})
        return not results.failures

    committed, notes = transact(transactions, checks_hold)
    session.notes.extend(notes)
    if not committed:
        return session.report(results)
    session.notes.extend(f"purged {path}" for each in transactions for path in each.purge)
    session.notes.extend(unseen)
    report = session.report(Results(is_written=True))
    report.files, report.changed = files, bool(files)
    return report


def _unseen_requirements(session: Session) -> Iterator[str]:
    """Warns of each patch that is about to change a requirement in an installed METADATA."""

    def requirements(node: Node | None) -> list[bytes]:
        lines = node.read().lower().splitlines() if node else []
        return [line for line in lines if line.startswith((b"requires-dist:", b"requires-python:"))]

    if session.request.action != "apply" or session.request.for_wheel:
        return
    for _, plan in session.plans():
        metadata = f"{plan.distribution.dist_info}/METADATA"
        for id, layer in plan.layers.items() if metadata in plan.changes else ():
            before, after = layer.edits.get(metadata, (None, None))
            if requirements(before) != requirements(after):
                yield Alert(
                    f"{id} changes a requirement of {plan.distribution.name}, but resolvers read "
                    "the index and will not see it; for them, use `patchctl wheel`"
                )


class _NewShadows:
    """Finds the shadows that a run makes, and that show only once its files are written.

    Planning misses two kinds: a file that hides one of another distribution, and the effect of
    changed start-up code, which only a new process shows.
    """

    def __init__(self, planned: TargetPlan) -> None:
        self._interpreter, plans = planned.target.interpreter, planned.plans.values()
        changes = [item for plan in plans for item in plan.changes.items()]
        self._restarts = any(runs_at_start(path) for path, _ in changes)
        self._ledgers: list[Ledger] = []
        self._known = {(plan.distribution, id) for plan in plans for id in plan.shadows}
        if self._restarts or not all(change.old and change.new for _, change in changes):
            others = (each for each in planned.target.patched() if each.folder not in planned.plans)
            self._ledgers += map(Ledger.read, others)
            self._known.update(self._shadows(self._interpreter))
            self._ledgers += (plan.new_ledger for plan in plans)

    def failures(self) -> dict[tuple[Distribution, str], Outcome]:
        if self._restarts:
            return self._shadows(Interpreter(self._interpreter.executable, in_new_process=True))
        return self._shadows(self._interpreter) if len(self._ledgers) > 1 else {}

    def _shadows(self, interpreter: Interpreter) -> dict[tuple[Distribution, str], Outcome]:
        return {
            (ledger.distribution, id): Outcome("failed", why)
            for ledger in self._ledgers
            for id, why in shadowed_patches(interpreter, ledger, {}).items()
            if (ledger.distribution, id) not in self._known
        }


def _transactions(session: Session) -> list[Transaction]:
    by_site: dict[str, Transaction] = {}
    claimed: dict[str, Change] = {}

    def add(site: str, changes: Iterable[Change], pycache_prefix: str = "") -> Transaction:
        transaction = by_site.setdefault(site, Transaction(site, pycache_prefix))
        for change in changes:
            first = claimed.setdefault(change.path, change)
            if first is change:
                transaction.changes[change.path] = change
            elif not same(first.new, change.new):
                raise StateError(
                    f"the patches want {change.path} in two different ways", "Nothing was changed."
                )
        return transaction

    purged: set[str] = set()
    for target, plan in session.plans():
        changes = [*plan.changes.values(), *plan.bookkeeping]
        distribution = plan.distribution
        roots = [*plan.ledger.outside, *plan.new_ledger.outside, distribution.checkout]
        if distribution.site.is_conda and (conda := conda_change(plan.new_ledger)):
            meta = os.path.dirname(conda.path)
            # If conda's record is the only change and a folder is read-only, skip the change, so
            # that the run still succeeds.
            if changes or all(is_writable(each) for each in (meta, distribution.site.path)):
                changes.append(conda)
                roots.append(meta)
        transaction = add(distribution.site.path, changes, target.interpreter.pycache_prefix)
        transaction.links |= target.interpreter.links
        if any(map(is_in_prefix, plan.changes)):
            roots.append(distribution.site.prefix)
        transaction.outside += filter(None, roots)
        if plan.purge:
            from patchctl.planning.purge import caches

            registry = map(ospath.realpath, session.options.registry_folders)
            found = set(caches(plan.purge, [*target.protected, *registry])) - purged
            transaction.purge += sorted(found)
            purged |= found

    last_apply: dict[str, LastApply] = {}
    for each in session.targets:
        for site, in_site in new_last_apply(each).items():
            last_apply.setdefault(site, {}).update(in_site)
    for site, in_site in last_apply.items():
        # Skip a read-only folder, so that a run with nothing to patch there still succeeds.
        if is_writable(site):
            add(site, _state_changes(site, encode_last_apply(in_site) if in_site else None))
    return [transaction for transaction in by_site.values() if transaction.changes]


def _state_changes(site: str, last_apply: bytes | None) -> list[Change]:
    path, cache = (ospath.join(site, name) for name in (names.LAST_APPLY, names.CHECK_CACHE))
    old, old_cache = Node.at(path), Node.at(cache)
    new = None if last_apply is None else Node.file(last_apply, os.stat(site).st_mode & 0o644)
    changes = [] if fingerprint_of(old) == fingerprint_of(new) else [Change(path, old, new)]
    if old_cache and (changes or new is None):
        changes.append(Change(cache, old_cache, None))
    return changes


def _rescue_displaced(paths: list[str]) -> str:
    """Saves copies of files that RECORD does not list, and returns a note that says where.

    The undo file also holds these files, but a reinstall deletes the undo file.
    """
    from patchctl.transaction.rescue import rescue

    folder = ospath.commonpath(list(rescue(paths, by_link=True).values()))
    return Alert(
        f"saved what stood in {ospath.commonpath(paths)} as {folder}, in case of a reinstall"
    )


def _rescue_drifted(session: Session) -> list[str]:
    paths = [
        plan.distribution.locate(path)
        for _, plan in session.plans()
        for path in sorted(plan.installed.drifted)
    ]
    edited = list(filter(os.path.lexists, paths))
    if not edited:
        return []
    from patchctl.transaction.rescue import rescue

    return [Alert(f"saved your edit of {path} as {copy}") for path, copy in rescue(edited).items()]
