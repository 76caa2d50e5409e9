"""`new --commit` takes the fix's tests along, and keeps them only if they prove the patch."""

import json
import re
import shutil
import subprocess
import sys
from textwrap import dedent

import pytest
from support.project import write_files

from patchctl.authoring.rebase import git
from patchctl.authoring.rebase.proof.fix import Fix
from patchctl.authoring.rebase.proof.runs import Log
from patchctl.authoring.rebase.proof.search import real_failure
from patchctl.authoring.rebase.proof.suite import Gatherer, Suite, SuiteLayout
from patchctl.authoring.rebase.upstream import read_change
from patchctl.engine.options import Options
from patchctl.target.scripts import Failure

RELEASE = {"demo/__init__.py": "", "demo/core.py": "def limit():\n    return 10\n"}
FIX = {"src/demo/core.py": "def limit():\n    return 20\n"}
TEST = "tests/test_core.py"
IMPORT = "from demo.core import limit\n"


class History:
    def __init__(self, folder):
        self.folder = folder
        folder.mkdir()
        self.git("init", "-q")
        self.commit({f"src/{path}": text for path, text in RELEASE.items()})

    def git(self, *words):
        settings = ["-c", "user.name=t", "-c", "user.email=t@example.com"]
        subprocess.run(["git", "-C", self.folder, *settings, *words], check=True)

    def commit(self, files):
        write_files(self.folder, {path: dedent(text) for path, text in files.items()})
        self.git("add", "-A")
        self.git("commit", "-qm", "Change")

    def gathered(self, extent="usual"):
        """The last commit's tests, and the text of each file that is gathered for them."""
        with git.opened(str(self.folder), Options()) as repository:
            fix = Fix([read_change(*repository.commit("HEAD"), [])], repository)
            (file,) = fix.test_files()
            layout = SuiteLayout(file.path, fix.snapshot.paths, RELEASE)
            suite = Gatherer(fix.snapshot, layout, extent).gather(file.tests, fix.paths)
        return file.tests, {p: data.decode() for p, data in (suite.modules | suite.data).items()}


@pytest.fixture
def history(tmp_path):
    return History(tmp_path / "upstream")


@pytest.fixture
def old(project):
    project.install("demo", "1.0", RELEASE)
    return project


def backport(project, repo):
    return project.run("new", "fix", "--package", "demo", "--repo", repo, "--commit", "HEAD")


def stored(project):
    folder = project.registry / "fix/.upstream-tests"
    return {path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()}


def test_fixtures_helpers_and_data_come_along_from_a_partial_clone(old, history):
    conftest = """\
        import absent, pytest
        from .util import read
        @pytest.fixture
        def wanted(): return read("cases", "limit")
        @pytest.fixture
        def server(): return absent.serve()
    """
    helpers = {
        "tests/__init__.py": "",
        "tests/conftest.py": conftest,
        "tests/util.py": "from servers.paths import at\ndef read(*names): return int(at(*names))\n",
        "servers/paths.py": "def at(a, b): return open(f'tests/{a}/{b}.txt').read()\n",
        "tests/cases/limit.txt": "20",
        "tests/cases/unread.txt": "",
    }
    before = "import pytest\nfrom demo.core import later, limit\ndef test_old(server): later()\n"
    added = (
        "@pytest.mark.parametrize('more', [0, 1])\n"
        "def test_new(wanted, more): assert limit() == wanted + more\n"
        "def test_later(): later()\n"
    )
    history.commit(helpers | {TEST: before})
    history.commit(FIX | {TEST: before + added})
    history.git("config", "uploadpack.allowFilter", "true")
    said = backport(old, history.folder.as_uri())
    assert f"Running 2 tests of {TEST} with the patch" in said.err
    assert "did not pass with the patch: test_new[1], test_later" in said.out
    assert stored(old) == {TEST, *helpers} - {"tests/cases/unread.txt"}
    old.run("apply")

    # The project's own pytest does not take them for its own, and the patch's digest has them.
    command = [sys.executable, "-m", "pytest", "--collect-only", "-p", "no:cacheprovider"]
    assert subprocess.run(command, cwd=old.folder, capture_output=True).returncode == 5
    write_files(old.registry, {"fix/.upstream-tests/tests/cases/limit.txt": "30"})
    assert old.states() != {"fix": "applied"}


def test_the_releases_own_conftest_is_used_if_the_later_one_does_not_fit(old, history):
    fixture = "import pytest\n@pytest.fixture\ndef wanted(): return "
    history.commit({"tests/conftest.py": fixture + "20\n"})
    history.git("tag", "v1.0")
    history.commit({"tests/conftest.py": f"from demo import later\n{fixture}later()\n"})
    history.commit(FIX | {TEST: IMPORT + "def test_it(wanted): assert limit() == wanted\n"})
    assert "is now a `pytest` check" in backport(old, history.folder).out
    assert "later" not in (old.registry / "fix/.upstream-tests/tests/conftest.py").read_text()


def test_a_plugin_is_never_installed_but_is_used_if_it_is_there(old, history):
    history.commit(FIX | {TEST: IMPORT + "def test_it(wanted): assert limit() == wanted\n"})
    said = backport(old, history.folder).out
    assert "fixture 'wanted' not found" in said and "installs no test dependency" in said
    assert not stored(old)

    old.install(
        "extra", "1.0", {"extra.py": "import pytest\n@pytest.fixture\ndef wanted(): return 20\n"}
    )
    write_files(old.site, {"extra-1.0.dist-info/entry_points.txt": "[pytest11]\ne = extra\n"})
    shutil.rmtree(old.registry / "fix")
    assert "its check needs extra" in backport(old, history.folder).out


