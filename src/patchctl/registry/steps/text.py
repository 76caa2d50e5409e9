from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import chain, groupby

from patchctl import fields
from patchctl.errors import Conflict, Invalid
from patchctl.fields import Key, Table
from patchctl.files.document import Document, Splice
from patchctl.files.payloads import Payloads
from patchctl.files.tree import Tree
from patchctl.registry.steps.base import Context, Nodes, Step, require_count, selections


def _regex(value: str) -> re.Pattern[str]:
    try:
        if re.search(r"\[\[:\w+:]", value):
            raise Invalid(
                r"has a class such as [[:space:]], which Python lacks; write \s, \d or \w"
            )
        return re.compile(value, re.MULTILINE)
    except (re.error, RecursionError, OverflowError) as error:
        raise Invalid(f"is not a regular expression: {error}") from error


def _fixed_result(regex: re.Pattern[str], template: str) -> str:
    try:
        regex.sub(template, "")
    except (re.error, IndexError) as error:
        raise Invalid(f"does not fit `regex`: {error}", key="replace") from error
    if re.search(r"\\(\d|g<)", template):
        return ""
    return re.sub("", template, "")


_LINES = fields.STRING.then(lambda value: value.replace("\r\n", "\n"))
_SOME_LINES = _LINES.then(fields.TEXT.parse, minLength=1)


class Text(Step):
    """Replaces text in any file, or adds text at its end."""

    needs_proof = True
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
        if how == "append":
            if values["replace"] is not None:
                raise Invalid("does not go with `append`", key="replace")
        elif values["replace"] is None:
            raise Invalid("is required", key="replace")
        self.file: str = values["file"]
        self.count: int | None = values["count"]
        self.append: str | None = values["append"]
        self.find: str | None = values["find"]
        self.regex: re.Pattern[str] = values["regex"] or re.compile(re.escape(self.find or ""))
        replace = values["replace"] or ""
        self.template = replace.replace("\\", "\\\\")
        self.result = replace
        """The new text, or "" if it refers to groups and so depends on the match."""
        if how == "regex":
            self.template, self.result = replace, _fixed_result(self.regex, replace)

    def apply(self, tree: Tree, context: Context) -> None:
        documents = [Document(path, tree.read(path)) for path in tree.select(self.file)]
        old = self.find or self.regex.pattern
        if self.append:
            what = "the end of a file"
            edits = {document: self._appended(document, tree) for document in documents}
        else:
            what = repr(old)
            edits = {document: self._replaced(document) for document in documents}
        places = [
            f"{document.path}:{document.line_number(splice.start)}"
            for document, splices in edits.items()
            for splice in splices
        ]
        if not places and self.find and (respaced := self._respaced(documents)):
            raise Conflict(
                f"{what} is not in {self.file}, but {respaced} has it with other spacing"
            )
        replaced = 0
        if self.result not in old:
            replaced = sum(document.text.count(self.result) for document in documents)
        require_count(f"{what} in {self.file}", self.count, places, replaced)
        for document, splices in edits.items():
            if splices:
                tree.write(document.path, document.edited(splices))

    def undo(self, tree: Tree, context: Context, *, blindly: bool) -> Iterator[Nodes]:
        documents = [Document(path, tree.read(path)) for path in tree.select(self.file)]
        for places in self._places_to_undo(documents, blindly):
            for chosen in selections(places, self.count):
                yield {
                    document.path: tree.file(document.path).with_data(
                        document.edited(splice for _, splice in group)
                    )
                    for document, group in groupby(chosen, lambda place: place[0])
                }

    def _places_to_undo(
        self, documents: list[Document], blindly: bool
    ) -> Iterator[list[tuple[Document, Splice]]]:
        """For each guess at the old text, yields the splices that would restore it."""
        from patchctl.registry.steps.inverse_regex import inverse

        if self.append:
            lines = re.escape(self.append.removesuffix("\n"))
            # The file may have lacked its last newline, and a script may add blank lines.
            ends = (rf"^{lines}\n?\Z", rf"\n{lines}\n?\Z", rf"^{lines}\s*\Z")
            inverses = [(re.compile(end, re.MULTILINE), "") for end in ends]
        else:
            inverses = inverse(self.regex.pattern, self.template)
        for new, old in inverses:
            if new.pattern:
                yield [
                    (document, Splice(*found.span(), found.expand(old)))
                    for document in documents
                    for found in new.finditer(document.text)
                ]
            elif blindly and not any(self.regex.search(each.text) for each in documents):
                # Removed text leaves no trace, so try every position. Line starts go first, because
                # scripts most often remove whole lines.
                text = new.sub(old, "")
                for document in documents:
                    for at in chain(document.line_starts, range(len(document.text))):
                        yield [(document, Splice(at, at, text))]

    def _respaced(self, documents: list[Document]) -> str:
        """The file that has the old text with different white space, if any."""
        old = "".join((self.find or "").split())
        if old not in "".join(self.result.split()):
            for document in documents:
                if old in "".join(document.text.split()):
                    return document.path
        return ""

    def _appended(self, document: Document, tree: Tree) -> list[Splice]:
        text = document.text
        lines = (self.append or "").removesuffix("\n") + "\n"
        is_at_end = f"\n{text}".rstrip().endswith(f"\n{lines}".rstrip())
        # A script may have appended these lines, and others after them.
        may_be_appended = f"\n{lines}" in f"\n{text}" and tree.was_edited(document.path)
        if lines.strip() and (is_at_end or may_be_appended):
            raise Conflict(f"{document.path} has the lines to append already")
        if text and not text.endswith("\n"):
            lines = f"\n{lines}"
        return [Splice(len(text), len(text), lines)]

    def _replaced(self, document: Document) -> list[Splice]:
        text = document.text
        splices = []
        for found in self.regex.finditer(text):
            new = found.expand(self.template)
            # Skip a match that is already replaced. For `a` to `a, b`, that is the `a` in `a, b`.
            start = found.start() - new.find(found[0])
            is_inside = found[0] not in ("", new) and found[0] in new and start >= 0
            if not (is_inside and text.startswith(new, start)):
                splices.append(Splice(found.start(), found.end(), new))
        return splices
