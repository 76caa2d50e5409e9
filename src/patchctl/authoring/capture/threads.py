"""Processes many files in parallel. Threads help, since hashing and copying release the GIL."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from patchctl.model import Progress

Item = TypeVar("Item")

BATCH = 128
MOST_THREADS = 8
ONE_FOR_EACH_CORE = min(os.cpu_count() or 1, MOST_THREADS)


def filter_in_threads(
    test: Callable[[Item], object],
    items: Sequence[Item],
    what: str,
    progress: Progress,
    threads: int = ONE_FOR_EACH_CORE,
) -> list[Item]:
    """Like `filter`, but in threads. All threads have ended by the time it returns or raises."""
    batches = [items[start : start + BATCH] for start in range(0, len(items), BATCH)]
    found: list[Item] = []
    pool = ThreadPoolExecutor(threads)
    try:
        results = pool.map(lambda batch: list(filter(test, batch)), batches)
        for done, passed in enumerate(results, 1):
            found += passed
            if len(batches) > 1:
                progress(what, done, len(batches))
    finally:
        pool.shutdown(cancel_futures=True)
    return found
