"""Writes a template over a pattern's matches, and proves that the text means what was meant."""

from __future__ import annotations

import ast
import re
from bisect import bisect_left
from collections.abc import Hashable
from itertools import accumulate, pairwise
from typing import Any

from patchctl.errors import Conflict
from patchctl.files.document import Splice, spliced
from patchctl.pysource.module import Module, Parser, reindented
from patchctl.pysource.pattern import HOLES, Pattern, hole_name
from patchctl.pysource.precedence import needs_parentheses
from patchctl.pysource.search import Hit
from patchctl.pysource.shape import Parameter, shapes

_PASS: list[Hashable] = [("Pass",)]
_FILLER = r"(?:\s|#[^\n]*)*"


def rewritten(module: Module, hits: list[Hit], template: Pattern, parse: Parser) -> bytes:
    # Parentheses go in where precedence asks for them; failing that, around everything.
    for wrap_all in (False, True):
        rewriter = _Rewriter(module, hits, template, parse, wrap_all)
        splices = rewriter.splices(0, len(module.text))
        if rewriter.is_faithful(splices):
            return module.document.edited(splices)
    lines = ", ".join(str(line) for line in sorted({hit.nodes[0].lineno for hit in hits})[:8])
    raise Conflict(f"{module.path}: the rewrite would not mean what it says at line {lines}")


