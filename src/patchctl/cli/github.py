"""GitHub Actions: annotations on the manifest's line, and a step summary."""

from __future__ import annotations

import os
from contextlib import suppress

from patchctl.cli import markdown, text
from patchctl.errors import PatchctlError, RegistryError
from patchctl.model import Report
from patchctl.system import ospath

# GitHub's limits. It truncates a longer message, hides any further annotations of a step, and drops
# a larger summary entirely.
MESSAGE_BYTES = 4096
MOST_ANNOTATIONS = 10
SUMMARY_BYTES = 1 << 20
_CUT = "Cut short: the log has the rest."


def report_annotations(report: Report) -> list[str]:
    found = [
        _annotation(text.headline(patch), markdown.cause_first(patch), patch.file, patch.line)
        for patch in report.patches
        if patch.problem
    ]
    return _few(found + [_annotation("patchctl", failure) for failure in report.failures])


def error_annotations(error: PatchctlError) -> list[str]:
    if not isinstance(error, RegistryError):
        return [_annotation("patchctl", error.message)]
    return _few(
        [_annotation(p.key or "patchctl", p.message, p.file, p.line) for p in error.problems]
    )


def add_summary(command: str, report: Report) -> None:
    path = os.environ.get("GITHUB_STEP_SUMMARY")
    if path and (report.patches or report.findings or report.actions):
        body = f"{_summary(report)}\n"
        heading = f"### patchctl {command}\n\n"
        if report.failures:
            body = "".join(map(markdown.item, report.failures)) + f"\n{body}"
        # In a container, the variable often names a missing file. That must not fail the command.
        with suppress(OSError), open(path, "ab") as file:
            room = SUMMARY_BYTES - file.tell()
            summary = (heading + body).encode()
            if len(summary) > room:
                # The notice goes first, since the cut may fall inside a block of code.
                whole = f"{heading}{_CUT}\n\n{body}".encode()
                summary = whole[: whole.rfind(b"\n", 0, max(room, 0)) + 1]
            file.write(summary)


def _summary(report: Report) -> str:
    if report.actions:
        return markdown.actions(report)
    if report.findings:
        return markdown.survey(report, details=True)
    return markdown.states(report)


def _few(annotations: list[str]) -> list[str]:
    if len(annotations) <= MOST_ANNOTATIONS:
        return annotations
    shown = annotations[: MOST_ANNOTATIONS - 1]
    rest = f"{len(annotations) - len(shown)} more problems are in the log"
    return [*shown, _annotation("patchctl", rest)]


def _shortened(message: str) -> str:
    data = "\n".join(text.cleaned([message])).encode()
    if len(data) <= MESSAGE_BYTES:
        return message
    return data[: MESSAGE_BYTES - len(_CUT) - 1].decode(errors="ignore") + f"\n{_CUT}"


def _annotation(title: str, message: str, file: str = "", line: int = 0) -> str:
    if file:
        file = ospath.relpath(file, os.environ.get("GITHUB_WORKSPACE") or ".")
    properties = {"file": file, "line": str(line or ""), "title": title}
    settings = ",".join(
        f"{name}={_escaped(value).replace(':', '%3A').replace(',', '%2C')}"
        for name, value in properties.items()
        if value
    )
    return f"::error {settings}::{_escaped(_shortened(message))}"


def _escaped(value: str) -> str:
    return "%0A".join(text.clean(line).replace("%", "%25") for line in value.split("\n"))
