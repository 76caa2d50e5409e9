from __future__ import annotations

from patchctl.engine.options import Keywords, Options, Unpack, as_list
from patchctl.engine.preflight.cache import cached_report
from patchctl.engine.preflight.in_process import name_old_modules
from patchctl.errors import UsageError, machine_errors
from patchctl.model import Report

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable


def check(
    ids: Iterable[str] = (),
    *,
    deep: bool = False,
    orphans: str = "fail",
    **keywords: Unpack[Keywords],
) -> Report:
    """Reports whether the patches are in place. With no registry, it uses the last `apply`."""
    with machine_errors():
        options, named = Options(**keywords), frozenset(as_list(ids))
        if not deep and not named:
            known = cached_report(options.addresses(), options.registry_folders)
            if known:
                return name_old_modules(known)

        from patchctl.engine.planning.request import Request
        from patchctl.engine.session import Session, run
        from patchctl.engine.verify import assess

        def work(session: Session) -> Report:
            for plan in session.targets:
                if not plan.subjects and not options.registry_folders:
                    raise UsageError(
                        f"nothing to check: there is no registry, and no record of an `apply` on "
                        f"{plan.target.name}",
                        "Name the registry with --registry, or the right target with --python.",
                    )
            return assess(session)

        request = Request("check", options.registry_if_any(), named, orphans, deep=deep)
        return name_old_modules(run(options, request, work))
