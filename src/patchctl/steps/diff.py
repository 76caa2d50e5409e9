from __future__ import annotations

from collections.abc import Iterable, Iterator

from patchctl import fields, limits
from patchctl.diffs import prefixes
from patchctl.diffs.apply import Placed, apply_sections, has_results, undo_sections
from patchctl.diffs.parse import parse_diff
from patchctl.diffs.placement import Placer
from patchctl.diffs.prefixes import Sides
from patchctl.diffs.reverse import is_reversible, reversed_section
from patchctl.diffs.section import Section
from patchctl.diffs.unshipped import passes_unshipped
from patchctl.errors import Conflict, Invalid
from patchctl.fields import Key, Table
from patchctl.files.paths import glob_regex, is_contained, is_url, is_within, parents, tidy
from patchctl.files.payloads import Payloads
from patchctl.files.tree import Tree
from patchctl.sources.download import TOKEN_ENV, Download, parse_url
from patchctl.steps.base import Context, Files, Step

_PREFIX = fields.STRING.then(lambda value: tidy(value) and fields.PATH.parse(value))
_SOURCE = fields.NAME.then(lambda value: parse_url(value) if is_url(value) else value)
ERRORS_TO_SHOW = 12


class Diff(Step):
    """Applies a unified diff."""

    needs_proof = True
    keys = (
        Key("source", _SOURCE, "A file beside the manifest, or a URL.", required=True),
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
        self.strip: int | None = values["strip"]
        self.exclude = [glob_regex(tidy(pattern)) for pattern in values["exclude"]]
        self.prefixes: dict[str, str] = values["paths"]
        self.file: str | None = values["file"]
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
            if values["sha256"] not in (None, payloads.tree(source)[""].signature):
                raise Invalid(f"is not the digest of {self.origin}", key="sha256")

    def _parsed(self, data: bytes) -> list[Section]:
        try:
            sections = parse_diff(data)
            for section in sections:
                self._refuse_if_unusable(section)
                if self.reverse and not is_reversible(section):
                    raise Invalid("this change cannot be reversed", line=section.line)
        except Invalid as fault:
            raise Invalid(str(fault), file=self.origin, line=fault.line) from None
        return list(map(reversed_section, sections[::-1])) if self.reverse else sections

    def _refuse_if_unusable(self, section: Section) -> None:
        paths = [path for path in (section.old_path, section.new_path) if path]
        outside = [path for path in paths if ".." in path.split("/")]
        # One name is enough where both mean the same file.
        if len(outside) > section.in_place and not self.file and self.strip is None:
            raise Invalid(f"{outside[0]} leads out of the distribution", line=section.line)
        # A pull request's diff lacks its pictures, which matters only if the wheel has them.
        may_be_left_out = passes_unshipped(paths[-1].split("/")[:-1]) if paths else False
        if section.lacks and not may_be_left_out and not self._is_excluded(section, paths):
            raise Invalid(section.lacks, line=section.line)

    def apply(self, tree: Tree, context: Context) -> None:
        placed = self._sections_in(tree, context)
        apply_sections(tree, placed, self.origin, context.trusts_line_numbers)

    def undo(self, tree: Tree, context: Context, *, blindly: bool) -> Iterator[Files]:
        with tree.on_paper() as mark:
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
        placed, left_out = self._placed(tree)
        names = ", ".join(left_out)
        if not placed:
            raise Conflict(
                f"{self.origin}: nothing is left to apply; excluded or not shipped: {names}"
            )
        if left_out:
            context.note(f"left out of {self.origin}, as excluded or not shipped: {names}")
        return placed

    def _placed(self, tree: Tree) -> tuple[list[Placed], list[str]]:
        """The sections to apply, and the paths of those that are left out."""
        placer = Placer(tree)
        if self.strip is None:
            all_sides = prefixes.guessed(self.sections, placer.score)
        else:
            all_sides = {each: prefixes.stripped(each, self.strip) for each in self.sections}
        sides = {s: pair for s, pair in all_sides.items() if not self._is_excluded(s, pair)}
        if self.file and len({new or old for old, new in sides.values()}) > 1:
            raise Conflict(f"{self.origin} changes several files, so `file` cannot stand for them")
        unmapped = [pair for pair in sides.values() if not self._as_told(pair[1] or pair[0], tree)]
        placer.survey(unmapped, from_site=self.strip is not None)
        placed = {}
        errors = []
        for section, pair in sides.items():
            try:
                if found := self._place(section, pair, placer):
                    placed[section] = found
            except Conflict as conflict:
                errors.append(f"{self.origin}:{section.line}: {conflict}")
        if errors:
            more = [f"and {len(errors) - ERRORS_TO_SHOW} more"] * (len(errors) > ERRORS_TO_SHOW)
            raise Conflict("\n".join(errors[:ERRORS_TO_SHOW] + more))
        left_out = [new or old or "" for s, (old, new) in all_sides.items() if s not in placed]
        return list(placed.values()), list(dict.fromkeys(left_out))

    def _is_excluded(self, section: Section, paths: Iterable[str | None]) -> bool:
        spellings = filter(None, (section.new_path or section.old_path, section.names[1], *paths))
        names = (name for path in spellings for name in (tidy(path), *parents(path)))
        return bool(self.exclude) and any(
            pattern.fullmatch(name) for name in names for pattern in self.exclude
        )

    def _place(self, section: Section, sides: Sides, placer: Placer) -> Placed | None:
        def place(path: str | None, *, is_new: bool) -> str | None:
            return path and (self._as_told(path, placer.tree) or placer.place(path, is_new=is_new))

        old, new = sides
        if "" in sides:
            raise Conflict(f"`strip` leaves nothing of {section.names[1]}")
        if old and new and section.in_place:
            name = old if old != new and placer.exists(old) and not placer.exists(new) else new
            target = place(name, is_new=section.may_create and not placer.exists(name))
            creates = section.may_create and target and not placer.tree.get(target)
            source = None if creates else target
        else:
            source, target = place(old, is_new=False), place(new, is_new=True)
            if section.copies and not target:
                return None
            if old and new and bool(source) != bool(target):
                raise Conflict(f"{new} is made from {old}, and the wheel ships only one of them")
        if not source and not target:
            return None
        if section.lacks:
            raise Conflict(section.lacks)
        return Placed(section, source, target)

    def _as_told(self, path: str | None, tree: Tree) -> str | None:
        """The installed path, where the step's `file` or `paths` settles it."""
        if self.file:
            return tree.expand(self.file)
        path = tidy(path or "")
        known = [prefix for prefix in self.prefixes if not prefix or is_within(path, prefix)]
        if not known:
            return None
        prefix = max(known, key=len)
        mapped = tree.expand(tidy(f"./{self.prefixes[prefix]}/{path[len(prefix) :]}"))
        if not is_contained(mapped):
            raise Conflict(f"{self.origin}: {path} is not a path inside the distribution")
        return mapped
