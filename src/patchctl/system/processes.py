"""Starts and ends child processes. The cached check loads this, so it imports little."""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    import subprocess
    from collections.abc import Sequence
    from typing import Any

if sys.platform == "win32":
    import _winapi
    import msvcrt

    # Output that goes to a file would be in the legacy code page, which lacks most letters.
    OUTPUT_VARIABLES = {"PYTHONIOENCODING": "utf-8"}

    _CREATE_SUSPENDED = 0x4
    _jobs: dict[int, int] = {}

    def start_group(command: Sequence[str], **options: Any) -> subprocess.Popen[bytes]:
        import shutil
        import subprocess

        from patchctl.system import win32

        # Windows would look beside patchctl's own Python first, and never at the child's PATH.
        program = shutil.which(command[0], path=options["env"].get("PATH")) or command[0]
        # Suspended, so that it starts no child before it is in the job.
        flags = _CREATE_SUSPENDED | subprocess.CREATE_NEW_PROCESS_GROUP
        process = subprocess.Popen([program, *command[1:]], creationflags=flags, **options)
        try:
            _jobs[process.pid] = win32.resume_in_job(process.pid)
        except BaseException:
            process.kill()
            raise
        return process

    def wait_for(process: subprocess.Popen[bytes]) -> int:
        import time

        # Ctrl-C does not interrupt `wait` here.
        while process.poll() is None:
            time.sleep(0.02)
        return process.wait()

    def end_group(process: subprocess.Popen[bytes]) -> None:
        _winapi.CloseHandle(_jobs.pop(process.pid))
        process.wait()

    def handed_down(*descriptors: int) -> tuple[list[int], dict[str, Any]]:
        import subprocess

        for descriptor in descriptors:
            os.set_inheritable(descriptor, True)
        handles = list(map(msvcrt.get_osfhandle, descriptors))
        start = subprocess.STARTUPINFO(lpAttributeList={"handle_list": handles})
        return handles, {"startupinfo": start}

    def start_silent(command: list[str], variables: dict[str, str], stdin: int) -> int:
        from patchctl.system.spawn import start

        with open(os.devnull, "wb") as nowhere:
            return start(command, variables, stdin, nowhere.fileno())

    def is_broken_pipe(error: OSError) -> bool:
        import errno

        return error.errno in (errno.EPIPE, errno.EINVAL)

else:
    OUTPUT_VARIABLES: dict[str, str] = {}

    def start_group(command: Sequence[str], **options: Any) -> subprocess.Popen[bytes]:
        """As `Popen`, but `end_group` can reach the child's own children."""
        import subprocess

        return subprocess.Popen(command, start_new_session=True, **options)

    def wait_for(process: subprocess.Popen[bytes]) -> int:
        return process.wait()

    def end_group(process: subprocess.Popen[bytes]) -> None:
        import signal
        from contextlib import suppress

        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()

    def handed_down(*descriptors: int) -> tuple[list[int], dict[str, Any]]:
        """The numbers by which a child will know these, and the arguments of `Popen` for that."""
        return list(descriptors), {"pass_fds": descriptors}

    def start_silent(command: list[str], variables: dict[str, str], stdin: int) -> int:
        """Returns the child. Importing `subprocess` would double the time of a cached check."""
        actions = [
            (os.POSIX_SPAWN_DUP2, stdin, 0),
            (os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0),
            (os.POSIX_SPAWN_DUP2, 1, 2),
        ]
        return os.posix_spawn(command[0], command, variables, file_actions=actions)

    def is_broken_pipe(error: OSError) -> bool:
        return isinstance(error, BrokenPipeError)


def exit_code(child: int) -> int:
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
