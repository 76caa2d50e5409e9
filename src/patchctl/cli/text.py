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
    return text.replace("::", ": :", 1) if text.lstrip().startswith("::") else text


def block(headline: str, lines: Iterable[str]) -> list[str]:
    return [clean(f"error: {headline}"), *(clean(f"  {line}") for line in lines if line)]


def error_lines(error: PatchctlError) -> list[str]:
    headline, *rest = error.message.split("\n")
    return block(headline, [*rest, *error.hint.split("\n")])


def release(patch: PatchStatus) -> str:
    return f"{patch.package} {patch.version or ''}".strip()


def headline(patch: PatchStatus) -> str:
    return _HEADLINES[patch.state].format(id=patch.id, on=release(patch))


def problem_lines(patch: PatchStatus, *, name_target: bool) -> list[str]:
    lines = patch.detail.split("\n")
    if patch.line and patch.state in ("conflict", "failed", "uncovered"):
        lines.insert(0, f"{patch.file}:{patch.line}")
    where = f" in {patch.target}" if name_target else ""
    return block(headline(patch) + where, lines + patch.hint.split("\n"))


def cells(patch: PatchStatus) -> list[str]:
    """One row of the table of states. A problem's detail is printed later, as an error."""
    detail = "" if patch.problem else patch.detail.partition("\n")[0]
    return [patch.state, patch.id, release(patch), detail]


def columns(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def indented(lines: str) -> list[str]:
    return [f"  {line}" for line in lines.split("\n")]
