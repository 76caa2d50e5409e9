"""Colour, tables and progress bars. Strings go to rich as `Text`, so none is read as markup."""

from __future__ import annotations

import io
import sys
import threading
from collections.abc import Sequence

from rich.console import Console
from rich.table import Table
from rich.text import Text

_STYLES = {
    **dict.fromkeys(("applied", "present", "needed", "carried"), "green"),
    **dict.fromkeys(("pending", "outdated", "orphaned", "partial", "unverified"), "yellow"),
    **dict.fromkeys(("drifted", "conflict", "failed", "uncovered", "missing", "changed"), "red"),
    **dict.fromkeys(("upstream", "retired"), "cyan"),
    **dict.fromkeys(("not-needed", "unchanged"), "dim"),
    "left": "red",
}
_DIFF_STYLES = {"+": "green", "-": "red", "@": "cyan", "#": "bold", "d": "bold"}
NARROWEST_DETAIL = 30


def _console(*, stderr: bool = False, soft_wrap: bool = False) -> Console:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    return Console(stderr=stderr, soft_wrap=soft_wrap)


def table(rows: Sequence[Sequence[str]], *, has_header: bool) -> None:
    console = _console()
    if not has_header:
        fixed = sum(max(len(row[n]) for row in rows) + 2 for n in range(len(rows[0]) - 1))
        if console.width - fixed < min(NARROWEST_DETAIL, max(len(row[-1]) for row in rows)):
            return _stacked(console, rows)
    grid = Table.grid(padding=(0, 2))
    for index in range(len(rows[0])):
        grid.add_column(no_wrap=not has_header and index < len(rows[0]) - 1, overflow="fold")
    if has_header:
        grid.add_row(*(Text(cell, "bold") for cell in rows[0]))
        rows = rows[1:]
    for row in rows:
        grid.add_row(*map(_coloured, row))
    return console.print(grid)


def _coloured(cell: str) -> Text:
    return Text(cell, _STYLES.get(cell, ""))


def _stacked(console: Console, rows: Sequence[Sequence[str]]) -> None:
    """For a narrow terminal: puts the last column under the others."""
    grid = Table.grid(padding=(0, 2))
    grid.add_column(no_wrap=True)
    grid.add_column(overflow="fold")
    width = max(len(row[1]) for row in rows)
    for state, id, release, detail in rows:
        about = Text(f"{id:{width}}  {release}")
        if detail:
            about.append(f"\n{detail}", "dim")
        grid.add_row(_coloured(state), about)
    console.print(grid)


def errors(lines: Sequence[str]) -> None:
    console = _console(stderr=True, soft_wrap=True)
    for line in lines:
        styled = Text(line)
        if line.startswith("error:"):
            styled.stylize("bold")
            styled.stylize("red", 0, len("error:"))
        console.print(styled)


def diff(text: str) -> None:
    lines = (Text(line, _DIFF_STYLES.get(line[:1], "")) for line in text.split("\n"))
    _console(soft_wrap=True).print(Text("\n").join(lines), end="")


class ProgressBars:
    """Shows one progress line per thread, until its task is done or the thread starts another."""

    def __init__(self) -> None:
        from rich import progress

        self._display = progress.Progress(
            progress.SpinnerColumn("line"),
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(bar_width=20),
            progress.TextColumn("{task.fields[share]}"),
            console=_console(stderr=True),
            transient=True,
        )
        self._tasks: dict[int, progress.TaskID] = {}
        self._busy: set[int] = set()
        self._shown: dict[int, str] = {}
        # This line shows whenever no other line does, so that the terminal never looks stuck.
        self._idle = self._display.add_task("Working", total=None, share="")
        self._display.start()

    def show(self, what: str, done: int, total: int) -> None:
        thread = threading.get_ident()
        if thread not in self._tasks:
            self._tasks[thread] = self._display.add_task("", total=None, share="")
        is_busy = not total or done < total
        if is_busy:
            self._busy.add(thread)
        else:
            self._busy.discard(thread)
        self._display.update(self._idle, visible=not self._busy)
        self._display.update(
            self._tasks[thread],
            description=_shortened(what, max(self._display.console.width - 30, 20)),
            completed=done,
            total=total or None,
            share=f"{done / total:.0%}" if total else "",
            visible=is_busy,
            refresh=self._shown.get(thread) != what,
        )
        self._shown[thread] = what

    def stop(self) -> None:
        self._display.stop()


def _shortened(text: str, room: int) -> str:
    if len(text) <= room:
        return text
    return f"{text[: room // 2]}...{text[3 - room // 2 :]}"
