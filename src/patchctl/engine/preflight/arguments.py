"""Reads the command lines that containers and CI run, without the cost of `argparse`."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_SWITCHES = {"--json": "json", "--quiet": "quiet", "-q": "quiet", "--offline": "offline"}
_REPEATABLE = {"--registry": "registry", "--python": "python", "--site": "site"}


def parse_common(argv: list[str]) -> dict[str, Any] | None:
    """Returns what `cli.parser.parse` would, or None if the command line needs the real parser."""
    if argv[:1] not in (["apply"], ["check"]):
        return None
    arguments: dict[str, Any] = {"command": argv[0]}
    words = iter(argv[1:])
    for word in words:
        if word in _SWITCHES and (word != "--offline" or argv[0] == "apply"):
            arguments[_SWITCHES[word]] = True
        elif word in _REPEATABLE and not (value := next(words, "-")).startswith("-"):
            arguments.setdefault(_REPEATABLE[word], []).append(value)
        else:
            return None
    return arguments
