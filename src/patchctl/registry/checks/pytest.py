from __future__ import annotations

import json
import posixpath

from patchctl import fields, limits
from patchctl.errors import Invalid
from patchctl.fields import Key, Table
from patchctl.files.payloads import Payloads
from patchctl.files.tree import Tree
from patchctl.pysource import Parser
from patchctl.registry.checks.base import TIMEOUT, Check, Script
from patchctl.sources.download import Download
from patchctl.system.paths import tidy

# Pure-Python wheels that run on Python 3.9 and later.
_WHEELS = {
    "pytest==8.4.2": "872f880de3fc3a5bdc88a11b39c9710c3497a547cfa9320bc3c5e62fbf272e79",
    "pluggy==1.6.0": "e920276dd6813095e9377c0bc5566d94c932c33b27a3e3945d8389c374dd4746",
    "iniconfig==2.1.0": "9deba5723312380e77435581c6bf4935c94cbfab9b1ed33ef8d238ea168eb760",
    "packaging==25.0": "29572ef2b1f17581046b3a2227d5c611fb25ec70ca1ba8554b24b0e69331a484",
    "pygments==2.19.2": "86540386c03d588bb81d44bc3928634ff26449851e99741617ecb9037ee5ec0b",
    "exceptiongroup==1.2.2": "3111b9d131c238bec2f8f516e123e14ba243563fb135d3fe885990585aa7795b",
}


class Pytest(Check):
    """Holds when pytest runs at least one test, and none fails."""

    keys = (
        Key("source", fields.NAME, "A file or folder of tests beside the manifest.", required=True),
        Key("select", fields.NAME, "The tests to run, as for `pytest -k`.", default=""),
        Key(
            "tests",
            fields.any_number_of(fields.NAME),
            "The tests to run, as pytest's node ids. pytest then starts in the folder `source`.",
            default=(),
        ),
        Key(
            "plugins",
            fields.any_number_of(fields.matching(r"\w+(\.\w+)*", "a module's name")),
            "The modules of the plugins to load. They must be installed, or be in `source`.",
            default=(),
        ),
        TIMEOUT,
    )
    downloads = tuple(
        Download(digest, requirement, limits.ARCHIVE_BYTES)
        for requirement, digest in _WHEELS.items()
    )

    def __init__(self, values: Table, payloads: Payloads) -> None:
        self.files = payloads.tree(values["source"])
        # The tests are copied under their original name, since they import their helpers by it.
        self.name = posixpath.basename(tidy(values["source"])).replace("..", "tests")
        if not any((self.name + rest).endswith(".py") for rest in self.files):
            shown = payloads.shown(values["source"])
            raise Invalid(f"{shown} must be a .py file, or a folder that holds one", key="source")
        for test in values["tests"]:
            if "/" + (file := test.partition("::")[0]) not in self.files:
                shown = payloads.shown(values["source"])
                raise Invalid(f"{shown} must be a folder that holds {file!r}", key="tests")
        self.settings = {key: values[key] for key in ("select", "tests", "plugins")}
        self.timeout: float = values["timeout"]

    def inspect(self, tree: Tree, parse: Parser) -> Script:
        from importlib.resources import files

        modules = {path.partition("/")[0].partition(".")[0] for path in tree.owned()}
        settings = {**self.settings, "source": self.name, "patched": sorted(modules)}
        return Script(
            files("patchctl.registry.checks").joinpath("pytest_runner.py").read_bytes(),
            self.timeout,
            must_finish=True,
            arguments=(json.dumps(settings),),
            files=tuple(
                (f"work/{self.name}{rest}", node.read(), node.executable)
                for rest, node in self.files.items()
            ),
        )