class _Rewriter:
    def __init__(
        self, module: Module, hits: list[Hit], template: Pattern, parse: Parser, wrap_all: bool
    ) -> None:
        self.module = module
        self.template = template
        self.parse = parse
        self.wrap_all = wrap_all
        placed = [(*self.span(hit.nodes), hit) for hit in hits]
        self.placed = sorted(placed, key=lambda each: (each[0], -each[1]))
        self.starts = [start for start, _, _ in self.placed]
        self.hit_at = {id(node): hit for hit in hits for node in hit.nodes}
        self.slots = {
            template.span(node)[0]: (parent, node)
            for statement in template.statements
            for parent in ast.walk(statement)
            for node in ast.iter_child_nodes(parent)
            if isinstance(node, ast.Name) and hole_name(node)
        }

    def span(self, nodes: list[Any]) -> tuple[int, int]:
        return self.module.span(nodes[0])[0], self.module.span(nodes[-1])[1]

    def splices(self, start: int, end: int, inside: Hit | None = None) -> list[Splice]:
        """The outermost matches between two offsets."""
        found = []
        index = bisect_left(self.starts, start)
        while index < len(self.placed) and self.starts[index] < end:
            first, last, hit = self.placed[index]
            if start <= first and last <= end and hit is not inside:
                found.append(self.splice(hit, first, last))
                start = last
            index += 1
        return found

    def splice(self, hit: Hit, start: int, end: int) -> Splice:
        if not self.template.statements:
            if self.leaves_pass(hit):
                return Splice(start, end, "pass")
            return self.module.removal(start, end)
        text = self.filled(hit, self.module.indentation(start))
        if hit.block:
            return Splice(start, end, text)
        new: Any = self.template.expression
        new = hit.captures.get(hole_name(new) or "", new)
        slot = hit.nodes[0]
        is_sole_argument = isinstance(hit.parent, ast.Call) and slot is not hit.parent.func
        is_enclosed = not is_sole_argument and self.is_enclosed(self.module.text, start, end)
        # A lone generator argument shares the call's parentheses, which its span takes in.
        took_the_calls = is_sole_argument and end == self.module.span(hit.parent)[1]
        if took_the_calls:
            return Splice(start, end, f"({text})")
        return Splice(
            start, end, text if is_enclosed else self.wrapped(new, text, hit.parent, slot)
        )

    def leaves_pass(self, hit: Hit) -> bool:
        """Whether a removed statement needs `pass` to hold its place."""
        empties_block = hit.nodes[0] is hit.block[0] and all(
            id(node) in self.hit_at for node in hit.block
        )
        alone = self.module.stands_alone(*self.span(hit.nodes))
        return not alone or (empties_block and not isinstance(hit.parent, ast.Module))

    def filled(self, hit: Hit, indentation: str) -> str:
        template = self.template
        pieces = []
        done = 0
        for hole in HOLES.finditer(template.text):
            if not hole[1]:
                continue
            before = template.text[done : hole.start()]
            captured = hit.captures[hole[1]]
            done = hole.end()
            depth = indentation + template.indentation(hole.start())
            text = self.captured_text(hit, captured, depth)
            if isinstance(captured, ast.expr) and hole.start() in self.slots:
                parent, slot = self.slots[hole.start()]
                if slot is not template.expression or hit.block:
                    is_argument = isinstance(parent, ast.Call) and slot is not parent.func
                    if is_argument or not self.is_enclosed(template.text, *hole.span()):
                        text = self.wrapped(captured, text, parent, slot)
            elif captured == []:
                # An empty run takes its comma, or its line, with it.
                if comma := re.match(r"\s*,[ \t]*|\n[ \t]*", template.text[done:]):
                    done += comma.end()
                else:
                    before = re.sub(r",\s*$|\n[ \t]*$", "", before)
            pieces += [reindented(before + "x", "", indentation)[:-1], text]
        pieces.append(reindented(template.text[done:], "", indentation))
        return "".join(pieces)

    def captured_text(self, hit: Hit, captured: Any, indentation: str) -> str:
        nodes = captured if isinstance(captured, list) else [captured]
        if not nodes or isinstance(nodes[0], str):
            return ", ".join(nodes)
        is_code_block = isinstance(nodes[0], ast.stmt)
        start, end = self.span(nodes)
        if is_code_block:
            start, end = self.with_comments(start, end, self.span(hit.nodes))
        elif isinstance(captured, list):
            start, end = self.whole_run(nodes, start, end)
        text = spliced(self.module.text, self.splices(start, end, hit), start, end)
        old = self.module.indentation(start)
        return reindented(text, old, indentation) if is_code_block else text

    def with_comments(self, start: int, end: int, limits: tuple[int, int]) -> tuple[int, int]:
        """Widens statements to the comments above and behind them, within the match."""
        text, document = self.module.text, self.module.document
        if not self.module.stands_alone(start, end):
            return start, end
        while (above := document.line_start(document.line_start(start) - 1)) > limits[0]:
            line = text[above : document.line_end(above)]
            if not line.startswith(self.module.indentation(start) + "#"):
                break
            start = above + line.index("#")
        line_end = document.line_end(end - 1) - 1
        return start, line_end if line_end < limits[1] else end

    def whole_run(self, nodes: list[Any], start: int, end: int) -> tuple[int, int]:
        """Widens a run to its first and last items' own parentheses and stars."""
        text = self.module.text
        spans = [self.module.span(node) for node in nodes]
        gaps = "".join(text[left[1] : right[0]] for left, right in pairwise(spans))
        depths = [0, *accumulate({"(": 1, ")": -1}.get(c, 0) for c in re.sub("#.*", "", gaps))]
        for _ in range(-min(depths)):
            start = text.rfind("(", 0, start)
        for _ in range(depths[-1] - min(depths)):
            end = text.find(")", end) + 1
        if isinstance(nodes[0], Parameter) and nodes[0].passed in ("*", "**"):
            start = text.rfind(nodes[0].passed, 0, start)
        return start, end

    def is_enclosed(self, text: str, start: int, end: int) -> bool:
        return (
            not self.wrap_all
            and text[max(start - 200, 0) : start].rstrip().endswith("(")
            and bool(re.compile(rf"{_FILLER}\)").match(text, end))
        )

    def wrapped(self, new: ast.AST, text: str, parent: ast.AST, slot: ast.AST) -> str:
        if isinstance(new, (ast.Slice, ast.Starred)) or text.isidentifier():
            return text
        wraps = self.wrap_all or needs_parentheses(new, text, parent, slot)
        if not wraps and "\n" in text:
            # It may have relied on brackets that it is leaving behind.
            try:
                wraps = len(self.parse(text).body) != 1
            except SyntaxError:
                wraps = True
        return f"({text})" if wraps else text

    def is_faithful(self, splices: list[Splice]) -> bool:
        """Parses the top-level statements that were edited, and compares them with the intent."""
        document = self.module.document
        first, last = splices[0].start, splices[-1].end
        spans = [(node, *self.module.span(node)) for node in self.module.tree.body]
        lines = [
            (node, document.line_start(start), document.line_end(end - 1))
            for node, start, end in spans
        ]
        edited = [each for each in lines if each[1] < last and each[2] > first]
        start, end = edited[0][1], edited[-1][2]
        nodes = [node for node, line_start, _ in lines if start <= line_start < end]
        try:
            result = self.parse(spliced(self.module.text, splices, start, end)).body
        except SyntaxError:
            return False
        return shapes(result, _plain_names) == self.meant(nodes, None)

    def meant(self, value: Any, inside: Hit | None) -> list[Hashable]:
        def override(node: Any) -> list[Hashable] | None:
            hit = self.hit_at.get(id(node))
            if hit is None or hit is inside:
                return _plain_names(node)
            return self.meant_by(hit) if node is hit.nodes[0] else []

        return shapes(value, override)

    def meant_by(self, hit: Hit) -> list[Hashable]:
        def override(node: Any) -> list[Hashable] | None:
            name = hole_name(node)
            captured = hit.captures.get(name or "")
            holds_statements = isinstance(captured, (list, ast.stmt))
            if name is None or (isinstance(node, ast.Expr) and not holds_statements):
                return _plain_names(node)
            if isinstance(node, ast.alias) and isinstance(captured, str):
                return None
            return self.meant(captured, hit)

        if not self.template.statements:
            return _PASS if self.leaves_pass(hit) else []
        return shapes(self.template.statements if hit.block else self.template.expression, override)


def _plain_names(node: Any) -> list[Hashable] | None:
    """A captured attribute may become a variable, and the other way round."""
    return [node.id] if isinstance(node, ast.Name) else None
