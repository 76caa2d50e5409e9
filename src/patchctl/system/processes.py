"""Starts and ends child processes."""

from __future__ import annotations

import os
import signal
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

if sys.platform == "win32":
    import msvcrt
    import shutil
    import time

    from patchctl.system import win32

    _CREATE_SUSPENDED = 0x4
    _jobs: dict[int, int] = {}

    def start_group(command: Sequence[str], **options: Any) -> subprocess.Popen[bytes]:
        # Search the child's PATH here, since Windows would look beside patchctl's own Python first.
        program = shutil.which(command[0], path=options["env"].get("PATH")) or command[0]
        # Start the process suspended, so that it has no children before it joins the job object.
        flags = _CREATE_SUSPENDED | subprocess.CREATE_NEW_PROCESS_GROUP
        process = subprocess.Popen([program, *command[1:]], creationflags=flags, **options)
        try:
            _jobs[process.pid] = win32.resume_in_job(process.pid)
        except BaseException:
            process.kill()
            raise
        return process

    def wait_for(process: subprocess.Popen[bytes]) -> int:
        # Poll, because Ctrl-C does not interrupt `wait` on Windows.
        while process.poll() is None:
            time.sleep(0.02)
        return process.wait()

    def end_group(process: subprocess.Popen[bytes]) -> None:
        win32.close(_jobs.pop(process.pid))
        process.wait()

    def inherited(*descriptors: int) -> tuple[list[int], dict[str, Any]]:
        for descriptor in descriptors:
            os.set_inheritable(descriptor, True)
        handles = list(map(msvcrt.get_osfhandle, descriptors))
        start = subprocess.STARTUPINFO(lpAttributeList={"handle_list": handles})
        return handles, {"startupinfo": start}

else:

    def start_group(command: Sequence[str], **options: Any) -> subprocess.Popen[bytes]:
        """Like `Popen`, but `end_group` can later kill the child and all its descendants."""
        return subprocess.Popen(command, start_new_session=True, **options)

    def wait_for(process: subprocess.Popen[bytes]) -> int:
        return process.wait()

    def end_group(process: subprocess.Popen[bytes]) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()

    def inherited(*descriptors: int) -> tuple[list[int], dict[str, Any]]:
        """Returns the descriptors' numbers in a child, and the `Popen` options that pass them."""
        return list(descriptors), {"pass_fds": descriptors}
