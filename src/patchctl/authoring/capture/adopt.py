"""Turns edits made in place into a patch's diff, and records them as applied."""

from __future__ import annotations

import shlex
from collections.abc import Mapping
from functools import partial

from patchctl.authoring.capture.comparison import RecordComparison
from patchctl.authoring.capture.hand_edits import HandEdits, editable_in_place
from patchctl.authoring.capture.in_place import execute_in_place
from patchctl.authoring.capture.listings import Listings
from patchctl.authoring.capture.script_edits import ScriptEdits
from patchctl.authoring.capture.steps import PayloadNames, Steps, as_diff, as_file_steps, needs_copy
from patchctl.authoring.surveys.releases import Releases
from patchctl.authoring.surveys.soundness import flaw
from patchctl.diffs.render import render
from patchctl.engine.options import Options
from patchctl.engine.planning.request import Request
from patchctl.engine.preview import preview
from patchctl.engine.session import run
from patchctl.errors import MachineError, StateError, first_few
from patchctl.files.node import Node, as_diffed, same, with_execute_bits
from patchctl.files.tree import Edits, combined
from patchctl.model import Alert, Note, Report
from patchctl.registry.load import Registry
from patchctl.sources.wheels import Wheel
from patchctl.storage.ledger import Ledger
from patchctl.system import ospath
from patchctl.system.filesystem import HAS_EXECUTE_BIT
from patchctl.system.paths import is_outside
from patchctl.target.distribution import Distribution
from patchctl.target.environment import Target


