"""Decides which patches go into a wheel, for the platforms that it is for."""

from __future__ import annotations

from typing import NamedTuple

from patchctl.errors import StateError
from patchctl.export.wheels.locked import ProjectLock
from patchctl.export.wheels.original import Original
from patchctl.export.wheels.platforms import marker_for
from patchctl.model import Alert, Note
from patchctl.registry.load import Registry
from patchctl.registry.patch import Patch
from patchctl.sources.compatibility import compatibility, wheel_fields
from patchctl.target.environment import Target


class WheelPlan(NamedTuple):
    wheel: Original
    is_native: bool
    """Whether the target can import the wheel."""
    markers: dict[str, bool]
    """The value of each patch's marker for this wheel."""
    patches: list[Patch]
    """The package's patches whose `when` holds, even those not in `needed`."""
    needed: list[Patch]


class PatchChoice:
    def __init__(
        self, registry: Registry, target: Target, lock: ProjectLock, notes: list[Note]
    ) -> None:
        self._registry = registry
        self._target = target
        self._lock = lock
        self._notes = notes
        self.packages = sorted({name for each in registry.select([]) for name in each.packages})

    def versions_of(self, package: str) -> list[str]:
        """The package's locked releases or, with no lock, the installed one."""
        locked = [each.release for each in self._lock.index.locked(package)]
        if locked or self._lock.is_complete:
            return locked
        found = self._target.find(package)
        return [found.release] if found else []

    def may_patch(self, package: str, version: str) -> bool:
        """False if no wheel of the release needs a patch, whatever its platform."""
        states = [self._registry.judge(p, version, lambda _: True) for p in self._patches(package)]
        return any(not each or each[0] != "not-needed" for each in states)

    def plan(self, wheel: Original, *, is_locked: bool) -> WheelPlan:
        fit = compatibility(self._target.interpreter.executable)
        is_native = bool(fit.preference(wheel.tags)) and all(
            map(fit.meets, wheel_fields(wheel.path, "METADATA", "Requires-Python"))
        )
        patches = self._patches(wheel.package)
        markers = {
            marker: self._marker(patch, marker, wheel, for_target=is_native and not is_locked)
            for patch in patches
            if (marker := patch.coverage.marker)
        }
        needed = [
            each
            for each in patches
            if self._registry.judge(each, wheel.version, markers.__getitem__) is None
        ]
        return WheelPlan(wheel, is_native, markers, patches, needed)

    def _marker(self, patch: Patch, marker: str, wheel: Original, *, for_target: bool) -> bool:
        answer = marker_for(marker, wheel.tags, self._lock.pythons)
        if answer is not None:
            return answer
        if patch.coverage.claim(wheel.version):
            return False
        doubt = f"{patch.id} is only for {marker}, and {wheel.name} also installs elsewhere"
        if not for_target:
            raise StateError(
                doubt,
                "One wheel cannot be both. Remove the patch's `marker`, or name the wheel with a "
                "target that can install it, to build it for that target alone.",
            )
        self._notes.append(Alert(f"warning: {doubt}; it is built as the target needs it"))
        return self._target.interpreter.marker_holds(marker)

    def _patches(self, package: str) -> list[Patch]:
        patches = []
        for patch in (each for each in self._registry.select([]) if package in each.packages):
            if unmet := self._unmet(patch):
                self._notes.append(f"{patch.id} is left out: {unmet}")
            else:
                patches.append(patch.replace(package=package))
        return patches

    def _unmet(self, patch: Patch) -> str:
        when = patch.coverage.when
        for text, package, ranges in when.installed:
            if len({version in ranges for version in self.versions_of(package)}) > 1:
                raise StateError(
                    f"{patch.id} is only for use with {text}, and the lock has releases of "
                    f"{package} both in and outside that range",
                    f"Lock one release of {package}, or change the patch's `when`.",
                )
        return when.unmet(
            lambda package: next(iter(self.versions_of(package)), None), when.variables_hold()
        )
