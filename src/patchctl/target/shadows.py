"""Decides whether Python would import other files in place of a distribution's patched files."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Mapping

from patchctl.files.fingerprint import DIRECTORY, LINK
from patchctl.system import ospath
from patchctl.system.layout import EXTENSION_SUFFIX
from patchctl.system.paths import PREFIX, is_outside, is_within, parents
from patchctl.target.distribution import Distribution
from patchctl.target.interpreter import Interpreter


def shadows(
    interpreter: Interpreter,
    distribution: Distribution,
    patched: Collection[str],
    read: Collection[str],
    planned: Mapping[str, str | None],
) -> dict[str, str]:
    """Maps each shadowed path to a message that says what Python would import instead.

    `read` has the files that patches only read. `planned` has the fingerprints of the files that
    are yet to be written or removed.
    """
    locate = distribution.locate
    kinds = _planned_kinds(distribution, planned)
    links = _links(distribution, patched, planned)
    # Skip the paths under a folder that became a link. The patch removed those files, even if the
    # link's target has files of the same names.
    root, paths = question(
        distribution, [path for path in (*patched, *read) if links.isdisjoint(parents(path))]
    )
    found = interpreter.find_shadows(
        distribution.site.path, (root, paths), suffixes(interpreter, distribution), kinds
    )

    def is_harmless(path: str, shadow: str) -> bool:
        is_removed = not kinds.get(locate(path), os.path.lexists(locate(path)))
        if is_removed and interpreter.is_standard(shadow):
            return True
        other = shadow.removeprefix(f"{root}/")
        if other in patched:
            return True
        # If the distribution has both `x.py` and a folder `x/`, the files in `x/` are only data.
        is_data = is_within(os.path.dirname(path), other.partition(".")[0])
        # Another of the distribution's files may be imported in place of data, of a file that was
        # only read, or of an extension module that was removed so that its source would run.
        may_differ = is_data or path not in patched or (is_removed and not path.endswith(".py"))
        return may_differ and other in distribution.files(distribution.record)

    return {
        path: _explain(path, shadow, root)
        for path in paths
        if (shadow := found.get(locate(path))) and not is_harmless(path, shadow)
    }


def question(distribution: Distribution, paths: Collection[str]) -> tuple[str, list[str]]:
    """The folder that the distribution is imported from, and those of `paths` that lie in it."""
    not_imported = (distribution.dist_info, PREFIX)
    inside = {p for p in paths if not is_outside(p) and p.partition("/")[0] not in not_imported}
    return distribution.checkout or distribution.site.path, sorted(inside)


def suffixes(interpreter: Interpreter, distribution: Distribution) -> list[str]:
    """Returns the file suffixes of modules.

    A `--site` tree may be meant for another Python, so the suffixes of the distribution's own
    extension modules are included for it.
    """
    if interpreter.searches(distribution.site.path):
        return interpreter.suffixes
    compiled = (path for path, _, _ in distribution.record.rows if path.endswith(EXTENSION_SUFFIX))
    tags = (re.search(r"\.(cpython-|pypy|cp3)[^./]*\.(so|pyd)$", path) for path in compiled)
    return [*sorted({tag[0] for tag in tags if tag}), *interpreter.suffixes]


def _planned_kinds(distribution: Distribution, planned: Mapping[str, str | None]) -> dict[str, str]:
    """Says what each full path is about to become, in the words of `finders.find_shadows`."""
    words = {None: "", DIRECTORY: "dir"}
    kinds = {distribution.locate(path): words.get(now, "file") for path, now in planned.items()}
    # The transaction removes `x.pyc` along with `x.py`, so mark it as gone too.
    removed = [path for path, kind in kinds.items() if path.endswith(".py") and not kind]
    return kinds | {f"{path}c": "" for path in removed}


def _links(
    distribution: Distribution, patched: Collection[str], planned: Mapping[str, str | None]
) -> set[str]:
    """The patched paths that are links once the plan is carried out."""
    kept = {p for p in patched if p not in planned and ospath.islink(distribution.locate(p))}
    return kept | {path for path, now in planned.items() if now and now.startswith(LINK)}


def _explain(path: str, shadow: str, root: str) -> str:
    if shadow.endswith(EXTENSION_SUFFIX) and os.path.dirname(shadow) == os.path.dirname(
        f"{root}/{path}"
    ):
        return (
            f"Python would run {shadow.removeprefix(f'{root}/')}, and not the patched {path}\n"
            "remove the compiled modules with a `delete` step, or install a pure build"
        )
    return f"Python would import {shadow} instead of the patched install"
