from __future__ import annotations

from collections.abc import Iterable

from patchctl.authoring.capture.baseline import keep_baseline
from patchctl.authoring.capture.comparison import RecordComparison
from patchctl.authoring.capture.hand_edits import editable_in_place
from patchctl.authoring.capture.listings import Listings, is_shared
from patchctl.authoring.capture.steps import is_text
from patchctl.engine.options import Keywords, Options, Unpack, as_paths
from patchctl.engine.planning.bookkeeping import change_of
from patchctl.engine.planning.request import Request
from patchctl.engine.session import Session, run
from patchctl.errors import StateError, UsageError, first_few, machine_errors
from patchctl.files.node import Node
from patchctl.files.record import can_judge, has_hash
from patchctl.files.tree import Tree
from patchctl.model import Report
from patchctl.sources import cache
from patchctl.storage.ledger import Ledger
from patchctl.storage.transaction.commit import Transaction, transact
from patchctl.system import ospath
from patchctl.system.paths import PREFIX, is_in_prefix, is_within
from patchctl.target.distribution import Distribution


def edit(package: str, files: Iterable[str] = (), **keywords: Unpack[Keywords]) -> Report:
    """Makes a package's files safe to edit by hand, and keeps their originals for `new`.

    A file that is linked to the installer's cache is replaced by a copy.
    """
    with machine_errors():
        options = Options(**keywords)
        target = options.target()
        names = as_paths(files)

        def work(session: Session) -> Report:
            distribution = editable_in_place(target, package)
            comparison = RecordComparison(Ledger.read(distribution), Listings(distribution.site))
            tree = _as_listed_now(comparison)
            if names:
                paths = [path for name in names for path in _find(tree, name)]
                what = first_few(list(map(distribution.locate, paths)))
            else:
                paths = [path for path in tree.listed if is_text(tree.resolve(path))]
                what = f"{len(paths)} text files of {distribution.name} in {distribution.site.path}"
            keep_baseline(comparison)
            edited = _keep_originals(distribution, tree, paths)

            report = Report(targets=[target.label], notes=session.notes)
            report.files = list(map(distribution.locate, paths))
            report.changed = _unshare(distribution, tree, paths)
            if edited:
                report.notes.append(
                    f"edited already, so their originals are not kept: {first_few(edited)}"
                )
            report.notes += [
                f"safe to edit: {what}",
                f"Then: patchctl new ID --package {distribution.name}",
            ]
            return report

        return run(options, Request("look"), work, [target], exclusive=True)


def _as_listed_now(comparison: RecordComparison) -> Tree:
    """The files that can be edited, with the hashes that the installer and the patches left."""
    distribution = comparison.distribution
    now = distribution.record.hashes(with_prefix=True)
    patched = {path: now[path] for path in comparison.ledger.files if path in now}
    listed = comparison.unpatched | patched
    for path in distribution.bookkeeping:
        listed.pop(path, None)
    return Tree(distribution, listed, {})


def _file(distribution: Distribution, tree: Tree, path: str) -> Node:
    node = tree.resolve(path)
    if node is None:
        raise StateError(
            f"{distribution.locate(path)} is missing, or is a link that leads nowhere",
            f"Reinstall {distribution.name}.",
        )
    return node


def _keep_originals(distribution: Distribution, tree: Tree, paths: list[str]) -> list[str]:
    """Puts the intact files in the cache, and returns the paths of those that are edited."""
    edited = []
    for path in dict.fromkeys(paths):
        node = _file(distribution, tree, path)
        if has_hash(node, tree.listed[path]):
            cache.store(node.chunks())
        elif can_judge(tree.listed[path]):
            edited.append(path)
    return edited


def _unshare(distribution: Distribution, tree: Tree, paths: list[str]) -> bool:
    """Replaces each link to an installer's cache by a copy. Returns whether there was any."""
    transaction = Transaction(distribution.site.path)
    for path in paths:
        if is_shared(distribution.locate(path)):
            node = _file(distribution, tree, path)
            copy = node.with_mode(node.mode | 0o200)
            change = change_of(distribution, path, tree.on_disk(path), copy)
            transaction.changes[change.path] = change
    if any(map(is_in_prefix, paths)):
        transaction.outside.append(distribution.site.prefix)
    if transaction.changes:
        transaction.require_writable()
        transact([transaction], lambda: True)
    return bool(transaction.changes)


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
