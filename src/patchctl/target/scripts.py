"""Runs check scripts side by side, each in a fresh interpreter and a process group of its own."""

from __future__ import annotations

import os
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from patchctl.registry.checks.base import Script
from patchctl.system import ospath
from patchctl.system.processes import end_group, start_group
from patchctl.system.signals import DeferredSignals

AT_ONCE = min(os.cpu_count() or 1, 4)
POLL_SECONDS = 0.002
OUTPUT_BYTES = 16_000
OUTPUT_LINES = 40


class Job(NamedTuple):
    python: str
    script: Script
    variables: Mapping[str, str]


class Failure(NamedTuple):
    cause: str
    output: list[str]
    timed_out: bool = False

    @property
    def last_line(self) -> str:
        return next(filter(None, map(str.strip, reversed(self.output))), "")

    def __str__(self) -> str:
        return "\n".join([self.cause, *(f"| {line}" for line in self.output)])


def run_scripts(
    jobs: Sequence[Job], meanwhile: Callable[[], None] = lambda: None
) -> list[Failure | None]:
    """Returns each job's failure, or None if the job passed. Equal jobs run once.

    `meanwhile` is called once, when the first jobs have started.
    """
    keys = [(job.python, job.script, *sorted(job.variables.items())) for job in jobs]
    waiting = list(dict(zip(keys, jobs, strict=True)).items())[::-1]
    running: dict[object, _Run] = {}
    results: dict[object, Failure | None] = {}
    with tempfile.TemporaryDirectory(prefix="patchctl-", ignore_cleanup_errors=True) as scratch:

        def start_more() -> None:
            while waiting and len(running) < AT_ONCE:
                key, job = waiting.pop()
                running[key] = _Run(job, tempfile.mkdtemp(dir=scratch))
                running[key].start()

        try:
            start_more()
            meanwhile()
            while running:
                time.sleep(POLL_SECONDS)
                for done in [key for key, run in running.items() if run.is_over()]:
                    results[done] = running[done].failure()
                    with DeferredSignals():
                        running.pop(done).stop()
                start_more()
        finally:
            with DeferredSignals():
                for run in running.values():
                    run.stop()
    return [results[key] for key in keys]


class _Run:
    def __init__(self, job: Job, folder: str) -> None:
        self.job = job
        self.folder = folder
        self.process: subprocess.Popen[bytes] | None = None
        self.deadline = time.monotonic() + job.script.timeout
        self.output, self.finished = f"{folder}.output", f"{folder}.finished"

    def start(self) -> None:
        script = self.folder + os.sep + "patchctl_check.py"
        with open(script, "wb") as file:
            file.write(self.job.script.code)
            if self.job.script.must_finish:
                file.write(f"\nopen({self.finished!r}, 'w').close()\n".encode())
        for name, contents, is_executable in self.job.script.files:
            path = ospath.join(self.folder, name)
            os.makedirs(os.path.dirname(path), exist_ok=True)
            with open(path, "wb") as file:
                file.write(contents)
            os.chmod(path, 0o755 if is_executable else 0o644)
        # Output goes to a file, because a pipe stays open while any child of the check lives.
        # Defer signals until `self.process` is set, or Ctrl-C would leave the process running.
        with open(self.output, "wb") as output, DeferredSignals():
            self.process = start_group(
                [self.job.python, script, *self.job.script.arguments],
                cwd=self.folder,
                env=self.job.variables,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )

    def is_over(self) -> bool:
        assert self.process
        return self.process.poll() is not None or time.monotonic() > self.deadline

    def stop(self) -> None:
        if self.process:
            end_group(self.process)

    def failure(self) -> Failure | None:
        assert self.process
        status = self.process.returncode
        if status is None:
            cause = f"timed out after {self.job.script.timeout:g} s"
        elif status < 0:
            cause = f"was killed by signal {-status} ({signal.strsignal(-status)})"
        elif status > 0:
            cause = f"exited with {status}"
        elif self.job.script.must_finish and not os.path.exists(self.finished):
            cause = "exited before the import or the tests were complete"
        else:
            return None
        with open(self.output, "rb") as file:
            file.seek(max(os.path.getsize(self.output) - OUTPUT_BYTES, 0))
            text = (
                file.read(OUTPUT_BYTES).decode(errors="replace").replace(self.folder + os.sep, "")
            )
        return Failure(cause, text.splitlines()[-OUTPUT_LINES:], timed_out=status is None)
