"""Runs patchctl in a fork of a process that has imported it, since imports are most of a run.

Each run is still a process of its own, from the entry point to Python's exit. Set
PATCHCTL_TEST_COLD to start a new Python every time, as `nox -s lowest` does.
"""

import importlib
import json
import os
import pkgutil
import subprocess
import sys
import tempfile
import threading
from functools import cache

# Python reads these as it starts, so a run that changes one needs a Python of its own.
_AT_START = ("PYTHON", "LANG", "LC_")
_UNREAD = ("PYTHON_KEYRING_BACKEND",)
_turn = threading.Lock()


def run(command, cwd, env, **popen):
    """As `subprocess.run` with captured text. `command` is `python -m patchctl ...`."""
    is_plain = not (popen or os.environ.get("PATCHCTL_TEST_COLD")) and hasattr(os, "fork")
    if is_plain and _start_variables(env) == _server()[1] and _turn.acquire(blocking=False):
        try:
            return _forked(command, cwd, env)
        except BaseException:
            # Its answer to this run must not be taken for the next one's.
            _server.cache_clear()
            raise
        finally:
            _turn.release()
    return subprocess.run(
        command, cwd=cwd, env=env, capture_output=True, encoding="utf-8", errors="replace", **popen
    )


def _start_variables(env):
    return {name: env[name] for name in env if name.startswith(_AT_START) and name not in _UNREAD}


@cache
def _server():
    """It ends when its input does."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    process = subprocess.Popen([sys.executable, __file__], cwd="/", text=True, **pipes)
    return process, _start_variables(os.environ)


def _forked(command, cwd, env):
    server, _ = _server()
    os.umask(umask := os.umask(0o022))
    text = {"mode": "r", "encoding": "utf-8", "errors": "replace"}
    with tempfile.NamedTemporaryFile(**text) as out, tempfile.NamedTemporaryFile(**text) as err:
        request = [command[3:], os.path.abspath(cwd), env, umask, out.name, err.name]
        print(json.dumps(request, default=os.fspath), file=server.stdin, flush=True)
        code = int(server.stdout.readline())
        return subprocess.CompletedProcess(command, code, out.read(), err.read())


def import_patchctl():
    """Imports every module, so that a forked child need not."""
    for module in pkgutil.walk_packages(importlib.import_module("patchctl").__path__, "patchctl."):
        if not module.name.endswith(("__main__", ".win32")):
            importlib.import_module(module.name)


def _serve():
    """Returns only in a child, with the request that it is to carry out."""
    del sys.path[0]
    import_patchctl()
    for line in sys.stdin:
        if not (child := os.fork()):
            return json.loads(line)
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
    sys.exit()


def _become(arguments, cwd, env, umask, out, err):
    for number, path in enumerate((os.devnull, out, err)):
        opened = os.open(path, os.O_RDWR | os.O_APPEND)
        os.dup2(opened, number)
        os.close(opened)
    os.chdir(cwd)
    os.umask(umask)
    os.environ.clear()
    os.environ.update(env)
    sys.argv[1:] = arguments


if __name__ == "__main__":
    _become(*_serve())
    importlib.import_module("patchctl.cli.main").run()
