"""Replaces a pattern's matches with a template, and checks the result by parsing it again."""

from __future__ import annotations

import ast
import re
from bisect import bisect_left
from collections.abc import Hashable
from itertools import accumulate, pairwise
from typing import Any

from patchctl.errors import Conflict
from patchctl.files.document import Splice, spliced
from patchctl.pysource import Parser
from patchctl.pysource.module import Module, reindented
from patchctl.pysource.pattern import Gap, Pattern, hole_name
from patchctl.pysource.precedence import needs_parentheses
from patchctl.pysource.search import Hit
from patchctl.pysource.shape import Override, Parameter, as_list, shapes

_PASS: list[Hashable] = [("Pass",)]
_FILLER = r"(?:\s|#[^\n]*)*"


def rewritten(
    module: Module, hits: list[Hit], patterns: tuple[Pattern, Pattern], parse: Parser
) -> bytes:
    """The module's source with each hit replaced. `patterns` is (search pattern, template)."""
    # Each style keeps less of the file's layout than the last, and is more likely to be right.
    for style in ("keep layout", "plain", "parenthesise"):
        rewriter = _Rewriter(module, hits, patterns, parse, style)
        splices = rewriter.splices(0, len(module.text))
        if rewriter.parses_as_expected(splices):
            return module.document.edited(splices)
    lines = ", ".join(str(line) for line in sorted({hit.nodes[0].lineno for hit in hits})[:8])
    raise Conflict(f"{module.path}: the rewrite would not mean what it says at line {lines}")


