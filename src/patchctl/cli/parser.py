"""Builds `argparse` parsers from the table of commands."""

from __future__ import annotations

import argparse
from typing import Any, NoReturn

from patchctl.cli.commands import COMMANDS, GROUPS, OUTPUT
from patchctl.errors import UsageError
from patchctl.version import VERSION

_EXIT_CODES = """\
Options follow the command. `patchctl COMMAND --help` has examples.

exit codes:
  0    done
  1    the environment is not, or cannot be put, in the wanted state
  2    bad usage, or a bad registry
  3    the disk, the network or a lock failed us
  130  interrupted"""


class _Parser(argparse.ArgumentParser):
    def __init__(self, **settings: Any) -> None:
        formatter = argparse.RawDescriptionHelpFormatter
        super().__init__(formatter_class=formatter, allow_abbrev=False, **settings)

    def error(self, message: str) -> NoReturn:
        raise UsageError(message, f"See `{self.prog} --help`.")


def parse(argv: list[str]) -> dict[str, Any]:
    if argv and argv[0] in COMMANDS:
        parser = _Parser(prog=f"patchctl {argv[0]}", **_settings(argv[0]))
        _add_options(parser, argv[0])
        # The words after `--` belong to the script. argparse would drop any further `--` among
        # them.
        end = len(argv)
        if argv[0] == "record" and "--" in argv:
            end = argv.index("--")
        # Intermixed parsing allows patch ids both before and after an option.
        given = vars(parser.parse_intermixed_args(argv[1:end]))
        if argv[end:]:
            given["script"] = [*(given["script"] or ()), *argv[end + 1 :]]
        return {"command": argv[0]} | {k: v for k, v in given.items() if v not in (None, [])}
    if argv and argv[0].startswith("-") and argv[0] not in ("-h", "--help", "--version"):
        raise UsageError("options follow the command", "See `patchctl --help`.")
    return vars(_top_parser().parse_args(argv))


def completion_script(shell: str) -> str:
    import shtab

    paths = {"DIR": shtab.DIRECTORY} | dict.fromkeys(("PATH", "FILE", "WHEEL"), shtab.FILE)
    return f"{shtab.complete(_top_parser(paths), shell=shell)}\n"


def _top_parser(completers: dict[str, Any] | None = None) -> argparse.ArgumentParser:
    parser = _Parser(
        prog="patchctl",
        usage="patchctl COMMAND [OPTIONS]",
        description=_overview(),
        epilog=_EXIT_CODES,
    )
    parser.add_argument("--version", action="version", version=f"patchctl {VERSION}")
    subparsers = parser.add_subparsers(
        prog="patchctl", dest="command", metavar="COMMAND", required=True
    )
    # The overview lists the commands, since argparse cannot group them. Completion needs its list.
    if not completers:
        subparsers.help = argparse.SUPPRESS
    for name, command in COMMANDS.items():
        subparser = subparsers.add_parser(name, help=command.summary, **_settings(name))
        for action in _add_options(subparser, name):
            if completers and action.metavar in completers:
                vars(action)["complete"] = completers[str(action.metavar)]
    return parser


def _overview() -> str:
    lines = ["Patch installed Python packages: versioned, atomic, verified, reversible."]
    for title, names in GROUPS.items():
        lines += ["", f"{title}:", *(f"  {name:<12}{COMMANDS[name].summary}" for name in names)]
    return "\n".join(lines)


def _settings(name: str) -> dict[str, Any]:
    summary, _, examples = COMMANDS[name]
    return {
        "description": f"{summary[0].upper()}{summary[1:]}.",
        "epilog": "\n  patchctl ".join(["examples:", *examples]),
    }


def _add_options(parser: argparse.ArgumentParser, name: str) -> list[argparse.Action]:
    options = [*COMMANDS[name].options, *OUTPUT]
    return [parser.add_argument(*names, default=None, **settings) for names, settings in options]
