"""Post-conditions."""

import ast

import pytest
from support.project import check, pythons, replace, write_files
from support.steps import run_parts

from patchctl.pysource.module import tree_from_plain
from patchctl.registry.checks.unchanged import definition_digest
from patchctl.target.interpreter import Interpreter

NEVER_IMPORT = "raise SystemExit('imported')\n"
PACKAGE = {
    "p/__init__.py": NEVER_IMPORT
    + "from .api import run, Job, Sub\nfrom . import api\nalias = api.run\n",
    "p/api/__init__.py": "from ._core import *\nfrom .hidden import *\n",
    "p/api/hidden.py": "__all__ = ['other']\ndef run(wrong): ...\ndef other(): ...\n",
    "p/api/_core.py": (
        "import torch\n@torch.decorate\ndef run(a, /, b, *args, c=1, **kwargs): ...\n"
        "class Job:\n    def __init__(self, size): ...\n    def go(self, fast): ...\n"
        "class Sub(Job): ...\n"
    ),
}


@pytest.mark.parametrize(
    ("target", "has"),
    [
        ("p:run", ["a", "b", "c", "kwargs"]),
        ("p:alias", ["c"]),
        ("p:api.run", ["c"]),
        ("p:Job", ["size"]),
        ("p:Sub", ["size"]),
        ("p:Sub.go", ["fast"]),
    ],
)
def test_a_signature_is_read_from_source_through_re_exports(target, has):
    assert (
        run_parts(PACKAGE, check("signature", target=target, has=has, lacks="wrong")).state
        == "applied"
    )
    for keys in ({"has": "absent"}, {"lacks": has}):
        result = run_parts(PACKAGE, check("signature", target=target, **keys))
        assert result.state == "failed" and "it takes (" in result.detail


@pytest.mark.parametrize(
    "source",
    [
        "def make():\n    return lambda right: 0\nf = make()\n",
        "if 1:\n    def f(right): ...\nelse:\n    def f(wrong): ...\n",
        "def f(wrong): ...\nif 1:\n    def f(right): ...\n",
        "import dataclasses\n@dataclasses.dataclass\nclass f:\n    right: int\n",
        "def __getattr__(name):\n    return lambda right: 0\n",
    ],
)
def test_where_source_cannot_settle_a_signature_it_is_imported(source):
    files = {"m.py": source}
    assert (
        run_parts(files, check("signature", target="m:f", has="right", lacks="wrong")).state
        == "applied"
    )
    assert (
        "but takes (right" in run_parts(files, check("signature", target="m:f", has="wrong")).detail
    )


def test_import_true_sees_what_a_decorator_did():
    files = {"m.py": "@(lambda f: lambda real: 0)\ndef f(written): ...\n"}
    assert (
        run_parts(files, check("signature", target="m:f", has="real", import_=True)).state
        == "applied"
    )


@pytest.mark.parametrize(
    ("code", "said"),
    [
        ("print('said so'); raise ValueError('bad')", "ValueError: bad"),
        ("import os; print('said so'); os._exit(1)", "exited with 1"),
        ("import os; print('said so'); os.kill(os.getpid(), 11)", "killed by signal 11"),
        ("import time; print('said so'); time.sleep(600)", "timed out after 3 s"),
        ("print('said so'); input()", "EOFError"),
    ],
)
def test_a_check_that_crashes_hangs_or_exits_has_failed_and_its_output_is_shown(code, said):
    result = run_parts(
        {"m.py": ""}, check("python", code=code, timeout=3 if "sleep" in code else 60)
    )
    assert result.state == "failed"
    assert said in result.detail and "| said so" in result.detail


def test_asserts_count_whatever_the_environment_says(demo):
    demo.patch("a", check("python", code="assert False"))
    demo.run("apply", code=1, env={"PYTHONOPTIMIZE": "1"})


def test_a_check_sees_its_patchs_variables_and_not_the_current_folder(demo):
    write_files(demo.folder, {"demo.py": NEVER_IMPORT})
    demo.patch(
        "a", check("python", code="import os, demo; assert os.environ['X'] == '1'"), env={"X": "1"}
    )
    demo.run("apply")


@pytest.mark.parametrize(
    ("source", "said"),
    [
        ("import absent", "No module named 'absent'"),
        ("import os; os._exit(0)", "exited before the import"),
    ],
)
def test_a_module_that_does_not_import(source, said):
    assert said in run_parts({"m.py": source}, check("import", module="m")).detail


