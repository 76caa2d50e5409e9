"""A deferred import has to leave the module's behaviour as it was."""

import subprocess
import sys

import pytest
from support.project import step
from support.steps import run_step

HEAVY = """\
import sys
sys.heavy_was_imported = True
class Engine:
    def __init__(self, size=0):
        self.size = size
def start():
    return "started"
"""
USER = '''\
"""Docstring."""
import os
from .heavy import Engine, start as begin  # slow

def run(engine: Engine | None = None, also: "list[Engine]" = ()) -> Engine:
    return begin()

def shadowed(begin):
    return begin

def only_sometimes(flag):
    return [begin() for _ in range(1)] if flag else (lambda: "skipped")()

class Holder:
    kind: Engine
    begin = "a class's own"
    same = begin
    def make(self):
        return f"{Engine(3).size}"
'''


def deferred(project, source, module=".heavy", file="demo/user.py"):
    project.install(files={"demo/__init__.py": "", "demo/heavy.py": HEAVY, file: source})
    project.patch("lazy", step("lazy-import", file=file, module=module))
    project.run("apply")
    return project


def test_the_import_waits_for_its_first_use_and_all_else_works(project):
    deferred(project, USER).evaluate("""
        import sys, typing
        from unittest import mock
        from demo import user
        assert (user.shadowed(1), user.only_sometimes(False)) == (1, "skipped")
        assert user.Holder.same == "a class's own" and user.__doc__ == "Docstring."
        assert not hasattr(user, "absent") and not hasattr(sys, "heavy_was_imported")

        assert (user.run(), user.only_sometimes(True)) == ("started", ["started"])
        from demo.user import Engine, begin
        assert user.Holder().make() == "3" and Engine is sys.modules["demo.heavy"].Engine
        hints = {"engine": Engine | None, "also": list[Engine], "return": Engine}
        assert typing.get_type_hints(user.run) == hints
        with mock.patch("demo.user.begin", lambda: "mocked"):
            assert user.run() == "mocked"
    """)
    assert "# slow" in project.read("demo/user.py")


def test_annotations_resolve_before_any_other_use(project):
    source = (
        "from __future__ import annotations\nfrom .heavy import Engine\ndef f(e: Engine): ...\n"
    )
    code = "import typing, demo.user as u; print(typing.get_type_hints(u.f)['e'].__name__)"
    assert deferred(project, source).evaluate(code) == "Engine"


@pytest.mark.parametrize("exports", ["", '__all__ = ["Engine", "start", "other"]\n'])
def test_a_packages_re_exports_stay(project, exports):
    source = f"from .heavy import Engine, start\nother = 1\n{exports}"
    deferred(project, source, file="demo/__init__.py").evaluate("""
        import sys, demo
        assert "Engine" in dir(demo) and not hasattr(sys, "heavy_was_imported")
        assert demo.heavy.start() == "started"
        from demo import *
        assert (start(), Engine().size, other) == ("started", 0, 1)
    """)


@pytest.mark.parametrize("own_first", [True, False])
def test_an_existing_getattr_keeps_working(project, own_first):
    own = "def __getattr__(name):\n    return 1 if name == 'old' else getattr(object(), name)\n"
    parts = [own, "from .heavy import start\n"]
    deferred(project, "".join(parts if own_first else parts[::-1])).evaluate("""
        from demo import user
        assert (user.old, user.start(), hasattr(user, "absent")) == (1, "started", False)
    """)


@pytest.mark.parametrize(
    ("statement", "module", "use"),
    [
        ("import demo.heavy", "demo.heavy", "demo.heavy.start()"),
        ("import os, demo.heavy as h", "demo.heavy", "os.sep and h.start()"),
        ("from . import heavy", ".heavy", "heavy.start()"),
        ("from demo.heavy import (\n    start,\n)", "demo.heavy", "start()"),
    ],
)
@pytest.mark.parametrize("file", ["demo/user.py", "demo/__init__.py"])
def test_each_form_of_import(project, statement, module, use, file):
    deferred(project, f"{statement}\ndef f():\n    return {use}\n", module, file).evaluate(f"""
        import sys, {file.removesuffix(".py").removesuffix("/__init__").replace("/", ".")} as m
        assert not hasattr(sys, "heavy_was_imported")
        assert m.f() == "started"
    """)


def test_two_modules_can_be_deferred_in_one_file(project):
    source = "import json\nfrom .heavy import start\ndef f():\n    return json.dumps(start())\n"
    deferred(project, source)
    project.patch("lazy2", step("lazy-import", file="demo/user.py", module="json"))
    project.run("apply")
    code = "import sys, demo.user as u; print('json' in sys.modules, u.f())"
    assert project.evaluate(code) == 'False "started"'


def test_a_type_checker_still_knows_the_names(project):
    pytest.importorskip("mypy")
    deferred(project, "from .heavy import Engine\ndef f() -> Engine:\n    return Engine()\n")
    (project.site / "demo/py.typed").touch()
    code = "from demo.user import Engine, f\nreveal_type(f())\nreveal_type(Engine())"
    command = [sys.executable, "-m", "mypy", "--python-executable", project.python, "-c", code]
    result = subprocess.run(command, cwd=project.folder, capture_output=True, text=True)
    assert result.stdout.count('Revealed type is "demo.heavy.Engine"') == 2, result.stdout


@pytest.mark.parametrize(
    ("source", "said"),
    [
        (
            "from .h import A\n\nclass B(A): ...\n",
            "m.py:3: A is needed at import time, in a base class",
        ),
        (
            "from .h import d\n@d\ndef f(): ...\n",
            "m.py:2: d is needed at import time, in a decorator",
        ),
        ("from .h import D\ndef f(x=D): ...\n", "m.py:2: D is needed at import time, in a default"),
        ("from .h import D\nX = [D for _ in 'a']\n", "m.py:2: D is needed at import time"),
        ("from .h import D\nclass C:\n    D = D\n", "m.py:3: D is needed at import time"),
        ("from .h import D\ndef f():\n    global D\n    D = 1\n", "m.py:4: D is bound again"),
        ("from .h import *\n", "m.py:1: this import cannot be deferred: a star import"),
        (
            "try:\n    from .h import D\nexcept ImportError:\n    pass\n",
            "m.py:2: this import cannot",
        ),
        ("if x or TYPE_CHECKING:\n    from .h import D\n", "m.py:2: this import cannot"),
        ("import os\n", "does not import .h"),
    ],
)
def test_what_cannot_be_deferred_is_refused_by_line(source, said):
    result = run_step({"p/m.py": source}, "lazy-import", file="p/m.py", module=".h")
    assert result.state == "conflict" and said in result.detail


def test_an_import_that_is_lazy_already_is_present():
    keys = {"file": "p/m.py", "module": ".h"}
    once = run_step({"p/m.py": "from .h import a\n"}, "lazy-import", **keys)
    assert run_step(once.files, "lazy-import", **keys).state == "present"


def test_submodules_are_deferred_too_and_the_modules_own_names_are_safe(project):
    source = """\
import xml.dom, xml.sax
from xml.etree import ElementTree
from typing import TYPE_CHECKING
_typing = "ours"
if not TYPE_CHECKING:
    def f():
        return xml.dom.__name__, xml.sax.__name__, ElementTree.__name__, _typing
"""
    code = "import sys, demo.user as u; print('xml' in sys.modules, *u.f())"
    shown = deferred(project, source, "xml").evaluate(code)
    assert shown == "False xml.dom xml.sax xml.etree.ElementTree ours"
