"""Python source as data: nothing here imports the code that it reads."""

from collections.abc import Callable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import ast

Parser = Callable[[str], "ast.Module"]
"""Parses source, or raises `SyntaxError`. The target's Python may accept newer syntax than ours."""
