from __future__ import annotations

import os
import shutil
import tempfile
from functools import cache, partial

from packaging.requirements import Requirement

from patchctl.authoring.surveys.releases import Releases
from patchctl.engine.options import Keywords, Options, Path, Paths, Unpack, as_paths
from patchctl.errors import StateError, machine_errors
from patchctl.export.wheels import inputs, warnings
from patchctl.export.wheels.build import Builder, Built
from patchctl.export.wheels.choice import PatchChoice, WheelPlan
from patchctl.export.wheels.inputs import WantedRelease
from patchctl.export.wheels.labels import digest, labelled, last_change, patched_wheels
from patchctl.export.wheels.locked import ProjectLock
from patchctl.export.wheels.original import with_version
from patchctl.export.wheels.output import OutputFolder
from patchctl.model import Alert, Note, Report
from patchctl.registry.patch import Patch
from patchctl.storage.companions import Companion
from patchctl.version import VERSION


def wheel(wheels: Paths = None, *, output: Path, **keywords: Unpack[Keywords]) -> Report:
    """Writes each wheel to `output` with the registry applied, or writes none.

    `wheels` has paths, or requirements to fetch from the project's index. Without it, every package
    that the registry patches is built: all its locked wheels, or else the installed release.
    The target supplies the interpreter and the dependencies for the checks, and is not changed.
    """
    with machine_errors(), tempfile.TemporaryDirectory(prefix="patchctl-") as drafts:
        given = {text: inputs.requirement_in(text) for text in as_paths(wheels)}
        return _WheelRun(Options(**keywords), given, OutputFolder(os.fspath(output), drafts)).run()


class _WheelRun:
    def __init__(
        self, options: Options, given: dict[str, Requirement | None], output: OutputFolder
    ) -> None:
        self.options, self.given, self.output = options, given, output
        self.registry, self.target = options.registry(), options.target()
        self.report = Report(targets=[self.target.label])
        self.notes: list[Note] = []
        self.releases = Releases(options, self.target)
        self.lock = ProjectLock(self.releases.index, output.folder, options.progress, self.notes)
        self.builder = Builder(options, self.registry, self.target)
        self.changed_at = cache(partial(last_change, self.registry))

    def run(self) -> Report:
        choice = PatchChoice(self.registry, self.target, self.lock, self.notes)
        if self.given:
            wanted = inputs.named(self.given, self.releases, self.lock, self.notes)
        else:
            if not (self.lock.is_complete or any(map(self.lock.index.locked, choice.packages))):
                self.target.require_likely(choice.packages)
            wanted = inputs.patched_by_registry(choice, self.releases, self.lock, self.notes)
        plans = [
            [choice.plan(wheel, is_locked=each.is_locked) for wheel in each.wheels]
            for each in wanted
        ]
        needed = {patch.id: patch for group in plans for plan in group for patch in plan.needed}
        self._require_required(needed, wanted)
        for release, group in zip(wanted, plans, strict=True):
            others = [p for _, p in sorted(needed.items()) if p.package != release.package]
            if any(plan.needed for plan in group):
                companions = [Companion(p.id, p.package, p.coverage.table) for p in others]
                self._patch(release, group, companions)
            else:
                self._leave(release, group)
        self.report.add_notes(*dict.fromkeys(self.notes))
        if self.report.ok:
            self.output.publish(self.report)
        return self.report

    def _require_required(self, needed: dict[str, Patch], wanted: list[WantedRelease]) -> None:
        """Raises `StateError` if a patch requires another that goes into none of these wheels.

        Wheels that are built together list each other's patches, so `check` can notice a missing
        one. A required patch may be absent if its package's wheel is already fixed or unaffected.
        """
        for patch in needed.values():
            for id in sorted(set(patch.requires) - needed.keys()):
                required = self.registry.patches[id]
                versions = [each.version for each in wanted if each.package in required.packages]
                if not any(map(required.coverage.is_right_as_released, versions)):
                    verb = "name a wheel" if self.given else "lock or install a release"
                    raise StateError(
                        f"{patch.id} requires {id}, which none of these wheels gets",
                        f"Also {verb} of {required.package} that {id} applies to.",
                    )

    def _patch(
        self, release: WantedRelease, plans: list[WheelPlan], companions: list[Companion]
    ) -> None:
        """Gives all the release's wheels one label, since a lock takes one version for them all."""
        needed = {patch.id: patch for plan in plans for patch in plan.needed}
        patches = [needed[id] for id in self.registry.patches if id in needed]
        earlier = [version for _, version in self._earlier(release)]
        locked = self.lock.index.locked(release.package)
        earlier += [each.version for each in locked if each.release == release.version]
        version = labelled(release.version, digest(patches, companions), self.changed_at, earlier)
        built = []
        for plan in sorted(plans, key=lambda each: not each.is_native):
            made = self.output.make(
                with_version(plan.wheel.name, version),
                partial(self._inputs, plan),
                partial(self.builder.build, plan, version, companions),
            )
            if not self._record(plan, made):
                return
            built.append((plan, made))
        self.notes += [f"{patch.id}: a wheel cannot `purge`" for patch in patches if patch.purge]
        self.notes += warnings.about_scripts(release, built)
        self.notes += warnings.about_forks(release, self.lock)
        if not release.is_locked:
            self.notes += warnings.about_others(release, self.lock, self.options.progress)
        named = filter(None, self.given.values())
        self.notes += warnings.about_pins(release.package, version, self.lock.index.project, named)

    def _leave(self, release: WantedRelease, plans: list[WheelPlan]) -> None:
        """Reports on a release that gets no patch. That fails if a patch does not cover it."""
        for plan in plans:
            made = self.builder.build(plan, release.version, [], None)
            if not self._record(plan, made):
                return
            if self.given:
                self.output.make(plan.wheel.name, partial(self._inputs, plan), partial(_copy, plan))
                self.notes.append(f"{plan.wheel.name} needs no patch, and is copied as it is")
        if not self.given:
            self.notes.append(f"{release.package} {release.version} needs no patch")
        self.notes += [
            Alert(f"warning: {path} is patched, and an installer prefers it; remove it")
            for path, _ in self._earlier(release)
        ]

    def _earlier(self, release: WantedRelease) -> list[tuple[str, str]]:
        return list(patched_wheels(self.output.folder, release.package, release.version))

    def _inputs(self, plan: WheelPlan) -> str:
        """Everything but its file name that a patched wheel and its report depend on."""
        patches = [(each.id, each.exact_revision, each.text) for each in plan.patches]
        return repr((VERSION, self.target.label, plan.wheel.sha256, plan.markers, patches))

    def _record(self, plan: WheelPlan, made: Built) -> bool:
        """Adds a wheel's rows to the report, each once for a release. False if one is a problem."""
        rows = self.report.patches
        for row in made.rows:
            row.target, row.label = self.target.name, self.target.label
            key = row.id, row.package, row.version, row.state
            if not any(key == (each.id, each.package, each.version, each.state) for each in rows):
                rows.append(row)
        self.notes += made.notes
        self.report.alerts.update(made.alerts)
        has_failed = any(row.problem for row in made.rows)
        if has_failed:
            self.notes.append(Alert(f"{plan.wheel.name} cannot be patched, so no wheel is written"))
        return not has_failed


def _copy(plan: WheelPlan, draft: str) -> Built:
    shutil.copyfile(plan.wheel.path, draft)
    return Built([], [], [], [])
