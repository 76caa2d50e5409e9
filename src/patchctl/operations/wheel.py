from __future__ import annotations

import hashlib
import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import NamedTuple

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import InvalidWheelFilename, parse_wheel_filename
from packaging.version import InvalidVersion

from patchctl import limits
from patchctl.engine.options import Keywords, Options, Path, Paths, Unpack, as_paths
from patchctl.errors import Conflict, StateError, UsageError, machine_errors
from patchctl.files.node import Node
from patchctl.model import Alert, Report
from patchctl.registry.load import Registry
from patchctl.registry.patch import Patch
from patchctl.sources.download import redacted
from patchctl.sources.wheels import Wheel
from patchctl.storage.companions import COMPANIONS, Companion, encode_companions
from patchctl.surveys.partial import NeedsWholeWheel, partial_install
from patchctl.surveys.releases import Releases, scratch_install
from patchctl.system import ospath, writing
from patchctl.system.paths import is_url
from patchctl.target.environment import Target
from patchctl.versions import has_label
from patchctl.wheels.applying import apply_to_unpacked
from patchctl.wheels.labels import labelled, last_change, patched_wheels
from patchctl.wheels.repack import repack

# Wheels above this unpacked size are unpacked on demand. Smaller ones are quick to read in full.
LARGE_BYTES = 64 * limits.MIB


class _Input(NamedTuple):
    path: str
    file_name: str
    """The wheel's real file name. In the download cache, `path` ends in a different name."""
    package: str
    version: str
    patches: list[Patch]
    """The package's patches whose `when` condition holds, even those not in `needed`."""
    needed: list[Patch]
    left_out: list[str]
    """A note for each patch whose `when` does not hold."""


def wheel(wheels: Paths, *, output: Path, **keywords: Unpack[Keywords]) -> Report:
    """Writes each wheel to `output` with the registry applied, or writes none.

    `wheels` has paths, or requirements to fetch from the project's index.
    The target supplies the interpreter and the dependencies for the checks, and is not changed.
    """
    with machine_errors(), tempfile.TemporaryDirectory(prefix="patchctl-") as drafts:
        options = Options(**keywords)
        registry, target = options.registry(), options.target()
        report = Report(targets=[target.label])
        files = _files(as_paths(wheels), Releases(options, target), report)
        inputs = [_read_input(path, name, registry, target) for path, name in files]
        needed = {patch.id: patch for each in inputs for patch in each.needed}
        _require_required(needed, inputs, registry)
        changed_at = last_change(registry) if needed else 0
        for each in inputs:
            others = [p for _, p in sorted(needed.items()) if p.package != each.package]
            companions = [Companion(p.id, p.package, p.coverage.table) for p in others]
            earlier = dict(patched_wheels(os.fspath(output), each.package, each.version))
            version = each.version
            if each.needed:
                digest = _digest(each.needed, companions)
                version = labelled(version, digest, changed_at, list(earlier.values()))
            else:
                for path in earlier:
                    warning = f"warning: {path} is patched, and an installer prefers it; remove it"
                    report.add_notes(Alert(warning))
            made = _patch_wheel(options, registry, target, each, version, companions, drafts)
            for row in made.patches:
                row.target, row.label = target.name, target.label
            report.patches += made.patches
            report.take_notes(made)
        if report.ok:
            os.makedirs(output, exist_ok=True)
            for name in sorted(os.listdir(drafts)):
                # Rename into place, so that an index serving the folder never sees half a wheel.
                partial, final = (
                    ospath.join(output, f".{name}.partial"),
                    ospath.join(output, name),
                )
                writing.move_out(ospath.join(drafts, name), partial)
                os.replace(partial, final)
                report.files.append(final)
            report.changed = True
            report.notes += [f"wrote {path}" for path in report.files]
        return report


def _files(given: list[str], releases: Releases, report: Report) -> list[tuple[str, str]]:
    """Each wheel's path and file name."""
    requirements = {text: _requirement(text) for text in given}
    files: list[tuple[str, str]] = []
    for text, wanted in requirements.items():
        if wanted is None:
            files.append((text, os.path.basename(text)))
        elif wanted.marker and not releases.target.interpreter.marker_holds(str(wanted.marker)):
            report.add_notes(Alert(f"{text} is left out, since its marker is false for the target"))
        else:
            files.append(releases.newest(wanted))
    return files


