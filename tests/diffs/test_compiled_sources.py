"""A change to the source of a built extension cannot work without a rebuild."""

import pytest

import patchctl
from patchctl.engine.planning import validation

BUILT = "demo/_fast.abi3.so"
FILES = {
    BUILT: b"\0old",
    "demo/_fast.pyx": 'from demo cimport _types\ncdef extern from "table.h":\n    pass\n',
    "demo/fast.cpp": "// source\n",
    "demo/module.c": "PyMODINIT_FUNC PyInit__fast(void);\n",
    "demo/_types.pxd": "# types\n",
    "demo/table.h": '#include "rows.h"\n',
    "demo/rows.h": "// rows\n",
    "demo/part.pxi": "# part\n",
}
FREE = {
    "demo/api.h": "// for other builds\n",
    "demo/__init__.pxd": "# for other builds\n",
    "demo/include/_fast.h": "// for other builds\n",
    "demo/data/csrc/_fast.cpp": "// compiled at run time\n",
}


def changed(path):
    return FILES | {path: FILES[path] + "// more\n"}


@pytest.mark.parametrize("path", [path for path in FILES if path != BUILT])
def test_a_source_of_an_extension_is_refused(bench, differ, path):
    detail = bench.install(FILES).conflict(differ.git_diff(FILES, changed(path)))
    assert "needs a rebuild" in detail
    assert BUILT in detail


def test_other_sources_can_be_patched(bench, differ):
    new = {path: text + "// more\n" for path, text in FREE.items()}
    bench.install(FILES | FREE).assert_gives(differ.git_diff(FREE, new), FILES | new)


@pytest.mark.parametrize("built", [b"\0new", None])
def test_the_patch_may_replace_or_remove_the_extension(bench, differ, built):
    new = changed("demo/fast.cpp") | {BUILT: built}
    bench.install(FILES).assert_gives(differ.git_diff(FILES, new), new)


def test_the_same_change_by_a_script_is_not_present(bench, differ):
    new = changed("demo/fast.cpp")
    (bench.install(FILES).site / "demo/fast.cpp").write_bytes(new["demo/fast.cpp"].encode())
    assert "needs a rebuild" in bench.conflict(differ.git_diff(FILES, new))


def test_one_that_an_older_version_applied_blocks_no_revert(bench, differ, monkeypatch):
    before = bench.install(FILES).files
    bench.register(differ.git_diff(FILES, changed("demo/fast.cpp")))
    (bench.registry / "demo+1.0.patch").write_bytes(differ.git_diff({}, {"demo/new.py": "a = 1\n"}))
    with monkeypatch.context() as older:
        older.setattr(validation, "needing_rebuild", lambda *_: ())
        older.setattr(validation, "misses_extension", lambda *_: False)
        assert patchctl.apply(**bench.where).ok
    assert not patchctl.check(deep=True, **bench.where).ok
    for id in ("demo+1.0", "fix"):
        assert patchctl.revert([id], **bench.where).ok
    assert bench.files == before


@pytest.mark.parametrize("path", ["src/demo/_fast.c", "csrc/kernel.cu", "src/lib.rs"])
def test_a_source_that_the_wheel_lacks_needs_a_rebuild(bench, differ, path):
    diff = differ.git_diff({path: "old\n"}, {path: "new\n"})
    assert "needs a rebuild" in bench.install({BUILT: b"\0", "demo/a.py": ""}).conflict(diff)
