"""A deferred import has to leave the module's behaviour as it was."""

import subprocess
import sys

import pytest
from support.project import Project, find_python, step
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
        ("from .h import t\nif t.TYPE_CHECKING: ...\n", "m.py:2: t is needed at import time"),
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


def lazy(file="demo/user.py", module=".heavy"):
    return step("lazy-import", file=file, module=module)


def in_demo(source, **others):
    """Defers `.heavy` in demo/user.py. The keywords are other modules of demo."""
    files = {"__init__": "", "heavy": HEAVY, "user": source} | others
    paths = {f"demo/{name}.py": text for name, text in files.items()}
    return run_step(paths, "lazy-import", file="demo/user.py", module=".heavy")


@pytest.mark.parametrize(
    ("code", "said"),
    [
        ("__all__ = [n for n in dir() if n[0] != '_']", "dir() would no longer see Engine"),
        ("names = list(vars())", "vars() would"),
        ("def f(): return globals()['Engine']", "globals() would"),
        ("def f(name): return globals().get(name)", "globals() would"),
        ("def f(): return sys.modules[__name__].__dict__['Engine']", "__dict__ would"),
        ("def f(): return eval('Engine(2)')", "eval() would"),
        ("def f(code): exec(code)", "exec() would"),
        ("def f(): return f'{Engine.size = }'", "an f-string with `=`"),
        ("def f(a: Engine(1)): ...", "an annotation that runs code"),
        ("class C(NamedTuple): a: Engine", "an annotation that NamedTuple may read"),
        ("_this_module = 1", "_this_module is bound again"),
    ],
)
def test_code_that_would_notice_is_refused_by_line(code, said):
    result = in_demo(f"from .heavy import Engine\n{code}\n")
    assert result.state == "conflict"
    assert "demo/user.py:2: " in result.detail and said in result.detail


@pytest.mark.parametrize(
    ("code", "said"),
    [
        ("@dataclass\nclass C: a: Engine", "that dataclass may read"),
        ("@f.register\ndef _(a: Engine): ...", "that register may read"),
        ("class C:\n T = int; a: dict[T, Engine]", "which cannot be quoted"),
        ("\ndef f(a: Engine): ...\nK = f.__annotations__", "that line 4 may read"),
    ],
)
def test_annotations_that_are_read_are_not_quoted(code, said):
    detail = in_demo(f"from .heavy import Engine\n{code}\n").detail
    assert "demo/user.py:3: Engine is needed at import time" in detail and said in detail


def test_code_that_would_not_notice_is_accepted(project):
    source = """\
from typing import Literal
from .heavy import Engine
other = 1
def f(text, a: "the Engine to use" = 0, b: Literal["Engine"] = 0):
    globals()[text] = 2
    def inner(e: Engine): ...
    return globals()["other"], eval("other"), eval(text, {text: 3}), "text" in dir(), inner
def g(): return f"Engine={Engine().size}"
"""
    deferred(project, source).evaluate("""
        from demo import user
        *values, inner = user.f("z")
        assert values == [1, 1, 3, True] and inner.__annotations__ == {"e": user.Engine}
        assert user.f.__annotations__["a"] == "the Engine to use" and user.g() == "Engine=0"
        assert user.f.__annotations__["b"].__args__ == ("Engine",)
    """)


@pytest.mark.parametrize(("order", "winner"), [(1, "started"), (-1, "starred")])
def test_a_star_import_of_the_same_name_wins_only_where_it_did(project, order, winner):
    imports = "".join(["from .base import *\n", "from .heavy import start\n"][::order])
    files = {"demo/__init__.py": imports + "def f(): return start()\n", "demo/heavy.py": HEAVY}
    project.install(files=files | {"demo/base.py": "def start(): return 'starred'"})
    project.patch("lazy", lazy("demo/__init__.py"))
    project.run("apply")
    assert project.evaluate("import demo; print(demo.f())") == winner


@pytest.mark.parametrize(
    ("source", "said"),
    [
        (
            "from .heavy import start\n",
            ":1: this import cannot be deferred: start is also the name",
        ),
        ("from .heavy import Engine\ndef heavy(): ...\n", ":2: heavy is bound again"),
        ("from .heavy import Engine\nfrom .start import *\n", "would replace demo.heavy with a"),
    ],
)
def test_a_submodule_of_the_same_name_is_refused(source, said):
    files = {"demo/__init__.py": source, "demo/heavy.py": HEAVY, "demo/start.py": "heavy = 1"}
    assert said in run_step(files, "lazy-import", file="demo/__init__.py", module=".heavy").detail