def _requirement(text: str) -> Requirement | None:
    """Parses `text` as a requirement. Returns None if it is the path of a wheel."""
    if text.endswith(".whl") and not is_url(text):
        return None
    with suppress(InvalidRequirement):
        requirement = Requirement(text)
        # Reject an existing file, since an sdist's file name also parses as a package name.
        if not requirement.url and not os.path.isfile(text):
            return requirement
    raise UsageError(
        f"{redacted(text)} cannot be read as a wheel: it is neither the path of a .whl file nor "
        "a requirement, such as requests==2.32.3"
    )


def _read_input(path: str, file_name: str, registry: Registry, target: Target) -> _Input:
    with _reading(path):
        package, parsed, _, _ = parse_wheel_filename(file_name)
    if has_label(str(parsed)):
        raise UsageError(f"{path} is patched already; start from the original wheel")
    patches, left_out = [], []
    for patch in (each for each in registry.select([]) if package in each.packages):
        when = patch.coverage.when
        if unmet := when.unmet(target.version_of, when.variables_hold()):
            left_out.append(f"{patch.id} is left out: {unmet}")
        else:
            patches.append(patch.replace(package=package))
    holds = target.interpreter.marker_holds
    judged = {patch: registry.judge(patch, str(parsed), holds) for patch in patches}
    needed = [patch for patch, state in judged.items() if state is None]
    return _Input(path, file_name, package, str(parsed), patches, needed, left_out)


def _require_required(needed: dict[str, Patch], inputs: list[_Input], registry: Registry) -> None:
    """Raises `StateError` if a patch requires another that goes into none of these wheels.

    Wheels that are built together list each other's patches, so `check` can notice a missing one.
    A required patch may be absent if its package's wheel is already fixed or unaffected.
    """
    for patch in needed.values():
        for id in sorted(set(patch.requires) - needed.keys()):
            required = registry.patches[id]
            versions = [each.version for each in inputs if each.package in required.packages]
            if not any(map(required.coverage.is_right_as_released, versions)):
                raise StateError(
                    f"{patch.id} requires {id}, which none of these wheels gets",
                    f"Also name a wheel of {required.package} that {id} applies to.",
                )


@contextmanager
def _reading(path: str) -> Iterator[None]:
    try:
        yield
    except (InvalidWheelFilename, InvalidVersion, Conflict, FileNotFoundError) as error:
        raise UsageError(f"{path} cannot be read as a wheel: {error}") from None


def _digest(patches: list[Patch], companions: list[Companion]) -> str:
    """Hashes what patching adds to a wheel: its patches, and a list of those in other wheels."""
    revisions = "".join(f"{patch.id} {patch.exact_revision}\n" for patch in patches)
    return hashlib.sha256(revisions.encode() + encode_companions(companions)).hexdigest()


def _patch_wheel(
    options: Options,
    registry: Registry,
    target: Target,
    given: _Input,
    version: str,
    companions: list[Companion],
    drafts: str,
) -> Report:
    path, file_name, package, _, patches, needed, _ = given
    options.progress.detail(f"Patching {file_name}", 0, 0)
    with _reading(path):
        source = Wheel(path, path)
    if companions:
        source.files[f"{source.dist_info}/{COMPANIONS}"] = Node.file(encode_companions(companions))
    name, _, tags = file_name.split("-", 2)
    dist_info, draft = f"{name}-{version}.dist-info", f"{name}-{version}-{tags}"

    def patch_in(install: AbstractContextManager[Target]) -> Report:
        with install as scratch:
            report = apply_to_unpacked(options, registry, patches, scratch)
            scratch.refresh()
            if report.ok and needed and (patched := scratch.find(package)):
                with _reading(path):
                    repack(
                        path, source, patched, ospath.join(drafts, draft), options.progress.detail
                    )
            return report

    report = Report()
    if patches:
        _set_version(source, version)
        is_large = sum(node.size for node in source.files.values()) > LARGE_BYTES
        try:
            report = patch_in(
                partial_install(source, target, options.progress.detail, dist_info)
                if is_large
                else scratch_install(source, target, dist_info)
            )
        except NeedsWholeWheel:
            report = patch_in(scratch_install(source, target, dist_info))
    if not needed and report.ok:
        shutil.copyfile(path, ospath.join(drafts, file_name))
        report.notes.append(f"{file_name} needs no patch, and is copied as it is")
    report.notes += given.left_out
    report.notes += [f"{patch.id}: a wheel cannot `purge`" for patch in needed if patch.purge]
    return report


def _set_version(source: Wheel, version: str) -> None:
    path = f"{source.dist_info}/METADATA"
    line = f"Version: {version}".encode()
    source.files[path] = Node.file(
        re.sub(rb"(?mi)^Version:[^\r\n]*", line, source.files[path].read(), count=1)
    )
