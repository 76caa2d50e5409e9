"""Runs patchctl in a forked child whose file operations are recorded, and can be made to fail.

The product has no switch for this: the child wraps `os` and `open` before it calls the CLI.
"""

import builtins
import codecs
import errno
import importlib
import io
import os
import pickle
import signal
import stat
import sys
import tempfile
import traceback
import warnings
from functools import cache
from typing import NamedTuple

from patchctl.cli.main import run as run_cli
from patchctl.system.filesystem import sync
from patchctl.system.paths import is_within
from support.images import Inode
from support.warm import import_patchctl

NOBODY = 65534
CRASHED = 99
READS = {"read", "listdir"}
NEEDS_SPACE = {"create", "write", "mkdir", "symlink", "link"}
CHANGES = NEEDS_SPACE | {"rename", "unlink", "rmdir", "chmod", "utime", "lchown"}
WRITES = CHANGES | {"fsync", "close"}


class Operation(NamedTuple):
    name: str
    path: str
    source: str = ""
    """What a link or a rename starts from; for a sync, the line that asked for it."""
    after: Inode | None = None
    """What then stood at `path`."""


class Fault(NamedTuple):
    """Strikes at the operation numbered `at`, counting those named in `among`."""

    at: int
    among: set
    signal: int = 0
    errno: int = 0
    lasts: bool = False
    """Whether it strikes at every later one too."""


class Run(NamedTuple):
    code: int
    text: str
    operations: list[Operation]
    struck: Operation | None

    def count(self, names):
        return sum(operation.name in names for operation in self.operations)


@cache
def _import_everything():
    """Once, so that a child starts at once, and needs no right to read the source."""
    import_patchctl()
    # What patchctl and Python load only on first use.
    for name in ("packaging.specifiers", "packaging.markers", "importlib_metadata", "platform"):
        importlib.import_module(name)
    importlib.import_module("tomllib" if sys.version_info >= (3, 11) else "tomli")
    for encoding in ("utf-8-sig", "latin-1", "ascii", "unicode_escape"):
        codecs.lookup(encoding)


def run_forked(arguments, roots=(), fault=None, *, limited=False, prepare=None):
    """`limited` is a file system with no hard links, which cannot rename its older folders."""
    _import_everything()
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as log:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", DeprecationWarning)  # pytest-xdist has a thread.
            child = os.fork()
        if child == 0:
            _be_child(arguments, _Hooks(roots, fault, limited, log), output, prepare)
        code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        output.seek(0)
        log.seek(0)
        text = output.read().decode()
        assert code != CRASHED, f"{fault}\n{text}"
        return Run(code, text, *pickle.load(log))


def _be_child(arguments, hooks, output, prepare):
    code = CRASHED
    try:
        os.dup2(output.fileno(), 1)
        os.dup2(output.fileno(), 2)
        sys.stdout = sys.stderr = io.TextIOWrapper(io.FileIO(1, "w"), "utf-8", write_through=True)
        sys.argv = ["patchctl", *map(str, arguments)]
        signal.signal(signal.SIGINT, signal.default_int_handler)
        # Under `nohup`, the tests would otherwise send a signal that is ignored.
        signal.signal(signal.SIGHUP, signal.SIG_DFL)
        if prepare:
            prepare()
        hooks.install()
        run_cli()
    except SystemExit as stop:
        code = stop.code
    except BaseException:
        traceback.print_exc()
    finally:
        hooks.save()
        os._exit(code)


def drop_privileges():
    if os.geteuid() == 0:
        os.setgroups([])
        os.setgid(NOBODY)
        os.setuid(NOBODY)


