"""Runs the guard's child. This is loaded in the middle of an import, so it imports nothing new."""

import os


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
        # The program reaps its own children.
        pass
    return written
