"""The ways in which an install could still get the plain release, or an untried patch."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import suppress

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import parse_wheel_filename

from patchctl.errors import MachineError, first_few
from patchctl.export.wheels.build import Built
from patchctl.export.wheels.choice import WheelPlan
from patchctl.export.wheels.inputs import WantedRelease
from patchctl.export.wheels.locked import ProjectLock
from patchctl.export.wheels.original import with_version
from patchctl.model import Alert, Note, Progress
from patchctl.sources.settings.project import Project
from patchctl.sources.settings.requirements import Requirements
from patchctl.versions import canonical_name, has_label, is_version, without_label


def about_scripts(release: WantedRelease, built: list[tuple[WheelPlan, Built]]) -> Iterator[Note]:
    for id in dict.fromkeys(id for _, each in built for id in each.scripted):
        ran = [plan.wheel.name for plan, each in built if plan.is_native and id in each.scripted]
        if ran:
            yield f"{id}: its scripts ran on {', '.join(ran)}"
        else:
            yield Alert(
                f"warning: the scripts of {id} ran on no wheel of {release.package} "
                f"{release.version}, since the target can import none that has the patch"
            )


def about_others(release: WantedRelease, lock: ProjectLock, progress: Progress) -> Iterator[Note]:
    package, version = release.package, release.version
    known = {
        with_version(file.name, version)
        for entry in lock.index.locked(package)
        for file in entry.files
        if entry.release == version and lock.can_use(file.name)
    }
    if not known and release.is_from_index:
        with suppress(MachineError):
            names = (each.link.name for each in lock.index.wheels(package, version, progress))
            known = {n for n in filter(lock.can_use, names) if n == with_version(n, version)}
    built = {wheel.tags for wheel in release.wheels}
    others = sorted(name for name in known if parse_wheel_filename(name)[3] not in built)
    way = "with a lock, `patchctl wheel -o DIR` builds them all"
    if others:
        yield Alert(
            f"warning: the other wheels of {package} {version} stay unpatched: "
            f"{first_few(others)}; {way}"
        )
    elif not known and not any(tag.platform == "any" for tags in built for tag in tags):
        yield Alert(
            f"warning: any wheels of {package} {version} for other platforms stay unpatched; {way}"
        )


def about_forks(release: WantedRelease, lock: ProjectLock) -> Iterator[Note]:
    """uv keeps the plain release for wherever its sdist could install, and no patched wheel."""
    entries = [
        each for each in lock.index.locked(release.package) if each.release == release.version
    ]
    if len({each.is_patched for each in entries}) > 1:
        yield Alert(
            f"warning: {entries[0].path} keeps the plain {release.package} {release.version} "
            "beside the patched one, and a relock may go back to it\n"
            f'For uv, add "{release.package}" to `no-build-package` in [tool.uv] first.'
        )


def about_pins(
    package: str, version: str, project: Project, named: Iterable[Requirement]
) -> Iterator[Note]:
    """Names each pin that is for this release, and that the patched `version` does not satisfy."""
    release = without_label(version)
    pins = [
        each.specifier
        for each in (*named, *_requirements(project, package))
        if canonical_name(each.name) == package
    ]
    # A local build is as a rule pinned in full, wherever that pin may be.
    for pin in dict.fromkeys(pins or [SpecifierSet(f"=={release}")]):
        is_for_release = pin.contains(release, prereleases=True) or any(
            has_label(each.version) and without_label(each.version) == release for each in pin
        )
        if is_for_release and not pin.contains(version, prereleases=True):
            yield Alert(
                f"warning: {package}{pin} does not take the patched wheel; pin {package}=={version}"
            )


def _requirements(project: Project, package: str) -> Iterator[Requirement]:
    texts = [text.partition(" --")[0] for _, text in Requirements(project).about(package)]
    for file in project.files("pyproject.toml"):
        texts += file.table("project").texts("dependencies")
        for table in (("project", "optional-dependencies"), ("dependency-groups",)):
            groups = file.table(*table).values.values()
            texts += [str(each) for group in groups if isinstance(group, list) for each in group]
        for name, pin in file.table("tool", "poetry", "dependencies").values.items():
            exact = str(pin.get("version") if isinstance(pin, dict) else pin).lstrip("=")
            if is_version(exact):
                texts.append(f"{name}=={exact}")
    for text in texts:
        with suppress(InvalidRequirement):
            yield Requirement(text)
