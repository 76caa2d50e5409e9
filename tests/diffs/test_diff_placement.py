"""Paths find their place from what the distribution owns, and never lead out of it."""

import pytest
from support.diffs import Link, numbered
from support.project import snapshot

TEXT, FIXED = numbered(5), numbered(5).replace("= 3", "= 0")
PACKAGE = ["__init__.py", "core.py", "README.md", "sub/__init__.py", "sub/core.py", "sub/only.py"]
PACKAGE += ["left/twin.py", "left/lone.py", "right/twin.py", "testing/tools.py", "tasks.py"]
PACKAGE += ["data/csrc/kernel.cu", "data/include/demo/kernel.cuh"]
DEMO = dict.fromkeys((f"demo/{path}" for path in PACKAGE), TEXT)


def diff_of(differ, paths):
    """Each path is edited, or added if it starts with a plus."""
    old = {path: TEXT for path in paths if not path.startswith("+")}
    return differ.git_diff(old, {path.lstrip("+"): FIXED for path in paths}, "--no-renames")


def plain(old, new=None):
    return f"--- {old}\n+++ {new or old}\n@@ -3 +3 @@\n-line_3 = 3\n+line_3 = 0\n"


def creation(path, mode="100644", text="x"):
    names = f"diff --git a/{path} b/{path}\nnew file mode {mode}\n--- /dev/null\n+++ b/{path}\n"
    return names + f"@@ -0,0 +1 @@\n+{text}\n\\ No newline at end of file\n"


REPOSITORY = [
    "tests/test_core.py",
    "+tests/new/__init__.py",
    "docs/core.py",
    "examples/demo/core.py",
]
REPOSITORY += ["benchmarks/run.py", ".github/workflows/ci.yml", "README.md", "setup.py", "tasks.py"]
REPOSITORY += ["pyproject.toml", "+CHANGES.rst"]


def beside(prefix, paths):
    return {"+" * path.startswith("+") + prefix + path.lstrip("+"): None for path in paths}


