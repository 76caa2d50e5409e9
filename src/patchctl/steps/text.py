from __future__ import annotations

import re

from patchctl import fields
from patchctl.errors import Conflict, Invalid
from patchctl.fields import Key, Table
from patchctl.files.document import Document, Splice
from patchctl.files.payloads import Payloads
from patchctl.files.tree import Tree
from patchctl.steps.base import Context, Result, Step, judge_matches


def _regex(value: str) -> re.Pattern[str]:
    try:
        if re.search(r"\[\[:\w+:]", value):
            raise Invalid(
                r"has a class such as [[:space:]], which Python lacks; write \s, \d or \w"
            )
        return re.compile(value, re.MULTILINE)
    except (re.error, RecursionError, OverflowError) as error:
        raise Invalid(f"is not a regular expression: {error}") from error


_LINES = fields.STRING.then(lambda value: value.replace("\r\n", "\n"))
_SOME_LINES = _LINES.then(fields.TEXT.parse, minLength=1)


class Text(Step):
    """Replaces text in any file, or adds text at its end."""

    keys = (
        fields.FILE,
        Key("find", _SOME_LINES, "The text to replace."),
        Key("regex", fields.TEXT.then(_regex), "A Python regular expression; ^ and $ match lines."),
        Key("replace", _LINES, r"The new text. After `regex`, \1 stands for a group."),
        Key("append", _SOME_LINES, "Lines to add at the end."),
        fields.COUNT,
    )

    def __init__(self, values: Table, payloads: Payloads) -> None:
        how = fields.one_of(values, "find", "regex", "append")
        if (values["replace"] is None) != (how == "append"):
            cause = "does not go with `append`" if how == "append" else "is required"
            raise Invalid(cause, key="replace")
        self.file: str = values["file"]
        self.count: int | None = values["count"]
        self.append: str | None = values["append"]
        self.find: str | None = values["find"]
        self.regex: re.Pattern[str] = values["regex"] or re.compile(re.escape(self.find or ""))
        replace = values["replace"] or ""
        self.template = replace if how == "regex" else replace.replace("\\", "\\\\")
        try:
            self.regex.sub(self.template, "")
        except (re.error, IndexError) as error:
            raise Invalid(f"does not fit `regex`: {error}", key="replace") from error
        # What a replaced match looks like, as far as that is known without the match.
        has_groups = how == "regex" and re.search(r"\\(\d|g<)", replace)
        self.result = "" if has_groups else re.sub("", self.template, "")

    def apply(self, tree: Tree, context: Context) -> Result:
        documents = [Document(path, tree.read(path)) for path in tree.select(self.file)]
        edits = {}
        done = 0
        for document in documents:
            edits[document], made = (
                self._appended(document) if self.append else self._replaced(document)
            )
            done += made
        places = [
            f"{document.path}:{document.line_number(splice.start)}"
            for document, splices in edits.items()
            for splice in splices
        ]
        what = "the end of a file" if self.append else repr(self.find or self.regex.pattern)
        old = self.find or self.regex.pattern.replace("\\", "")
        if not places and self.find and (respaced := self._respaced(documents)):
            raise Conflict(
                f"{what} is not in {self.file}, but {respaced} has it with other spacing"
            )
        result = judge_matches(
            f"{what} in {self.file}",
            self.count,
            places,
            done,
            is_remnant=not self.append and self.result in old,
            was_edited=lambda: any(tree.was_edited(document.path) for document in documents),
        )
        for document, splices in edits.items():
            if splices:
                tree.write(document.path, document.edited(splices))
        return result

    def _respaced(self, documents: list[Document]) -> str:
        """The file in which the old text is still there, but for white space."""
        old = "".join((self.find or "").split())
        if old not in "".join(self.result.split()):
            for document in documents:
                if old in "".join(document.text.split()):
                    return document.path
        return ""

    def _appended(self, document: Document) -> tuple[list[Splice], int]:
        text = document.text
        lines = (self.append or "").removesuffix("\n") + "\n"
        if lines.strip() and f"\n{text}".rstrip().endswith(f"\n{lines}".rstrip()):
            return [], 1
        lead = "\n" if text and not text.endswith("\n") else ""
        return [Splice(len(text), len(text), lead + lines)], 0

    def _replaced(self, document: Document) -> tuple[list[Splice], int]:
        """The matches still to replace, and how many look replaced."""
        text = document.text
        splices = []
        done = 0
        for found in self.regex.finditer(text):
            new = found.expand(self.template)
            # `a` to `a, b` would match its own result again.
            start = found.start() - new.find(found[0])
            if found[0] and found[0] in new and start >= 0 and text.startswith(new, start):
                done += 1
            else:
                splices.append(Splice(found.start(), found.end(), new))
        return splices, done or (text.count(self.result) if self.result else 0)
