"""Finds the built extensions that a shipped C, C++ or Cython source went into.

Only an extension in the source's own folder counts. So headers for other packages' builds, and
sources that are compiled at run time, belong to none.
"""

from __future__ import annotations

import re
from posixpath import basename, dirname

from patchctl.files.tree import Tree

_UNITS = (".c", ".cc", ".cpp", ".cxx", ".pyx", ".pxd")
SOURCES = (*_UNITS, ".pxi", ".h", ".hh", ".hpp", ".hxx")
_BUILT = (".so", ".pyd", ".dll", ".dylib")
_INCLUDE = rb'(?m)^[ \t]*(?:#[ \t]*include|include|cdef extern from)[ \t]*["\'<]([^"\'>\n]+)'
_CIMPORT = rb"(?m)^[ \t]*(?:from[ \t]+\S+[ \t]+)?cimport\b.*"


def built_from(source: str, tree: Tree) -> list[str]:
    """Returns the extensions beside `source` that were built from it."""
    folder = dirname(source)
    beside = [path for path in tree.owned() if dirname(path) == folder]
    extensions = sorted(path for path in beside if path.endswith(_BUILT))
    if not extensions or source not in beside:
        return []
    texts = {
        basename(path): node.read()
        for path in beside
        if path.endswith(SOURCES) and (node := tree.resolve(path))
    }
    found = [each for each in extensions if basename(source) in _sources_of(each, texts)]
    # A `.pxi` file exists only to be included, though the wheel may lack the file that does so.
    if not found and source.endswith(".pxi"):
        return extensions
    return found


def _sources_of(extension: str, texts: dict[str, bytes]) -> set[str]:
    """The files that are named after the extension or define it, and those that they include."""
    module = basename(extension).partition(".")[0]
    entry = re.compile(rb"(PyInit_|_MODULE\(\s*)%s\b" % re.escape(module.encode(errors="replace")))
    waiting = [
        name
        for name, text in texts.items()
        if name.endswith(_UNITS) and (_stem(name) == _stem(module) or entry.search(text))
    ]
    found: set[str] = set()
    while waiting:
        name = waiting.pop()
        if name in texts and name not in found:
            found.add(name)
            waiting += _included(texts[name])
    return found


def _stem(name: str) -> str:
    """`fast.c` may be built as `_fast.abi3.so` or `libfast.so`."""
    return name.partition(".")[0].removeprefix("lib").lstrip("_")


def _included(text: bytes) -> list[str]:
    names = [path.rpartition(b"/")[2] for path in re.findall(_INCLUDE, text)]
    # Any name in `from a.b cimport c` may be a module.
    words = re.findall(rb"\w+", b" ".join(re.findall(_CIMPORT, text)))
    names += [word + b".pxd" for word in words]
    return [name.decode(errors="replace") for name in names]
