"""An added import is in place before its uses, and takes no name that means something else."""

import pytest
from support.project import replace, step
from support.steps import run_parts


def add(statement, file="m.py"):
    return step("add-import", file=file, statement=statement)


@pytest.mark.parametrize("order", [1, -1])
def test_a_standard_import_below_its_new_use_is_repeated_at_the_top(order):
    parts = [add("import os"), replace("m.py", "X = 1", "X = os.sep")][::order]
    result = run_parts({"m.py": "X = 1\nimport os\n"}, *parts)
    assert result.files == {"m.py": b"import os\nX = os.sep\nimport os\n"}


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("use", ["late.X", "outer()"])
def test_another_import_below_its_new_use_is_refused(order, use):
    source = "def f(): return late.X\ndef outer(): return f()\nX = 1\nimport late\n"
    parts = [add("import late"), replace("m.py", "X = 1", f"X = {use}")][::order]
    result = run_parts({"m.py": source}, *parts)
    assert "m.py:3: late is needed here, but is not imported until line 4" in result.detail
    assert result.files == {"m.py": source.encode()}


@pytest.mark.parametrize(
    ("source", "statement"),
    [
        ("def f(): return late.X\nimport late\n", "import late"),
        ("__all__ = []\ntry:\n    import a\nexcept OSError:\n    a = 0\nimport os\n", "import os"),
        ("import os\nos = wrap(os)\n", "import os"),
    ],
)
def test_an_import_that_serves_is_left_alone(source, statement):
    assert run_parts({"m.py": source}, add(statement)).state == "present"


@pytest.mark.parametrize("source", ["from old import x\n", "def x(): ...\n"])
def test_a_name_that_means_something_else_is_refused(source):
    result = run_parts({"m.py": source}, add("from new import x"))
    assert "x is bound to something else here" in result.detail
    assert result.files == {"m.py": source.encode()}


def test_a_later_step_may_remove_the_other_binding():
    parts = [add("from new import x"), replace("m.py", "from old import x", "import old")]
    assert run_parts({"m.py": "from old import x\n"}, *parts).state == "applied"


def test_another_import_of_the_same_package_is_no_clash():
    assert run_parts({"m.py": "import os\n"}, add("import os.path")).state == "applied"


def test_a_submodules_name_is_not_taken():
    files = {"p/__init__.py": "", "p/json.py": ""}
    refused = run_parts(files, add("import json", "p/__init__.py"))
    assert "p/__init__.py:1: json is also the name of a submodule" in refused.detail
    assert run_parts(files, add("from . import json", "p/__init__.py")).state == "applied"
