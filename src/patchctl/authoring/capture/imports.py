"""Finds the top-level modules that belong in a patch because its edits import them."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping

from patchctl.authoring.capture.comparison import RecordComparison
from patchctl.files.node import Node


def take_imported(
    comparison: RecordComparison,
    originals: Mapping[str, Node | None],
    unowned: Iterable[str],
    take: Callable[[str], Iterable[str]],
) -> None:
    """Calls `take` with each of the `unowned` names in the site folder that the edits now import.

    `originals` has the edited files as they were. `take` returns the paths of the module's files,
    since they may import further modules.
    """
    remaining, pending = set(unowned), list(originals)
    for path in pending:
        if remaining and path.endswith((".py", ".pth")):
            modules = _imported(comparison.on_disk(path)) - _imported(originals.get(path))
            for name in sorted(remaining):
                if name.partition(".")[0] in modules:
                    remaining.remove(name)
                    pending += take(name)


def _imported(node: Node | None) -> set[str]:
    """The top-level names that are imported, by a statement or by `import_module("name")`."""
    if node is None:
        return set()
    found = re.findall(
        r"""(?m)(?:^|[;:])[ \t]*(?:from[ \t]+(\w+)|import[ \t]+([^#;\n]+))"""
        r"""|(?:import_module|__import__)\(\s*["'](\w+)""",
        node.read().decode(errors="replace"),
    )
    names = (name for groups in found for name in "".join(groups).split(","))
    return {re.split(r"\W", name.strip())[0] for name in names} - {""}
