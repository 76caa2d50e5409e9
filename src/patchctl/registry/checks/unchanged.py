from __future__ import annotations

import ast
import hashlib
from collections.abc import Hashable
from typing import Any

from patchctl import fields
from patchctl.errors import CheckFailed
from patchctl.fields import Key, Table
from patchctl.files.payloads import Payloads
from patchctl.files.tree import Tree
from patchctl.pysource import Parser
from patchctl.pysource.lookup import Found, Lookup, Unsettled, namesakes
from patchctl.pysource.module import is_docstring
from patchctl.pysource.shape import shapes
from patchctl.registry.checks.base import Check


def find_definition(tree: Tree, parse: Parser, target: str) -> Found:
    try:
        return Lookup(tree, parse).find(target)
    except Unsettled as error:
        raise CheckFailed(f"{target} is not to be found in the source: {error}") from error


def definition_digest(nodes: list[ast.AST]) -> str:
    def reflowed(value: Any) -> list[Hashable] | None:
        if is_docstring(value):
            return [" ".join(value.value.value.split())]
        return None

    # Use `ascii`, because the characters that `repr` escapes vary with the Python version.
    return hashlib.sha256(ascii(shapes(nodes, reflowed)).encode()).hexdigest()


class Unchanged(Check):
    """Holds when a definition is as it was recorded, comments and layout aside."""

    keys = (
        Key("target", fields.TARGET, "The def or class, as module:qualname.", required=True),
        Key("digest", fields.SHA256, "As `patchctl new --watch` records it.", required=True),
    )

    def __init__(self, values: Table, payloads: Payloads) -> None:
        self.target: str = values["target"]
        self.digest: str = values["digest"]

    def inspect(self, tree: Tree, parse: Parser) -> None:
        found = find_definition(tree, parse, self.target)
        digest = definition_digest(namesakes(found))
        if digest != self.digest:
            raise CheckFailed(
                f"{self.target} has changed, in {found.module.path}\nits digest is now {digest}"
            )
