"""Fills the cache, several files at a time."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from patchctl.errors import machine_errors
from patchctl.model import Progress
from patchctl.sources import cache
from patchctl.sources.download import Download
from patchctl.sources.index import Index
from patchctl.sources.messages import CONNECTIONS, HttpRequest
from patchctl.system.paths import is_url

Item = TypeVar("Item")
Result = TypeVar("Result")


def side_by_side(
    work: Callable[[Item, Progress], Result], items: Iterable[Item], progress: Progress
) -> list[Result]:
    """Runs `work` on each item in a thread pool, and returns the results in order.

    After an error or an interrupt, each running thread stops when it next reports progress.
    """
    stopped = False

    def report(what: str, done: int, total: int) -> None:
        if stopped:
            raise KeyboardInterrupt
        progress(what, done, total)

    pool = ThreadPoolExecutor(CONNECTIONS)
    try:
        return list(pool.map(lambda item: work(item, report), items))
    finally:
        stopped = True
        pool.shutdown(cancel_futures=True)


def fetch_all(
    downloads: Iterable[Download], index: Index, progress: Progress, offline: bool
) -> None:
    def fetch(download: Download, report: Progress) -> None:
        if not is_url(download.origin):
            index.fetch(download, report)
            return
        request = HttpRequest(
            download.origin, download.shown, download.limit, token_variable=download.token_variable
        )
        index.client.get(request, lambda response: cache.store(response.chunks, download), report)

    wanted = list({download.digests: download for download in downloads}.values())
    remote = [download.shown for download in wanted if not download.origin.startswith("file:")]
    if offline and remote:
        raise cache.not_cached(", ".join(remote), "`patchctl fetch`")
    with machine_errors():
        side_by_side(fetch, wanted, progress)
