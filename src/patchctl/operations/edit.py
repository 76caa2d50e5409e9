from __future__ import annotations

from collections.abc import Iterable

from patchctl.capture.baseline import keep_baseline
from patchctl.capture.hand_edits import editable_in_place, is_shared
from patchctl.capture.listings import Listings
from patchctl.capture.steps import is_text
from patchctl.engine.options import Keywords, Options, Unpack, as_list, as_paths
from patchctl.engine.session import Session, run
from patchctl.errors import StateError, UsageError, first_few, machine_errors
from patchctl.files.record import can_judge, has_hash
from patchctl.files.tree import Tree
from patchctl.model import Report
from patchctl.planning.bookkeeping import change_of
from patchctl.planning.request import Request
from patchctl.sources import cache
from patchctl.storage.ledger import Ledger
from patchctl.system import ospath
from patchctl.system.paths import PREFIX, is_in_prefix, is_within
from patchctl.transaction.commit import Transaction, transact


def edit(package: str, files: Iterable[str] = (), **keywords: Unpack[Keywords]) -> Report:
    """Makes a package's files safe to edit by hand, and keeps their originals for `new`.

    A file that is linked to the installer's cache is replaced by a copy.
    """
    with machine_errors():
        options = Options(**keywords)
        target = options.target()

        def work(session: Session) -> Report:
            distribution = editable_in_place(target, package)
            ledger = Ledger.read(distribution)
            unpatched = Listings(distribution.site).unpatched(ledger)
            now = distribution.record.hashes(with_prefix=True)
            patched = {path: now[path] for path in ledger.files if path in now}
            kept = distribution.bookkeeping
            listed = {p: each for p, each in (unpatched | patched).items() if p not in kept}
            tree = Tree(distribution, listed, {})
            paths = [path for name in as_paths(files) for path in _find(tree, name)]
            paths = paths or [path for path in listed if is_text(tree.resolve(path))]
            keep_baseline(ledger, unpatched)
            transaction = Transaction(distribution.site.path)
            edited = []
            for path in dict.fromkeys(paths):
                node = tree.resolve(path)
                if node is None:
                    raise StateError(
                        f"{distribution.locate(path)} is missing, or is a link that leads nowhere",
                        f"Reinstall {distribution.name}.",
                    )
                if has_hash(node, tree.listed[path]):
                    cache.store(node.chunks())
                elif can_judge(tree.listed[path]):
                    edited.append(path)
                if is_shared(distribution.locate(path)):
                    copy = node.with_mode(node.mode | 0o200)
                    change = change_of(distribution, path, tree.on_disk(path), copy)
                    transaction.changes[change.path] = change
            if any(map(is_in_prefix, paths)):
                transaction.outside.append(distribution.site.prefix)
            if transaction.changes:
                transaction.require_writable()
                transact([transaction], lambda: True)

            report = Report(targets=[target.label], notes=session.notes)
            report.files = list(map(distribution.locate, paths))
            report.changed = bool(transaction.changes)
            if edited:
                report.notes.append(
                    f"edited already, so their originals are not kept: {first_few(edited)}"
                )
            everything = (
                f"{len(paths)} text files of {distribution.name} in {distribution.site.path}"
            )
            report.notes += [
                f"safe to edit: {first_few(report.files) if as_list(files) else everything}",
                f"Then: patchctl new ID --package {distribution.name}",
            ]
            return report

        return run(options, Request("look"), work, [target], exclusive=True)


def _find(tree: Tree, name: str) -> list[str]:
    """Returns the package's files that match `name`, a path or glob.

    `name` may be relative to the working, site, package or prefix folder.
    """
    from_here = ospath.in_real_folder(name)
    site, prefix = tree.disk.locate(""), tree.disk.locate(PREFIX)
    if is_within(from_here, prefix) and not is_within(from_here, site):
        from_here = PREFIX + from_here.removeprefix(prefix)
    patterns = (from_here.removeprefix(site), name, f"*/{name}", f"{name}/**", f"{PREFIX}/{name}")
    for pattern in patterns:
        if found := [path for path in tree.glob(pattern) if path in tree.listed]:
            return found
    raise UsageError(f"{tree.disk.name} has no file {name}")
