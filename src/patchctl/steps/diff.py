from __future__ import annotations

import re

from patchctl import fields, limits
from patchctl.diffs.apply import Placed, apply_sections
from patchctl.diffs.headers import SUBMODULE_MODE
from patchctl.diffs.parse import parse_diff
from patchctl.diffs.placement import Placer
from patchctl.diffs.section import Section
from patchctl.errors import Conflict, Invalid
from patchctl.fields import Key, Table
from patchctl.files.paths import glob_regex, is_contained, is_within, parents, tidy
from patchctl.files.payloads import Payloads
from patchctl.files.tree import Tree
from patchctl.sources.download import Download, is_url, parse_url
from patchctl.steps.base import Context, Result, Step

_PREFIX = fields.STRING.then(lambda value: tidy(value) and fields.PATH.parse(value))
_SOURCE = fields.NAME.then(lambda value: parse_url(value) if is_url(value) else value)
LEFT_OUT_TO_NAME = 12


class Diff(Step):
    """Applies a unified diff."""

    keys = (
        Key("source", _SOURCE, "A file beside the manifest, or a URL.", required=True),
        Key("sha256", fields.SHA256, "The digest of a diff that is downloaded."),
        Key("strip", fields.NATURAL, "How many leading folders to drop, as with patch -p."),
        Key("exclude", fields.any_number_of(fields.ANY_GLOB), "Paths to leave out.", default=()),
        Key(
            "paths",
            fields.mapping(fields.STRING.then(tidy), _PREFIX),
            "Prefixes in the diff, and the installed prefixes that they stand for.",
            default={},
        ),
        Key("file", fields.PATH, "The one file to patch, whatever the headers say."),
    )

    def __init__(self, values: Table, payloads: Payloads) -> None:
        self.strip: int | None = values["strip"]
        self.exclude = [glob_regex(tidy(pattern)) for pattern in values["exclude"]]
        self.prefixes: dict[str, str] = values["paths"]
        self.file: str | None = values["file"]
        source = values["source"]
        self.sections: list[Section] = []
        if is_url(source):
            if not values["sha256"]:
                raise Invalid("is required, to pin the download", key="sha256")
            self.download = Download(values["sha256"], source, limits.DIFF_BYTES)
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
                for path in filter(None, (section.old_path, section.new_path)):
                    if ".." in path.split("/") and not self.file and self.strip is None:
                        raise Invalid(f"{path} leads out of the distribution", line=section.line)
        except Invalid as fault:
            raise Invalid(str(fault), file=self.origin, line=fault.line) from None
        return sections

    def apply(self, tree: Tree, context: Context) -> Result:
        if self.download and not self.sections:
            with open(context.downloaded(self.download), "rb") as file:
                try:
                    self.sections = self._parsed(file.read())
                except Invalid as fault:
                    raise Conflict(f"{self.origin}:{fault.line}: {fault}") from None
        placed, left_out = self._placed(tree)
        names = ", ".join(left_out[:LEFT_OUT_TO_NAME])
        if len(left_out) > LEFT_OUT_TO_NAME:
            names += f" and {len(left_out) - LEFT_OUT_TO_NAME} more"
        if not placed:
            raise Conflict(
                f"{self.origin}: nothing is left to apply; excluded or not shipped: {names}"
            )
        if left_out:
            context.note(f"left out of {self.origin}, as excluded or not shipped: {names}")
        return "made" if apply_sections(tree, placed, self.origin) else "found"

    def _placed(self, tree: Tree) -> tuple[list[Placed], list[str]]:
        sides = {
            section: self._sides(section)
            for section in self.sections
            if not self._is_excluded(section)
        }
        if self.file and len({new or old for old, new in sides.values()}) > 1:
            raise Conflict(f"{self.origin} changes several files, so `file` cannot stand for them")
        unmapped = [pair for pair in sides.values() if not self._as_told(pair[1] or pair[0], tree)]
        placer = Placer(tree, unmapped, from_site=self.strip is not None)
        placed = {}
        errors = []
        for section, (old, new) in sides.items():
            try:
                if found := self._place(section, old, new, placer):
                    placed[section] = found
            except Conflict as conflict:
                errors.append(f"{self.origin}:{section.line}: {conflict}")
        if errors:
            raise Conflict("\n".join(errors[:LEFT_OUT_TO_NAME]))
        left_out = [s.new_path or s.old_path or "" for s in self.sections if s not in placed]
        return list(placed.values()), list(dict.fromkeys(left_out))

    def _sides(self, section: Section) -> tuple[str | None, str | None]:
        old, new = section.old_path, section.new_path
        if self.strip is not None:
            old_name, new_name = ("/".join(re.split("/+", n)[self.strip :]) for n in section.names)
            old, new = old and (old_name or "."), new and (new_name or ".")
        return old, new

    def _is_excluded(self, section: Section) -> bool:
        paths = [section.new_path or section.old_path, section.names[1], *self._sides(section)]
        names = (name for path in filter(None, paths) for name in (tidy(path), *parents(path)))
        return bool(self.exclude) and any(
            pattern.fullmatch(name) for name in names for pattern in self.exclude
        )

    def _place(
        self, section: Section, old: str | None, new: str | None, placer: Placer
    ) -> Placed | None:
        def place(path: str | None, *, is_new: bool) -> str | None:
            return path and (self._as_told(path, placer.tree) or placer.place(path, is_new=is_new))

        if old and new and not section.moves and not section.copies:
            # The names may differ, as `m.py.orig` and `m.py` do, but they mean one file.
            name = old if old != new and placer.exists(old) and not placer.exists(new) else new
            first = section.hunks[0] if section.may_create else None
            creates = bool(first and not first.old and not first.old_index)
            target = place(name, is_new=creates and not placer.exists(name))
            source = None if target and creates and not placer.tree.get(target) else target
        else:
            source, target = place(old, is_new=False), place(new, is_new=True)
            if old and new and bool(source) != bool(target):
                raise Conflict(f"{new} is made from {old}, and the wheel ships only one of them")
        if not source and not target:
            return None
        if SUBMODULE_MODE in (section.old_mode, section.new_mode):
            raise Conflict(f"{new or old} is a submodule, whose changes the diff lacks")
        return Placed(section, source, target)

    def _as_told(self, path: str | None, tree: Tree) -> str | None:
        """The installed path, where the step's `file` or `paths` settles it."""
        if self.file:
            return tree.expand(self.file)
        path = tidy(path or "")
        prefixes = [prefix for prefix in self.prefixes if not prefix or is_within(path, prefix)]
        if not prefixes:
            return None
        prefix = max(prefixes, key=len)
        mapped = tree.expand(tidy(f"./{self.prefixes[prefix]}/{path[len(prefix) :]}"))
        if not is_contained(mapped):
            raise Conflict(f"{self.origin}: {path} is not a path inside the distribution")
        return mapped
