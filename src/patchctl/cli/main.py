"""The entry point: runs one verb, shows its report, and turns every failure into an exit code."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]  # `signal` imports `enum`, which is slow.
import gc
import os
import sys

import patchctl
from patchctl.cli import views
from patchctl.cli.output import Output, write
from patchctl.engine.preflight.arguments import parse_common
from patchctl.engine.preflight.in_process import OLD_CODE
from patchctl.errors import PatchctlError, machine_errors
from patchctl.system.signals import SIGNALS, interrupt_until_commit

INTERRUPTED = 130


def main(argv: list[str]) -> int:
    output = Output(as_json="--json" in argv[: [*argv, "--"].index("--")])
    try:
        with machine_errors():
            arguments = parse_common(argv)
            if arguments is None:
                from patchctl.cli.parser import parse

                arguments = parse(argv)
            command = arguments.pop("command")
            output.configure(command, arguments)
            if command in ("completion", "schema"):
                output.describe_self(arguments.get("shell"))
                return 0
            with output:
                report = getattr(patchctl, command)(**arguments, progress=output.listener())
            report.notes = [note for note in report.notes if not note.startswith(OLD_CODE)]
            output.report(report, getattr(views, command, views.plain))
        return 0 if report.ok else 1
    except PatchctlError as error:
        output.error(error)
        return error.exit_code
    except KeyboardInterrupt:
        output.error(PatchctlError("interrupted"))
        return INTERRUPTED


def run() -> None:
    # patchctl's own dependencies may be patched, and importing them must not trigger a guard.
    os.environ["PATCHCTL_GUARD"] = "off"
    # A container is stopped by SIGTERM. That has to roll back as Ctrl-C does.
    handler = _signal.default_int_handler
    if sys.argv[1:2] in (["apply"], ["revert"]):
        # These are one transaction, and a signal after its commit comes too late.
        handler = interrupt_until_commit
    for number in SIGNALS:
        if _signal.getsignal(number) != _signal.SIG_IGN:
            _signal.signal(number, handler)
    # Collect garbage less often: imports and plans make many objects, but few reference cycles.
    gc.set_threshold(100_000)
    try:
        sys.exit(main(sys.argv[1:]))
    finally:
        # Flush argparse's output here, or a closed pipe would raise an error at exit.
        write(sys.stdout, "")
        gc.freeze()
