"""Starts a child process without `subprocess`, which would double the time of a cached check.

The guard loads this in the middle of an import, so it imports only what is built into Python.
"""

import os
import sys

if sys.platform == "win32":
    import _winapi
    import msvcrt

    def start(command: list[str], variables: dict[str, str], stdin: int, output: int) -> int:
        for descriptor in (stdin, output):
            os.set_inheritable(descriptor, True)

        class Streams:
            dwFlags, wShowWindow = _winapi.STARTF_USESTDHANDLES, 0
            hStdInput = msvcrt.get_osfhandle(stdin)
            hStdOutput = hStdError = msvcrt.get_osfhandle(output)
            lpAttributeList = {"handle_list": [hStdInput, hStdOutput]}

        line = " ".join(map(_quoted, command))
        process, thread, _, _ = _winapi.CreateProcess(
            command[0], line, None, None, True, 0, variables, None, Streams
        )
        _winapi.CloseHandle(thread)
        return process

    def _quoted(word: str) -> str:
        """Quotes one argument. Windows needs backslashes doubled only where a quote follows."""
        pieces = (each + each[len(each.rstrip("\\")) :] for each in word.split('"'))
        return '"' + '\\"'.join(pieces) + '"'

else:

    def start(command: list[str], variables: dict[str, str], stdin: int, output: int) -> int:
        """Starts the command with stdout and stderr on `output`. Returns an id for `exit_code`."""
        actions = [(os.POSIX_SPAWN_DUP2, *pair) for pair in ((stdin, 0), (output, 1), (output, 2))]
        return os.posix_spawn(command[0], command, variables, file_actions=actions)


def exit_code(child: int) -> int:
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


def output_of(command: list[str], variables: dict[str, str]) -> bytes:
    """Runs the command with no input, and returns what it wrote to either stream."""
    reader, writer = os.pipe()
    with open(reader, "rb") as output:
        with open(writer, "wb"), open(os.devnull, "rb") as nothing:
            child = start(command, variables, nothing.fileno(), writer)
        written = output.read()
    try:  # noqa: SIM105
        exit_code(child)
    except ChildProcessError:
        # The application has already reaped the child.
        pass
    return written
