"""Compiles sources, and compares bytecode with them.

The probe runs this file in the target, so it must suit Python 3.9 and import next to nothing.
"""

from __future__ import annotations

import _imp
import marshal
import os
import sys
from _frozen_importlib_external import MAGIC_NUMBER

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType
    from typing import Any

# The flags in a bytecode file's header, by PEP 552.
_HASH_BASED, _CHECKED = 1, 2
# The code_digest of each source that was compiled, by the source's digest.
_code_digests: dict[bytes, bytes] = {}


def compile_errors(sources: dict[str, bytes]) -> dict[str, str]:
    errors = {}
    for path, source in sources.items():
        digest = _digest(source)
        if digest in _code_digests:
            continue
        try:
            _code_digests[digest] = _code_digest(_compile(source, 0))
        except SyntaxError as error:
            errors[path] = f"{path}:{error.lineno or 1}: {error.msg}"
        except (ValueError, RecursionError, MemoryError) as error:
            errors[path] = f"{path}: {error}"
    return errors


def code_digests(files: list[str]) -> dict[bytes, bytes]:
    """Maps the digest of each source file to the digest of its compiled code.

    `wrong_bytecode` uses the map to accept correct bytecode without compiling the source again.
    """
    found = {}
    for file in files:
        source = _read(file)
        if not compile_errors({file: source}):
            digest = _digest(source)
            found[digest] = _code_digests[digest]
    return found


def wrong_bytecode(bytecode: dict[str, str], known: dict[bytes, bytes], any_tag: bool) -> list[str]:
    """Returns the bytecode files that Python would run although they do not match their source.

    `bytecode` maps each file to its source. With `any_tag`, files for other Python versions are
    checked too.
    """
    return [file for file, source in bytecode.items() if _is_wrong(file, source, known, any_tag)]


def _is_wrong(file: str, source_file: str, known: dict[bytes, bytes], any_tag: bool) -> bool:
    try:
        data, source, status = _read(file), _read(source_file), os.stat(source_file)
    except OSError:
        return False
    magic, flags, stamp = data[:4], int.from_bytes(data[4:8], "little"), data[8:16]
    has_hash = stamp == _imp.source_hash(int.from_bytes(magic, "little"), source)
    _, tag, *options, _ = os.path.basename(file).split(".")
    if tag != sys.implementation.cache_tag or magic != MAGIC_NUMBER:
        # Another version's code cannot be loaded here, so judge the file by its header alone.
        return any_tag and flags == _HASH_BASED and not has_hash
    numbers = (int(status.st_mtime), len(source))
    has_time = stamp == b"".join((n & 0xFFFFFFFF).to_bytes(4, "little") for n in numbers)
    is_used = has_time
    if flags & _HASH_BASED:
        is_used = has_hash or not flags & _CHECKED
    level = "".join(options).removeprefix("opt-") or "0"
    if not is_used or not level.isdecimal():
        return False
    try:
        code = marshal.loads(data[16:])
        code_digest = _code_digest(code)
        if level == "0" and code_digest == known.get(_digest(source)):
            return False
        expected = _compile(source, min(int(level), 2))
    except (EOFError, ValueError, TypeError, AttributeError, SyntaxError):
        return True
    # Either comparison alone can fail for the same code: code with a NaN never compares equal, and
    # before Python 3.11 the digest of code with a set varies.
    return bool(code != expected and code_digest != _code_digest(expected))


def _compile(source: bytes, level: int) -> CodeType:
    import warnings

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return compile(source, "<patched>", "exec", dont_inherit=True, optimize=level)


def _code_digest(code: CodeType) -> bytes:
    """Hashes a code object, ignoring its file name.

    Marshal format 2 is used because its output does not depend on string interning.
    """
    data = marshal.dumps(_without_slices(code), 2)
    return _digest(data.replace(marshal.dumps(code.co_filename, 2), b"\0"))


def _without_slices(value: Any) -> Any:
    """From Python 3.14 a slice can be a constant, and format 2 has none. No constant is a list."""
    if isinstance(value, slice):
        return [value.start, value.stop, value.step]
    if isinstance(value, tuple):
        return tuple(map(_without_slices, value))
    if hasattr(value, "co_consts"):
        return value.replace(co_consts=_without_slices(value.co_consts))
    return value


def _digest(data: bytes) -> bytes:
    import hashlib

    return hashlib.sha256(data).digest()


def _read(path: str) -> bytes:
    with open(path, "rb") as file:
        return file.read()
