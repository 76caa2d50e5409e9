"""Chooses how a report is shown: JSON, a terminal's tables, or the plain lines of a log."""

from __future__ import annotations

import _thread
import os
import sys

from patchctl.cli import text
from patchctl.cli.offers import Offers
from patchctl.model import Listener
from patchctl.system.filesystem import is_broken_pipe

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Sequence
    from threading import Timer
    from typing import Any, TextIO

    from patchctl.cli.terminal import ProgressBars
    from patchctl.errors import PatchctlError
    from patchctl.model import Report

_FILES_TO_LIST = 20
_SILENT_SECONDS = 1.5


def write(stream: TextIO | None, data: str | bytes, *, is_result: bool = False) -> None:
    """Writes to the stream. A full disk or a closed pipe does not change the exit code.

    `is_result` marks data such as a diff. Failing to write that is an error, unless the pipe
    closed.
    """
    if stream is None:
        return
    if isinstance(data, str):
        data = data.encode(stream.encoding, "backslashreplace")
    try:
        stream.flush()
        stream.buffer.write(data)
        stream.buffer.flush()
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        if is_result and not is_broken_pipe(error):
            raise


def write_lines(stream: TextIO | None, lines: Iterable[str]) -> None:
    write(stream, "".join(f"{line}\n" for line in lines))


def is_terminal(stream: TextIO | None) -> bool:
    if stream is None or not stream.isatty() or os.environ.get("TERM") == "dumb":
        return False
    try:
        import patchctl.cli.terminal  # noqa: F401
    except Exception:
        # rich may be the very package that a patch broke, and `revert` has to work then.
        return False
    return True


class Output:
    def __init__(self, *, as_json: bool) -> None:
        self.as_json = as_json
        self.command = self.format = ""
        self.quiet = self.verbose = self.dry_run = False
        self._offers = Offers({})
        self._bars: ProgressBars | None = None
        self._timer: Timer | None = None
        self._starting = _thread.allocate_lock()
        self._announced: set[str] = set()

    def configure(self, command: str, arguments: dict[str, Any]) -> None:
        """Takes the options that are about output out of `arguments`."""
        self.command = command
        self.as_json = arguments.pop("json", False)
        self.quiet = arguments.pop("quiet", False)
        self.verbose = arguments.pop("verbose", False)
        self.format = arguments.pop("format", "")
        self.dry_run = arguments.get("dry_run", False)
        self._offers = Offers(arguments)

    def __enter__(self) -> None:
        """Starts a timer that shows a spinner if the verb is slow and reports no progress."""
        if not (self.quiet or self.verbose) and is_terminal(sys.stderr):
            from threading import Timer

            self._timer = Timer(_SILENT_SECONDS, self._started_bars)
            self._timer.start()

    def __exit__(self, *_: object) -> None:
        self._stop_drawing()

    def _stop_drawing(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer.join()
        if self._bars:
            self._bars.stop()
            self._bars = None

    def listener(self) -> Listener:
        return Listener(self._task, self._detail, lambda *_: self._stop_drawing())

    def _task(self, what: str, done: int, total: int) -> None:
        if self.quiet:
            return
        if is_terminal(sys.stderr) and not self.verbose:
            self._started_bars().show(text.clean(what), done, total)
        elif what not in self._announced:
            self._announced.add(what)
            write_lines(sys.stderr, [text.clean(what)])

    def _detail(self, what: str, done: int, total: int) -> None:
        if self.verbose or (not self.quiet and is_terminal(sys.stderr)):
            self._task(what, done, total)

    def _started_bars(self) -> ProgressBars:
        from patchctl.cli.terminal import ProgressBars

        with self._starting:
            self._bars = self._bars or ProgressBars()
            return self._bars

    def describe_self(self, shell: str | None) -> None:
        from patchctl.cli import formats
        from patchctl.cli.parser import completion_script

        if not shell:
            self.data(formats.schema())
        elif self.as_json:
            self.data(formats.json_object(ok=True, script=completion_script(shell)))
        else:
            self.data(completion_script(shell))

    def error(self, error: PatchctlError) -> None:
        error.message = self._offers.completed(error.message)
        error.hint = self._offers.completed(error.hint)
        if self.as_json:
            from patchctl.cli import formats

            write(sys.stdout, formats.error_json(error))
        self._errors(text.error_lines(error))
        if os.environ.get("GITHUB_ACTIONS") == "true":
            from patchctl.cli import github

            write_lines(sys.stderr, github.error_annotations(error))

    def report(self, report: Report, view: Callable[[Report, Output], None]) -> None:
        """Writes the report as JSON, or else has `view` show it."""
        self._offers.complete(report)
        if self.as_json:
            from patchctl.cli import formats

            write(sys.stdout, formats.report_json(self.command, report))
        else:
            view(report, self)
        if os.environ.get("GITHUB_ACTIONS") == "true":
            from patchctl.cli import github

            write_lines(sys.stderr, github.report_annotations(report))
            if self.command not in ("diff", "env", "vex"):
                github.add_summary(self.command, report)

    # The functions in views.py build their output from the methods below.

    @property
    def is_read_by_person(self) -> bool:
        return bool(sys.stdout and sys.stdout.isatty())

    def data(self, data: str | bytes) -> None:
        write(sys.stdout, data, is_result=True)

    def diff(self, diff: bytes) -> None:
        from patchctl.cli.formats import safe_diff

        if is_terminal(sys.stdout):
            from patchctl.cli import terminal

            terminal.diff(safe_diff(diff))
        elif self.is_read_by_person:
            self.data(safe_diff(diff))
        else:
            self.data(diff)

    def lines(self, lines: Iterable[str]) -> None:
        if not self.quiet:
            write_lines(sys.stdout, map(text.clean, lines))

    def table(self, rows: Sequence[Sequence[str]], has_header: bool = False) -> None:
        rows = [[text.clean(cell) for cell in row] for row in rows]
        if rows and not self.quiet and is_terminal(sys.stdout):
            from patchctl.cli import terminal

            terminal.table(rows, has_header=has_header)
        else:
            self.lines(text.columns(rows))

    def targets(self, report: Report) -> None:
        self.lines(f"target: {label}" for label in report.targets)

    def states(self, report: Report) -> None:
        for label in report.targets:
            self.lines([f"target: {label}"])
            self.table([text.cells(patch) for patch in report.patches if patch.label == label])

    def finish(self, report: Report, *, beside_data: bool = False, closing: str = "") -> None:
        """Prints the notes, the files if `--verbose` or `--dry-run` is given, and the problems.

        `beside_data` means that standard output carries data, so the notes go to standard error.
        """
        notes = [note for note in report.notes if not self.quiet or note in report.alerts]
        write_lines(sys.stderr if beside_data else sys.stdout, text.cleaned(notes))
        if self.verbose or self.dry_run:
            shown = report.files if self.verbose else report.files[:_FILES_TO_LIST]
            self.lines(f"  {path}" for path in shown)
            if len(shown) < len(report.files):
                self.lines(["  ... -v lists them all"])
        self.problems(report, closing)

    def problems(self, report: Report, closing: str = "") -> None:
        lines = []
        for patch in report.patches:
            if patch.problem:
                lines += text.problem_lines(patch, name_target=len(report.targets) > 1)
        for failure in report.failures:
            lines += text.block(failure, [])
        if lines and closing:
            lines.append(closing)
        self._errors(lines)

    def _errors(self, lines: list[str]) -> None:
        if lines and is_terminal(sys.stderr):
            from patchctl.cli import terminal

            terminal.errors(lines)
        else:
            write_lines(sys.stderr, lines)
