"""Matches a pattern against nodes, by backtracking that never tries the same state twice.

A state is a position in the pattern, a position in the code, and the captures of the holes that the
pattern uses more than once. Without such repeated holes, matching takes polynomial time. With them
it is NP-hard, so the number of steps is limited.
"""

from __future__ import annotations

import ast
from collections import Counter
from collections.abc import Hashable, Iterator
from functools import cache
from typing import Any, NamedTuple

from patchctl.errors import Conflict
from patchctl.pysource.pattern import Captures, Pattern, as_written, hole_name, is_run
from patchctl.pysource.shape import fields, shapes

# The limit is about two seconds of work, and grows with the number of places that are searched.
_BASE_STEPS = 600_000
_STEPS_PER_PLACE = 50


class _Run(NamedTuple):
    """What a `$$$` hole captured: `values[start:end]`. It is copied only after a full match."""

    values: list[Any]
    start: int
    end: int


class Matcher:
    """Matches one pattern. Use a new matcher for each search, since it caches nodes."""

    def __init__(self, pattern: Pattern) -> None:
        self.pattern = pattern
        counts = Counter(gap.after for gap in pattern.gaps)
        self.repeated = [name for name, count in counts.items() if count > 1]
        self._steps_left = _BASE_STEPS
        self._line = 0
        self._fields_of = cache(fields)
        # Nodes with the same shape get the same number.
        numbers: dict[Hashable, int] = {}
        self._number_of = cache(lambda node: numbers.setdefault(shapes(node)[0], len(numbers)))

    def expression(self, node: ast.expr) -> Captures | None:
        self._begin_at(node)
        found = next(self._match(self.pattern.expression, node, {}), None)
        if found is None:
            return None
        return _with_lists(found)

    def statements(self, block: list[ast.stmt]) -> Iterator[tuple[list[ast.stmt], Captures]]:
        """The matches in a block, from the top. They do not overlap."""
        start = 0
        tried: set[Hashable] = set()
        while start < len(block):
            self._begin_at(block[start])
            # States that hold a repeated hole's capture seldom come up again, so forget them.
            if self.repeated:
                tried = set()
            ways = self._sequence(self.pattern.statements, 0, block, start, {}, tried)
            end, found = next(ways, (start, {}))
            if end > start:
                yield block[start:end], _with_lists(found)
                # The states on the way to a match did not fail, so they may be tried again.
                tried = set()
            start = max(end, start + 1)

    def _begin_at(self, node: ast.expr | ast.stmt) -> None:
        self._line = node.lineno
        self._steps_left += _STEPS_PER_PLACE

    def _spend(self, steps: int) -> None:
        self._steps_left -= steps
        if self._steps_left < 0 and self.repeated:
            names = ", ".join(map(as_written, self.repeated))
            raise Conflict(
                f"the pattern can be tried in too many ways near line {self._line}, "
                f"because it repeats {names}\nspell out more of the code, or use fewer $$$ holes"
            )

    def _match(self, pattern: Any, value: Any, captures: Captures) -> Iterator[Captures]:
        """The captures for each way that `value` fits `pattern`.

        Any two results differ in the capture of at least one repeated hole.
        """
        self._spend(1)
        if isinstance(pattern, list) or isinstance(value, list):
            values = value or []
            for end, found in self._sequence(pattern or [], 0, values, 0, captures, set()):
                if end == len(values):
                    yield found
        elif name := hole_name(pattern):
            # `f($X)` means one plain argument, so `*args` and `key=1` do not match.
            if value is not None and not isinstance(value, (ast.keyword, ast.Starred)):
                captured = _Run([value], 0, 1) if is_run(pattern) else value
                yield from self._capture(name, captured, captures)
        elif not isinstance(pattern, ast.AST):
            if pattern == value:
                yield captures
        elif type(pattern) is type(value):
            ours, theirs = self._fields_of(pattern), self._fields_of(value)
            pairs = [(ours.get(name), theirs.get(name)) for name in ours | theirs]
            yield from self._match_all(pairs, captures)

    def _match_all(self, pairs: list[tuple[Any, Any]], captures: Captures) -> Iterator[Captures]:
        if not pairs:
            yield captures
            return
        for found in self._match(*pairs[0], captures):
            yield from self._match_all(pairs[1:], found)

    def _sequence(
        self,
        patterns: list[Any],
        index: int,
        values: list[Any],
        start: int,
        captures: Captures,
        tried: set[Hashable],
    ) -> Iterator[tuple[int, Captures]]:
        """The end index and captures for each way that `patterns[index:]` fit `values[start:]`."""
        held = tuple(self._meaning(captures[name]) for name in self.repeated if name in captures)
        if (index, start, held) in tried:
            return
        tried.add((index, start, held))
        self._spend(1)
        if index == len(patterns):
            yield start, captures
        elif is_run(patterns[index]):
            name = hole_name(patterns[index]) or ""
            is_last = index == len(patterns) - 1
            for end in [len(values)] if is_last else range(start, len(values) + 1):
                if name not in self.repeated and (index + 1, end, held) in tried:
                    # An earlier attempt at this `$$$` hole already tried this end and all later
                    # ones.
                    break
                for found in self._capture(name, _Run(values, start, end), captures):
                    yield from self._sequence(patterns, index + 1, values, end, found, tried)
        elif start < len(values):
            for found in self._match(patterns[index], values[start], captures):
                yield from self._sequence(patterns, index + 1, values, start + 1, found, tried)

    def _capture(self, name: str, value: Any, captures: Captures) -> Iterator[Captures]:
        self._spend(1)
        if name not in captures:
            yield captures | {name: value}
            return
        earlier = captures[name]
        if isinstance(value, _Run) and value.end - value.start != earlier.end - earlier.start:
            return
        if self._meaning(earlier) == self._meaning(value):
            yield captures

    def _meaning(self, captured: Any) -> Hashable:
        """A key that is equal for captures of the same code, and is quick to compare."""
        if isinstance(captured, _Run):
            self._spend((captured.end - captured.start) // 4)
            return tuple(map(self._meaning, captured.values[captured.start : captured.end]))
        if isinstance(captured, ast.Name):
            return (captured.id,)
        if not isinstance(captured, ast.AST):
            return tuple(shapes(captured))
        return self._number_of(captured)


def _with_lists(captures: Captures) -> Captures:
    return {
        name: value.values[value.start : value.end] if isinstance(value, _Run) else value
        for name, value in captures.items()
    }
