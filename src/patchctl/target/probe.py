"""The program that answers patchctl's questions in a target interpreter.

It must suit Python 3.9 and use the standard library alone. It runs in one namespace with
`finders` and `compiler`. For patchctl's own interpreter, the functions are called directly.
"""

from __future__ import annotations

import marshal
import os
import site
import sys
from _frozen_importlib_external import EXTENSION_SUFFIXES

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

CONFIRMED = 73
# Drop the working folder that `-c` puts on the path, where a file could shadow the standard
# library. Read the modules through their loader, which uses cached bytecode and can read a zipapp.
_START = """\
import sys
if sys.path[0] == "":
    del sys.path[0]
from _frozen_importlib_external import PathFinder
for part in ("finders", "compiler", "probe"):
    exec(PathFinder.find_spec(part, sys.argv[1:]).loader.get_code(part))
"""


def command(python: str, call: str) -> list[str]:
    """Returns the command line that runs `call`, a call to a function of this file, in `python`."""
    return [python, "-B", "-c", _START + call, os.path.dirname(__file__).replace(os.sep, "/")]


def variables() -> dict[str, str]:
    """Returns the environment for a child Python. The guard is off, so it cannot run patchctl."""
    return os.environ | {"PATCHCTL_GUARD": "off"}


def serve(request_descriptor: int, answer_descriptor: int) -> None:
    """Answers requests until patchctl closes the pipe.

    The probe has its own pipes, because start-up code may print to standard output.
    """
    if sys.platform == "win32":
        from msvcrt import open_osfhandle

        request_descriptor = open_osfhandle(request_descriptor, os.O_RDONLY)
        answer_descriptor = open_osfhandle(answer_descriptor, os.O_WRONLY)
    with open(request_descriptor, "rb") as requests, open(answer_descriptor, "wb") as answers:
        while requests.peek(1):
            send(answers, _answer(receive(requests)))
    os._exit(0)


def confirm() -> None:
    """Reads (request, answer) pairs from stdin, and exits with CONFIRMED if all still match."""
    is_same = all(_answer(request) == answer for request, answer in receive(sys.stdin.buffer))
    os._exit(CONFIRMED if is_same else 1)


def send(pipe: Any, message: Any) -> None:
    # Marshalling twice makes the message one bytes object, which the receiver loads in few reads.
    pipe.write(marshal.dumps(marshal.dumps(message, 4), 4))
    pipe.flush()


def receive(pipe: Any) -> Any:
    return marshal.loads(marshal.load(pipe))


def _answer(request: tuple[Any, ...]) -> object:
    return globals()[request[0]](*request[1:])


def describe() -> dict[str, object]:
    return {
        "executable": sys.executable,
        "version": tuple(sys.version_info[:3]),
        "build": sys.version,
        "path": sys.path[:],
        "suffixes": [*EXTENSION_SUFFIXES, ".py", ".pyc"],
        "stdlib": os.path.dirname(os.__file__),
        "sites": site.getsitepackages(),
        "user_site": site.getusersitepackages() if site.ENABLE_USER_SITE else "",
        "pycache_prefix": os.path.abspath(sys.pycache_prefix) if sys.pycache_prefix else "",
    }


def markers() -> dict[str, str]:
    """The variables of PEP 508."""
    import platform

    own = sys.implementation.version
    level = "" if own.releaselevel == "final" else own.releaselevel[0] + str(own.serial)
    return {
        "implementation_name": sys.implementation.name,
        "implementation_version": f"{own.major}.{own.minor}.{own.micro}{level}",
        "os_name": os.name,
        "platform_machine": platform.machine(),
        "platform_python_implementation": platform.python_implementation(),
        "platform_release": platform.release(),
        "platform_system": platform.system(),
        "platform_version": platform.version(),
        "python_full_version": platform.python_version().rstrip("+"),
        "python_version": ".".join(platform.python_version_tuple()[:2]),
        "sys_platform": sys.platform,
    }


def parse(text: str) -> object:
    """The syntax tree as dicts and lists, or the line and message of its error."""
    import ast

    def plain(value: object) -> object:
        if isinstance(value, list):
            return [plain(item) for item in value]
        if not isinstance(value, ast.AST):
            return value
        kind = type(value)
        parts = {name: plain(part) for name, part in vars(value).items()}
        return {"kind": kind.__name__, "base": kind.__mro__[1].__name__, "parts": parts}

    try:
        return plain(ast.parse(text))
    except SyntaxError as error:
        return (error.lineno, error.msg)
