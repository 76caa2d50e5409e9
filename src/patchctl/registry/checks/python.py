from __future__ import annotations

import textwrap

from patchctl import fields
from patchctl.errors import Invalid
from patchctl.fields import Key, Table
from patchctl.files.payloads import Payloads
from patchctl.files.tree import Tree
from patchctl.pysource import Parser
from patchctl.pysource.uncalled import uncalled_tests
from patchctl.registry.checks.base import TIMEOUT, Check, Script


class Python(Check):
    """Holds when a script exits 0 in a fresh target interpreter."""

    keys = (
        Key("code", fields.TEXT, "The script itself."),
        Key("source", fields.NAME, "A script beside the manifest."),
        TIMEOUT,
    )

    def __init__(self, values: Table, payloads: Payloads) -> None:
        key = fields.one_of(values, "code", "source")
        if key == "code":
            code = textwrap.dedent(values["code"]).encode()
        else:
            code = payloads.read(values["source"])
        if not payloads.is_stored and (tests := uncalled_tests(code)):
            raise Invalid(
                f"defines {', '.join(tests)}, which it never runs; this check is run as a script, "
                'so use kind = "pytest" with the file as `source`, or call each test at its end',
                key=key,
            )
        self.script = Script(code, values["timeout"])

    def inspect(self, tree: Tree, parse: Parser) -> Script:
        return self.script
