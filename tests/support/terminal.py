"""Runs a command on a real pseudo-terminal."""

import os
import struct
import subprocess
from contextlib import suppress

import pytest


def on_terminal(command, cwd, columns=80, **variables):
    fcntl, pty, termios = map(pytest.importorskip, ("fcntl", "pty", "termios"))
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("HHHH", 40, columns, 0, 0))
    env = os.environ | {"TERM": "xterm-256color"} | variables
    with subprocess.Popen(command, cwd=cwd, env=env, stdin=theirs, stdout=theirs, stderr=theirs):
        os.close(theirs)
        output = b""
        # Linux reports the end of a terminal as an error.
        with suppress(OSError):
            while chunk := os.read(ours, 65536):
                output += chunk
    os.close(ours)
    return output.decode().replace("\r\n", "\n")
