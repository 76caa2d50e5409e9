"""The `pytest` check, in targets that have no pytest. Its wheels come from the index, once."""

import shutil

import pytest
from support.project import Project, check, find_python, replace, write_files
from support.wheels import make_wheel

import patchctl

RAISE = replace("demo/core.py", "LIMIT = 10", "LIMIT = 20")
GOOD = "from demo import core\ndef test_limit():\n    assert core.LIMIT == 20\n"
BAD = "def test_other():\n    assert 1 == 2\n"


@pytest.fixture(scope="module")
def filled_cache(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("fetch"))
    project.patch("a", check("pytest", source="t.py"), files={"t.py": GOOD})
    cache = project.folder / "cache"
    said = project.run("fetch", env={"PATCHCTL_CACHE_DIR": str(cache)})
    assert "fetched: pytest==" in said.out
    return cache


@pytest.fixture(autouse=True)
def cache(isolated, filled_cache, tmp_path):
    return shutil.copytree(filled_cache, tmp_path / "downloads")


def add_patch(project, tests, **keys):
    project.patch("a", RAISE, check("pytest", source="t.py", **keys), files={"t.py": tests})


@pytest.mark.parametrize("version", [(3, 9), None])
def test_a_folder_with_a_conftest_and_data(tmp_path, version):
    project = Project(tmp_path / "project", find_python(version))
    project.install("demo", "1.0", {"demo/__init__.py": "", "demo/core.py": "LIMIT = 10\n"})
    # Neither an old pluggy nor a stray `tests` package is in the way. Other packages come first.
    project.install("other", "1.0", {"pluggy.py": "", "tests/__init__.py": "", "packaging.py": ""})
    files = {
        "tests/__init__.py": "",
        "tests/data/limit.txt": "20",
        "tests/helpers.py": "def read(): return int(open('tests/data/limit.txt').read())\n",
        "tests/conftest.py": "import pytest\nfrom tests.helpers import read\n"
        "@pytest.fixture\ndef limit(): return read()\n",
        "tests/test_it.py": "import demo.core, packaging\ndef test_it(limit, tmp_path):\n"
        "    assert demo.core.LIMIT == limit and packaging.__file__.endswith('packaging.py')\n",
    }
    project.patch("a", RAISE, check("pytest", source="tests"), files=files)
    before = project.snapshot()
    project.run("apply", "--offline")
    assert project.execute("import pytest").returncode == 1
    shutil.rmtree(project.registry)
    project.run("check", "--deep")
    project.run("revert", "--all")
    assert project.snapshot() == before


@pytest.mark.parametrize(
    ("tests", "said"),
    [
        (GOOD + BAD, "assert 1 == 2"),
        ("import pytest\ndef test_it(): pytest.skip('no GPU')\n", "no test passed"),
        ("import pytest\n@pytest.mark.xfail\n" + BAD, "no test passed"),
        ("", "no test passed"),
        (GOOD + "import pytest\ndef test_it(): pytest.exit('', 0)\n", "stopped before"),
        (GOOD + "import os\ndef test_it(): os._exit(0)\n", "exited before"),
    ],
)
def test_what_is_no_pass(demo, tests, said):
    add_patch(demo, tests)
    before = demo.snapshot()
    assert said in demo.run("apply", code=1).err
    assert demo.snapshot() == before


def test_select(demo):
    add_patch(demo, GOOD + BAD, select="nothing")
    assert "no test passed" in demo.run("apply", code=1).err
    add_patch(demo, GOOD + BAD, select="limit or nothing")
    demo.run("apply")


@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("sub/tests.py::Limits", ""),
        ("sub/tests.py::test_case[a::b]", ""),
        ("sub/tests.py::test_case", "1 failed"),
        ("sub/tests.py::test_cas", "there is no test sub/tests.py::test_cas"),
    ],
)
def test_named_tests_run_from_their_folder(demo, name, said):
    tests = (
        "import pytest, helper\nclass Limits:\n    def test_it(self): open('helper.py').close()\n"
        "@pytest.mark.parametrize('x', ['a::b', 'c'])\ndef test_case(x): assert x != 'c'\n"
    )
    files = {"t/sub/tests.py": tests + BAD, "t/helper.py": ""}
    demo.patch("a", RAISE, check("pytest", source="t", tests=name), files=files)
    assert said in demo.run("apply", code=int(bool(said))).err


