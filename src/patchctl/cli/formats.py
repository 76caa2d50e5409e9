"""Output that programs read."""

from __future__ import annotations

import json
from collections.abc import Mapping

from patchctl.cli.text import clean
from patchctl.errors import PatchctlError, RegistryError
from patchctl.model import Report

SCHEMA = 1
_NOT_IN_JSON = ("label", "hint", "cause", "contents")


def json_object(**fields: object) -> str:
    text = json.dumps({"schema": SCHEMA, "ok": False, "changed": False, "patches": [], **fields})
    # The GitHub runner reads `##[` as a command, even inside a JSON string.
    return text.replace("##[", "##\\u005b") + "\n"


def report_json(command: str, report: Report) -> str:
    particular: dict[str, dict[str, object]] = {
        "check": {"digest": report.digest},
        "apply": {"digest": report.digest},
        "status": {"digest": report.digest},
        "env": {"env": report.env},
        "vex": {"vex": report.vex, "advisories": report.advisories, "releases": report.releases},
        "diff": {"diff": report.diff.decode(errors="replace")},
        "scan": {
            "differences": list(map(vars, report.differences)),
            "diff": report.diff.decode(errors="replace"),
        },
        "refresh": {"failures": report.failures, "actions": list(map(vars, report.actions))},
        **{name: {"failures": report.failures} for name in ("survey", "retire")},
    }
    return json_object(
        ok=report.ok,
        changed=report.changed,
        patches=[_row(row) for row in [*report.patches, *report.findings, *report.bundled]],
        targets=report.targets,
        files=report.files,
        notes=report.notes,
        **particular.get(command, {}),
    )


def _row(row: object) -> dict[str, object]:
    return {name: value for name, value in vars(row).items() if name not in _NOT_IN_JSON}


def error_json(error: PatchctlError) -> str:
    problems = error.problems if isinstance(error, RegistryError) else []
    return json_object(error=error.message, hint=error.hint, problems=list(map(vars, problems)))


def schema() -> str:
    from patchctl.registry.schema import manifest_schema

    return json.dumps(manifest_schema(), indent=2) + "\n"


def variables(env: Mapping[str, str], format: str, for_terminal: bool) -> bytes:
    import shlex

    lines = []
    for name, value in env.items():
        if format == "powershell":
            lines.append(f'$env:{name} = "{"".join(map(_for_powershell, value))}"')
        elif format != "dotenv":
            lines.append(f"export {name}={shlex.quote(value)}")
        elif "\n" in value or "\r" in value:
            # GITHUB_ENV has no quoting. A value with several lines needs this heredoc form.
            end = "PATCHCTL_END"
            while end in value:
                end += "_"
            lines.append(f"{name}<<{end}\n{value}\n{end}")
        else:
            lines.append(f"{name}={value}")
    if for_terminal:
        lines = list(map(clean, lines))
    return "".join(f"{line}\n" for line in lines).encode()


def _for_powershell(character: str) -> str:
    """Escapes a character for a PowerShell string, as ASCII with no line break.

    PowerShell reads a pipe line by line, and not as UTF-8.
    """
    if character in '"$`':
        return f"`{character}"
    if " " <= character <= "~":
        return character
    return f"$([char]::ConvertFromUtf32({ord(character)}))"


def safe_diff(diff: bytes) -> str:
    """Returns the diff with control characters escaped, so that a terminal does not obey them."""
    lines = diff.decode(errors="replace").split("\n")
    return "\n".join(clean(line.removesuffix("\r")) for line in lines)
