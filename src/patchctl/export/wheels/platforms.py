"""Where a wheel can be installed, and what a marker says there."""

from __future__ import annotations

import re
from collections.abc import Iterable
from itertools import product

from packaging.markers import Marker, default_environment
from packaging.specifiers import SpecifierSet
from packaging.tags import Tag

from patchctl.versions import parse_version

# A tag's platform, and its `sys_platform`, `platform_system` and `os_name`.
_SYSTEMS = {
    r"(?:many|musl)?linux(?:\d+|_\d+_\d+)?_(.+)": ("linux", "Linux", "posix"),
    r"macosx_\d+_\d+_(.+)": ("darwin", "Darwin", "posix"),
    r"(win32|win_.+)": ("win32", "Windows", "nt"),
}
# The architectures whose `platform_machine` has another name. A 32-bit Python runs on 64 bits too.
_MACHINES = {
    "universal2": ["x86_64", "arm64"],
    "intel": ["x86_64", "i386"],
    "i686": ["i686", "x86_64"],
    "win32": ["x86", "AMD64", "ARM64"],
    "win_amd64": ["AMD64"],
    "win_arm64": ["ARM64"],
}
_IMPLEMENTATIONS = {"cp": ("cpython", "CPython"), "pp": ("pypy", "PyPy")}
_QUOTED = re.compile(r"""["']([^"']*)["']""")
_MINORS = range(40)


def is_usable(tags: Iterable[Tag], requires_python: SpecifierSet) -> bool:
    """Whether some Python in the range can install a wheel with these tags."""
    return any(_pythons(tag, requires_python) for tag in tags)


def marker_for(marker: str, tags: Iterable[Tag], requires_python: SpecifierSet) -> bool | None:
    """The marker's value wherever the wheel can be installed, or None if that varies."""
    parsed = Marker(marker)
    text = str(parsed)
    literals = _QUOTED.findall(text)
    names = sorted(set(re.findall(r"\w+", _QUOTED.sub("", text))) & set(default_environment()))
    answers = set()
    for tag in tags:
        known = _variables(tag, _pythons(tag, requires_python, text))
        # A variable that the tag leaves open may equal any value in the marker, or none of them.
        choices = [known.get(name, [*literals, "0", "9999"]) for name in names]
        for values in product(*choices):
            try:
                answers.add(parsed.evaluate(dict(zip(names, values, strict=True))))
            except ValueError:
                return None
    return answers.pop() if len(answers) == 1 else None


def _pythons(tag: Tag, requires_python: SpecifierSet, marker: str = "") -> list[str]:
    """Versions that can install the wheel: each series' two ends, and those that a bound names."""
    found = re.fullmatch(r"([a-z]+)3(\d*)", tag.interpreter)
    if not found:
        return []
    minors = range(int(found[2] or 0), _MINORS.stop)
    if found[2] and found[1] != "py" and not tag.abi.startswith("abi3"):
        minors = minors[:1]
    named = filter(
        None, map(parse_version, re.findall(r"3\.[\d.]+", f"{requires_python} {marker}"))
    )
    micros = {0, 99, *(each.micro + step for each in named for step in (0, 1))}
    versions = (f"3.{minor}.{micro}" for minor in minors for micro in micros)
    return list(requires_python.filter(versions))


def _variables(tag: Tag, pythons: list[str]) -> dict[str, list[str]]:
    """The values that each marker variable can have, if the tag limits them."""
    known = {
        "python_full_version": pythons,
        "python_version": list({each.rpartition(".")[0] for each in pythons}),
    }
    if names := _IMPLEMENTATIONS.get(tag.interpreter[:2]):
        known |= {"implementation_name": [names[0]], "platform_python_implementation": [names[1]]}
    for pattern, (platform, system, os_name) in _SYSTEMS.items():
        if found := re.fullmatch(pattern, tag.platform):
            known |= {"sys_platform": [platform], "platform_system": [system], "os_name": [os_name]}
            known["platform_machine"] = _MACHINES.get(found[1], [found[1]])
    return known