def _wheel(options: Options, target: Target, distribution: Distribution) -> Wheel:
    name, version = distribution.name, distribution.release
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
        distribution: Distribution,
        originals: Mapping[str, Node | None],
        *,
        is_script: bool = False,
    ) -> None:
        """`originals` maps edited paths to their nodes as installed. The ledger has the rest."""
        self.options = options
        self.target = target
        self.distribution = distribution
        self.originals = originals
        self.is_script = is_script
        self.shared: list[str] = []
        self.left_out: list[Note] = []
        self.plan = preview(options, target, distribution, originals=originals)
        self._tree = self.plan.copy_of_tree()
        self.edits: Edits = {}
        installed = self.plan.installed
        for path in sorted({*originals, *installed.drifted, *installed.reset}):
            before, now = self._sides(path)
            is_new_folder = not before and now and now.is_folder
            if as_diffed(before) != as_diffed(now) and not is_new_folder and not is_outside(path):
                self.edits[path] = (before, now)

    def _sides(self, path: str) -> tuple[Node | None, Node | None]:
        """What stood at `path` before the edits, and what stands there now."""
        before, now = self._tree.get(path), self._tree.on_disk(path)
        # uv may install a file as a link into its cache, so follow an absolute link. Do not
        # after a script: uv's links were turned into files before it ran, so it made this one.
        is_absolute = now and ospath.isabs(now.link_target or "")
        if is_absolute and not self.is_script and not same(before, now):
            now = Node.at(self.distribution.locate(path), follow=True) or now
        if before and now and now.is_file:
            before = self._tree.resolve(path) or before
            if not HAS_EXECUTE_BIT:
                # Windows has no execute bit. Keep the original's, or the patch would clear it
                # on every other system.
                was_executable = before.is_file and before.executable
                now = now.with_mode(with_execute_bits(now.mode, was_executable))
        return before, now

    @classmethod
    def by_script(cls, found: ScriptEdits) -> list[Capture]:
        """One capture for each package that the script changed."""
        options, target = found.recording.options, found.recording.target
        captures = []
        for package in found.packages:
            if package.touched and (originals := found.originals(package)):
                distribution = package.comparison.distribution
                captures.append(cls(options, target, distribution, originals, is_script=True))
        captures = [capture for capture in captures if capture.edits]
        if not captures:
            nothing = "the script changed nothing that a patch can hold"
            raise StateError(
                "\n".join([nothing, *map(str, found.left_out.notes())]),
                f"It has to change packages in {target.home}. If it has run there before, "
                "reinstall what `patchctl scan` lists.",
            )
        return captures

    @classmethod
    def by_hand(cls, options: Options, target: Target, package: str) -> Capture:
        def find(_: object) -> HandEdits:
            return HandEdits(Ledger.read(editable_in_place(target, package)))

        found = run(options, Request("look"), find, [target])
        originals = found.originals(lambda: _wheel(options, target, found.distribution))
        capture = cls(options, target, found.distribution, originals)
        capture.shared, capture.left_out = found.shared(originals), found.left_out()
        if not capture.edits:
            site = found.distribution.site.path
            raise StateError(
                "\n".join([f"{package} has no edits in {site}", *map(str, capture.left_out)]),
                f"Begin with `patchctl edit {shlex.quote(package)}`, then change its files.",
            )
        capture._require_sound()
        return capture

    def _require_sound(self) -> None:
        tree = self._tree.copy()
        tree.overlay.update((path, now) for path, (_, now) in self.edits.items())
        if why := flaw(self.target, tree.copy(), self.edits):
            raise StateError(
                f"the edits cannot work in {self.distribution.name}\n{why}",
                "No patch was written. Mend the files, and run this again.",
            )

    def patches_on_the_same_files(self) -> list[str]:
        layers = self.plan.layers.items()
        return [id for id, layer in layers if not self.edits.keys().isdisjoint(layer.edits)]

    def steps(self, names: PayloadNames) -> Steps:
        site = self.distribution.site
        if not (self.is_script or needs_copy(self.edits)):
            return as_diff(self.edits, names.diff, site.prefix)
        unpatched = RecordComparison(self.plan.ledger, Listings(site)).unpatched
        return as_file_steps(self.edits, names, site.prefix, self._tree, unpatched)

    def diff(self, on_top_of: Edits) -> bytes:
        edits = combined([on_top_of, self.edits])
        return render({path: sides for path, sides in edits.items() if not same(*sides)})

    def _require_fit_with_pending(self, registry: Registry, id: str) -> None:
        """Raises `StateError` if the edits conflict with a patch that is not applied yet."""
        own = {p.id for p in registry.patches.values() if self.distribution.name in p.packages}
        unapplied = own - {id, *self.plan.ledger.entries}
        if not unapplied:
            return
        with_registry = partial(
            preview, self.options, self.target, self.distribution, registry, self.originals
        )
        pending = [
            other
            for other, layer in with_registry(without=id).layers.items()
            if other in unapplied and self.edits.keys() & layer.edits
        ]
        if not pending:
            return
        together = with_registry().layers
        if any(together[each].problem for each in together.keys() & {id, *pending}):
            raise StateError(
                f"the change does not fit together with {first_few(pending)}, "
                "which is not applied yet",
                self._how_to_apply_first(),
            )

    def _how_to_apply_first(self) -> str:
        if self.is_script:
            return "Run `patchctl apply`, then try again."
        return (
            f"Copy your edits away, run `{self.distribution.reinstall_command()}` and "
            "`patchctl apply`, then make the edits again."
        )

    def adopt(self, registry: Registry, id: str) -> Report:
        """Records the patch as applied, if it turns the originals into the edited files."""
        self._require_fit_with_pending(registry, id)
        request = Request("apply", registry, {id}, "keep", originals=self.originals)
        report = run(
            self.options,
            request,
            lambda each: execute_in_place(each, set(self.edits)),
            [self.target],
        )
        if report.ok:
            report.add_notes(*self.left_out)
        if self.shared and report.ok:
            name, shared = self.distribution.name, first_few(self.shared)
            report.add_notes(
                Alert(
                    f"warning: these were links into an installer's cache: {shared}\n"
                    "The cache was changed too, and so was every environment that shares it.\n"
                    f"Run `uv cache clean {name}` (conda: `conda clean --force-pkgs-dirs`), and "
                    f"reinstall {name} in those.\nNext time, begin with `patchctl edit {name}`."
                )
            )
        return report
