"""Turns a package's edits into the steps of a manifest, and their payload files."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from patchctl.authoring.capture.shebang import split_shebang
from patchctl.diffs.render import LARGEST_SHOWN, render
from patchctl.diffs.section import USUAL_CONTEXT, shared_ending, shared_start
from patchctl.files.node import Node, as_diffed
from patchctl.files.record import sha256_in
from patchctl.files.tree import MOST_LINKS, Edits, Tree
from patchctl.registry.manifest_text import diff_step
from patchctl.registry.steps.copy import NOTHING
from patchctl.system import ospath
from patchctl.system.paths import PREFIX, is_glob, is_in_prefix, is_within, parents, portable

StepTable = dict[str, Any]


class PayloadNames(NamedTuple):
    diff: str = "fix.diff"
    files: str = "files"


class Steps(NamedTuple):
    tables: list[StepTable]
    payloads: dict[str, Node]


def as_diff(edits: Edits, source: str, prefix: str) -> Steps:
    """One diff, and a `text` step for each script that has the environment's path in it."""
    scripts = {path: _script_step(path, *sides, prefix) for path, sides in edits.items()}
    rest = {path: sides for path, sides in edits.items() if not scripts[path]}
    steps = Steps(list(filter(None, scripts.values())), {})
    for path, (before, now) in edits.items():
        if scripts[path] and before and now and before.executable != now.executable:
            rest[path] = (now.with_mode(before.mode), now)
    if diff := render(rest):
        steps.tables.append(diff_step(source, rest))
        steps.payloads[source] = Node.file(diff)
    return steps


def _script_step(path: str, before: Node | None, now: Node | None, prefix: str) -> StepTable | None:
    """A `text` or `delete` step for an installed script, or None if a diff has to be used.

    A diff could quote the shebang line, which differs from one environment to the next.
    """
    if not (is_in_prefix(path) and before and is_text(before)):
        return None
    shebang, old = split_shebang(before.read(), prefix)
    if shebang and not now:
        return {"kind": "delete", "file": path}
    if not (shebang and old and now and now.read().startswith(shebang)):
        return None
    new = now.read().removeprefix(shebang)
    if old == new:
        return None
    try:
        find, replace = _changed_lines(old.decode(), new.decode())
    except UnicodeDecodeError:
        return None
    return {"kind": "text", "file": path, "find": find, "replace": replace}


def _changed_lines(old: str, new: str) -> tuple[str, str]:
    """The `find` and `replace` texts for a change: the changed lines, with some context.

    If that excerpt does not occur exactly once in `old`, the whole texts are returned.
    """
    one, other = old.splitlines(keepends=True), new.splitlines(keepends=True)
    head = shared_start(one, other)
    tail = shared_ending(one[head:], other[head:])
    head, tail = (max(each - USUAL_CONTEXT, 0) for each in (head, tail))
    find, replace = ("".join(each[head : len(each) - tail]) for each in (one, other))
    if old.count(find) == 1:
        return find, replace
    return old, new


def is_text(node: Node | None) -> bool:
    return bool(node and node.is_file and b"\0" not in next(iter(node.chunks()), b""))


def needs_copy(edits: Edits) -> bool:
    """Whether the edits make a file that is binary, or too large for a diff."""
    files = (now for _, now in edits.values() if now and now.is_file)
    return not all(map(_is_diffable, files))


def _is_diffable(node: Node) -> bool:
    return is_text(node) and node.size <= LARGEST_SHOWN


class _ByStep:
    """The edits, sorted by the kind of step that can make each."""

    def __init__(self, edits: Edits, prefix: str) -> None:
        self.in_diff: Edits = {}
        self.placed: dict[str, Node] = {}
        self.links: dict[str, str] = {}
        self.removed: list[str] = []
        for path, (before, now) in edits.items():
            if now and now.link_target is not None:
                self.links[path] = now.link_target
            elif now and now.is_file:
                self._add_file(path, before, now, prefix)
            elif before and not before.is_folder:
                self.removed.append(path)

    def _add_file(self, path: str, before: Node | None, now: Node, prefix: str) -> None:
        if before and (before.fingerprint == now.fingerprint or _fits_diff(before, now, prefix)):
            self.in_diff[path] = (before, now)
            return
        self.placed[path] = now
        # A `copy` step never clears an execute bit, so the diff has to do that.
        if before and before.is_file and before.executable and not now.executable:
            self.in_diff[path] = (now.with_mode(before.mode), now)


