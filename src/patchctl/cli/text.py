"""Reports and errors as lines of text. Control characters in them are escaped."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Sequence

    from patchctl.errors import PatchctlError
    from patchctl.model import PatchStatus

_HEADLINES = {
    "pending": "{id} is not in place on {on}",
    "outdated": "{id} is outdated on {on}",
    "drifted": "{id} has drifted on {on}",
    "conflict": "{id} does not fit {on}",
    "failed": "{id} fails its checks on {on}",
    "uncovered": "{id} does not cover {on}",
    "missing": "{id} needs {on}",
    "orphaned": "{id} is orphaned on {on}",
}


def clean(text: str) -> str:
    """Returns the text as one line, with control characters and CI runner commands escaped."""
    if not text.isprintable():
        text = "".join(c if c.isprintable() or c == "\t" else ascii(c)[1:-1] for c in text)
    # The GitHub runner takes `##[command]` anywhere, and `::command::` at the start of a line.
    text = text.replace("##[", "## [")
    if text.lstrip().startswith("::"):
        return text.replace("::", ": :", 1)
    return text


def block(headline: str, lines: Iterable[str]) -> list[str]:
    """Returns an error's lines. All but the first line of `headline` are indented too."""
    first, *rest = "\n".join([headline, *lines]).split("\n")
    return [clean(f"error: {first}"), *(clean(f"  {line}") for line in rest if line)]


def cleaned(messages: Iterable[str]) -> list[str]:
    """Returns the lines of the messages, each one escaped."""
    return [clean(line) for message in messages for line in message.split("\n")]


def error_lines(error: PatchctlError) -> list[str]:
    return block(error.message, [error.hint])


def release(patch: PatchStatus) -> str:
    return f"{patch.package} {patch.version or ''}".strip()


def headline(patch: PatchStatus) -> str:
    return _HEADLINES[patch.state].format(id=patch.id, on=release(patch))


def problem_lines(patch: PatchStatus, *, name_target: bool) -> list[str]:
    lines = [patch.detail, patch.hint]
    if patch.line and patch.state in ("conflict", "failed", "uncovered"):
        lines.insert(0, f"{patch.file}:{patch.line}")
    if name_target:
        return block(f"{headline(patch)} in {patch.target}", lines)
    return block(headline(patch), lines)


def cells(patch: PatchStatus) -> list[str]:
    """One row of the table of states. A problem's detail is printed later, as an error."""
    detail = "" if patch.problem else patch.detail.partition("\n")[0]
    return [patch.state, patch.id, release(patch), detail]


def columns(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def indented(lines: str) -> list[str]:
    return [f"  {line}" for line in lines.split("\n")]
