"""The small build backend that lets a registry be built by a patchctl inside the project.

`build-system.requires` cannot hold a relative path, but a backend can ask for an absolute one.
"""

from __future__ import annotations

import json
import os
import re
from pathlib import Path

from patchctl.projects.settings import SHIM_BACKEND
from patchctl.system import ospath

FOLDER = ".backend"
FILE = f"{FOLDER}/{SHIM_BACKEND}.py"
_TEXT = '''\
"""Written by `patchctl init`. It builds the patches with the patchctl that is in this project."""

from pathlib import Path

PATCHCTL = {path}


def get_requires_for_build_wheel(config_settings=None):
    here = Path(__file__).resolve().parent
    # An sdist has its own copy of the wheel, beside this file.
    copy = here / Path(PATCHCTL).name
    source = copy if copy.is_file() else here / PATCHCTL
    return ["patchctl @ " + source.resolve().as_uri()]


def _hook(name):
    def run(*arguments, **keywords):
        from patchctl import backend

        return getattr(backend, name)(*arguments, **keywords)

    return run


get_requires_for_build_editable = get_requires_for_build_wheel
get_requires_for_build_sdist = get_requires_for_build_wheel
build_wheel = _hook("build_wheel")
build_editable = _hook("build_editable")
build_sdist = _hook("build_sdist")
'''


def text(registry: str, source: str) -> bytes:
    folder = ospath.realpath(ospath.join(registry, FOLDER))
    path = ospath.relpath(ospath.in_real_folder(source), folder)
    return _TEXT.format(path=json.dumps(path, ensure_ascii=False)).encode()


def source_of(registry: str) -> str:
    """The path of the patchctl that the registry's shim names, or "" if it has none."""
    file = Path(registry, FILE)
    if not file.is_file():
        return ""
    code = file.read_text("utf-8", "replace")
    if not (found := re.search(r"""(?m)^PATCHCTL = \(?\s*["'](.+)["']""", code)):
        return ""
    return ospath.realpath(ospath.join(registry, FOLDER, found[1]))


def sdist_files(registry: str) -> dict[str, str]:
    """What an sdist needs of the shim: each file's path in the sdist, and its path on disk."""
    if not (source := source_of(registry)):
        return {}
    files = {FILE: ospath.join(registry, FILE)}
    name = f"{FOLDER}/{os.path.basename(source)}"
    for path in filter(os.path.isfile, (source, ospath.join(registry, name))):
        files[name] = path
    return files
