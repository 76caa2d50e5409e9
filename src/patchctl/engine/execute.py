"""Carries a plan out. Every verb that writes to a package ends here."""

from __future__ import annotations

import os
from collections.abc import Iterable

from patchctl.engine.planning.bookkeeping import conda_change
from patchctl.engine.planning.imports import runs_at_start, shadowed_patches
from patchctl.engine.planning.outcome import Outcome
from patchctl.engine.planning.plan import Plan
from patchctl.engine.planning.selection import TargetPlan
from patchctl.engine.planning.states import Results, new_last_apply
from patchctl.engine.session import Session
from patchctl.engine.verify import verify
from patchctl.errors import StateError
from patchctl.files.node import Node, fingerprint_of, same
from patchctl.model import Alert, Report
from patchctl.storage import names
from patchctl.storage.last_apply import LastApply, encode_last_apply
from patchctl.storage.ledger import Ledger
from patchctl.storage.transaction.commit import Change, Transaction, transact
from patchctl.system import ospath
from patchctl.system.filesystem import is_writable
from patchctl.system.paths import is_in_prefix
from patchctl.target.distribution import Distribution
from patchctl.target.interpreter import Interpreter


def execute(session: Session) -> Report:
    report = session.report()
    if not report.ok:
        return report
    transactions = _transactions(session)
    files = _changed_files(session)
    if session.request.dry_run:
        report.files = files
        return report

    for transaction in transactions:
        transaction.require_writable()
    if session.request.force:
        session.notes.extend(_rescue_drifted(session))
    if displaced := [path for _, plan in session.plans() for path in plan.displaced]:
        session.notes.append(_rescue_displaced(displaced))
    checks = _FinalChecks(session)
    committed, notes = transact(transactions, checks.hold)
    session.notes.extend(notes)
    if not committed:
        return session.report(Results(checks.failures))
    session.notes.extend(f"purged {path}" for each in transactions for path in each.purge)
    report = session.report(Results(is_written=True))
    report.files, report.changed = files, bool(files)
    return report


def _changed_files(session: Session) -> list[str]:
    return sorted(
        change.path
        for _, plan in session.plans()
        for change in plan.changes.values()
        if any(node and not node.is_folder for node in (change.old, change.new))
    )


class _FinalChecks:
    """What must hold after the files are written, for the transaction to commit."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._shadows: list[_NewShadows] = []
        if session.request.action == "apply":
            self._shadows += map(_NewShadows, session.targets)
        self.failures: dict[tuple[Distribution, str], Outcome] = {}

    def hold(self) -> bool:
        session = self._session
        for each in self._shadows:
            self.failures.update(each.failures())
        layers = ((t, plan, each) for t, plan in session.plans() for each in plan.layers.values())
        self.failures.update(verify(layers, session.options).failures)
        return not self.failures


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
        if len(self._ledgers) > 1:
            return self._shadows(self._interpreter)
        return {}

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
        changes, roots = _changes_and_roots(plan)
        transaction = add(plan.distribution.site.path, changes, target.interpreter.pycache_prefix)
        transaction.links |= target.interpreter.links
        transaction.outside += roots
        if plan.purge:
            from patchctl.engine.planning.purge import caches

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
            add(site, _state_changes(site, in_site))
    return [transaction for transaction in by_site.values() if transaction.changes]


def _changes_and_roots(plan: Plan) -> tuple[list[Change], list[str]]:
    """Returns a plan's changes, and the folders outside the site folder that they may touch."""
    site = plan.distribution.site
    changes = [*plan.changes.values(), *plan.bookkeeping]
    roots = [*plan.ledger.outside, *plan.new_ledger.outside, plan.distribution.checkout]
    if site.is_conda and (conda := conda_change(plan.new_ledger)):
        meta = os.path.dirname(conda.path)
        # If conda's record is the only change and a folder is read-only, skip the change, so that
        # the run still succeeds.
        if changes or (is_writable(meta) and is_writable(site.path)):
            changes.append(conda)
            roots.append(meta)
    if any(map(is_in_prefix, plan.changes)):
        roots.append(site.prefix)
    return changes, list(filter(None, roots))


def _state_changes(site: str, last_apply: LastApply) -> list[Change]:
    path, cache = (ospath.join(site, name) for name in (names.LAST_APPLY, names.CHECK_CACHE))
    old, old_cache = Node.at(path), Node.at(cache)
    new = None
    if last_apply:
        new = Node.file(encode_last_apply(last_apply), os.stat(site).st_mode & 0o644)
    changes = []
    if fingerprint_of(old) != fingerprint_of(new):
        changes.append(Change(path, old, new))
    if old_cache and (changes or new is None):
        changes.append(Change(cache, old_cache, None))
    return changes


def _rescue_displaced(paths: list[str]) -> Alert:
    """Saves copies of files that RECORD does not list, and returns a note that says where.

    The undo file also holds these files, but a reinstall deletes the undo file.
    """
    from patchctl.storage.transaction.rescue import rescue

    folder = ospath.commonpath(list(rescue(paths, by_link=True).values()))
    return Alert(
        f"saved what stood in {ospath.commonpath(paths)} as {folder}, in case of a reinstall"
    )


def _rescue_drifted(session: Session) -> list[Alert]:
    paths = [
        plan.distribution.locate(path)
        for _, plan in session.plans()
        for path in sorted(plan.installed.drifted)
    ]
    edited = list(filter(os.path.lexists, paths))
    if not edited:
        return []
    from patchctl.storage.transaction.rescue import rescue

    return [Alert(f"saved your edit of {path} as {copy}") for path, copy in rescue(edited).items()]
