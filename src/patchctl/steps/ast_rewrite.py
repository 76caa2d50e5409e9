from __future__ import annotations

import ast
from collections.abc import Sequence

from patchctl import fields
from patchctl.errors import Conflict, Invalid
from patchctl.fields import Key, Table
from patchctl.files.payloads import Payloads
from patchctl.files.tree import Tree
from patchctl.pysource.module import DEFINITIONS, Module, definitions
from patchctl.pysource.pattern import Pattern, as_written, hole_name
from patchctl.pysource.rewrite import rewritten
from patchctl.pysource.search import Hit, search, spelled_out
from patchctl.steps.base import Context, Result, Step, judge_matches

_PATTERN = fields.STRING.then(Pattern)


class AstRewrite(Step):
    """Rewrites Python by its structure."""

    keys = (
        fields.FILE,
        Key("match", _PATTERN, "Python, where $X is one node and $$$XS any run.", required=True),
        Key("rewrite", _PATTERN, "What stands there instead. Empty removes it.", required=True),
        Key("within", fields.DOTTED, "The dotted name of the def or class to look in."),
        fields.COUNT,
    )

    def __init__(self, values: Table, payloads: Payloads) -> None:
        self.file: str = values["file"]
        self.match: Pattern = values["match"]
        self.rewrite: Pattern = values["rewrite"]
        self.within: str | None = values["within"]
        self.count: int | None = values["count"]
        if _says_nothing(self.match):
            raise Invalid("must hold some code besides metavariables", key="match")
        if unbound := sorted(map(as_written, self.rewrite.holes - self.match.holes)):
            raise Invalid(f"uses {', '.join(unbound)}, which `match` does not bind", key="rewrite")
        self.as_expression = bool(self.match.expression and self.rewrite.expression)

    def apply(self, tree: Tree, context: Context) -> Result:
        paths = tree.select(self.file)
        found: dict[Module, list[Hit]] = {}
        done = 0
        has_scope = False
        # `f($X)` to `log(f($X))` would match its own result again.
        repeats = self._is_inside(self.match, self.rewrite)
        for path in paths:
            module = Module(path, tree.read(path), context.parse)
            scopes = definitions(module.tree, self.within) if self.within else [module.tree]
            has_scope = has_scope or bool(scopes)
            hits = self._search(self.match, scopes)
            if repeats or len(hits) != self.count:
                results = self._search(self.rewrite, scopes)
                done += len(results)
                hits = _not_part_of(results, hits) if repeats else hits
            if hits:
                found[module] = hits
        if not has_scope:
            raise Conflict(f"{self.file} has no def or class {self.within}")

        places = sorted(
            (module.path, hit.nodes[0].lineno) for module, hits in found.items() for hit in hits
        )
        scope = f"{self.within} in {self.file}" if self.within else self.file
        is_remnant = not repeats and self._is_inside(self.rewrite, self.match)
        is_definition = isinstance(self.match.statements[0], DEFINITIONS)
        result = judge_matches(
            f"`{as_written(self.match.text)}` in {scope}"
            + " (decorators and a return annotation must match too)" * is_definition,
            self.count,
            [f"{path}:{line}" for path, line in places],
            done,
            is_remnant=is_remnant or _says_nothing(self.rewrite),
            was_edited=lambda: any(map(tree.was_edited, paths)),
        )
        for module, hits in found.items():
            tree.write(
                module.path, rewritten(module, hits, (self.match, self.rewrite), context.parse)
            )
        return result

    def _search(self, pattern: Pattern, scopes: Sequence[ast.AST]) -> list[Hit]:
        if _says_nothing(pattern):
            return []
        return search(pattern, scopes, as_expression=self.as_expression)

    def _is_inside(self, inner: Pattern, outer: Pattern) -> bool:
        return bool(self._search(inner, [ast.Module(outer.statements, [])]))


def _says_nothing(pattern: Pattern) -> bool:
    return all(map(hole_name, pattern.statements))


def _not_part_of(results: list[Hit], hits: list[Hit]) -> list[Hit]:
    written = {id(node) for result in results for node in spelled_out(result)}
    return [hit for hit in hits if not all(id(node) in written for node in spelled_out(hit))]
