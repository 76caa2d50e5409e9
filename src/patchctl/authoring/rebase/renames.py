"""Points a commit's sections at the names that their files have in the installed release."""

from __future__ import annotations

import re
from collections.abc import Sequence
from copy import copy

from patchctl.authoring.rebase.lineage import Lineage
from patchctl.diffs.section import Section
from patchctl.diffs.unshipped import is_document, is_unshipped, passes_unshipped
from patchctl.files.tree import Tree
from patchctl.system.paths import parents


def followed(
    section: Section, lineage: Lineage, parent: str, tree: Tree, exclude: Sequence[re.Pattern[str]]
) -> Section:
    """Returns the section, or a copy for its file's former name if only that is installed.

    `parent` is the commit that the section was made from.
    """
    path = section.old_path
    if not path or installed_as(path, tree) or is_unshipped(path.split("/")) or is_document(path):
        return section
    spellings = (section.new_path or path, section.names[1], *parents(section.new_path or path))
    if any(pattern.fullmatch(name) for pattern in exclude for name in spellings):
        return section
    names = lineage.former_names(parent, path)
    if not (former := next((name for name in names if installed_as(name, tree)), "")):
        return section
    renamed = copy(section)
    renamed.old_path = former
    if section.new_path and (section.in_place or section.new_path == former):
        renamed.new_path, renamed.moves, renamed.copies = former, False, False
    renamed.names = (f"a/{former}", f"b/{renamed.new_path or former}")
    return renamed


def installed_as(path: str, tree: Tree) -> str:
    """Returns the installed file that the repository's `path` ends in, or ""."""
    parts = path.split("/")
    endings = ("/".join(parts[n:]) for n in range(len(parts)) if not passes_unshipped(parts[:n]))
    return next((each for each in endings if tree.owns(each) and tree.resolve(each)), "")
