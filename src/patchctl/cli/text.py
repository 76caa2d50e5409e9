"""Reports and errors as lines of text. Whatever a user or a package wrote stays text."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Sequence

    from patchctl.model import PatchStatus, Report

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
    """One line, with nothing that a terminal or a CI runner would obey."""
    if not text.isprintable():
        text = "".join(c if c.isprintable() or c == "\t" else ascii(c)[1:-1] for c in text)
    # The GitHub runner takes `##[command]` anywhere, and `::command::` at the start of a line.
    text = text.replace("##[", "## [")
    return text.replace("::", ": :", 1) if text.lstrip().startswith("::") else text


def block(headline: str, lines: Iterable[str]) -> list[str]:
    return [clean(f"error: {headline}"), *(clean(f"  {line}") for line in lines if line)]


def release(patch: PatchStatus) -> str:
    return f"{patch.package} {patch.version or ''}".strip()


def headline(patch: PatchStatus) -> str:
    return _HEADLINES[patch.state].format(id=patch.id, on=release(patch))


def problem_lines(patch: PatchStatus, *, name_target: bool) -> list[str]:
    lines = patch.detail.split("\n")
    if patch.line and patch.state in ("conflict", "failed", "uncovered"):
        lines.insert(0, f"{patch.file}:{patch.line}")
    return block(
        headline(patch) + f" in {patch.target}" * name_target, lines + patch.hint.split("\n")
    )


def cells(patch: PatchStatus) -> list[str]:
    """A problem's detail is left to its own message."""
    detail = "" if patch.problem else patch.detail.partition("\n")[0]
    return [clean(cell) for cell in (patch.state, patch.id, release(patch), detail)]


def columns(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def by_target(report: Report) -> list[tuple[str, list[PatchStatus]]]:
    return [
        (label, [patch for patch in report.patches if label.startswith(f"{patch.target} (")])
        for label in report.targets
    ]


def closing(report: Report, *, dry_run: bool) -> str:
    count = f"{len(report.files)} file{'s' * (len(report.files) != 1)}"
    if dry_run and report.ok:
        return f"Dry run: {count} would change." if report.files else "Dry run: nothing to change."
    return f"Changed {count}." if report.changed else "Nothing was changed."


def long_details(report: Report) -> list[str]:
    """What did not fit into the table's one line."""
    return [
        f"\n{patch.id}:\n  " + patch.detail.replace("\n", "\n  ")
        for patch in report.patches
        if "\n" in patch.detail
    ]


def bundled(report: Report) -> list[str]:
    import textwrap

    lines = []
    for patch in report.bundled:
        about = (f"{patch.package} {patch.versions}", patch.detail)
        lines += [patch.id, *(f"  {line}" for each in about for line in textwrap.wrap(each, 78))]
    return lines
