"""Checks that a section is safe to leave out, so that a partial fix is not reported as complete.

A path outside the package has no installed file. Its section is left out, unless the wheel's files
or the rest of the diff suggest that the change affects the wheel in another way.
"""

from __future__ import annotations

import re
from functools import cached_property

from patchctl.diffs.apply import Placed
from patchctl.diffs.fits import fits
from patchctl.diffs.inventory import Inventory, Parts
from patchctl.diffs.section import Section
from patchctl.diffs.unshipped import is_compiled, is_document, is_python
from patchctl.system.layout import SCRIPTS
from patchctl.system.paths import PREFIX

_NATIVE = r".*\.(so(\.\d+)*|pyd|dll|dylib|a|exe|wasm|cubin|jar)"
# Maps a pattern for built files to a pattern for the source files that they may be built from.
_MADE_FROM = {
    # A compiler may include any file. Only scripts are known not to be its input.
    _NATIVE: r"(?!.*\.(pyi?|sh|bat|ps1)$).*",
    r".*\.([cm]?js|css)": r".*\.([cm]?[jt]sx?|vue|svelte|s?css|sass|less|html|json)|.*lock.*",
    r".*\.mo": r".*\.po",
    r".*_pb2\.py": r".*\.proto",
}


class Omissions:
    def __init__(self, wheel: Inventory, placed: list[Placed]) -> None:
        self._wheel = wheel
        self._placed = placed
        self._patched = {path for each in placed for path in (each.old, each.new)}

    def objection(self, section: Section, path: Parts, *, is_customary: bool) -> str:
        """Returns why the section must not be left out, or "" if it may be.

        `is_customary` says that the file is a test, an example or the like. Such a file may be left
        out unless the wheel has a copy of it.
        """
        if copy := self._copy_of(section, path, is_customary):
            return f"its hunks fit {copy}"
        if self._wheel.owns((PREFIX, SCRIPTS, path[-1])):
            return f"it is installed as {PREFIX}/{SCRIPTS}/{path[-1]}"
        if is_customary:
            return ""
        if owner := next(filter(None, map(self._wheel.tree.disk.other_owner, path)), ""):
            return f"it may belong to {owner}"
        if self._is_used(path):
            return "the lines that the diff adds refer to it"
        if is_document(path[-1]):
            return ""
        if is_compiled(path[-1]) or any(name.endswith("src") for name in path[:-1]):
            return "it is source code that the wheel may be built from"
        if product := self._product_of(path):
            return f"{product} may be built from it"
        return ""

    def _copy_of(self, section: Section, path: Parts, is_customary: bool) -> str:
        """Returns an unpatched installed file of the same name that the section fits, or ""."""
        for other in self._by_name.get(path[-1], ()):
            # Names such as `utils.py` and `README.md` are common, so a test or project file counts
            # as a copy only if its folders match too.
            if is_customary:
                is_common = is_python(path[-1]) or is_document(path[-1])
                if (len(path) == 1 and is_common) or not other.endswith("/" + "/".join(path)):
                    continue
            if other not in self._patched and fits(section, self._wheel.tree, other):
                return other
        return ""

    def _is_used(self, path: Parts) -> bool:
        """Whether the lines that the diff adds import this file, or mention its name."""
        if not is_python(path[-1]):
            return path[-1] in self._added_words
        return not self._imported.isdisjoint(path[:-1] or [path[0].partition(".")[0]])

    def _product_of(self, path: Parts) -> str:
        # `table.py.in` becomes `table.py`.
        if "." in (stem := path[-1].rpartition(".")[0]) and stem in self._by_name:
            return self._by_name[stem][0]
        for made, products in self._products.items():
            if products and re.fullmatch(_MADE_FROM[made], path[-1]):
                return products[0]
        # Cython and mypyc turn `fast.py` into `fast.abi3.so`.
        names = {part.partition(".")[0] for part in path}
        modules = self._products[_NATIVE]
        return next((m for m in modules if m.rpartition("/")[2].partition(".")[0] in names), "")

    @cached_property
    def _by_name(self) -> dict[str, list[str]]:
        names: dict[str, list[str]] = {}
        for path in self._wheel.tree.owned():
            if not path.startswith(self._wheel.tree.disk.dist_info + "/"):
                names.setdefault(path.rpartition("/")[2], []).append(path)
        return names

    @cached_property
    def _products(self) -> dict[str, list[str]]:
        paths = list(self._wheel.tree.owned())
        return {made: list(filter(re.compile(made).fullmatch, paths)) for made in _MADE_FROM}

    @cached_property
    def _added(self) -> str:
        hunks = (hunk for each in self._placed for hunk in each.section.hunks)
        return b"".join(line for hunk in hunks for line in hunk.marked("+")).decode(errors="ignore")

    @cached_property
    def _added_words(self) -> set[str]:
        return set(re.findall(r"[\w.-]*\w", self._added))

    @cached_property
    def _imported(self) -> set[str]:
        """The top-level modules that the added lines import."""
        return set(re.findall(r"(?m)^[ \t]*(?:from|import) +(\w+)", self._added))
