from __future__ import annotations

from patchctl.engine.options import Keywords, Options, Unpack, as_list
from patchctl.engine.preflight.cache import cached_report
from patchctl.engine.preflight.in_process import name_old_modules
from patchctl.errors import machine_errors
from patchctl.model import Report
from patchctl.projects.installed import guarded_sites

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

    from patchctl.target.environment import Target


def apply(
    ids: Iterable[str] = (),
    *,
    dry_run: bool = False,
    force: bool = False,
    orphans: str = "fail",
    **keywords: Unpack[Keywords],
) -> Report:
    """Brings the targets to what the registry says, as one transaction."""
    with machine_errors():
        options, named = Options(**keywords), frozenset(as_list(ids))
        if options.registry_folders and not named:
            known = cached_report(options.addresses(), options.registry_folders, applies=True)
            if known:
                return name_old_modules(known)

        # These imports are slow, so they wait until the cache has missed.
        from patchctl.engine.check_cache import save_check_cache
        from patchctl.engine.execute import execute
        from patchctl.engine.planning.request import Request
        from patchctl.engine.planning.resolvers import unseen_by_resolvers
        from patchctl.engine.session import Session, run

        registry = options.registry()
        request = Request("apply", registry, named, orphans, force, dry_run)

        homes: dict[str, Target] = {}

        def work(session: Session) -> Report:
            # The old METADATA can be read only until it is replaced.
            unseen = [note for _, plan in session.plans() for note in unseen_by_resolvers(plan)]
            # A read that failed after the commit would give a wrong exit code.
            for plan in session.targets:
                homes.update(dict.fromkeys(guarded_sites(plan.target.folders), plan.target))
            report = execute(session)
            if not report.ok:
                return report
            report.add_notes(*unseen)
            if not (dry_run or named):
                save_check_cache(session, registry)
            return report

        report = run(options, request, work)
        if report.ok and homes and not dry_run:
            from patchctl.guard.judgement import after_apply

            for home, target in homes.items():
                after_apply(target, home, [row.id for row in report.patches])
        return name_old_modules(report)
