from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import groupby

from patchctl import fields
from patchctl.errors import Conflict, Invalid
from patchctl.fields import Key, Table
from patchctl.files.node import Node, same
from patchctl.files.payloads import Payloads
from patchctl.files.tree import Tree
from patchctl.pysource.excerpt import parse_excerpt
from patchctl.pysource.module import DEFINITIONS, Module, definitions
from patchctl.pysource.pattern import Pattern, as_written, hole_name
from patchctl.pysource.rewrite import rewritten
from patchctl.pysource.search import Hit, search, spelled_out
from patchctl.pysource.shape import shapes
from patchctl.registry.steps.base import Context, Nodes, Step, require_count, selections

_PATTERN = fields.STRING.then(Pattern)


class AstRewrite(Step):
    """Rewrites Python by its structure."""

    needs_proof = True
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

    def apply(self, tree: Tree, context: Context) -> None:
        # After rewriting `f($X)` to `log(f($X))`, the result still matches, so skip matches that
        # are part of a result. Do not skip if `rewrite` also occurs in `match`, as in a swap of
        # arguments, because then old code cannot be told from new.
        is_remnant = self._is_inside(self.rewrite, self.match)
        repeats = self._is_inside(self.match, self.rewrite) and not is_remnant
        found: dict[Module, list[Hit]] = {}
        replaced = 0
        for module, scopes in self._scopes(tree, context).items():
            hits = self._search(self.match, scopes)
            if repeats or (len(hits) != self.count and not is_remnant):
                results = self._search(self.rewrite, scopes)
                replaced += len(results)
                if repeats:
                    hits = _not_part_of(results, hits)
            if hits:
                found[module] = hits
        places = sorted(
            (module.path, hit.nodes[0].lineno) for module, hits in found.items() for hit in hits
        )
        scope = f"{self.within} in {self.file}" if self.within else self.file
        what = f"`{as_written(self.match.text)}` in {scope}"
        if isinstance(self.match.statements[0], DEFINITIONS):
            what += " (decorators and a return annotation must match too)"
        require_count(what, self.count, [f"{path}:{line}" for path, line in places], replaced)
        for module, hits in found.items():
            tree.write(
                module.path, rewritten(module, hits, (self.match, self.rewrite), context.parse)
            )

    def undo(self, tree: Tree, context: Context, *, blindly: bool) -> Iterator[Nodes]:
        # If `rewrite` drops a metavariable, the code that it matched cannot be recovered.
        if self.match.holes != self.rewrite.holes:
            return
        results = [
            (module, hit)
            for module, scopes in self._scopes(tree, context).items()
            for hit in self._search(self.rewrite, scopes)
        ]
        backwards = (self.rewrite, self.match)
        for chosen in selections(results, self.count):
            yield {
                module.path: tree.file(module.path).with_data(
                    rewritten(module, [hit for _, hit in group], backwards, context.parse)
                )
                for module, group in groupby(chosen, lambda result: result[0])
            }

    def is_same_result(self, made: Node | None, found: Node | None, context: Context) -> bool:
        """Compares syntax trees, since a script may format the same code differently."""
        if same(made, found):
            return True
        if not (made and found):
            return False
        ours, theirs = (Module(self.file, node.read(), context.parse) for node in (made, found))
        return shapes(ours.tree) == shapes(theirs.tree)

    def _scopes(self, tree: Tree, context: Context) -> dict[Module, Sequence[ast.AST]]:
        scopes: dict[Module, Sequence[ast.AST]] = {}
        for path in tree.select(self.file):
            if self.within:
                parse = partial(parse_excerpt, context.parse, self.within.partition(".")[0])
                module = Module(path, tree.read(path), parse)
                scopes[module] = definitions(module.tree, self.within)
            else:
                module = Module(path, tree.read(path), context.parse)
                scopes[module] = [module.tree]
        if not any(scopes.values()):
            raise Conflict(f"{self.file} has no def or class {self.within}")
        return scopes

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
