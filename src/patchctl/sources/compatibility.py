"""Decides which wheels a target's Python can install. The target needs no package for this."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import sysconfig
import zipfile
from collections.abc import Iterable
from functools import cache
from typing import IO

from packaging import tags
from packaging.specifiers import InvalidSpecifier, SpecifierSet

from patchctl.errors import MachineError
from patchctl.system import ospath
from patchctl.system.layout import prefix_of

# This runs in the target, so it has to suit Python 3.9.
_PROBE = """
import json, platform, sys, sysconfig
print(json.dumps({
    "version": sys.version_info[:3],
    "implementation": sys.implementation.name,
    "abiflags": getattr(sys, "abiflags", ""),
    "soabi": sysconfig.get_config_var("SOABI") or "",
    "platform": sysconfig.get_platform(),
    "machine": platform.machine(),
    "prefix": sys.prefix,
}))
"""


class Compatibility:
    def __init__(self, python: str) -> None:
        self.python = python
        answer = subprocess.run(
            [python, "-I", "-S", "-B", "-c", _PROBE], stdin=subprocess.DEVNULL, capture_output=True
        )
        if answer.returncode:
            raise MachineError(f"{python} did not name its platform (exit {answer.returncode})")
        facts = json.loads(answer.stdout.splitlines()[-1])
        self.version = ".".join(map(str, facts["version"]))
        venv = prefix_of(ospath.abspath(python))
        self.venv = venv if os.path.exists(f"{venv}/pyvenv.cfg") else ""
        self.prefix: str = self.venv or ospath.slashed(facts["prefix"])

        series = tuple(facts["version"][:2])
        short = tags.INTERPRETER_SHORT_NAMES.get(facts["implementation"], facts["implementation"])
        interpreter = f"{short}{series[0]}{series[1]}"
        platforms = _platforms(facts["platform"], facts["machine"])
        if short == "cp":
            abis = [interpreter + facts["abiflags"].replace("d", "")]
            own = tags.cpython_tags(series, abis, platforms)
        else:
            abis = ["_".join(facts["soabi"].split("-")[:2])]
            own = tags.generic_tags(interpreter, abis, platforms)
        ordered = [*own, *tags.compatible_tags(series, interpreter, platforms)]
        self._preference = {tag: place for place, tag in enumerate(reversed(ordered), 1)}
        self.name = f"{abis[0]} on {facts['platform']}"

    def preference(self, wheel_tags: Iterable[tags.Tag]) -> int:
        """Scores a wheel's tags: higher suits the target better, and 0 means unusable."""
        return max((self._preference.get(tag, 0) for tag in wheel_tags), default=0)

    def preference_of_file(self, wheel: str) -> int:
        return self.preference(
            tag for text in wheel_fields(wheel, "WHEEL", "Tag") for tag in tags.parse_tag(text)
        )

    def meets(self, requires_python: str) -> bool:
        try:
            return SpecifierSet(requires_python).contains(self.version, prereleases=True)
        except InvalidSpecifier:
            # Some old releases have an invalid Requires-Python. pip ignores it too.
            return True


compatibility = cache(Compatibility)


def wheel_fields(wheel: str | IO[bytes], file: str, field: str) -> list[str]:
    """Returns the values of a header field in one file of the wheel's dist-info.

    A damaged wheel gives an empty list. The damage is reported when the wheel is unpacked.
    """
    from email.parser import BytesHeaderParser

    try:
        with zipfile.ZipFile(wheel) as archive:
            name = next(
                name
                for name in archive.namelist()
                if name.endswith(f".dist-info/{file}") and name.count("/") == 1
            )
            headers = BytesHeaderParser().parsebytes(archive.open(name).read(1 << 20))
    except Exception:
        return []
    return [str(value).strip() for value in headers.get_all(field, [])]


def _platforms(platform: str, machine: str) -> list[str]:
    """Returns the target's platform tags.

    The target runs on this machine, so only its architecture can differ from that of patchctl's own
    Python.
    """
    if sys.platform == "darwin":
        return list(tags.mac_platforms(arch=machine))
    if platform == sysconfig.get_platform():
        return list(tags.platform_tags())
    return [platform.replace("-", "_").replace(".", "_")]
