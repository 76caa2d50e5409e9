"""Delays Ctrl-C and SIGTERM while a transaction commits or rolls back."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]  # `signal` imports `enum`, which is slow.
import sys

# Windows sends SIGBREAK for Ctrl-Break, and when the console is closed.
_HANG_UP = _signal.SIGBREAK if sys.platform == "win32" else _signal.SIGHUP
SIGNALS = (_signal.SIGINT, _signal.SIGTERM, _HANG_UP)


def interrupt_until_commit(*_: object) -> None:
    """The signal handler for `apply` and `revert`.

    `DeferredSignals.committed` turns it off after the commit, so that a late signal cannot make a
    finished run exit as interrupted.
    """
    raise KeyboardInterrupt


class DeferredSignals:
    """Delays signals until the block ends. It swaps handlers, as a mask covers only one thread."""

    def __enter__(self) -> DeferredSignals:
        self._caught: list[int] = []
        self._handlers = {}
        for number in SIGNALS:
            if _signal.getsignal(number) not in (None, _signal.SIG_IGN):
                try:
                    self._handlers[number] = _signal.signal(number, self._catch)
                except ValueError:
                    break  # This is not the main thread, so no signal can interrupt it.
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._handlers.items():
            _signal.signal(number, handler)
        for number in self._caught:
            _signal.raise_signal(number)

    def committed(self) -> None:
        for number, handler in self._handlers.items():
            if handler is interrupt_until_commit:
                self._handlers[number] = _signal.SIG_IGN

    def _catch(self, number: int, _: object) -> None:
        self._caught.append(number)
