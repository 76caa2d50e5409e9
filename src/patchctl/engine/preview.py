"""Shows the authoring verbs what a package would look like with a registry's patches."""

from collections.abc import Mapping

from patchctl.engine.options import Options
from patchctl.engine.session import Session, run
from patchctl.files.node import Node
from patchctl.planning.context import PlanContext
from patchctl.planning.drift import compare
from patchctl.planning.plan import Plan, plan
from patchctl.planning.request import Request
from patchctl.registry.load import Registry
from patchctl.storage.ledger import Ledger
from patchctl.target.distribution import Distribution
from patchctl.target.environment import Target


def preview(
    options: Options,
    target: Target,
    distribution: Distribution,
    registry: Registry | None = None,
    originals: Mapping[str, Node | None] = {},
    without: str = "",
) -> Plan:
    """Replays the applied patches and the registry's, except `without`. Nothing is written."""
    request = Request("look", replays_all=True, originals=originals)
    context = PlanContext(target.interpreter, target.protected)

    def replayed(session: Session) -> Plan:
        known = session.targets[0].plans.get(distribution.folder)
        installed = known.installed if known else compare(Ledger.read(distribution))
        stack = [each for each in known.stack if each.id != without] if known else []
        return plan(installed, stack, request, context)

    return run(options, Request("look", registry, orphans="keep"), replayed, [target])
