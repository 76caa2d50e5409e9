"""Tells whether a change that was carried to another release landed in another function.

Similar functions have similar lines, so a hunk can fit, and a merge can be clean, in the wrong one.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from contextlib import suppress

from patchctl.pysource.module import DEFINITIONS, parse_here

Scope = tuple[str, ...]
"""The names of a definition and those around it. The top of the file is ()."""
Outline = dict[Scope, list[bytes]]
"""The lines that belong to each scope, and not to one inside it."""
Change = tuple[bytes, bytes]
"""A file before and after."""

_FUNCTION = re.compile(rb"[A-Za-z_$][^(]*?(\w+)\s*\(")


def moved(path: str, meant: Change, made: Change) -> str:
    """Says how `made` changes a function that `meant` leaves alone, or returns "".

    A change may follow a function that was renamed.
    """
    if meant[0] == made[0]:
        return ""
    base, ours, theirs, result = _outlines(path, [*meant, *made])
    wanted = _changed(base, ours)
    around = {scope[:depth] for scope in wanted for depth in range(len(scope) + 1)}
    strays = _changed(theirs, result) - wanted
    if around & (base.keys() - theirs.keys()):
        # The function is gone. One that the base lacks may be the same under a new name.
        strays &= base.keys()
    if not strays:
        return ""
    return f"the change to {_names(wanted)} would land in {_names(strays)}"


def changed_names(path: str, change: Change) -> str:
    """Names the functions and classes whose own lines the change touches."""
    return _names(_changed(*_outlines(path, [*change])))


def _changed(before: Outline, after: Outline) -> set[Scope]:
    return {scope for scope in before | after if before.get(scope) != after.get(scope)}


def _names(scopes: set[Scope]) -> str:
    return ", ".join(".".join(scope) or "the top level" for scope in sorted(scopes))


def _outlines(path: str, files: list[bytes]) -> list[Outline]:
    if path.endswith((".py", ".pyi")):
        with suppress(SyntaxError):
            return [_outline(data, _by_syntax(data)) for data in files]
    return [_outline(data, list(_by_indentation(data))) for data in files]


def _outline(data: bytes, scopes: list[Scope]) -> Outline:
    outline: Outline = {(): []}
    for scope, line in zip(scopes, data.splitlines(), strict=True):
        # A blank line or a comment between two functions belongs to neither.
        if line.strip() and not line.lstrip().startswith(b"#"):
            outline.setdefault(scope, []).append(line)
    return outline


def _by_syntax(data: bytes) -> list[Scope]:
    scopes: list[Scope] = [()] * len(data.splitlines())
    # The walk reaches a definition before those inside it.
    for node in ast.walk(parse_here(data)):
        if isinstance(node, DEFINITIONS):
            start = min(each.lineno for each in (node, *node.decorator_list)) - 1
            end = node.end_lineno or node.lineno
            scopes[start:end] = [(*scopes[start], node.name)] * (end - start)
    return scopes


def _by_indentation(data: bytes) -> Iterator[Scope]:
    """As diff does, takes an unindented line for the start of a function."""
    scope: Scope = ()
    for line in data.splitlines():
        if function := _FUNCTION.match(line[:200]):
            scope = (function[1].decode(),)
        elif line[:1].isalpha():
            scope = ()
        yield scope
