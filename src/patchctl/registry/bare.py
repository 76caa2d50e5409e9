"""Diffs with no manifest: what their names say, and the order of a series."""

from __future__ import annotations

import re
from typing import Any, NamedTuple

from patchctl.errors import Problem, RegistryError
from patchctl.system.paths import is_contained, tidy
from patchctl.versions import Ranges, is_version, parse_version

SERIES = "series"
# Local labels that are known to name a build, as in torch 2.9.0+cu130.
_BUILD = r"\+(cpu|xpu|cu\d+|cuda[\d.]*|rocm[\d.]*)((torch|cxx11|pt)[\w.]*|\.cxx11\.abi)?"


class BareName(NamedTuple):
    id: str
    package: str
    version: str
    number: int | None = None
    """The diff's place in a series."""


def bare_release(id: str) -> BareName | None:
    """Reads an id such as `requests+2.32.3`."""
    found = re.fullmatch(r"([A-Za-z0-9][A-Za-z0-9._-]*)(?:\+|==)(\S+)", id)
    if found and is_version(found[2]):
        return BareName(id, found[1], found[2])
    return None


def bare_name(stem: str) -> BareName | None:
    """Parses a file name without its extension. It may end in `+002` or `+002+title`."""
    # `+2` could be a local version, as in `1.0+2`. So a number is a place in a series only if it
    # has a leading zero, or if the whole name is not a valid package and version.
    for pattern in (r"\+(0\d+)(?=$|[-+_. ])", r"\+(\d+)\+", r"\+(\d+)$"):
        for number in re.finditer(pattern, stem):
            release = bare_release(stem[: number.start()])
            if release and (number[1].startswith("0") or not bare_release(stem)):
                return release._replace(number=int(number[1]))
    return bare_release(stem)


def is_successor(id: str, name: BareName, installed: str) -> bool:
    """Whether `id` names a later release than `name` does, and no later than the installed one."""
    later = bare_release(id)
    if not later:
        return False
    old, new, now = map(parse_version, (name.version, later.version, installed))
    return bool(old and new and now and old < new <= now)


def doubt(name: BareName, installed: str, covering: list[BareName]) -> str:
    """Explains how a diff's name may have been misread as another version, or returns "".

    For example, `demo+1.0+fix` reads as version `1.0+fix`, but may be a diff for 1.0 titled "fix".
    `covering` has the package's bare diffs that are for the installed version.
    """
    for split in re.finditer(r"[-_+]|\.(?=0\d)|(?<=[a-z\d])\.(?!.*\+)", name.version):
        start, rest = name.version[: split.start()], name.version[split.start() :]
        is_next_release = re.match(r"\.(?!0\d)", rest) and "+" not in start
        if is_next_release or re.fullmatch(_BUILD, rest) or not is_version(start):
            continue
        same_start = Ranges([f"=={start}"])
        is_beside = any(
            each.version in same_start and ("+" in each.version) == ("+" in start)
            for each in covering
        )
        if is_beside or (not covering and installed in same_start):
            return (
                f"its name reads as version {name.version}, but may mean another diff for {start}\n"
                f"if so, name it {name.package}+{start}+002+TITLE.patch\n"
                f'if not, give it a manifest with `unaffected = "=={installed}"`'
            )
    return ""


def read_series(file: str, data: bytes) -> list[dict[str, Any]]:
    """The steps that a quilt `series` file lists."""
    steps: list[dict[str, Any]] = []
    for number, line in enumerate(data.decode("utf-8-sig", "replace").splitlines(), 1):
        words = re.sub(r"(^|\s)#.*", "", line).split()
        if not words:
            continue
        source, options = tidy(words[0]), " ".join(word for word in words[1:] if word != "-R")
        strip = re.fullmatch(r"-p ?([0-9]{1,3})", options)
        fault = ""
        if options and not strip:
            fault = (
                f"only -pN and -R may follow a name, not {options!r}; write a patch.toml instead"
            )
        elif not is_contained(source):
            fault = f"{source} is not in this folder"
        elif any(step["source"] == source for step in steps):
            fault = f"lists {source} twice"
        if fault:
            raise RegistryError([Problem(file, fault, line=number)])
        step: dict[str, Any] = {"kind": "diff", "source": source}
        # -p1 is quilt's default, so it is treated like a line with no -p option.
        if strip and strip[1] != "1":
            step["strip"] = int(strip[1])
        if "-R" in words[1:]:
            step["reverse"] = True
        steps.append(step)
    return steps


def write_series(steps: list[dict[str, Any]]) -> bytes:
    lines = []
    for step in steps:
        line = step["source"]
        if "strip" in step:
            line += f" -p{step['strip']}"
        if step.get("reverse"):
            line += " -R"
        lines.append(f"{line}\n")
    return "".join(lines).encode()
