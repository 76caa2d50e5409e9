"""Turns edits made in place into a patch's diff, and records them as applied."""

from __future__ import annotations

import shlex
from collections.abc import Mapping

from patchctl.capture.hand_edits import HandEdits, editable_in_place
from patchctl.capture.listings import Listings
from patchctl.capture.steps import Steps, as_diff, as_file_steps
from patchctl.diffs.render import render
from patchctl.engine.execute import execute
from patchctl.engine.options import Options
from patchctl.engine.session import fetching, run
from patchctl.errors import MachineError, StateError
from patchctl.files.node import Node, same, with_execute_bits
from patchctl.files.tree import Edits
from patchctl.model import Alert, Report
from patchctl.planning.context import PlanContext
from patchctl.planning.drift import compare
from patchctl.planning.layer import Layer
from patchctl.planning.outcome import named
from patchctl.planning.plan import Stack, plan
from patchctl.planning.request import Request
from patchctl.registry.load import Registry
from patchctl.sources.wheels import Wheel
from patchctl.storage.ledger import Ledger
from patchctl.surveys.releases import Releases
from patchctl.system import ospath
from patchctl.system.filesystem import HAS_EXECUTE_BIT
from patchctl.system.paths import is_outside
from patchctl.target.distribution import Distribution
from patchctl.target.environment import Target
from patchctl.versions import without_label


def _as_diffed(node: Node | None) -> tuple[str, bool] | None:
    """What a diff can say of a file: its contents, and whether it is executable."""
    return (node.fingerprint, node.is_file and node.executable) if node else None


def _wheel(options: Options, target: Target, distribution: Distribution) -> Wheel:
    name, version = distribution.name, without_label(distribution.version)
    try:
        return Releases(options, target).wheel(name, version)
    except MachineError as error:
        error.hint = (
            "The edited files' originals come from that wheel. For one that is on no index, "
            f"save your edits, reinstall, and begin with `patchctl edit {name}`."
        )
        raise


class Capture:
    """What differs between a package as patchctl left it, and the package as it is."""

    def __init__(
        self,
        options: Options,
        target: Target,
        ledger: Ledger,
        originals: Mapping[str, Node | None],
        *,
        is_script: bool = False,
    ) -> None:
        """`originals` has edited paths as installed. The ledger has the originals of the rest."""
        self.options = options
        self.target = target
        self.distribution = ledger.distribution
        self.originals = originals
        self.is_script = is_script
        self.shared: list[str] = []
        self.left_out: list[str] = []
        request = Request("look", replays_all=True, originals=self.originals)
        context = PlanContext(target.interpreter, target.protected)
        stack = list(ledger.entries.values())
        self.plan = fetching(options, lambda: plan(compare(ledger), stack, request, context))
        tree = self.plan.tree
        assert tree
        self.edits: Edits = {}
        for path in sorted(
            {*self.originals, *self.plan.installed.drifted, *self.plan.installed.reset}
        ):
            before, now = tree.get(path), tree.on_disk(path)
            # uv may install a file as a link into its cache. Compare the file, not the link. The
            # backup replaces such links before a script runs, so any link left is the script's.
            is_absolute = now and ospath.isabs(now.link_target or "")
            if is_absolute and not is_script and not same(before, now):
                now = Node.at(self.distribution.locate(path), follow=True) or now
            if before and now and now.is_file:
                before = tree.resolve(path) or before
                if not HAS_EXECUTE_BIT:
                    # Or the patch would take the bit away on every other system.
                    now = now.with_mode(
                        with_execute_bits(now.mode, before.is_file and before.executable)
                    )
            is_new_folder = not before and now and now.is_folder
            if _as_diffed(before) != _as_diffed(now) and not is_new_folder and not is_outside(path):
                self.edits[path] = (before, now)

    @classmethod
    def by_hand(cls, options: Options, target: Target, package: str) -> Capture:
        def find(_: object) -> HandEdits:
            return HandEdits(Ledger.read(editable_in_place(target, package)))

        found = run(options, Request("look"), find, [target])
        originals = found.originals(lambda: _wheel(options, target, found.distribution))
        capture = cls(options, target, found.ledger, originals)
        capture.shared, capture.left_out = found.shared(originals), found.left_out()
        if not capture.edits:
            site = found.distribution.site.path
            raise StateError(
                "\n".join([f"{package} has no edits in {site}", *capture.left_out]),
                f"Begin with `patchctl edit {shlex.quote(package)}`, then change its files.",
            )
        return capture

    def patches_on_the_same_files(self) -> list[str]:
        layers = self.plan.layers.items()
        return [id for id, layer in layers if not self.edits.keys().isdisjoint(layer.edits)]

    def steps(self, diff_name: str) -> Steps:
        prefix, ledger, tree = self.distribution.site.prefix, self.plan.ledger, self.plan.tree
        if not self.is_script:
            return as_diff(self.edits, diff_name, prefix)
        assert tree
        hashes = Listings(self.distribution.site).hashes(ledger)
        unpatched = {path: each for path, each in hashes.items() if path not in ledger.files}
        return as_file_steps(self.edits, diff_name, prefix, tree, unpatched)

    def diff(self, on_top_of: Edits) -> bytes:
        edits = dict(on_top_of)
        for path, (before, now) in self.edits.items():
            edits[path] = (edits[path][0] if path in edits else before, now)
        return render({path: sides for path, sides in edits.items() if not same(*sides)})

    def _require_fit_with_pending(self, registry: Registry, id: str) -> None:
        """The edits were made without the patches that are not applied, and may clash with them."""
        look = Request("look", registry, orphans="keep")
        plans = run(self.options, look, lambda session: session.targets[0].plans, [self.target])
        known = plans.get(self.distribution.folder)
        applied = {id, *self.plan.ledger.entries}
        if not known or applied.issuperset(each.id for each in known.stack):
            return
        request = Request("look", replays_all=True, originals=self.originals)
        context = PlanContext(self.target.interpreter, self.target.protected)

        def layers(stack: Stack) -> Mapping[str, Layer]:
            made = fetching(self.options, lambda: plan(known.installed, stack, request, context))
            return made.layers

        pending = [
            other
            for other, layer in layers([each for each in known.stack if each.id != id]).items()
            if other not in applied and not self.edits.keys().isdisjoint(layer.edits)
        ]
        together = layers(known.stack) if pending else {}
        if any(together[each].problem for each in together.keys() & {id, *pending}):
            again = "Run `patchctl apply`, then try again."
            by_hand = (
                f"Copy your edits away, run `{self.distribution.reinstall_command()}` and "
                "`patchctl apply`, then make the edits again."
            )
            raise StateError(
                f"the change does not fit together with {named(pending)}, which is not applied yet",
                again if self.is_script else by_hand,
            )

    def adopt(self, registry: Registry, id: str) -> Report:
        """Records the patch as applied, if it turns the originals into the edited files."""
        self._require_fit_with_pending(registry, id)
        request = Request(
            *("apply", registry, {id}, "keep"),
            replays_all=True,
            originals=self.originals,
            adopts=set(self.edits),
        )
        report = run(self.options, request, execute, [self.target])
        if report.ok:
            report.notes += self.left_out
        if self.shared and report.ok:
            name = self.distribution.name
            report.notes.append(
                Alert(
                    f"warning: these were links into an installer's cache: {named(self.shared)}\n"
                    "The cache was changed too, and so was every environment that shares it.\n"
                    f"Run `uv cache clean {name}` (conda: `conda clean --force-pkgs-dirs`), and "
                    f"reinstall {name} in those.\nNext time, begin with `patchctl edit {name}`."
                )
            )
        return report
