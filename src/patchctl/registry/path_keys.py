"""Handles `$` in a manifest's paths. Variables are refused, and `$$` is a literal `$`."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

from patchctl.errors import Invalid
from patchctl.fields import Table
from patchctl.system.paths import is_url

PATH_KEYS = frozenset(
    ("exclude", "file", "files", "from", "glob", "paths", "purge", "root", "source", "target", "to")
)


def unescaped(table: Table) -> tuple[dict[str, Any], list[Invalid]]:
    """The table with its paths as they are on disk, and a fault for each that has a variable."""
    result, faults = dict(table), []
    for key in sorted(PATH_KEYS.intersection(table)):
        try:
            result[key] = _each_string(table[key], _unescape)
        except Invalid as fault:
            faults.append(Invalid(str(fault), key=key))
    to = str(table.get("to"))
    if to.startswith("~") and not (table.get("kind") == "archive" and re.match("~(/|$)", to)):
        message = f"'~' is not expanded in {to!r}; if it is part of the name, write './{to}'"
        faults.append(Invalid(message, key="to"))
    return result, faults


def escaped(table: Table) -> dict[str, Any]:
    """The table with each `$` in its paths doubled, as a manifest has to spell it."""
    result = dict(table)
    for key in PATH_KEYS.intersection(table):
        result[key] = _each_string(table[key], lambda path: path.replace("$", "$$"))
    return result


def _unescape(path: str) -> str:
    if "$" in path and (
        variable := re.search(r"\$([A-Za-z_]\w*|\{[^}]*}?|\([^)]*\)?)", path.replace("$$", "/"))
    ):
        raise Invalid(
            f"{variable[0]} is not expanded, since a patch has to be the same everywhere; "
            "write the path out, or write $$ for a $ that is part of a name"
        )
    return path.replace("$$", "$")


def _each_string(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, list):
        return [_each_string(each, change) for each in value]
    if isinstance(value, dict):
        return {change(name): _each_string(each, change) for name, each in value.items()}
    if isinstance(value, str) and not is_url(value):
        return change(value)
    return value
