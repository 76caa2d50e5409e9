"""GitHub Actions: annotations on the manifest's line, and a step summary."""

from __future__ import annotations

import os
from contextlib import suppress

from patchctl.cli import markdown, text
from patchctl.errors import PatchctlError, RegistryError
from patchctl.model import Report


def report_annotations(report: Report) -> list[str]:
    found = [
        _annotation(text.headline(patch), patch.detail, patch.file, patch.line)
        for patch in report.patches
        if patch.problem
    ]
    return found + [_annotation("patchctl", failure) for failure in report.failures]


def error_annotations(error: PatchctlError) -> list[str]:
    if not isinstance(error, RegistryError):
        return [_annotation("patchctl", error.message)]
    return [_annotation(p.key or "patchctl", p.message, p.file, p.line) for p in error.problems]


def add_summary(command: str, report: Report) -> None:
    path = os.environ.get("GITHUB_STEP_SUMMARY")
    if path and (report.patches or report.findings):
        body = markdown.survey(report) if report.findings else markdown.states(report)
        # A container often has the variable but not the file, and the work is done either way.
        with suppress(OSError), open(path, "a", encoding="utf-8") as file:
            file.write(f"### patchctl {command}\n\n{body}\n")


def _annotation(title: str, message: str, file: str = "", line: int = 0) -> str:
    if file:
        file = os.path.relpath(file, os.environ.get("GITHUB_WORKSPACE") or ".")
    properties = {"file": file, "line": str(line or ""), "title": title}
    settings = ",".join(
        f"{name}={_escaped(value).replace(':', '%3A').replace(',', '%2C')}"
        for name, value in properties.items()
        if value
    )
    return f"::error {settings}::{_escaped(message)}"


def _escaped(value: str) -> str:
    return "%0A".join(text.clean(line).replace("%", "%25") for line in value.split("\n"))
