"""Turns edits made in place into a patch's diff, and records them as applied."""

from __future__ import annotations

import shlex
from collections.abc import Iterable, Mapping
from copy import copy
from functools import partial

from patchctl.authoring.capture.comparison import RecordComparison
from patchctl.authoring.capture.hand_edits import HandEdits, editable_in_place
from patchctl.authoring.capture.in_place import execute_in_place
from patchctl.authoring.capture.listings import Listings
from patchctl.authoring.capture.lowering import cannot_lower, lowered
from patchctl.authoring.capture.script_edits import ScriptEdits
from patchctl.authoring.capture.steps import PayloadNames, Steps, as_diff, as_file_steps, needs_copy
from patchctl.authoring.surveys.releases import Releases
from patchctl.authoring.surveys.soundness import flaw
from patchctl.diffs.render import render
from patchctl.engine.options import Options
from patchctl.engine.planning.context import PlanContext
from patchctl.engine.planning.layer import Layer
from patchctl.engine.planning.plan import replay_stack
from patchctl.engine.planning.request import Request
from patchctl.engine.preview import preview
from patchctl.engine.session import fetching, run
from patchctl.errors import MachineError, StateError, first_few
from patchctl.files.node import Node, as_diffed, same, with_execute_bits
from patchctl.files.tree import Edits, Tree, combined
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

    def _edited_tree(self) -> Tree:
        tree = self._tree.copy()
        tree.overlay.update((path, now) for path, (_, now) in self.edits.items())
        return tree

    def _flaw(self) -> str:
        return flaw(self.target, self._edited_tree().copy(), self.edits)

    def _require_sound(self) -> None:
        if why := self._flaw():
            raise StateError(
                f"the edits cannot work in {self.distribution.name}\n{why}",
                "No patch was written. Mend the files, and run this again.",
            )

    def patches_on_the_same_files(self) -> list[str]:
        layers = self.plan.layers.items()
        return [id for id, layer in layers if not self.edits.keys().isdisjoint(layer.edits)]

    def above(self, id: str) -> list[Layer]:
        """The layers after the patch `id` that change or read an edited file."""
        layers = list(self.plan.layers.values())[list(self.plan.layers).index(id) + 1 :]
        return [each for each in layers if self.edits.keys() & {*each.edits, *each.looked_at}]

    def lowered_to(self, id: str) -> Capture:
        """The capture as it would be if the edits were made right after the patch `id`."""
        above, capture = self.above(id), copy(self)
        if above:
            capture.edits, capture._tree = lowered(self.edits, id, above), self._tree.copy()
            undone = combined(layer.edits for layer in above)
            capture._tree.overlay.update((path, before) for path, (before, _) in undone.items())
            if why := capture._flaw():
                cause = f"they cannot work without the patches after it\n{why}"
                raise cannot_lower(id, above[-1].patch.id, cause)
        return capture

    def require_same_result(self, registry: Registry, id: str) -> None:
        """Raises `StateError` unless the stack, with the new `id`, gives just the edited files."""
        above = [layer.patch.id for layer in self.above(id)]
        if not above:
            return
        stack = [
            registry.patches[each.id] if each.id in (id, *above) else each
            for each in self.plan.stack
        ]
        context = PlanContext(self.target.interpreter, self.target.protected)
        replay = partial(replay_stack, self.plan.installed, stack, context, self.originals)
        plan = fetching(self.options, replay)
        if plan.layers[id].problem:
            # `adopt` reports that, as it does for the topmost patch.
            return
        for upper in above:
            if problem := plan.layers[upper].problem:
                cause = f"{upper} comes after it, and would no longer fit\n{problem.detail}"
                raise cannot_lower(id, upper, cause)
        wanted, made = self._edited_tree(), plan.copy_of_tree()
        for upper in reversed(above):
            for path in sorted({*plan.layers[upper].edits, *self.plan.layers[upper].edits}):
                if as_diffed(made.resolve(path)) != as_diffed(wanted.resolve(path)):
                    cause = f"{upper} comes after it, and would not leave {path} as it is now"
                    raise cannot_lower(id, upper, cause)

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

    def adopt(self, registry: Registry, id: str, above: Iterable[str] = ()) -> Report:
        """Records the patch as applied, if the stack turns the originals into the edited files.

        The patches `above` it are taken from the registry too, as a later `apply` takes them.
        """
        self._require_fit_with_pending(registry, id)
        request = Request(
            "apply", registry, {id, *above}, "keep", originals=self.originals, variables="recorded"
        )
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
