"""A `python` check has to run the tests that it defines."""

import pytest
from support.project import check

import patchctl
from patchctl.files.payloads import Payloads
from patchctl.registry.checks.python import Python

FUNCTION = "def test_it():\n    assert False\n"
CASE = "import unittest\nclass It(unittest.TestCase):\n    def test_it(self): assert False\n"


@pytest.mark.parametrize(
    "code",
    [
        FUNCTION,
        "async " + FUNCTION,
        "import pytest\n@pytest.mark.slow\n" + FUNCTION,
        "class TestIt:\n    def test_it(self): assert False\n",
        CASE,
        FUNCTION + "import unittest\nunittest.main()\n",
        FUNCTION + "def test_other(): pass\ntest_other()\n",
        "if True:\n    def test_it(): assert False\n",
    ],
)
def test_tests_that_never_run_are_an_error(project, code):
    project.patch("a", check("python", code=code))
    with pytest.raises(patchctl.RegistryError, match=r"checks\[1\].code: .* which it never runs"):
        patchctl.lint(registry=project.registry)


@pytest.mark.parametrize(
    "code",
    [
        FUNCTION + "if __name__ == '__main__':\n    test_it()\n",
        FUNCTION + "for name in ['test_it']:\n    globals()[name]()\n",
        "def run(test): test()\n@run\n" + FUNCTION,
        CASE + "unittest.main()\n",
        CASE + "from unittest import main as go\ngo()\n",
    ],
)
def test_tests_that_run_decide_the_check(demo, code):
    demo.patch("a", check("python", code=code))
    assert demo.run("apply", "--json", code=1).states == {"a": "failed"}
    demo.patch("a", check("python", code=code.replace("False", "True")))
    demo.run("apply")


def test_a_stored_check_still_loads():
    stored = Python({"code": FUNCTION, "source": None, "timeout": 1}, Payloads({}))
    assert stored.script.code == FUNCTION.encode()
