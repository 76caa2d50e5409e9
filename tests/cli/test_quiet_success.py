"""Exit 0 is never given for work that was not done."""

import shlex

import pytest
from support.project import check, replace, write_files

LIMIT = replace("demo/core.py", "LIMIT = 10", "LIMIT = 20")
DATA = replace("demo/data.txt", "one", "1")


def test_env_gives_all_variables_or_none(demo):
    demo.patch("a", LIMIT, env={"A": "1"})
    demo.run("apply")
    demo.patch("b", DATA)
    assert demo.run("env").out == "export A=1\n"
    demo.patch("b", DATA, env={"B": "2"})
    said = demo.run("env", code=1)
    assert said.out == "" and "b" in said.err.split() and "patchctl apply" in said.err
    demo.run("apply")
    assert demo.run("env").out == "export A=1\nexport B=2\n"
    demo.patch("b", DATA, env={"B": "3"})
    assert demo.run("env", "--json", code=1).json["env"] == {}
    demo.patch("b", DATA, env={"B": "2"})
    (demo.registry / "a").rename(demo.folder / "a")
    assert demo.run("env").out == "export A=1\nexport B=2\n"


def test_an_empty_folder_is_a_registry_only_if_named(demo):
    demo.patch("a", LIMIT)
    demo.run("apply")
    (demo.registry / "a").rename(demo.folder / "a")
    write_files(demo.registry, {"README.md": "", ".keep": ""})
    assert demo.run("check", "--json").states == {"a": "applied"}
    said = demo.run("apply", "--orphans", "revert", code=2).err
    assert "LIMIT = 20" in demo.read("demo/core.py")
    demo.run(*shlex.split(said.partition("name it: patchctl ")[2].splitlines()[0]))
    assert "LIMIT = 10" in demo.read("demo/core.py")
    demo.run("add", "transformers-symlink")
    assert (demo.registry / "transformers-symlink").is_dir()


def test_bytecode_behind_a_linked_venv(demo):
    link = demo.folder / "link"
    try:
        link.symlink_to(demo.venv, target_is_directory=True)
    except OSError:
        pytest.skip("needs links")
    demo.python = link / demo.python.relative_to(demo.venv)
    env = {"PYTHONPYCACHEPREFIX": str(demo.folder / "pyc")}

    def limit():
        return demo.evaluate("from demo.core import LIMIT; print(LIMIT)", env=env)

    def freeze():
        code = "import demo.core as m, py_compile as c\n"
        code += "print(c.compile(m.__file__, invalidation_mode=c.PycInvalidationMode(3)))"
        path = demo.folder / demo.evaluate(code, env=env)
        return path, path.read_bytes()

    compiles = "import demo.core as m, py_compile as c; c.compile(m.__file__, "
    compiles += "invalidation_mode=c.PycInvalidationMode(3)); assert False"
    demo.patch("a", LIMIT, check("python", code=compiles))
    demo.run("apply", env=env, code=1)
    assert limit() == "10"

    path, unpatched = freeze()
    demo.patch("a", LIMIT)
    demo.run("apply", env=env)
    assert limit() == "20"
    path.write_bytes(unpatched)
    for run in (demo.run, demo.run_without_registry):
        assert "other bytecode" in run("check", env=env, code=1).err
    demo.run("apply", env=env)
    freeze()
    demo.run("revert", "--all", env=env)
    assert limit() == "10"
