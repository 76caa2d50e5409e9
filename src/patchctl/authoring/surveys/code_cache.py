"""Lets trial imports share compiled code, by each source's hash as in PEP 552.

Compiling is most of an import's time, and each trial has its own folder, so `__pycache__` cannot
help. The target's Python runs this file, so it must suit Python 3.9 and import next to nothing.
"""

from __future__ import annotations

import _imp
import marshal
import os
import sys
from importlib.machinery import SourceFileLoader

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def install(folder: str) -> None:
    compile_source = SourceFileLoader.source_to_code

    def source_to_code(loader: Any, data: Any, path: Any, *more: Any, **options: Any) -> Any:
        # An import hook may pass a syntax tree, or options that change the code.
        if options or not isinstance(data, bytes) or not isinstance(path, str):
            return compile_source(loader, data, path, *more, **options)
        saved = f"{folder}/{_imp.source_hash(sys.flags.optimize, data).hex()}"
        if os.path.exists(saved):
            with open(saved, "rb") as file:
                code = marshal.loads(file.read())
            _imp._fix_co_filename(code, path)  # type: ignore[attr-defined]
            return code
        code = compile_source(loader, data, path, *more)
        _save(saved, marshal.dumps(code))
        return code

    SourceFileLoader.source_to_code = source_to_code  # type: ignore[method-assign, assignment]


def _save(path: str, data: bytes) -> None:
    """Other trials may be reading, so the file appears whole."""
    draft = f"{path}.{os.urandom(8).hex()}"
    try:
        with open(draft, "wb") as file:
            file.write(data)
        os.replace(draft, path)
    except OSError:
        # An import must not fail for the cache's sake.
        return
