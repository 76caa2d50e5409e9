from __future__ import annotations

from patchctl.engine.scope import Scope, as_list
from patchctl.errors import UsageError, machine_errors
from patchctl.preflight.cache import cached_report

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

    from typing_extensions import Unpack

    from patchctl.engine.scope import Options
    from patchctl.model import Report


def check(
    ids: Iterable[str] = (),
    *,
    deep: bool = False,
    orphans: str = "fail",
    **options: Unpack[Options],
) -> Report:
    """The pre-flight. With no registry, it checks what the last `apply` established."""
    with machine_errors():
        scope, named = Scope(**options), frozenset(as_list(ids))
        if not deep and not named:
            known = cached_report(scope.addresses(), scope.registry_folders)
            if known:
                return known

        from patchctl.engine.assess import assess
        from patchctl.engine.session import Session, run
        from patchctl.planning.request import Request

        def work(session: Session) -> Report:
            for plan in session.targets:
                if not plan.subjects and not scope.registry_folders:
                    raise UsageError(
                        f"nothing to check: there is no registry, and no `apply` has run on "
                        f"{plan.target.name}",
                        "Name the registry with --registry, or the right target with --python.",
                    )
            return assess(session)

        return run(
            scope, Request("check", scope.registry_if_any(), named, orphans, deep=deep), work
        )