def as_file_steps(
    edits: Edits, names: PayloadNames, prefix: str, tree: Tree, unpatched: Mapping[str, str]
) -> Steps:
    """Steps for the edits: a diff for text and modes, and `copy`, `delete` or `link` otherwise.

    `tree` is the package before the edits. `unpatched` has the hashes of the files in no patch.
    """
    by_step = _ByStep(edits, prefix)
    links = by_step.links
    copies, payloads = _copies(by_step.placed, names.files, tree, unpatched)
    for step in copies:
        step.update(_replaces(tree.resolve(step["to"]), prefix))
    diff = as_diff(by_step.in_diff, names.diff, prefix)
    tables = [
        *(step for step in copies if "from" in step),
        *({"kind": "delete", "file": path} for path in _deleted(by_step.removed, tree)),
        *(step for step in copies if "source" in step),
        *diff.tables,
        *({"kind": "link", "target": links[path], "to": path} for path in _targets_first(links)),
    ]
    for step in tables:
        for key in step.keys() & {"file", "to"}:
            step[key] = portable(step[key], tree.disk.dist_info)
    return Steps(tables, payloads | diff.payloads)


def _replaces(before: Node | None, prefix: str) -> StepTable:
    if before is None:
        return {"replaces": NOTHING}
    # A script's first line names its environment, so its digest differs in each.
    if is_text(before) and split_shebang(before.read(), prefix)[0]:
        return {}
    return {"replaces": before.fingerprint}


def _fits_diff(before: Node, now: Node, prefix: str) -> bool:
    if not (_is_diffable(before) and _is_diffable(now)):
        return False
    return now.read().startswith(split_shebang(before.read(), prefix)[0])


def _deleted(removed: list[str], tree: Tree) -> list[str]:
    """The paths to delete. A folder is named in place of its files if all of them were removed."""
    staying = set(tree.owned()).difference(removed)
    in_use = {
        above for folder in set(map(os.path.dirname, staying)) for above in parents(f"{folder}/")
    }

    def widest(path: str) -> str:
        if is_in_prefix(path):
            return path
        gone = (each for each in parents(path) if each not in in_use and not is_glob(each))
        return min(gone, key=len, default=path)

    return sorted(set(map(widest, removed)))


def _copies(
    placed: dict[str, Node], folder: str, tree: Tree, unpatched: Mapping[str, str]
) -> tuple[list[StepTable], dict[str, Node]]:
    """The `copy` steps and their payloads. A new folder gets one step for all of its files."""
    if not placed:
        return [], {}
    groups: dict[str, dict[str, Node]] = {}
    for path, node in sorted(placed.items()):
        new = (each for each in parents(path) if each != PREFIX and not tree.get(each))
        to = min(new, key=len, default=path)
        groups.setdefault(to, {})[path.removeprefix(to)] = node
    by_digest: dict[str, list[str]] = {}
    for path, recorded in unpatched.items():
        by_digest.setdefault(sha256_in(recorded), []).append(path)

    steps: list[StepTable] = []
    payloads: dict[str, Node] = {}
    for to, files in groups.items():
        # A `copy` with `from` runs before the `delete` steps, so its destination must be free.
        is_free = not tree.get(to) and all(
            node.is_folder for node in map(tree.get, parents(to)) if node
        )
        if is_free and (origin := next(_origins(files, tree, by_digest, unpatched), "")):
            steps.append({"kind": "copy", "from": origin, "to": to})
        else:
            source = f"{folder}/{to}"
            steps.append({"kind": "copy", "source": source, "to": to})
            payloads |= {source + suffix: node for suffix, node in files.items()}
    return steps, payloads


def _origins(
    files: dict[str, Node],
    tree: Tree,
    by_digest: dict[str, list[str]],
    unpatched: Mapping[str, str],
) -> Iterator[str]:
    """The installed files or folders that `files` are an exact copy of."""
    suffix, largest = max(files.items(), key=lambda item: item[1].size)
    if not largest.size:
        return
    for path in by_digest.get(largest.fingerprint, ()):
        origin = path.removesuffix(suffix)
        if path.endswith(suffix) and origin and not is_within(path, tree.disk.dist_info):
            paths = [origin]
            if suffix:
                paths = list(filter(tree.owns, tree.below(origin)))
            theirs = {each.removeprefix(origin): as_diffed(tree.resolve(each)) for each in paths}
            ours = {name: as_diffed(node) for name, node in files.items()}
            if theirs == ours and all(each in unpatched for each in paths):
                yield origin


def _targets_first(links: dict[str, str]) -> list[str]:
    """Sorts the links so that each follows any link that it points to.

    A `link` step needs its target to exist already.
    """

    def depth(path: str) -> int:
        for count in range(MOST_LINKS):
            if path not in links:
                return count
            path = ospath.normpath(ospath.join(os.path.dirname(path), links[path]))
        return MOST_LINKS

    return sorted(links, key=lambda path: (depth(path), path))
