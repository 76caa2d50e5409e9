"""Keeps Ctrl-C and SIGTERM out of the moments at which they would do harm."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]  # `signal` imports `enum`, which is slow.

SIGNALS = (_signal.SIGINT, _signal.SIGTERM, _signal.SIGHUP)


def interrupt_until_commit(*_: object) -> None:
    """The handler for a process whose exit code says whether its one transaction stands."""
    raise KeyboardInterrupt


class DeferredSignals:
    """Signals wait until the block ends. A mask would let them in through any other thread."""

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
