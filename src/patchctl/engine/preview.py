"""Shows the authoring verbs what a package would look like with a registry's patches."""

from collections.abc import Mapping

from patchctl.engine.options import Options
from patchctl.engine.planning.context import PlanContext
from patchctl.engine.planning.drift import compare
from patchctl.engine.planning.plan import Plan, replay_stack
from patchctl.engine.planning.request import Request
from patchctl.engine.session import Session, run
from patchctl.files.node import Node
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
    context = PlanContext(target.interpreter, target.protected)

    def replayed(session: Session) -> Plan:
        known = session.targets[0].plans.get(distribution.folder)
        if known is None:
            return replay_stack(compare(Ledger.read(distribution)), [], context, originals)
        stack = [each for each in known.stack if each.id != without]
        return replay_stack(known.installed, stack, context, originals)

    return run(options, Request("look", registry, orphans="keep"), replayed, [target])
