"""Chooses how a report is shown: JSON, a terminal's tables, or the plain lines of a log."""

from __future__ import annotations

import _thread
import os
import sys

from patchctl.cli import text

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Sequence
    from typing import Any, TextIO

    from patchctl.cli.terminal import ProgressBars
    from patchctl.errors import PatchctlError
    from patchctl.model import Report

_SHOWS_STATES = ("apply", "check", "status", "revert", "new", "wheel")
_FILES_TO_LIST = 20
_VITAL = ("saved ", "warning: ")
_PRINTS_DATA = ("diff", "env")


def write(stream: TextIO | None, data: str | bytes, *, is_result: bool = False) -> None:
    """A full log, or a reader that has gone away, changes neither the work nor the exit code.

    A result is what the command was run for. Losing that is a failure, unless nobody reads it.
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
        if is_result and not isinstance(error, BrokenPipeError):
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
        self._bars: ProgressBars | None = None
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

    def __enter__(self) -> None:
        pass

    def __exit__(self, *_: object) -> None:
        if self._bars:
            self._bars.stop()

    def progress(self, what: str, done: int, total: int) -> None:
        if self.quiet:
            return
        if is_terminal(sys.stderr) and not self.verbose:
            from patchctl.cli.terminal import ProgressBars

            with self._starting:
                self._bars = self._bars or ProgressBars()
            self._bars.show(text.clean(what), done, total)
        elif what not in self._announced and (self.verbose or not what.startswith("Running")):
            self._announced.add(what)
            write_lines(sys.stderr, [text.clean(what)])

    def describe_self(self, shell: str | None) -> None:
        from patchctl.cli import formats
        from patchctl.cli.parser import completion_script

        script = completion_script(shell) if shell else ""
        if script and self.as_json:
            script = formats.json_object(ok=True, script=script)
        write(sys.stdout, script or formats.schema(), is_result=True)

    def error(self, error: PatchctlError) -> None:
        if self.as_json:
            from patchctl.cli import formats

            write(sys.stdout, formats.error_json(error))
        headline, *rest = error.message.split("\n")
        self._errors(text.block(headline, [*rest, *error.hint.split("\n")]))
        if os.environ.get("GITHUB_ACTIONS") == "true":
            from patchctl.cli import github

            write_lines(sys.stderr, github.error_annotations(error))

    def report(self, report: Report) -> None:
        if self.as_json:
            from patchctl.cli import formats

            write(sys.stdout, formats.report_json(self.command, report))
        elif self.command in _PRINTS_DATA:
            self._data(report)
        elif self.command == "survey" and self.format == "markdown":
            from patchctl.cli import markdown

            write(sys.stdout, markdown.survey(report))
        else:
            self._overview(report)
        if not self.as_json:
            self._problems(report)
        if os.environ.get("GITHUB_ACTIONS") == "true":
            from patchctl.cli import github

            write_lines(sys.stderr, github.report_annotations(report))
            if self.command not in _PRINTS_DATA:
                github.add_summary(self.command, report)

    def _data(self, report: Report) -> None:
        from patchctl.cli import formats

        if self.command == "env":
            write(
                sys.stdout,
                formats.variables(report.env, self.format, sys.stdout.isatty()),
                is_result=True,
            )
        elif is_terminal(sys.stdout):
            from patchctl.cli import terminal

            terminal.diff(formats.safe_diff(report.diff))
        else:
            write(
                sys.stdout,
                formats.safe_diff(report.diff) if sys.stdout.isatty() else report.diff,
                is_result=True,
            )
        write_lines(sys.stderr, [] if self.quiet else map(text.clean, report.notes))

    def _overview(self, report: Report) -> None:
        notes = [note for note in report.notes if not self.quiet or note.startswith(_VITAL)]
        if not self.quiet:
            for label, patches in text.by_target(report):
                write_lines(sys.stdout, [text.clean(f"target: {label}")])
                if self.command in _SHOWS_STATES:
                    self._table([text.cells(patch) for patch in patches])
            write_lines(sys.stdout, text.bundled(report) if report.bundled else ())
            if report.findings:
                self._survey(report)
            if self.command == "status":
                notes += text.long_details(report)
            if self.verbose or self.dry_run:
                shown = report.files if self.verbose else report.files[:_FILES_TO_LIST]
                notes += [f"  {path}" for path in shown]
                notes += ["  ... -v lists them all"] * (len(shown) < len(report.files))
            if self.command in ("apply", "revert") and report.ok:
                notes.append(text.closing(report, dry_run=self.dry_run))
        write_lines(sys.stdout, (text.clean(line) for note in notes for line in note.split("\n")))

    def _survey(self, report: Report) -> None:
        from patchctl.cli import matrix

        for rows in matrix.tables(report):
            write_lines(sys.stdout, [""])
            self._table([[text.clean(cell) for cell in row] for row in rows], has_header=True)
        write_lines(sys.stdout, map(text.clean, matrix.explanations(report, self.verbose)))

    def _table(self, rows: Sequence[Sequence[str]], has_header: bool = False) -> None:
        if rows and is_terminal(sys.stdout):
            from patchctl.cli import terminal

            terminal.table(rows, has_header=has_header)
        else:
            write_lines(sys.stdout, text.columns(rows))

    def _problems(self, report: Report) -> None:
        lines = []
        for patch in report.patches:
            if patch.problem:
                lines += text.problem_lines(patch, name_target=len(report.targets) > 1)
        for failure in report.failures:
            lines += text.block(failure, [])
        if lines and self.command in ("apply", "revert", "new", "wheel"):
            lines.append(text.closing(report, dry_run=self.dry_run))
        self._errors(lines)

    def _errors(self, lines: list[str]) -> None:
        if lines and is_terminal(sys.stderr):
            from patchctl.cli import terminal

            terminal.errors(lines)
        else:
            write_lines(sys.stderr, lines)
