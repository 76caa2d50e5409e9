"""Turns edits made in place into a patch's diff, and records them as applied."""

from __future__ import annotations

import os
import shlex
from typing import Any

from patchctl.capture.hand_edits import HandEdits, editable_in_place
from patchctl.diffs.render import render
from patchctl.engine.execute import execute
from patchctl.engine.options import Options
from patchctl.engine.session import fetching, run
from patchctl.errors import MachineError, StateError
from patchctl.files.node import Node, same
from patchctl.files.tree import Edits
from patchctl.model import Alert, Report
from patchctl.planning.context import PlanContext
from patchctl.planning.drift import compare
from patchctl.planning.outcome import named
from patchctl.planning.plan import plan
from patchctl.planning.request import Request
from patchctl.registry.load import Registry
from patchctl.sources.wheels import Wheel
from patchctl.storage.ledger import Ledger
from patchctl.surveys.releases import Releases
from patchctl.system.paths import is_outside
from patchctl.target.environment import Target
from patchctl.versions import without_label


def _as_diffed(node: Node | None) -> tuple[str, bool] | None:
    """What a diff can say of a file: its contents, and whether it is executable."""
    return (node.fingerprint, node.is_file and node.executable) if node else None


class Capture:
    """What differs between a package as patchctl left it, and the package as it is."""

    def __init__(self, options: Options, target: Target, package: str) -> None:
        self.options = options
        self.target = target
        ledger, by_hand = run(
            options, Request("look"), lambda _: self._find_edits(package), [target]
        )
        self.distribution = ledger.distribution
        self.originals = by_hand.originals(self._wheel)
        self.shared = by_hand.shared(self.originals)
        self.left_out = by_hand.left_out()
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
            # uv may install a file as a link into its cache. Compare the file, not the link.
            if now and os.path.isabs(now.link_target or "") and not same(before, now):
                now = Node.at(self.distribution.locate(path), follow=True) or now
            if before and now and now.is_file:
                before = tree.resolve(path) or before
            is_new_folder = not before and now and now.is_folder
            if _as_diffed(before) != _as_diffed(now) and not is_new_folder and not is_outside(path):
                self.edits[path] = (before, now)
        if not self.edits:
            raise StateError(
                "\n".join(
                    [f"{package} has no edits in {self.distribution.site.path}", *self.left_out]
                ),
                f"Begin with `patchctl edit {shlex.quote(package)}`, then change its files.",
            )

    def _find_edits(self, package: str) -> tuple[Ledger, HandEdits]:
        ledger = Ledger.read(editable_in_place(self.target, package))
        return ledger, HandEdits(ledger)

    def _wheel(self) -> Wheel:
        name, version = self.distribution.name, without_label(self.distribution.version)
        try:
            return Releases(self.options, self.target).wheel(name, version)
        except MachineError as error:
            error.hint = (
                "The edited files' originals come from that wheel. For one that is on no index, "
                f"save your edits, reinstall, and begin with `patchctl edit {name}`."
            )
            raise

    def patches_on_the_same_files(self) -> list[str]:
        layers = self.plan.layers.items()
        return [id for id, layer in layers if not self.edits.keys().isdisjoint(layer.edits)]

    def step(self, source: str) -> dict[str, Any]:
        """The diff step. It has `paths` for new files, or one under `tests/` would be skipped."""
        tops = {path.partition("/")[0] for path, (before, _) in self.edits.items() if not before}
        paths = {"paths": {top: top for top in sorted(tops)}} if tops else {}
        return {"kind": "diff", "source": source, **paths}

    def diff(self, on_top_of: Edits | None = None) -> bytes:
        edits = dict(on_top_of or {})
        for path, (before, now) in self.edits.items():
            edits[path] = (edits[path][0] if path in edits else before, now)
        return render({path: sides for path, sides in edits.items() if not same(*sides)})

    def adopt(self, registry: Registry, id: str) -> Report:
        """Records the patch as applied, if it turns the originals into the edited files."""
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