@pytest.mark.parametrize(
    "parts", [[check("import", module="demo.core")], [replace("demo/core.py", "10", "20")]]
)
def test_a_copy_that_shadows_the_install_fails(demo, tmp_path, parts):
    write_files(tmp_path / "copy", demo.files)
    demo.patch("a", *parts)
    result = demo.run("apply", code=1, env={"PYTHONPATH": str(tmp_path / "copy")})
    assert str(tmp_path / "copy/demo") in result.err
    demo.run("apply")


@pytest.mark.parametrize(
    ("part", "said"),
    [
        (check("text", file="p/*.txt", has=["a\nb"], lacks="z"), ""),
        (check("text", file="p/*.txt", has="c"), "p/one.txt lacks 'c'"),
        (check("text", file="p/absent", lacks="c"), "has no file p/absent"),
        (check("files", glob="p/**/*.txt", count=3), ""),
        (check("files", glob="{dist-info}/METADATA"), ""),
        (check("files", glob="p/*.bin", count=0), ""),
        (check("files", glob="p/*", count=3), "found 2"),
        (check("files", glob="/absent/*"), "expected 1 or more files at /absent/*, found 0"),
    ],
)
def test_text_and_files(part, said):
    result = run_parts({"p/one.txt": "a\r\nb", "p/two.txt": "a\nb c", "p/deep/x.txt": ""}, part)
    assert result.state == ("failed" if said else "applied") and said in result.detail


DEFINITION = '''\
@decorate(1)
class Spec(Base, key=2):
    """Two
    lines."""
    size: int = 0
    def method(self, a, /, b=(1, 2.0), *c, d=u"\U0001fae0", **e) -> list[int]:
        with x as y, z:
            return f"{a!r:>{b}} and {c}" "plain", b[1:2, ...], lambda: -1
'''
# A digest is stored in users' manifests, so it may never change.
DIGEST = "a9ad13901b331e01da163bcf10de1f2dc132f7bbae77913f2b7dc2e42a24e599"


def test_a_digest_ignores_comments_and_layout_and_nothing_else():
    def state(source):
        return run_parts({"m.py": source}, check("unchanged", target="m:Spec", digest=DIGEST)).state

    reformatted = (
        DEFINITION.replace("    ", "\t").replace('"plain"', "'plain'").replace("= 0", "= (0)  # c")
    )
    assert state(DEFINITION) == state("import os\n" + reformatted) == "applied"
    for old, new in [
        ("(1)", "(2)"),
        ("2.0", "2"),
        ("lines", "words"),
        (", /", ""),
        ("Spec", "Other"),
    ]:
        assert state(DEFINITION.replace(old, new)) == "failed"


def test_a_digest_is_the_same_on_every_python():
    assert definition_digest(ast.parse(DEFINITION).body) == DIGEST
    for version, python in pythons().items():
        if version >= (3, 9):
            tree = tree_from_plain(Interpreter(python)._ask("parse", DEFINITION))
            assert definition_digest(tree.body) == DIGEST, version


def test_an_import_has_the_digest_that_it_had_before_imports_could_be_lazy():
    digests = {
        definition_digest(tree_from_plain(Interpreter(python)._ask("parse", "import a")).body)
        for version, python in pythons().items()
        if version >= (3, 9)
    }
    assert digests == {"29125a8d063aed3fd02415508ea521ca6aeffc65fd299ed8fc27b8129b154ec3"}


def test_a_method_that_is_assigned_from_outside_its_class_is_imported():
    files = {"m.py": "class C:\n    def m(self, old): ...\nC.m = lambda self, new: 0\n"}
    assert run_parts(files, check("signature", target="m:C.m", has="new")).state == "applied"
    assert run_parts(files, check("signature", target="m:C.m", has="old")).state == "failed"


def test_a_star_import_of_a_module_that_is_gone_does_not_force_an_import():
    files = {"p/__init__.py": NEVER_IMPORT + "def f(a): ...\nif X:\n    from .gone import *\n"}
    assert run_parts(files, check("signature", target="p:f", has="a")).state == "applied"


def test_a_watch_on_a_property_covers_its_getter(project):
    source = (
        "class C:\n    @property\n    def p(s): return 1\n    @p.setter\n    def p(s, v): ...\n"
    )
    project.install(files={"demo.py": source})
    project.run("new", "w", "--package", "demo", "--watch", "demo:C.p")
    project.install(version="1.1", files={"demo.py": source.replace("1", "2")})
    assert project.states() == {"w": "failed"}
