from __future__ import annotations

import glob
import hashlib
import os
import re
import shutil
import tempfile
from typing import TYPE_CHECKING

from packaging.utils import InvalidWheelFilename, parse_wheel_filename
from packaging.version import InvalidVersion

from patchctl.engine.converge import converge
from patchctl.engine.scope import Scope, as_list
from patchctl.engine.session import run
from patchctl.errors import Conflict, UsageError, machine_errors
from patchctl.files.node import Node
from patchctl.maintain.releases import scratch_install
from patchctl.maintain.repack import repack
from patchctl.model import Report
from patchctl.planning.request import Request
from patchctl.registry.load import Registry
from patchctl.registry.patch import Patch
from patchctl.sources.wheels import Wheel
from patchctl.target.environment import Target
from patchctl.versions import LOCAL_LABEL, without_label

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from patchctl.engine.scope import Options, Path, Paths


def wheel(wheels: Paths, *, output: Path, **options: Unpack[Options]) -> Report:
    """Writes each wheel to `output` with the registry applied, or writes none.

    The target supplies the interpreter and the dependencies for the checks, and is not changed.
    """
    with machine_errors(), tempfile.TemporaryDirectory(prefix="patchctl-") as drafts:
        scope = Scope(**options)
        registry, target = scope.registry(), scope.target()
        report = Report(targets=[target.label])
        for path in as_list(wheels):
            made = _patch_wheel(scope, registry, target, path, drafts)
            for row in made.patches:
                row.target = target.name
            report.patches += made.patches
            report.notes += made.notes
        if report.ok:
            os.makedirs(output, exist_ok=True)
            for name in sorted(os.listdir(drafts)):
                # An index that serves the folder must never see half a wheel.
                partial, final = (
                    os.path.join(output, f".{name}.partial"),
                    os.path.join(output, name),
                )
                shutil.move(os.path.join(drafts, name), partial)
                os.replace(partial, final)
                report.files.append(final)
            report.changed = True
            report.notes += [f"wrote {path}" for path in report.files]
            report.notes += _rivals(report.files)
        return report


def _patch_wheel(
    scope: Scope, registry: Registry, target: Target, path: str, drafts: str
) -> Report:
    file_name = os.path.basename(path)
    try:
        package, parsed, _, _ = parse_wheel_filename(file_name)
        source = Wheel(path, path)
    except (InvalidWheelFilename, InvalidVersion, Conflict, FileNotFoundError) as error:
        raise UsageError(f"{path} cannot be read as a wheel: {error}") from None
    if without_label(str(parsed)) != str(parsed):
        raise UsageError(f"{path} is patched already; start from the original wheel")
    patches = [patch for patch in registry.select([]) if patch.package == package]
    holds = target.interpreter.marker_holds
    judged = {patch: registry.judge(patch, str(parsed), holds) for patch in patches}
    needed = [patch for patch, verdict in judged.items() if verdict is None]
    report = Report()
    if patches:
        version = _labelled(str(parsed), needed) if needed else str(parsed)
        name, _, tags = file_name.split("-", 2)
        _set_version(source, version)
        with scratch_install(source, target, f"{name}-{version}.dist-info") as scratch:
            request = Request("apply", registry, {each.id for each in patches}, for_wheel=True)
            report = run(scope, request, converge, [scratch])
            scratch.refresh()
            if report.ok and needed and (patched := scratch.find(package)):
                repack(source, patched, os.path.join(drafts, f"{name}-{version}-{tags}"))
    if not needed and report.ok:
        shutil.copyfile(path, os.path.join(drafts, file_name))
        report.notes.append(f"{file_name} needs no patch, and is copied as it is")
    report.notes += [f"{patch.id}: a wheel cannot `purge`" for patch in needed if patch.purge]
    return report


def _rivals(paths: list[str]) -> list[str]:
    """A label is a digest, so an installer cannot tell which of two is the newer."""
    label = re.compile(rf"(?<={LOCAL_LABEL}\.)h\w+(?=-)")
    return [
        f"warning: {other} has other patches, and an installer may pick it\n"
        "Remove it, or pin the full version."
        for path in paths
        for other in sorted(glob.glob(label.sub("h*", glob.escape(path))))
        if other != path
    ]


def _labelled(version: str, patches: list[Patch]) -> str:
    digest = hashlib.sha256("".join(f"{p.id} {p.revision}\n" for p in patches).encode()).hexdigest()
    # The letter keeps a digest that is all digits from being read as a number.
    return f"{version}{'.' if '+' in version else '+'}{LOCAL_LABEL}.h{digest[:12]}"


def _set_version(source: Wheel, version: str) -> None:
    path = f"{source.dist_info}/METADATA"
    line = f"Version: {version}".encode()
    source.files[path] = Node.file(
        re.sub(rb"(?mi)^Version:[^\r\n]*", line, source.files[path].read(), count=1)
    )
