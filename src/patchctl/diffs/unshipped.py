"""The parts of a repository that wheels do not ship, known by their names."""

from __future__ import annotations

import re
from collections.abc import Sequence

SOURCE_ROOTS = {"src", "lib", "python"}

# Left for `re` to compile on first use, which most runs never come to.
_FOLDER = (
    r"(?i)\.[^.].*|tests?|testing|test_?data|unit_?tests|docs?|examples?|samples?|demos|notebooks"
    r"|tutorials?|bench|benches|benchmarks?|ci|docker|changelog(\.d)?|changes|news|newsfragments"
    r"|releasenotes|requirements|scripts|.*\.egg-info"
)
_PROJECT_SCRIPT = (
    r"(setup|conftest|noxfile|tasks|dodo|fabfile|versioneer|runtests|manage|hatch_build|pdm_build"
    r"|build|build_backend|build_utils|test_.*)\.py"
)
# What a wheel holds or is compiled from. To leave it out could be to apply half a fix.
_CODE = r"(?is).*\.(py[ix]?|pxd|pxi|pth|so|[ch](c|h|pp|xx)?|cuh?|hip|rs|go|f(9[05])?)"


def passes_unshipped(folders: Sequence[str]) -> bool:
    # An absolute path may pass through anyone's `/home/ci` or `.venv`.
    return "" not in folders[:1] and any(re.fullmatch(_FOLDER, name) for name in folders)


def is_unshipped(parts: Sequence[str]) -> bool:
    """`parts` is a file's path from the top of a project."""
    if len(parts) == 1 or (len(parts) == 2 and parts[0] in SOURCE_ROOTS):
        return not re.fullmatch(_CODE, parts[-1]) or bool(re.fullmatch(_PROJECT_SCRIPT, parts[-1]))
    return passes_unshipped(parts[:-1])
