"""Delays Ctrl-C and SIGTERM while a transaction commits or rolls back."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]  # `signal` imports `enum`, which is slow.
import sys

# Windows sends SIGBREAK for Ctrl-Break, and when the console is closed.
_HANG_UP = _signal.SIGBREAK if sys.platform == "win32" else _signal.SIGHUP
SIGNALS = (_signal.SIGINT, _signal.SIGTERM, _HANG_UP)


def interrupt_until_commit(*_: object) -> None:
    """Interrupts `apply` or `revert`. It is ignored after the commit, so the exit code is 0."""
    raise KeyboardInterrupt


class DeferredSignals:
    """Signals wait until the block ends. A signal mask would not do: it covers one thread only."""

    def __enter__(self) -> DeferredSignals:
        self._caught: list[int] = []
        self._handlers = {}
        for number in SIGNALS:
            if _signal.getsignal(number) not in (None, _signal.SIG_IGN):
                try:
                    self._handlers[number] = _signal.signal(number, self._catch)
                except ValueError:
                    break  # Only the main thread is ever interrupted.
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
