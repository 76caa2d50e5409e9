"""Runs `probe.py` in a target's Python, and talks to it over pipes."""

import os
import subprocess
import weakref
from contextlib import suppress
from typing import IO, Any

from patchctl.errors import UsageError
from patchctl.system.processes import inherited
from patchctl.target import probe


class ProbeProcess:
    """Answers every question of one command. The process ends when this object is collected."""

    def __init__(self, python: str) -> None:
        self.python = python
        (request_out, request_in), (answer_out, answer_in) = os.pipe(), os.pipe()
        self._requests, self._answers = os.fdopen(request_in, "wb"), os.fdopen(answer_out, "rb")
        numbers, options = inherited(request_out, answer_in)
        try:
            self._process = subprocess.Popen(
                probe.command(python, f"serve(*{numbers})"),
                env=probe.variables(),
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                **options,
            )
        except OSError as error:
            self._requests.close()
            self._answers.close()
            raise UsageError(f"{python} cannot be run: {error.strerror}") from error
        finally:
            os.close(request_out)
            os.close(answer_in)
        weakref.finalize(self, _end, self._process, self._requests, self._answers)

    def ask(self, request: tuple[Any, ...]) -> Any:
        try:
            probe.send(self._requests, request)
            return probe.receive(self._answers)
        except (OSError, EOFError):
            status = self._process.wait()
            raise UsageError(
                f"{self.python} does not answer as Python 3.9 or later does (exit {status})",
                "Run it by hand to see why.",
            ) from None


def _end(process: subprocess.Popen[bytes], *pipes: IO[bytes]) -> None:
    for pipe in pipes:
        with suppress(OSError):
            pipe.close()
    process.kill()
    process.wait()
