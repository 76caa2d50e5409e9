"""Gives the commands that messages offer this run's target and registry.

The cached check loads this module, so it imports little until there is a command to complete.
"""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from patchctl.model import Report

_SHARED = ("python", "site", "registry")
# An offer is in backticks, or runs from a colon to a comma or the end of the line. Words in it
# are quoted for a shell.
_OFFER = r"""(?:(?<=`)|(?<=: ))patchctl(?: (?:'[^']*'|"'"|[^\s'"`,]|,(?=\S))+)+(?=`|, |$)"""


class Offers:
    def __init__(self, arguments: dict[str, Any]) -> None:
        self._given: dict[str, list[str]] = {
            name: arguments[name] for name in _SHARED if name in arguments
        }

    def complete(self, report: Report) -> None:
        report.notes = list(map(self.completed, report.notes))
        report.alerts = set(map(self.completed, report.alerts))
        report.failures = list(map(self.completed, report.failures))
        for patch in report.patches:
            if patch.problem:
                patch.hint = self._narrowed(patch.target).completed(patch.hint)

    def completed(self, message: str) -> str:
        if not (self._given and "patchctl " in message):
            return message
        import re

        lines = message.split("\n")
        for at, line in enumerate(lines):
            # A message quotes the user's own text behind a bar or an indent.
            if not line.startswith(("|", " ")):
                lines[at] = re.sub(_OFFER, lambda match: self._with_options(match[0]), line)
        return "\n".join(lines)

    def _narrowed(self, target: str) -> Offers:
        """Keeps one of several targets, since a verb such as `refresh` takes only one."""
        name = "site" if "site" in self._given else "python"
        if len(self._given.get(name, ())) < 2:
            return self
        return Offers(self._given | {name: [target]})

    def _with_options(self, command: str) -> str:
        import shlex

        from patchctl.cli.commands import COMMANDS
        from patchctl.cli.parser import parse
        from patchctl.errors import UsageError

        words = shlex.split(command)[1:]
        if words[0] not in COMMANDS or {"-h", "--help"} & set(words):
            return command
        try:
            present = parse(words)
        except UsageError:
            # The message only speaks of a verb, as in "begin with `patchctl edit`".
            return command
        accepted = {names[0] for names, _ in COMMANDS[words[0]].options}
        more = [
            f"--{name} {shlex.quote(value)}"
            for name, values in self._given.items()
            if name not in present and f"--{name}" in accepted
            for value in values
        ]
        own, dashes, script = command.partition(" -- ")
        return " ".join([own, *more]) + dashes + script
