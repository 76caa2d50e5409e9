"""A mirror: a temporary copy of a planned package, made of links to the installed files."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from patchctl.files.node import Node
from patchctl.files.tree import Tree
from patchctl.system import ospath
from patchctl.system.paths import is_outside
from patchctl.system.writing import stand_in


@contextmanager
def mirrored(tree: Tree, files: Mapping[str, Node | None]) -> Iterator[str]:
    """Yields a site folder that has the tree's files, overridden by `files`."""
    planned = {**tree.overlay, **files}
    with tempfile.TemporaryDirectory(prefix="patchctl-") as scratch:
        site = ospath.realpath(scratch)
        paths = mirrored_paths(tree, files)
        for folder in set(map(os.path.dirname, paths)):
            os.makedirs(ospath.join(site, folder), exist_ok=True)
        for path in paths:
            node = planned.get(path)
            copy = ospath.join(site, path)
            if node is None:
                stand_in(tree.disk.locate(path), copy)
            elif node.link_target:
                stand_in(node.link_target, copy)
            else:
                with open(copy, "xb") as file:
                    file.writelines(node.chunks())
                os.chmod(copy, node.mode)
        yield site


def mirrored_paths(tree: Tree, files: Mapping[str, Node | None]) -> list[str]:
    # Leave out direct_url.json, or the mirror of an editable install would lead to the checkout.
    skipped = {f"{tree.disk.dist_info}/direct_url.json", *files}
    kept = (path for path in tree.owned() if path not in skipped)
    added = (path for path, node in files.items() if node and not node.is_folder)
    return [path for path in (*kept, *added) if not is_outside(path)]
