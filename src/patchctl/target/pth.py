"""Reads the .pth files and other code that Python runs at start-up."""

import os

from patchctl.system import ospath
from patchctl.target.interpreter import Interpreter

_CODE = ("import ", "import\t")


def named_folders(pth_file: str) -> list[str]:
    named = (line.rstrip() for line in _lines(pth_file) if not line.startswith(("#", *_CODE)))
    return [ospath.join(os.path.dirname(pth_file), line) for line in named]


def has_startup_code(interpreter: Interpreter) -> bool:
    """Whether anything but the folders on `sys.path` could affect what the interpreter imports."""
    with open(interpreter.executable, "rb") as program:
        is_script = program.read(2) == b"#!"
    # Assume so for a wrapper script, and for a zip on the path, whose bytecode only it can read.
    if is_script or any(map(os.path.isfile, interpreter.path)):
        return True
    sites = set(map(ospath.realpath, filter(None, [*interpreter.sites, interpreter.user_site])))
    for folder in filter(os.path.isdir, interpreter.path):
        for name in os.listdir(folder):
            is_hook = name.partition(".")[0] in ("sitecustomize", "usercustomize")
            if is_hook or name.endswith(".start"):
                return True
            is_read = name.endswith(".pth") and ospath.realpath(folder) in sites
            if is_read and any(line.startswith(_CODE) for line in _lines(f"{folder}/{name}")):
                return True
    return False


def _lines(pth_file: str) -> list[str]:
    """Like Python, this passes over a file that cannot be read."""
    try:
        with open(pth_file, encoding="utf-8-sig", errors="replace") as file:
            return file.read().splitlines()
    except OSError:
        return []
