from __future__ import annotations

from patchctl import fields
from patchctl.fields import Key, Table
from patchctl.files.payloads import Payloads
from patchctl.files.tree import Tree
from patchctl.pysource import Parser
from patchctl.registry.checks.base import TIMEOUT, Check, Script

_IMPORT = """\
import importlib, os, sys
name, home = {name!r}, {home!r}
module = importlib.import_module(name)
file = getattr(module, "__file__", None)
places = [file] if file else list(getattr(module, "__path__", []))
# Only the folders are resolved, since uv may install a file as a link into its cache.
found = [os.path.join(os.path.realpath(os.path.dirname(p)), os.path.basename(p)) for p in places]
found = [path.replace(os.sep, "/") for path in found]
if home and found and not any(path.startswith(home) for path in found):
    sys.exit("%s comes from %s, which shadows the patched install" % (name, found[0]))
"""


def import_code(tree: Tree, name: str) -> str:
    """Returns code that imports `name` as `module`, and exits if another copy shadows it."""
    top = name.partition(".")[0]
    is_own = any(path.startswith((f"{top}/", f"{top}.")) for path in tree.owned())
    return _IMPORT.format(name=name, home=tree.disk.locate(top) if is_own else "")


class Imports(Check):
    """Holds when a module imports, from the patched install."""

    keys = (Key("module", fields.DOTTED, "The module to import.", required=True), TIMEOUT)

    def __init__(self, values: Table, payloads: Payloads) -> None:
        self.module: str = values["module"]
        self.timeout: float = values["timeout"]

    def inspect(self, tree: Tree, parse: Parser) -> Script:
        return Script(import_code(tree, self.module).encode(), self.timeout, must_finish=True)
