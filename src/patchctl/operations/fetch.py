from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from patchctl.engine import session
from patchctl.engine.scope import Scope, as_list
from patchctl.errors import machine_errors
from patchctl.model import Report
from patchctl.sources.cache import cache_folder, cached

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from patchctl.engine.scope import Options


def fetch(ids: Iterable[str] = (), **options: Unpack[Options]) -> Report:
    """Fills the cache with every download that the registry names, whatever is installed."""
    with machine_errors():
        scope = Scope(**options)
        steps = (part for patch in scope.registry().select(as_list(ids)) for part in patch.steps)
        downloads = {each.sha256: each for part in steps if (each := part.action.download)}
        missing = [download for digest, download in downloads.items() if not cached(digest)]
        if missing:
            session.fetch(scope, scope.targets()[0], missing)
    notes = [
        f"{'fetched' if each in missing else 'cached'}: {each.shown}" for each in downloads.values()
    ]
    files = [cache_folder("sha256", download.sha256) for download in missing]
    return Report(changed=bool(missing), files=files, notes=notes or ["no patch needs a download"])
