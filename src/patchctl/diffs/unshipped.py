"""Conventional names of the files and folders in a repository, such as `docs/` and `setup.py`.

These names do not decide what a wheel ships. They keep `docs/core.py` from being taken for
`demo/core.py`, and mark the files that no wheel is built from.
"""

from __future__ import annotations

import re
from collections.abc import Sequence

SOURCE_ROOTS = {"src", "lib", "python"}

_FOLDERS = """
    test tests testing testdata test_data unittest unittests unit_test unit_tests doc docs example
    examples sample samples demos notebooks tutorial tutorials bench benches benchmark benchmarks
    ci docker changelog changelog.d changes news newsfragments releasenotes requirements scripts
""".split()  # noqa: SIM905
# These patterns are not compiled here, because most runs never use them.
_PROJECT_SCRIPT = (
    r"(setup|conftest|noxfile|tasks|dodo|fabfile|versioneer|runtests|manage|hatch_build|pdm_build"
    r"|build|build_backend|build_utils|test_.*)\.py"
)
_COMPILED = (
    r"(?is).*\.(pyx|pxd|pxi|so|[ch](c|h|pp|xx)?|inl|[it]pp|cuh?|hip|rs|go|zig|mm?|s|asm|f(9[05])?)"
    r"(\.(in|src|tp))?"
)
_DOCUMENT = r"(?is).*\.(md|mdx|rst|adoc|ipynb|png|jpe?g|gif|svg|webp|pdf)"
REBUILD_HINT = (
    "Build a wheel from the patched source and install that, or put the rebuilt extension in "
    "place with a `copy` step."
)
LACKS_SOURCE_HINT = (
    "The wheel lacks this source of compiled code, so the change needs a rebuild.\n"
    f"{REBUILD_HINT}\n"
    "If the wheel has it elsewhere, map it with `paths`. If it is not needed, use `exclude`."
)


def no_place_hint(path: str) -> str:
    if is_compiled(path):
        return LACKS_SOURCE_HINT
    return "Map it with the step's `paths` or `strip`, or leave it out with `exclude`."


def is_compiled(name: str) -> bool:
    return bool(re.fullmatch(_COMPILED, name))


def is_python(name: str) -> bool:
    return name.lower().endswith((".py", ".pyi", ".pth"))


def is_document(name: str) -> bool:
    return bool(re.fullmatch(_DOCUMENT, name))


def passes_unshipped(folders: Sequence[str]) -> bool:
    # Folder names in an absolute path, such as `/home/ci` or `.venv`, say nothing about shipping.
    return "" not in folders[:1] and any(map(_is_unshipped_folder, folders))


def _is_unshipped_folder(name: str) -> bool:
    is_hidden = name.startswith(".") and name[1:2] not in ("", ".")
    return is_hidden or name.lower() in _FOLDERS or name.lower().endswith(".egg-info")


def is_unshipped(parts: Sequence[str]) -> bool:
    """Whether wheels usually leave this file out. `parts` is its path from the project's top."""
    if len(parts) == 1 or (len(parts) == 2 and parts[0] in SOURCE_ROOTS):
        name = parts[-1].removesuffix(".in")
        is_code = is_python(name) or is_compiled(name) or name.endswith(".inc")
        return not is_code or bool(re.fullmatch(_PROJECT_SCRIPT, name))
    return passes_unshipped(parts[:-1])