class _Rewriter:
    def __init__(
        self,
        module: Module,
        hits: list[Hit],
        patterns: tuple[Pattern, Pattern],
        parse: Parser,
        style: str,
    ) -> None:
        self.module = module
        match, template = patterns
        self.template = template
        self.parse = parse
        self.wrap_all = style == "parenthesise"
        self.keeps_layout = style == "keep layout"
        self.common_gaps = {gap.meaning for gap in match.gaps if self.keeps_layout}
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
        """The edits for the outermost matches between two offsets, except the match `inside`."""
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
            # A pattern's `if` also matches an `elif`, which has to stay an `elif`.
            was_elif = isinstance(hit.nodes[0], ast.If) and self.module.text.startswith(
                "elif", start
            )
            if was_elif and text.startswith("if"):
                text = f"el{text}"
            return Splice(start, end, text)
        new: Any = self.template.expression
        new = hit.captures.get(hole_name(new) or "", new)
        slot = hit.nodes[0]
        is_argument = isinstance(hit.parent, ast.Call) and slot is not hit.parent.func
        is_enclosed = not is_argument and self.is_enclosed(self.module.text, start, end)
        # In `f(x for x in y)`, the generator's span includes the call's parentheses.
        includes_call_parentheses = is_argument and end == self.module.span(hit.parent)[1]
        if includes_call_parentheses:
            text = f"({text})"
        elif not is_enclosed:
            text = self.wrapped(new, text, hit.parent, slot)
        return Splice(start, end, text)

    def leaves_pass(self, hit: Hit) -> bool:
        """Whether a removed statement needs `pass` to hold its place."""
        empties_block = hit.nodes[0] is hit.block[0] and all(
            id(node) in self.hit_at for node in hit.block
        )
        alone = self.module.stands_alone(*self.span(hit.nodes))
        return not alone or (empties_block and not isinstance(hit.parent, ast.Module))

    def filled(self, hit: Hit, indentation: str) -> str:
        pieces: list[str] = []
        for gap in self.template.gaps:
            kept = self.kept_gap(hit, gap)
            text = kept or reindented(gap.text + "x", "", indentation)[:-1]
            if hit.captures.get(gap.before) == []:
                # A `$$$` that captured nothing would leave a stray comma or empty line, so drop it.
                text, taken = re.subn(r"^(\s*,[ \t]*|\n[ \t]*)", "", text)
                if not taken:
                    pieces[-2] = re.sub(r",\s*$|\n[ \t]*$", "", pieces[-2])
            elif not kept and (comment := self.trailing_comment(hit, gap.before)):
                rest = text.removeprefix(",").lstrip(" ")
                if text.startswith(","):
                    comment = "," + comment
                text = comment + rest
            pieces.append(text)
            if gap.after:
                pieces.append(self.hole_text(hit, gap, indentation))
        return "".join(pieces)

    def kept_gap(self, hit: Hit, gap: Gap) -> str:
        """The file's own text for this gap, or "" if the template's text has to be used.

        The file's layout can be kept only where the pattern and the template have the same gap.
        """
        have_positions = all(_nodes(hit.captures[name]) for name in (gap.before, gap.after) if name)
        if gap.meaning not in self.common_gaps or not have_positions:
            return ""
        start, end = self.span(hit.nodes)
        if gap.before:
            start = self.captured_span(hit, gap.before)[1]
        if gap.after:
            end = self.captured_span(hit, gap.after)[0]
        return self.module.text[start:end]

    def trailing_comment(self, hit: Hit, name: str) -> str:
        """The comment after a captured expression, up to the text of the next line."""
        nodes = _nodes(hit.captures.get(name))
        if not self.keeps_layout or not nodes or isinstance(nodes[0], ast.stmt):
            return ""
        start, end = self.captured_span(hit, name)[1], self.span(hit.nodes)[1]
        found = re.compile(r",?([ \t]*#.*\n[ \t]*)").match(self.module.text, start, end)
        if not found:
            return ""
        return found[1]

    def hole_text(self, hit: Hit, gap: Gap, indentation: str) -> str:
        captured = hit.captures[gap.after]
        nodes = _nodes(captured)
        if not nodes:
            return ", ".join(as_list(captured))
        start, end = self.captured_span(hit, gap.after)
        text = spliced(self.module.text, self.splices(start, end, hit), start, end)
        if isinstance(nodes[0], ast.stmt):
            new = indentation + self.template.indentation(gap.end)
            return reindented(text, self.module.indentation(start), new)
        if isinstance(captured, ast.expr) and gap.end in self.slots:
            parent, slot = self.slots[gap.end]
            is_whole = slot is self.template.expression and not hit.block
            is_argument = isinstance(parent, ast.Call) and slot is not parent.func
            hole = (self.template.text, gap.end, gap.end + len(gap.after))
            if not is_whole and (is_argument or not self.is_enclosed(*hole)):
                return self.wrapped(captured, text, parent, slot)
        return text

    def captured_span(self, hit: Hit, name: str) -> tuple[int, int]:
        captured = hit.captures[name]
        nodes = _nodes(captured)
        if isinstance(nodes[0], ast.stmt):
            return self.with_comments(*self.span(nodes), self.span(hit.nodes))
        if isinstance(captured, list):
            return self.whole_run(nodes, *self.span(nodes))
        return self.span(nodes)

    def with_comments(self, start: int, end: int, limits: tuple[int, int]) -> tuple[int, int]:
        """Widens a span of statements to include the comments above and after, within `limits`."""
        text, document = self.module.text, self.module.document
        if not self.module.stands_alone(start, end):
            return start, end
        while (above := document.line_start(document.line_start(start) - 1)) > limits[0]:
            line = text[above : document.line_end(above)]
            if not line.startswith(self.module.indentation(start) + "#"):
                break
            start = above + line.index("#")
        line_end = document.line_end(end - 1) - 1
        if line_end < limits[1]:
            end = line_end
        return start, end

    def whole_run(self, nodes: list[Any], start: int, end: int) -> tuple[int, int]:
        """Widens a `$$$` capture's span to take in its end items' parentheses and `*` or `**`."""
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
            # The line breaks in `text` may have been valid only inside its original brackets.
            try:
                wraps = len(self.parse(text).body) != 1
            except SyntaxError:
                wraps = True
        if wraps:
            return f"({text})"
        return text

    def parses_as_expected(self, splices: list[Splice]) -> bool:
        """Parses the top-level statements that were edited, and compares them with `expected`."""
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
        top, bottom = document.line_number(first), document.line_number(last)
        above = document.line_number(start) - 1
        added = sum(s.text.count("\n") - document.text.count("\n", s.start, s.end) for s in splices)
        found = shapes(result, _by_place_outside(top - above, bottom + added - above))
        return found == self.expected(nodes, None, _by_place_outside(top, bottom))

    def expected(
        self, value: Any, inside: Hit | None, otherwise: Override | None = None
    ) -> list[Hashable]:
        """The shapes that `value` should have once its matches are rewritten."""

        def override(node: Any) -> list[Hashable] | None:
            hit = self.hit_at.get(id(node))
            if hit is None or hit is inside:
                return (otherwise or _plain_names)(node)
            if node is hit.nodes[0]:
                return self.expected_for(hit)
            return []

        return shapes(value, override)

    def expected_for(self, hit: Hit) -> list[Hashable]:
        def override(node: Any) -> list[Hashable] | None:
            name = hole_name(node)
            captured = hit.captures.get(name or "")
            holds_statements = isinstance(captured, (list, ast.stmt))
            if name is None or (isinstance(node, ast.Expr) and not holds_statements):
                return _plain_names(node)
            if isinstance(node, ast.alias) and isinstance(captured, str):
                return None
            return self.expected(captured, hit)

        if not self.template.statements and self.leaves_pass(hit):
            return _PASS
        if hit.block:
            return shapes(self.template.statements, override)
        return shapes(self.template.expression, override)


def _nodes(captured: Any) -> list[Any]:
    """The nodes that a hole captured. A bare identifier is a string, and gives none."""
    nodes = as_list(captured)
    if nodes and isinstance(nodes[0], ast.AST):
        return nodes
    return []


def _by_place_outside(top: int, bottom: int) -> Override:
    """An override that compares statements outside lines `top` to `bottom` by position alone.

    Their text was not edited, so there is no need to compare their contents.
    """

    def override(node: Any) -> list[Hashable] | None:
        # Compare a decorated statement in full, since its `lineno` leaves out the decorators.
        if isinstance(node, ast.stmt) and not getattr(node, "decorator_list", None):
            first, last = node.lineno, node.end_lineno or node.lineno
            if last < top or first > bottom:
                edge = top if last < top else bottom
                return [(first - edge, node.col_offset, last - edge, node.end_col_offset)]
        return _plain_names(node)

    return override


def _plain_names(node: Any) -> list[Hashable] | None:
    """Gives a variable the shape of a bare name, since a template may turn `$X` into `a.$X`."""
    if isinstance(node, ast.Name):
        return [node.id]
    return None
