"""Speeds up repeated parsing of a large file, by parsing only the parts that define a name.

Which names each part defines is cached, so an unchanged part is not parsed again to find out.
"""

from __future__ import annotations

import ast
import re
from functools import lru_cache

from patchctl.pysource import Parser
from patchctl.pysource.module import DEFINITIONS, parse_here, statements_in_scope

# Below this, parsing the whole file again costs less than cutting it up.
SMALLEST_CHARACTERS = 20_000
_BEFORE_DEFINITION = re.compile(r"(?<=\n\n)(?=@|def |class |async def )")


def parse_excerpt(parse: Parser, name: str, text: str) -> ast.Module:
    """Parses at least the top-level defs and classes called `name`, keeping their line numbers."""
    if len(text) < SMALLEST_CHARACTERS:
        return parse(text)
    pieces = _BEFORE_DEFINITION.split(text)
    try:
        # Blank out the other pieces. If a cut falls inside a string or after a decorator, a piece
        # does not parse, and the whole text is parsed instead.
        kept = [each if name in _defined_in(each) else "\n" * each.count("\n") for each in pieces]
    except SyntaxError:
        return parse(text)
    return parse("".join(kept))


@lru_cache(maxsize=1024)
def _defined_in(piece: str) -> frozenset[str]:
    statements = statements_in_scope(parse_here(piece))
    return frozenset(each.name for each in statements if isinstance(each, DEFINITIONS))
