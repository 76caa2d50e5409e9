"""What patchctl asks of a target interpreter.

This file's text runs there, so it has to suit Python 3.9 and use the standard library alone. Where
the target is patchctl's own interpreter, its functions are called directly.
"""

import sys

if __name__ == "__main__" and sys.path[0] == "":
    del sys.path[0]

import marshal
import os
import site

ANSWER_DESCRIPTOR = 3


def describe() -> "dict[str, object]":
    return {
        "version": tuple(sys.version_info[:3]),
        "build": sys.version,
        "abi": f"{sys.implementation.cache_tag}{getattr(sys, 'abiflags', '')}-{os.uname().machine}",
        "path": sys.path[:],
        "stdlib": os.path.dirname(os.__file__),
        "sites": site.getsitepackages(),
        "user_site": site.getusersitepackages() if site.ENABLE_USER_SITE else "",
        "pycache_prefix": sys.pycache_prefix or "",
    }


def markers() -> "dict[str, str]":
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


def compile_errors(sources: "dict[str, bytes]") -> "dict[str, str]":
    import warnings

    errors = {}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for path, source in sources.items():
            try:
                compile(source, "<patched>", "exec", dont_inherit=True)
            except SyntaxError as error:
                errors[path] = f"{path}:{error.lineno or 1}: {error.msg}"
            except (ValueError, RecursionError, MemoryError) as error:
                errors[path] = f"{path}: {error}"
    return errors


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


if __name__ == "__main__":
    # A .pth file may print, so the answer does not go to standard output.
    name, *arguments = marshal.loads(sys.stdin.buffer.read())
    with open(ANSWER_DESCRIPTOR, "wb") as answer:
        answer.write(marshal.dumps(globals()[name](*arguments), 4))
    os._exit(0)