# Each of the diff's paths, and the one in the package that it means. None is left out.
LAYOUTS = {
    "flat": {"demo/core.py": "core.py", "+demo/new.txt": "new.txt"} | beside("", REPOSITORY),
    "src": {"src/demo/core.py": "core.py", "src/demo.egg-info/PKG-INFO": None}
    | beside("", REPOSITORY),
    "python": {"python/demo/sub/core.py": "sub/core.py"} | beside("python/", REPOSITORY),
    "monorepo": {"libs/x/src/demo/core.py": "core.py", "README.md": None}
    | beside("libs/x/", REPOSITORY),
    "only new files": {"+src/demo/a/b/new.py": "a/b/new.py"} | beside("", REPOSITORY),
    "only new files, in a monorepo": {"+libs/x/demo/new.py": "new.py"}
    | beside("libs/x/", REPOSITORY),
    "from the package": {"core.py": "core.py", "sub/core.py": "sub/core.py", "+n.json": "n.json"},
    "from a subpackage": {"core.py": "sub/core.py", "only.py": "sub/only.py", "+n.py": "sub/n.py"},
    "a neighbour settles it": {"twin.py": "left/twin.py", "lone.py": "left/lone.py"},
    "a folder named as the package": {"+src/demo/new/demo/core.py": "new/demo/core.py"},
    "a lone new module": {"+new.py": "new.py"},
    "src is the package": {"src/core.py": "core.py", "+src/new.py": "new.py", "setup.py": None},
    "shipped elsewhere": {
        "csrc/kernel.cu": "data/csrc/kernel.cu",
        "+csrc/new/new.cu": "data/csrc/new/new.cu",
        "+include/demo/sub/new.cuh": "data/include/demo/sub/new.cuh",
        "+include/demo/new.cuh": "data/include/demo/new.cuh",
        "demo/core.py": "core.py",
        "+demo/new.py": "new.py",
    }
    | beside("", REPOSITORY),
    "shipped elsewhere, alone": {
        "include/demo/kernel.cuh": "data/include/demo/kernel.cuh",
        "pyproject.toml": None,
        "+NEWS": None,
        "README.md": None,
        "+tests/test_kernel.py": None,
    },
    "tests inside the package": {
        "demo/testing/tools.py": "testing/tools.py",
        "+demo/testing/new.py": "testing/new.py",
        "+demo/examples/new.py": "examples/new.py",
        "demo/tests/test_core.py": None,
        "+demo/sub/tests/test_new.py": None,
        "+demo/left/tests/__init__.py": "left/tests/__init__.py",
    },
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_paths_find_their_place(bench, differ, layout):
    paths = LAYOUTS[layout]
    wanted = DEMO | {f"demo/{path}": FIXED for path in paths.values() if path}
    bench.install(DEMO).assert_gives(diff_of(differ, paths), wanted)
    listed = bench.notes.rpartition(": ")[2].split(", ") if bench.notes else []
    assert set(listed) == {path.lstrip("+") for path, place in paths.items() if not place}


@pytest.mark.parametrize(
    "names",
    [
        ["/usr/local/lib/python3.12/dist-packages/demo/sub/core.py"],
        ["a/.venv/lib/python3.9/site-packages/demo/sub/core.py"],
        ["/home/ci/checkout/demo/sub/core.py"],
        ["./demo//sub/core.py"],
        ["demo/sub/core.py.orig", "demo/sub/core.py"],
        ["demo/sub/core.py", "demo/sub/core.py.new"],
        ["demo/sub/core.py", "/tmp/fixed.py"],
        ["demo/sub/core.py", "/tmp/core.py"],
        ["../../orig.py", "demo/sub/core.py"],
        ["/tmp/core.py", "/opt/venv/lib/python3.11/site-packages/demo/sub/core.py"],
        ["demo/sub.orig/core.py", "demo/sub/core.py"],
        ["demo.orig/sub/core.py", "demo/sub/core.py"],
        ["demo-1.0/demo/sub/core.py", "demo/demo/sub/core.py"],
    ],
    ids=" ".join,
)
def test_both_names_of_a_plain_diff_mean_one_file(bench, names):
    bench.install(DEMO).assert_gives(plain(*names), DEMO | {"demo/sub/core.py": FIXED})


def test_diff_u_of_a_backup_is_no_rename(bench, differ):
    diff = differ.pair(TEXT, FIXED, ("demo/core.py.orig", "demo/core.py"))
    bench.install(DEMO).assert_gives(diff, DEMO | {"demo/core.py": FIXED})


def test_a_distribution_of_one_module(bench, differ):
    diff = diff_of(differ, ["src/demo.py", "tests/demo.py", "test_demo.py", "+src/_helper.py"])
    bench.install({"demo.py": TEXT}).assert_gives(diff, {"demo.py": FIXED, "_helper.py": FIXED})


def test_a_package_may_be_named_like_what_is_not_shipped(bench, differ):
    bench.install({"docker/api.py": TEXT})
    diff = diff_of(differ, ["docker/api.py", "+docker/new/x.py", "tests/api.py"])
    bench.assert_gives(diff, {"docker/api.py": FIXED, "docker/new/x.py": FIXED})
    assert "docker/x.py" in bench.conflict(diff_of(differ, ["docker/api.py", "docker/x.py"]))


def test_an_ambiguous_path_names_its_candidates(bench):
    detail = bench.install(DEMO).conflict(plain("twin.py"))
    assert "twin.py is ambiguous: it could be demo/left/twin.py or demo/right/twin.py" in detail


@pytest.mark.parametrize(
    "path",
    [
        "demo/absent.py",
        "demo/only.py",
        "demo/testing/absent.py",
        "rust/lib.rs",
        "+rust/new.rs",
        "src/module.cpp",
        "_speedups.c",
    ],
)
def test_half_a_fix_is_never_applied(bench, differ, path):
    assert path.lstrip("+") in bench.install(DEMO).conflict(diff_of(differ, ["demo/core.py", path]))


def test_a_missing_file_is_not_taken_for_a_vendored_one(bench):
    bench.install(DEMO | {"demo/vendor/demo/absent.py": TEXT})
    assert "demo/absent.py is missing" in bench.conflict(plain("src/demo/absent.py"))


def test_a_diff_with_nothing_left_is_an_error(bench, differ):
    detail = bench.install(DEMO).conflict(diff_of(differ, ["tests/test_a.py", "setup.py"]))
    assert "nothing is left to apply" in detail
    assert "setup.py, tests/test_a.py" in detail


def test_a_file_cannot_come_from_what_is_not_shipped(bench, differ):
    diff = differ.git_diff({"tests/helper.py": TEXT}, {"demo/helper.py": TEXT})
    assert "ships only one of them" in bench.install(DEMO).conflict(diff)


def test_a_copy_into_the_docs_is_left_out(bench, differ):
    old = {"demo/core.py": TEXT}
    diff = differ.git_diff(old, {"demo/core.py": FIXED, "docs/core.py": TEXT}, "-C")
    assert b"copy to" in diff
    bench.install(DEMO).assert_gives(diff, DEMO | {"demo/core.py": FIXED})


@pytest.mark.parametrize(
    ("diff", "keys"),
    [
        (plain("../x/demo/left/twin.py"), {"strip": 2}),
        (plain("a/lib/twin.py", "b/lib/twin.py"), {"paths": {"lib": "demo/left"}}),
        (plain("twin.py"), {"paths": {"": "demo/left"}}),
        (plain("../anything"), {"file": "demo/left/twin.py"}),
        (plain("left/twin.py") + plain("rust/src/lib.rs"), {"exclude": "rust"}),
        (plain("left/twin.py") + plain("demo/core.py"), {"exclude": ["**/c*.py"]}),
    ],
)
def test_the_keys_settle_what_the_paths_do_not(bench, diff, keys):
    bench.install(DEMO).assert_gives(diff, DEMO | {"demo/left/twin.py": FIXED}, **keys)


def test_keys_that_cannot_work_say_so(bench):
    bench.install(DEMO)
    assert "leaves nothing of demo/core.py" in bench.conflict(plain("demo/core.py"), strip=2)
    assert "several files" in bench.conflict(plain("x") + plain("y"), file="demo/core.py")


def rename(old, new, verb="rename"):
    return (
        f"diff --git a/{old} b/{new}\nsimilarity index 100%\n{verb} from {old}\n{verb} to {new}\n"
    )


@pytest.mark.parametrize(
    "diff",
    [
        creation("../outside/new.py"),
        creation("demo/../../outside/new.py"),
        plain(r'"demo/\056\056/other/mod.py"'),
        rename("demo/core.py", "../outside/core.py"),
        rename("../outside/file.py", "demo/taken.py", "copy"),
    ],
)
def test_a_path_with_two_dots_is_refused(bench, diff):
    assert "leads out" in bench.install(DEMO).refusal(diff).message
    assert "not a path inside" in bench.conflict(diff, strip=1 - diff.startswith("---"))


LINK = "120000"
ESCAPES = {
    "an absolute name": plain("{outside}/file.py"),
    "a new absolute name": "--- /dev/null\n+++ {outside}/new.py\n@@ -0,0 +1 @@\n+x\n",
    "an absolute link": creation("demo/link", LINK, "{outside}"),
    "a link upwards": creation("demo/link", LINK, "../../outside"),
    "a link to a neighbour": creation("demo/link", LINK, "../other"),
    "a link at the top": plain("demo/core.py") + creation("link.py", LINK, "other/mod.py"),
    "through a link that it makes": creation("demo/link", LINK, "sub") + creation("demo/link/x"),
    "through a link that exists": creation("demo/out/new.py"),
    "a file behind a link": plain("demo/out/file.py"),
    "a move through a link": rename("demo/core.py", "demo/out/core.py"),
    "a link moved upwards": rename("demo/sub/up", "demo/up"),
    "another's file": plain("other/mod.py"),
    "another's module": plain("demo/core.py") + plain("single.py"),
    "another's file, in full": plain("/venv/site-packages/sub/only.py"),
    "another's folder": plain("demo/core.py") + creation("other/new.py"),
    "another's look-alike": plain("other/sub/only.py"),
    "another's name": plain("demo/core.py") + creation("single/__init__.py"),
    "a move of another's file": rename("other/mod.py", "demo/mod.py"),
    "a namespace neighbour": creation("space/theirs/new.py"),
    "a start-up hook": plain("demo/core.py") + creation("sitecustomize.py"),
    "a path file": plain("demo/core.py") + creation("hook.pth"),
    "a move to RECORD": rename("demo/core.py", "demo-1.0.dist-info/RECORD"),
    "a move of RECORD": rename("demo-1.0.dist-info/RECORD", "demo/record"),
    "RECORD": plain("demo-1.0.dist-info/RECORD").partition("@")[0] + "@@ -1,0 +2 @@\n+../x,,\n",
    "the ledger": creation("demo-1.0.dist-info/patchctl.json"),
    "another's metadata": creation("other-1.0.dist-info/entry_points.txt"),
    "bytecode": creation("demo/__pycache__/core.cpython-311.pyc"),
    "a NUL": plain(r'"demo/co\000re.py"'),
}


@pytest.fixture
def crowded(bench):
    """Beside another distribution, and with links that lead to a folder outside the site."""
    outside = bench.folder / "outside"
    outside.mkdir(parents=True)
    (outside / "file.py").write_text(TEXT)
    links = {"demo/out": Link(str(outside)), "demo/linked.py": Link(str(outside / "file.py"))}
    bench.install(DEMO | links | {"space/ours/a.py": "", "demo/sub/up": Link("../core.py")})
    return bench.install(
        dict.fromkeys(["other/mod.py", "single.py", "space/theirs/a.py"], TEXT), "other"
    )


@pytest.mark.parametrize("escape", ESCAPES)
def test_a_diff_writes_nothing_outside_the_distribution(crowded, escape):
    outside = crowded.folder / "outside"
    before = snapshot(outside), snapshot(crowded.site)
    crowded.conflict(ESCAPES[escape].replace("{outside}", str(outside)))
    assert (snapshot(outside), snapshot(crowded.site)) == before


def test_a_linked_file_is_replaced_and_not_written_through(crowded):
    assert crowded.apply(plain("demo/linked.py")).state == "applied"
    assert crowded.files["demo/linked.py"] == FIXED.encode()
    assert (crowded.folder / "outside/file.py").read_text() == TEXT
