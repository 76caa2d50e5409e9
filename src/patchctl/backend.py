"""The build backend (PEP 517 and 660) that makes a registry a package, with the guard in it."""

from __future__ import annotations

import io
import os
import sys
import tarfile
import zipfile
from collections.abc import Iterator
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.version import InvalidVersion, Version

from patchctl.errors import UsageError
from patchctl.files.node import Node
from patchctl.files.record import new_record
from patchctl.guard.carried import guard_files, python_tag, start_file
from patchctl.guard.registries import named_packages
from patchctl.projects import shim
from patchctl.projects.installed import FACTS, FORMAT, SUFFIX
from patchctl.projects.settings import PYPROJECT, read_toml
from patchctl.registry.location import is_packaging
from patchctl.sources.archives import zip_member
from patchctl.system import ospath
from patchctl.system.paths import BYTECODE_FOLDER
from patchctl.versions import canonical_name

_WHEEL = "Wheel-Version: 1.0\nGenerator: patchctl\nRoot-Is-Purelib: true\nTag: {}\n"
# A fixed timestamp keeps builds reproducible. This is 1980, the earliest a zip can hold.
_EPOCH = 315532800


def build_wheel(
    wheel_directory: str, config_settings: object = None, metadata_directory: object = None
) -> str:
    package = _Package()
    copy = {f"{package.name}{SUFFIX}/{path}": node for path, node in _registry_files()}
    return package.write_wheel(wheel_directory, copy, [])


def build_editable(
    wheel_directory: str, config_settings: object = None, metadata_directory: object = None
) -> str:
    package = _Package()
    pointer = {package.name + SUFFIX: Node.file(os.fsencode(ospath.getcwd()))}
    return package.write_wheel(wheel_directory, pointer, [f"owner {os.stat(os.curdir).st_uid}"])


def build_sdist(sdist_directory: str, config_settings: object = None) -> str:
    package = _Package()
    name = f"{package.stem}.tar.gz"
    files = {**dict(_registry_files()), "PKG-INFO": Node.file(package.metadata)}
    for path, source in shim.sdist_files(os.curdir).items():
        files[path] = Node.file(Path(source).read_bytes())
    with tarfile.open(ospath.join(sdist_directory, name), "w:gz") as archive:
        for path, node in files.items():
            member = tarfile.TarInfo(f"{package.stem}/{path}")
            member.size, member.mode, member.mtime = node.size, node.plain_mode, _EPOCH
            archive.addfile(member, io.BytesIO(node.read()))
    return name


class _Package:
    def __init__(self) -> None:
        project = read_toml(PYPROJECT).get("project", {})
        try:
            self.name = canonical_name(Requirement(project["name"]).name).replace("-", "_")
            version = Version(project["version"])
            requirements = [Requirement(each) for each in project.get("dependencies", ())]
        except KeyError as error:
            raise UsageError(f"{ospath.abspath(PYPROJECT)}: [project] has no {error}") from None
        except (InvalidRequirement, InvalidVersion, TypeError) as error:
            raise UsageError(f"{ospath.abspath(PYPROJECT)}: {error}") from None
        self.stem = f"{self.name}-{version}"
        fields = [
            ("Metadata-Version", "2.2"),
            ("Name", project["name"]),
            ("Version", version),
            ("Summary", " ".join(project.get("description", "").split())),
            ("Requires-Python", project.get("requires-python")),
            *(("Classifier", each) for each in project.get("classifiers", ())),
            *(("Requires-Dist", each) for each in requirements),
        ]
        self.metadata = "".join(f"{key}: {value}\n" for key, value in fields if value).encode()

    def write_wheel(self, folder: str, registry: dict[str, Node], facts: list[str]) -> str:
        info, tag = f"{self.stem}.dist-info", f"{python_tag()}-none-any"
        facts = [f"format {FORMAT}", *facts]
        facts += (f"package {each}" for each in sorted(named_packages(os.curdir)))
        texts = guard_files(self.name, info) | {
            f"{info}/{FACTS}": "".join(f"{each}\n" for each in facts).encode(),
            f"{info}/METADATA": self.metadata,
            f"{info}/WHEEL": _WHEEL.format(tag).encode(),
        }
        # A .start file slows Python's start by half, so only a Python that needs one gets it.
        if sys.version_info >= (3, 18):
            texts |= start_file(self.name)
        files = registry | {path: Node.file(data) for path, data in sorted(texts.items())}
        files[f"{info}/RECORD"] = new_record(info, dict(sorted(files.items())))
        name = f"{self.stem}-{tag}.whl"
        with zipfile.ZipFile(ospath.join(folder, name), "w") as archive:
            for path, node in files.items():
                with archive.open(zip_member(path, node), "w") as file:
                    file.writelines(node.chunks())
        return name


def _registry_files(folder: str = "") -> Iterator[tuple[str, Node]]:
    for name in sorted(os.listdir(folder or os.curdir)):
        path = ospath.join(folder, name)
        is_left_out = not folder and (name.startswith(".") or is_packaging(name))
        if name == BYTECODE_FOLDER or (is_left_out and name != PYPROJECT):
            continue
        if os.path.isdir(path):
            yield from _registry_files(path)
        elif node := Node.at(path, follow=True):
            yield path, node
        else:
            raise UsageError(f"{ospath.abspath(path)} is a link that leads nowhere")