class _Hooks:
    def __init__(self, roots, fault, limited, log):
        self.roots = [str(root) for root in roots]
        self.fault, self.limited, self.log = fault, limited, log
        self.operations = []
        self.struck = None
        self.counted = 0
        self.opened = {}
        self.is_busy = False

    def save(self):
        pickle.dump((self.operations, self.struck), self.log)
        self.log.flush()

    def install(self):
        for name in ("mkdir", "rmdir", "unlink", "chmod", "utime", "lchown", "listdir"):
            self._wrap(name, lambda path=".", *_, name=name: (name, path))
        self._wrap("remove", lambda path: ("unlink", path))
        self._wrap("symlink", lambda _, path: ("symlink", path))
        self._wrap("link", lambda source, path: ("link", path, source))
        for name in ("replace", "rename"):
            self._wrap(name, lambda source, path: ("rename", path, source))
        self._wrap("open", lambda path, how, *_: ("create" if how & os.O_CREAT else "read", path))
        self._wrap("write", lambda number, _: ("write", self.opened.get(number)))
        self._wrap("fchmod", lambda number, _: ("chmod", self.opened.get(number)))
        self._wrap("fsync", lambda number: ("fsync", self.opened.get(number), _caller_of_sync()))
        close, plain_open, hooks = os.close, builtins.open, self

        def closing(number):
            close(number)
            path = self.opened.pop(number, None)
            if path and os.path.isfile(path):
                self._perform(Operation("close", path), lambda: None)

        class Written(io.BufferedWriter):
            def close(self):
                if not self.closed:
                    path = hooks.opened.pop(self.fileno())
                    try:
                        hooks._perform(Operation("write", path), self.flush)
                    finally:
                        super().close()

        def opening(path, mode="r", *rest, **options):
            if mode in ("wb", "xb") and self._watches(path):
                raw = self._perform(Operation("create", str(path)), lambda: io.FileIO(path, mode))
                self.opened[raw.fileno()] = str(path)
                return Written(raw)
            if self._watches(path):
                assert mode in ("r", "rb"), f"the hooks do not know the mode {mode}"
                self._perform(Operation("read", str(path)), lambda: None)
            return plain_open(path, mode, *rest, **options)

        os.close, builtins.open = closing, opening

    def _watches(self, path):
        is_path = isinstance(path, (str, os.PathLike)) and not self.is_busy
        return is_path and any(is_within(str(path), root) for root in self.roots)

    def _wrap(self, function, describe):
        real = getattr(os, function)

        def wrapper(*arguments, **options):
            operation = Operation(*describe(*arguments))
            if not self._watches(operation.path):
                return real(*arguments, **options)
            if function == "fsync":
                # What a sync achieves is for the model of a power cut to say.
                return self._perform(operation, lambda: None)
            if function == "write" and self._is_due(operation):
                real(arguments[0], arguments[1][: len(arguments[1]) // 2])
            result = self._perform(operation, lambda: real(*arguments, **options))
            if function == "open":
                self.opened[result] = operation.path
            return result

        setattr(os, function, wrapper)

    def _is_due(self, operation):
        fault = self.fault
        if not fault or operation.name not in fault.among:
            return False
        return self.counted == fault.at or (fault.lasts and self.counted > fault.at)

    def _perform(self, operation, action):
        if self.limited:
            self._refuse_what_is_unsupported(operation)
        is_due = self._is_due(operation)
        self.counted += bool(self.fault and operation.name in self.fault.among)
        if is_due:
            self._strike(operation)
        result = action()
        if operation.name in CHANGES:
            self.is_busy = True
            operation = operation._replace(after=Inode.at(operation.path))
            self.is_busy = False
        self.operations.append(operation)
        return result

    def _strike(self, operation):
        self.struck = self.struck or operation
        if self.fault.errno:
            raise OSError(self.fault.errno, os.strerror(self.fault.errno), operation.path)
        if self.fault.signal == signal.SIGKILL:
            self.save()
        os.kill(os.getpid(), self.fault.signal)

    def _refuse_what_is_unsupported(self, operation):
        if operation.name == "link":
            raise OSError(errno.EPERM, os.strerror(errno.EPERM), operation.path)
        if operation.name == "rename" and stat.S_ISDIR(os.lstat(operation.source).st_mode):
            # On overlayfs only a folder made in the top layer can be, as patchctl's own are.
            is_ours = os.path.basename(operation.source).startswith(".patchctl")
            if not is_ours:
                raise OSError(errno.EXDEV, os.strerror(errno.EXDEV), operation.path)


def _caller_of_sync():
    frame = sys._getframe()
    while frame and frame.f_code is not sync.__code__:
        frame = frame.f_back
    caller = frame and frame.f_back
    return f"{os.path.basename(caller.f_code.co_filename)}:{caller.f_lineno}" if caller else ""
