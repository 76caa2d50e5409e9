"""Starts a child process without `subprocess`, which would double the time of a cached check."""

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