def test_a_named_test_must_be_in_the_folder(project):
    project.patch("a", check("pytest", source="t", tests="../u.py::test"), files={"t/u.py": GOOD})
    with pytest.raises(patchctl.RegistryError, match=r"checks\[1\].tests: .* holds '../u.py'"):
        patchctl.lint(registry=project.registry)


def test_the_users_configuration_and_plugins_do_not_count(demo, tmp_path):
    broken = "raise SystemExit('loaded')\n"
    demo.install("plugin", "1.0", {"plugin.py": broken, "pytest.py": broken})
    write_files(demo.site, {"plugin-1.0.dist-info/entry_points.txt": "[pytest11]\np = plugin\n"})
    ini = "[pytest]\naddopts = -k limit\n"
    write_files(tmp_path, {"tmp/pytest.ini": ini, "tmp/conftest.py": broken})
    env = {
        "PYTEST_ADDOPTS": "--collect-only",
        "PYTEST_PLUGINS": "plugin",
        "TMPDIR": str(tmp_path / "tmp"),
    }
    add_patch(demo, GOOD + BAD)
    assert "1 failed, 1 passed" in demo.run("apply", env=env, code=1).err


def test_a_copy_of_the_package_among_the_tests_is_refused(demo):
    files = {"t/test_it.py": GOOD, "t/demo/__init__.py": "", "t/demo/core.py": "LIMIT = 20\n"}
    demo.patch("a", check("pytest", source="t"), files=files)
    assert "shadows the patched demo" in demo.run("apply", code=1).err


def test_offline_without_the_wheels_changes_nothing(demo, cache):
    shutil.rmtree(cache)
    add_patch(demo, GOOD)
    before = demo.snapshot()
    assert demo.states() == {"a": "pending"}
    assert "patchctl fetch" in demo.run("apply", "--offline", code=3).err
    assert demo.snapshot() == before and not cache.exists()


@pytest.mark.parametrize(("old", "state"), [("value * 1", "present"), ("valeu * 1", "conflict")])
def test_a_name_error_is_no_proof(demo, old, state):
    tests = "from demo import core\ndef test_it():\n    assert core.double(2) == 4\n"
    fix = replace("demo/core.py", old, "value * 2")
    demo.patch("a", fix, check("pytest", source="t.py"), files={"t.py": tests})
    assert demo.run("apply", "--json", code=None).states == {"a": state}


def test_a_source_with_no_python_is_an_error(project):
    project.patch("a", check("pytest", source="t"), files={"t/data.txt": ""})
    with pytest.raises(patchctl.RegistryError, match=r"checks\[1\].source: .* must be a .py file"):
        patchctl.lint(registry=project.registry)


def test_the_python_check_points_here(project):
    project.patch("a", check("python", code=GOOD))
    assert 'kind = "pytest"' in project.run("lint", code=2).err


def test_a_deep_check_fetches_pytest_while_another_patch_is_pending(demo, cache, index):
    add_patch(demo, GOOD)
    demo.run("apply")
    demo.patch("b", replace("demo/data.txt", "one", "1"))
    shutil.rmtree(cache)
    said = demo.run("check", "--deep", "a", code=None)
    assert said.code != 0 and "no release of" in said.err


def test_a_survey(demo, cache, index):
    add_patch(demo, GOOD)
    for version, core in {
        "1.1": "LIMIT = 10",
        "1.2": "LIMIT = 4 * 5",
        "1.3": "import absent\nLIMIT = 10",
    }.items():
        make_wheel(index, "demo", version, {"demo/__init__.py": "", "demo/core.py": core})
    shutil.copy(demo.wheel, index)
    found = demo.run("survey", "demo>1.0", "--json").json["patches"]
    assert [each["verdict"] for each in found] == ["needed", "upstream", "unverified"]
    shutil.rmtree(cache)
    assert "no release of" in demo.run("survey", "demo==1.1", "-v", code=None).text