def test_a_fixture_that_only_the_patch_provides_is_no_proof(old, history):
    plugin = "import pytest\n@pytest.fixture\ndef wanted(): return 20\n"
    tests = {
        "tests/conftest.py": "from demo.plugin import wanted\n",
        TEST: "def test_it(wanted): pass\n",
    }
    history.commit({"src/demo/plugin.py": plugin, **tests})
    assert "without the patch it cannot run" in backport(old, history.folder).out
    assert not stored(old)


@pytest.mark.parametrize(
    ("kind", "report", "is_real"),
    [
        ("failed", "E   assert 10 == 20", True),
        ("failed", "E   AttributeError: module 'demo.testing' has no attribute 'make'", False),
        ("unrun", "E   fixture 'wanted' not found", False),
        ("started", "", True),
        ("collected", "", False),
        ("uncollected", "t.py:1: in <module>\nE   ImportError: no 'New' from 'demo.core'", True),
        ("uncollected", "t.py:1: in <module>\nh.py:1: in <module>\nE   ImportError: New", False),
    ],
)
def test_which_failures_are_proof(kind, report, is_real):
    name = "t.py" if kind == "uncollected" else "t.py::test_it"
    log = Log([json.dumps([kind, name, report])], Failure("timed out", []), 1)
    suite = Suite("t.py", {"t.py": b"", "h.py": b""}, {}, frozenset(), "usual")
    assert bool(real_failure(log, "t.py::test_it", suite)) == is_real


def test_tests_inside_the_package_move_out_of_it(history):
    tests = """\
        from ..core import limit
        from demo.tests.util import WANTED
        def test_it():
            from .. import core
            assert limit() == core.limit() == WANTED
    """
    history.commit({"src/demo/tests/util.py": "WANTED = 20\n", "src/demo/tests/io_tests.py": tests})
    _, files = history.gathered()
    names = ("__init__", "tests/__init__", "tests/util", "tests/io_tests")
    assert set(files) == {f"demo_tests/{name}.py" for name in names}
    assert [line.strip() for line in files["demo_tests/tests/io_tests.py"].splitlines()][:4] == [
        "from demo.core import limit",
        "from demo_tests.tests.util import WANTED",
        "def test_it():",
        "from demo import core",
    ]


@pytest.mark.parametrize("extent", ["usual", "whole"])
def test_the_source_and_links_are_never_taken(history, extent):
    write_files(history.folder, {"demo/later.py": ""})
    (history.folder / "link.py").symlink_to("demo/later.py")
    tests = "import link, demo.later, src.demo.core\ndef test_it(): link, demo, src, 'core.py'\n"
    history.commit({TEST: tests, "tests/copy/demo/core.py": ""})
    assert set(history.gathered(extent)[1]) == {TEST}


def test_a_helper_that_is_imported_is_kept_even_if_nothing_is_left_of_it(history):
    history.commit({"servers.py": "PORT = 1\n", TEST: "import servers\ndef test_it(): servers\n"})
    assert history.gathered()[1].keys() == {"servers.py", TEST}


def test_what_is_cut_from_a_module(history):
    kept = """\
        # A licence.
        import unittest
        from web import App
        app = App()
        app.debug = True
        @app.route("/")
        def index(): pass
        class Mixin:
            def setUp(self): self.x = 1
            def helper(self): return app
            def test_new(self): self.helper()
        class Plain(Mixin, unittest.TestCase):
            pass
        class TestOwn:
            def test_new(self): app
    """
    whole = (
        dedent(kept)
        .replace("import App", "import (\n    App,\n    Other,\n)\nother = Other()\nother.start()")
        .replace("    pass\n", "    @unittest.skip\n    def test_old(self): other\n")
        .replace("TestOwn:\n", "TestOwn:\n    def unused(self): other\n")
    )
    history.commit({"tests.py": whole.replace("test_new", "test_earlier")})
    history.commit({"tests.py": whole + "if __name__ == '__main__': unittest.main()\n"})
    assert history.gathered() == (
        ["Plain::test_new", "TestOwn::test_new"],
        {"tests.py": dedent(kept)},
    )


def test_autouse_fixtures_are_kept_unless_only_named_ones_are_asked_for(history):
    conftest = """\
        import pytest
        @pytest.fixture(scope="session", autouse=True)
        def always(): pass
        @pytest.fixture(scope="session")
        def unused(): pass
        @pytest.fixture(name="marked")
        def renamed(): pass
    """
    tests = "import pytest\n@pytest.mark.usefixtures('marked')\ndef test_it(): pass\n"
    history.commit({"conftest.py": conftest, TEST: tests})
    for extent, names in (("usual", ["always", "renamed"]), ("named", ["renamed"])):
        assert re.findall(r"def (\w+)", history.gathered(extent)[1]["conftest.py"]) == names


@pytest.mark.parametrize("change", ["table", "file"])
def test_a_new_case_selects_the_old_test_that_runs_it(history, change):
    tests = """\
        import glob, pytest
        MORE = []
        CASES = glob.glob("tests/cases/*") + MORE
        @pytest.mark.parametrize("case", CASES)
        def test_cases(case): pass
        def test_other(): pass
    """
    history.commit({TEST: tests, "tests/cases/a.txt": ""})
    history.commit(
        {"table": {TEST: tests.replace("[]", "[1]")}, "file": {"tests/cases/b.txt": "b"}}[change]
    )
    names, files = history.gathered()
    assert names == ["test_cases"] and "tests/cases/a.txt" in files
