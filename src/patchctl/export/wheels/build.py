"""Applies patches to one wheel in a scratch install, and packs the result."""

from __future__ import annotations

import os
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from typing import NamedTuple

from patchctl import limits
from patchctl.authoring.surveys.partial import NeedsWholeWheel, partial_install
from patchctl.authoring.surveys.releases import scratch_install
from patchctl.engine.execute import execute
from patchctl.engine.options import Options
from patchctl.engine.planning.layer import Layer
from patchctl.engine.session import Session
from patchctl.errors import StateError
from patchctl.export.wheels.applying import apply_to_unpacked
from patchctl.export.wheels.choice import WheelPlan
from patchctl.export.wheels.origin import ORIGIN, WheelOrigin
from patchctl.export.wheels.original import reading
from patchctl.export.wheels.repack import repack
from patchctl.files.node import Node
from patchctl.model import PatchStatus, Report
from patchctl.registry.load import Registry
from patchctl.sources import cache
from patchctl.sources.compatibility import wheel_fields
from patchctl.sources.wheels import Wheel
from patchctl.storage.companions import COMPANIONS, Companion, encode_companions
from patchctl.system.paths import is_url
from patchctl.target.environment import Target
from patchctl.target.interpreter import Interpreter

# Wheels above this unpacked size are unpacked on demand. Smaller ones are quick to read in full.
LARGE_BYTES = 64 * limits.MIB
_EXTENSION = re.compile(r"\.(?:[^./]+\.)?(?:so|pyd)$")


class Built(NamedTuple):
    rows: list[PatchStatus]
    notes: list[str]
    alerts: list[str]
    scripted: list[str]
    """The ids of the patches that have a script to run. It ran only if the wheel is native."""


class _WheelsPython(Interpreter):
    """The target's Python, standing in for the one that will install the wheel."""

    def __init__(self, real: Interpreter, plan: WheelPlan, source: Wheel) -> None:
        vars(self).update(vars(real))
        self._plan = plan
        if not plan.is_native:
            own = {found[0] for path in source.files if (found := _EXTENSION.search(path))}
            self.suffixes = [*sorted(own), *real.suffixes]

    def marker_holds(self, marker: str) -> bool:
        return self._plan.markers[marker]

    def compile_errors(self, sources: dict[str, bytes]) -> dict[str, str]:
        return super().compile_errors(sources) if self._plan.is_native else {}


class Builder:
    def __init__(self, options: Options, registry: Registry, target: Target) -> None:
        self._options = options
        self._registry = registry
        self._target = target

    def build(
        self, plan: WheelPlan, version: str, companions: list[Companion], draft: str | None
    ) -> Built:
        """Writes the wheel as `version` to `draft`, unless that is None or a patch fails."""
        wheel, progress = plan.wheel, self._options.progress.detail
        progress(f"Patching {wheel.name}", 0, 0)
        with ThreadPoolExecutor(1) as pool:
            # A large wheel is hashed while its patches are planned.
            sha256 = pool.submit(lambda: wheel.sha256)
            source = _labelled(wheel.path, version, companions)
            python = _WheelsPython(self._target.interpreter, plan, source)
            beside = Target(python, self._target.site)
            dist_info = f"{wheel.name.partition('-')[0]}-{version}.dist-info"

            def patch_in(install: AbstractContextManager[Target]) -> Built:
                with install as scratch:
                    built = self._apply(plan, scratch)
                    scratch.refresh()
                    patched = scratch.find(wheel.package)
                    if draft and patched and not any(row.problem for row in built.rows):
                        added = {ORIGIN: WheelOrigin(wheel.name, sha256.result()).encode()}
                        with reading(wheel.path):
                            repack(wheel.path, source, patched, added, draft, progress)
                    return built

            if not plan.patches and not draft:
                return Built([], [], [], [])
            try:
                if sum(node.size for node in source.files.values()) > LARGE_BYTES:
                    return patch_in(partial_install(source, beside, progress, dist_info))
            except NeedsWholeWheel:
                pass
            return patch_in(scratch_install(source, beside, dist_info))

    def _apply(self, plan: WheelPlan, scratch: Target) -> Built:
        scripted: list[str] = []

        def work(session: Session) -> Report:
            layers = (layer for _, each in session.plans() for layer in each.layers.values())
            scripted[:] = [layer.patch.id for layer in layers if layer.scripts]
            if plan.is_native:
                return execute(session)
            return execute(_for_foreign(session, plan))

        report = apply_to_unpacked(self._options, self._registry, plan.patches, scratch, work)
        return Built(report.patches, report.notes, sorted(report.alerts), scripted)


def _labelled(path: str, version: str, companions: list[Companion]) -> Wheel:
    with reading(path):
        source = Wheel(path, path)
        metadata = f"{source.dist_info}/METADATA"
        text = source.files[metadata].read()
    line = f"Version: {version}".encode()
    source.files[metadata] = Node.file(re.sub(rb"(?mi)^Version:[^\r\n]*", line, text, count=1))
    if companions:
        source.files[f"{source.dist_info}/{COMPANIONS}"] = Node.file(encode_companions(companions))
    return source


def _for_foreign(session: Session, plan: WheelPlan) -> Session:
    """The session without its scripts. What only a script could prove stays unproved."""
    (target,) = session.targets

    def unscripted(layer: Layer) -> Layer:
        _require_pure_backports(layer, target.target.interpreter.executable, plan.wheel.name)
        return layer._replace(scripts=(), doubt=None, problem=layer.problem or layer.doubt)

    plans = {
        folder: each._replace(layers={id: unscripted(layer) for id, layer in each.layers.items()})
        for folder, each in target.plans.items()
    }
    return session._replace(targets=[target._replace(plans=plans)])


def _require_pure_backports(layer: Layer, python: str, name: str) -> None:
    """A backport takes its files from the wheel that suits the target."""
    for download in (each for each in layer.downloads if not is_url(each.origin)):
        tags = wheel_fields(cache.find(download, python) or os.devnull, "WHEEL", "Tag")
        if not all(tag.endswith("-any") for tag in tags):
            raise StateError(
                f"{layer.patch.id} takes files from the target's build of {download.origin}, "
                f"and {name} is for another platform",
                "Build that wheel on its own platform, or make the change with a diff.",
            )
