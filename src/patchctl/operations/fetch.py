from __future__ import annotations

from collections.abc import Iterable, Sequence

from patchctl.engine import session
from patchctl.engine.options import Keywords, Options, Unpack, as_list
from patchctl.errors import machine_errors
from patchctl.model import Report
from patchctl.registry.patch import Patch
from patchctl.sources.cache import find
from patchctl.sources.download import Download


def fetch(ids: Iterable[str] = (), **keywords: Unpack[Keywords]) -> Report:
    """Fills the cache with every download that the registry names, whatever is installed."""
    with machine_errors():
        options = Options(**keywords)
        downloads = _downloads(options.registry().select(as_list(ids)))
        if not downloads:
            return Report(notes=["no patch needs a download"])
        fetched: dict[str | None, Download] = {}
        for target in options.targets():
            python = target.interpreter.executable
            if missing := [each for each in downloads if not find(each, python)]:
                session.fetch(options, target.interpreter, missing)
                fetched |= {find(each, python): each for each in missing}
    files = list(filter(None, fetched))
    report = Report(changed=bool(files), files=files)
    for each in downloads:
        if each in fetched.values():
            report.notes.append(f"fetched: {each.shown}")
        else:
            report.notes.append(f"cached: {each.shown}")
    return report


def _downloads(patches: Sequence[Patch]) -> list[Download]:
    """What the patches' steps and checks download, each file once."""
    wanted = [part.action.download for patch in patches for part in patch.steps]
    wanted += (each for p in patches for part in p.checks for each in part.action.downloads)
    return list({each.digests: each for each in wanted if each}.values())