@pytest.mark.parametrize("order", [1, -1])
def test_a_package_still_sees_its_submodule_and_keeps_its_own_dir(project, order):
    source = "from .heavy import Engine\ndef f(): return heavy.start()\n"
    deferred(
        project,
        "".join([source, "def __dir__(): return list('f')\n"][::order]),
        file="demo/__init__.py",
    ).evaluate("import demo; assert demo.f() == 'started' and dir(demo) == ['f']")


def test_quoted_names_in_aliases_still_resolve(project):
    source = """\
from typing import Optional, TypeVar
from .heavy import Engine
Maybe = Optional["Engine"]
T = TypeVar("T", bound="Engine")
KIND = {"Engine": 1}["Engine"]
def f(a: Maybe, b: T.__bound__): ...
"""
    deferred(project, source).evaluate("""
        import typing, demo.user as u
        assert typing.get_type_hints(u.f) == {"a": u.Engine | None, "b": u.Engine}
    """)


def test_type_parameters_and_aliases(tmp_path):
    source = """\
from .heavy import Engine, start
type Engines = list[Engine]
def bound[T: Engine](a: T): ...
def hidden[start](a: start): return start
class Box[T: Engine]: ...
"""
    deferred(Project(tmp_path / "new", find_python((3, 12))), source).evaluate("""
        import sys, demo.user as u
        assert u.hidden(0) is u.hidden.__type_params__[0] and "demo.heavy" not in sys.modules
        assert u.bound.__type_params__[0].__bound__ is u.Box.__type_params__[0].__bound__
        assert u.Engines.__value__ == list[u.Engine]
    """)


START = "from .heavy import start\n"


@pytest.mark.parametrize(
    ("source", "others", "said"),
    [
        (START + "def f(): return start()\nX = f()\n", {}, "still loads demo.heavy"),
        (START + "def f(): return start()\nX = f()\n", {"heavy": "import torch_"}, "still loads"),
        (START, {"__init__": "from .user import start"}, "demo/__init__.py:1"),
        (START + "from . import other\n", {"other": START}, "defer the import in demo.other too"),
        (START + "import sys\nsys.heavy_was_imported\n", {}, "imported before the patch"),
        (
            START + "import os\nos.environ['LATE'] = '1'\n",
            {"heavy": "import os\nassert 'LATE' not in os.environ\nstart = 1"},
            "can no longer get its names from demo.heavy",
        ),
    ],
)
def test_a_deferral_that_fails_its_proof_is_rolled_back(source, others, said):
    result = in_demo(source, **others)
    assert result.state == "failed" and said in result.detail
    assert result.files["demo/user.py"] == source.encode()


@pytest.mark.parametrize(
    ("source", "others"),
    [
        (START, {"__init__": "import torch_"}),
        (START + "import torch_\n", {}),
        (START, {"heavy": "import torch_"}),
        (START, {"heavy": "import os\nos._exit(0)"}),
        (START, {"__init__": START}),
        (START + "import importlib.util as u\nu.find_spec('demo.heavy')\n", {}),
    ],
)
def test_what_is_not_the_modules_doing_is_not_held_against_it(source, others):
    assert in_demo(source, **others).state == "applied"


def test_a_later_patch_may_defer_the_siblings_import_on_the_oldest_python(tmp_path):
    project = Project(tmp_path / "old", find_python((3, 9)))
    files = {"__init__": "", "heavy": HEAVY, "user": START + "import demo.other\n", "other": START}
    project.install(files={f"demo/{name}.py": text for name, text in files.items()})
    project.patch("a", lazy())
    assert "demo/other.py:1" in project.run("apply", code=1).err
    project.patch("b", lazy("demo/other.py"))
    project.run("apply")
    project.run("check", "--deep")
    assert "it depends on b" in project.run("revert", "b", code=1).err


def test_a_deep_check_proves_an_applied_deferral_again(project):
    source = START + "import os\ndef f(): return start()\nif 'EAGER' in os.environ: f()\n"
    deferred(project, source).run("check", "--deep")
    assert "still loads" in project.run("check", "--deep", env={"EAGER": "1"}, code=1).text
