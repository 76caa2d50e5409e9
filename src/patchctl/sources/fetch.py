"""Fills the cache, several files at a time."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, TypeVar

from patchctl.errors import MachineError
from patchctl.files.paths import is_url
from patchctl.files.signature import read_chunks
from patchctl.sources import cache
from patchctl.sources.download import Download
from patchctl.sources.http import fetch_url
from patchctl.sources.index import Index
from patchctl.versions import canonical_name

if TYPE_CHECKING:
    from patchctl.model import Progress

AT_ONCE = 4

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")


def side_by_side(
    work: Callable[[Item, Progress], Outcome], items: Iterable[Item], progress: Progress
) -> list[Outcome]:
    """Once one fails, or the user interrupts, the others stop at their next sign of progress."""
    stopped = False

    def report(what: str, done: int, total: int) -> None:
        if stopped:
            raise KeyboardInterrupt
        progress(what, done, total)

    pool = ThreadPoolExecutor(AT_ONCE)
    try:
        return list(pool.map(lambda item: work(item, report), items))
    finally:
        stopped = True
        pool.shutdown(cancel_futures=True)


def fetch_all(
    downloads: Iterable[Download], index: Index, progress: Progress, offline: bool
) -> None:
    def fetch(download: Download, report: Progress) -> None:
        if is_url(download.origin):
            fetch_url(download, report)
            return
        report(f"Downloading {download.shown}", 0, 0)
        with index.wheel(download.origin) as path:
            cache.store(read_chunks(path), download)

    wanted = list({download.sha256: download for download in downloads}.values())
    remote = [download.shown for download in wanted if not download.origin.startswith("file:")]
    if offline and remote:
        raise _not_cached(", ".join(remote), "`patchctl fetch`")
    side_by_side(fetch, wanted, progress)


def release_wheel(
    index: Index, package: str, version: str, abi: str, offline: bool, progress: Progress
) -> str:
    """The cached path of a release's wheel, for an interpreter of that `abi`."""
    pointer = cache.cache_folder("releases", abi, f"{canonical_name(package)}=={version}")
    known = os.path.basename(os.readlink(pointer)) if os.path.islink(pointer) else ""
    if known and (path := cache.cached(known)):
        return path
    if offline:
        raise _not_cached(f"{package} {version}", "this command")
    progress(f"Downloading {package} {version}", 0, 0)
    with index.wheel(f"{package}=={version}") as wheel:
        digest = cache.store(read_chunks(wheel))
    os.makedirs(os.path.dirname(pointer), exist_ok=True)
    partial = f"{pointer}.{os.urandom(4).hex()}"
    os.symlink(f"../../sha256/{digest}", partial)
    os.replace(partial, pointer)
    return cache.cache_folder("sha256", digest)


def _not_cached(what: str, command: str) -> MachineError:
    return MachineError(
        f"not in the cache, and --offline was given: {what}",
        f"Run {command} where there is a network, with the cache {cache.cache_folder()}",
    )
