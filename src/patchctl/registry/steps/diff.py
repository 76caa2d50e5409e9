from __future__ import annotations

from collections.abc import Iterator

from patchctl import fields, limits
from patchctl.diffs.apply import Placed, apply_sections, has_results, undo_sections
from patchctl.diffs.dist_info import dist_info_owner
from patchctl.diffs.parse import parse_diff
from patchctl.diffs.placement import PathKeys, place_sections, refuse_unusable
from patchctl.diffs.section import Section
from patchctl.errors import Conflict, Invalid
from patchctl.fields import Key, Table
from patchctl.files.payloads import Payloads, digest_with_lf
from patchctl.files.tree import Tree
from patchctl.registry.steps.base import Context, Nodes, Step
from patchctl.sources.download import TOKEN_ENV, Download, parse_url
from patchctl.system.paths import glob_regex, is_url, tidy


def _prefix(value: str) -> str:
    if not tidy(value):
        return ""
    path: str = fields.PATH.parse(value)
    return path


def _source(value: str) -> str:
    if is_url(value):
        return parse_url(value)
    return value


_PREFIX = fields.STRING.then(_prefix)
# The schema allows a list, but `manifest.py` has split it into one step for each item by now.
_SOURCE = fields.NAME.then(_source)._replace(schema=fields.one_or_more(fields.NAME).schema)


class Diff(Step):
    """Applies a unified diff."""

    needs_proof = True
    keys = (
        Key("source", _SOURCE, "Files or globs beside the manifest, or a URL.", required=True),
        Key("sha256", fields.SHA256, "The digest of a diff that is downloaded."),
        TOKEN_ENV,
        Key("strip", fields.NATURAL, "How many leading folders to drop, as with patch -p."),
        Key("exclude", fields.any_number_of(fields.ANY_GLOB), "Paths to leave out.", default=()),
        Key(
            "paths",
            fields.mapping(fields.STRING.then(tidy), _PREFIX),
            "Prefixes in the diff, and the installed prefixes that they stand for.",
            default={},
        ),
        Key("file", fields.PATH, "The one file to patch, whatever the headers say."),
        Key("reverse", fields.BOOLEAN, "Apply it backwards, as with patch -R.", default=False),
    )

    def __init__(self, values: Table, payloads: Payloads) -> None:
        exclude = [glob_regex(tidy(pattern)) for pattern in values["exclude"]]
        self.path_keys = PathKeys(values["strip"], exclude, values["paths"], values["file"])
        self.reverse: bool = values["reverse"]
        source = values["source"]
        self.sections: list[Section] = []
        if is_url(source):
            if not values["sha256"]:
                raise Invalid("is required, to pin the download", key="sha256")
            self.download = Download(
                values["sha256"], source, limits.DIFF_BYTES, values["token-env"]
            )
            self.origin = self.download.shown
        else:
            self.origin = payloads.shown(source)
            self.sections = self._parsed(payloads.read(source))
            self.paths = [each.old_path for each in self.sections if each.old_path]
            node = payloads.tree(source)[""]
            if values["sha256"] not in (None, node.fingerprint, digest_with_lf(node)):
                raise Invalid(f"is not the digest of {self.origin}", key="sha256")

    def _parsed(self, data: bytes) -> list[Section]:
        try:
            sections = parse_diff(data)
            refuse_unusable(sections, self.path_keys)
            for section in sections:
                if self.reverse and not section.is_reversible:
                    raise Invalid("this change cannot be reversed", line=section.line)
        except Invalid as fault:
            raise Invalid(str(fault), file=self.origin, line=fault.line) from None
        if self.reverse:
            return list(map(Section.reversed, sections[::-1]))
        return sections

    def apply(self, tree: Tree, context: Context) -> None:
        placed = self._sections_in(tree, context)
        apply_sections(tree, placed, self.origin, context.trusts_line_numbers)

    def undo(self, tree: Tree, context: Context, *, blindly: bool) -> Iterator[Nodes]:
        with tree.temporarily() as mark:
            undo_sections(tree, self._sections_in(tree, context))
            before = {path: node for path, (_, node) in tree.edits_since(mark).items()}
        yield before

    def has_result_hashes(self, tree: Tree, context: Context) -> bool:
        return has_results(tree, self._sections_in(tree, context))

    def _sections_in(self, tree: Tree, context: Context) -> list[Placed]:
        if self.download and not self.sections:
            with open(context.downloaded(self.download), "rb") as file:
                try:
                    self.sections = self._parsed(file.read())
                except Invalid as fault:
                    raise Conflict(f"{self.origin}:{fault.line}: {fault}") from None
        sections = self.sections
        if len(context.packages) > 1:
            sections = [each for each in sections if not self._is_anothers(each, tree, context)]
            if not sections:
                return []
        placed, left_out = place_sections(sections, tree, self.path_keys, self.origin)
        names = ", ".join(left_out)
        if not placed:
            raise Conflict(
                f"{self.origin}: nothing is left to apply; excluded or not shipped: {names}"
            )
        if left_out:
            context.notes.append(f"left out of {self.origin}, as excluded or not shipped: {names}")
        return placed

    @staticmethod
    def _is_anothers(section: Section, tree: Tree, context: Context) -> bool:
        """Whether the section's file belongs to another distribution that the patch names."""
        path = section.old_path or section.new_path or ""
        owner = dist_info_owner(path)
        if owner not in context.packages:
            owner = tree.disk.owner_among(path, context.packages)
        return owner not in ("", tree.disk.name)
