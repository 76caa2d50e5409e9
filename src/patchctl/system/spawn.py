"""Runs the guard's child. This is loaded in the middle of an import, so it imports nothing new."""

import os
import sys

if sys.platform == "win32":

    def output_of(command: list[str], variables: dict[str, str]) -> bytes:
        reader, writer = os.pipe()
        with open(reader, "rb") as output:
            with open(writer, "wb"), open(os.devnull, "rb") as nothing:
                child = start(command, variables, nothing.fileno(), writer)
            written = output.read()
        os.waitpid(child, 0)
        return written

    def start(command: list[str], variables: dict[str, str], stdin: int, output: int) -> int:
        """Returns the child, for `os.waitpid`."""
        # Both are built into Python.
        import _winapi
        import msvcrt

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
        """Backslashes count as escapes only before a quote, so only those are doubled."""
        pieces = (each + each[len(each.rstrip("\\")) :] for each in word.split('"'))
        return '"' + '\\"'.join(pieces) + '"'

else:

    def output_of(command: list[str], variables: dict[str, str]) -> bytes:
        """Runs the command with no input, and returns what it wrote to either stream."""
        reader, writer = os.pipe()
        with open(reader, "rb") as output:
            with open(writer, "wb"):
                actions = [
                    (os.POSIX_SPAWN_DUP2, writer, 1),
                    (os.POSIX_SPAWN_DUP2, writer, 2),
                    (os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0),
                ]
                child = os.posix_spawn(command[0], command, variables, file_actions=actions)
            written = output.read()
        try:  # noqa: SIM105
            os.waitpid(child, 0)
        except ChildProcessError:
            # The application has already reaped the child.
            pass
        return written
