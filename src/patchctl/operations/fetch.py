from __future__ import annotations

from collections.abc import Iterable

from patchctl.engine import session
from patchctl.engine.options import Keywords, Options, Unpack, as_list
from patchctl.errors import machine_errors
from patchctl.model import Report
from patchctl.sources.cache import find
from patchctl.sources.download import Download


def fetch(ids: Iterable[str] = (), **keywords: Unpack[Keywords]) -> Report:
    """Fills the cache with every download that the registry names, whatever is installed."""
    with machine_errors():
        options = Options(**keywords)
        patches = options.registry().select(as_list(ids))
        wanted = [part.action.download for patch in patches for part in patch.steps]
        wanted += (each for p in patches for part in p.checks for each in part.action.downloads)
        downloads = {each.digests: each for each in wanted if each}
        fetched: dict[str | None, Download] = {}
        for target in options.targets() if downloads else ():
            python = target.interpreter.executable
            if missing := [each for each in downloads.values() if not find(each, python)]:
                session.fetch(options, target.interpreter, missing)
                fetched |= {find(each, python): each for each in missing}
    notes = [
        f"{'fetched' if each in fetched.values() else 'cached'}: {each.shown}"
        for each in downloads.values()
    ]
    files = list(filter(None, fetched))
    return Report(changed=bool(files), files=files, notes=notes or ["no patch needs a download"])
