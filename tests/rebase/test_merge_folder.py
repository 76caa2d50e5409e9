"""A merge never moves a change, never loses the user's work, and gives code that can run."""

import difflib
import re

import pytest
from support.project import snapshot, step, write_files
from support.wheels import make_wheel

from patchctl.diffs.render import render
from patchctl.files.node import Node
from patchctl.pysource.scopes import moved

CORE, OTHER = "demo/core.py", "demo/other.py"
MARKED = "(?s)<<<<<<<.*>>>>>>>.*?\n"


def diff(old, new, path=CORE):
    lines = (text.splitlines(keepends=True) for text in (old, new))
    return "".join(difflib.unified_diff(*lines, f"a/{path}", f"b/{path}"))


class Carrier:
    """Carries a change from demo 1.0 to the installed 1.1, by `refresh` or by `new --diff`."""

    def __init__(self, project, index, verb):
        self.project, self.index, self.verb = project, index, verb
        self.folder = project.folder / "a-1.1.merge"

    def start(self, old, new, release, **others):
        files = {"demo/__init__.py": "", OTHER: "LIMIT = None\n"}
        files |= {f"demo/{name}.py": text for name, text in others.items()}
        make_wheel(self.index, "demo", "1.0", files | {CORE: old})
        self.project.install("demo", "1.1", files | {CORE: release})
        write_files(self.project.folder, {"d": diff(old, new)})
        if self.verb == "refresh":
            part = step("diff", source="d")
            self.project.patch("a", part, versions="==1.0", files={"d": diff(old, new)})

    def run(self, code=0):
        before = snapshot(self.project.registry)
        words = ["--package", "demo", "--diff", "d"] if self.verb == "new" else []
        result = self.project.run(self.verb, "a", *words, code=code)
        assert code == 0 or snapshot(self.project.registry) == before
        return result.text

    def resolve(self, text):
        write_files(self.folder, {CORE: re.sub(MARKED, text, (self.folder / CORE).read_text())})


@pytest.fixture(params=["refresh", "new"])
def carrier(project, index, request):
    return Carrier(project, index, request.param)


@pytest.fixture
def conflicting(carrier):
    carrier.start("A = 1\n", "A = 2\n", "A = 5\n")
    assert "does not merge cleanly" in carrier.run(code=1)
    return carrier


def test_every_saved_file_goes_into_the_patch(conflicting):
    conflicting.resolve("A = 6\n")
    saved = {OTHER: "LIMIT = 9\r\n".encode("utf-8-sig"), "demo/sub/added.py": "B = 1\n"}
    write_files(conflicting.folder, saved | {"demo/other.py~": "a backup"})
    assert "holds backups" in conflicting.run()
    project = conflicting.project
    project.run("apply")
    assert list(map(project.read, [CORE, *saved])) == ["A = 6\n", "LIMIT = 9\n", "B = 1\n"]
    assert list(snapshot(conflicting.folder)) == ["demo", "demo/other.py~"]


def test_a_new_file_is_called_a_change_and_keeps_its_mode(conflicting):
    conflicting.resolve("A = 6\n")
    write_files(conflicting.folder, {"demo/run": ""})
    (conflicting.folder / "demo/run").chmod(0o755)
    mode = (conflicting.folder / "demo/run").stat().st_mode
    assert "does not change" not in conflicting.run()
    conflicting.project.run("apply")
    assert (conflicting.project.site / "demo/run").stat().st_mode & 0o100 == mode & 0o100


def test_refresh_points_to_the_users_file_when_that_is_what_fails(project, index):
    carrier = Carrier(project, index, "refresh")
    carrier.start("A = 1\n", "A = 2\n", "A = 5\n")
    carrier.run(code=1)
    carrier.resolve("A = (\n")
    assert "edit the files in a-1.1.merge" in carrier.run(code=1)


@pytest.mark.parametrize("name", ["notes.txt", "elsewhere/x.py", "demo/__init__.py/x"])
def test_a_file_with_no_place_is_refused_and_kept(conflicting, name):
    conflicting.resolve("A = 6\n")
    write_files(conflicting.folder, {name: "mine"})
    assert name in conflicting.run(code=1)
    assert (conflicting.folder / name).read_text() == "mine"


def test_a_port_to_another_file_can_replace_the_hunk(conflicting):
    conflicting.resolve("A = 5\n")
    said = conflicting.run(code=1)
    assert "nothing is left" in said and "already" not in said and "seems to have" not in said
    write_files(conflicting.folder, {OTHER: "LIMIT = 9\n"})
    conflicting.run()
    conflicting.project.run("apply")
    assert conflicting.project.read(OTHER) == "LIMIT = 9\n" and not conflicting.folder.exists()


PADDING = "# 1\n# 2\n# 3\n# 4\n"


def test_a_saved_copy_of_the_releases_file_keeps_the_clean_part_of_the_patch(carrier):
    old = f"A = 1\n{PADDING}B = 1\n"
    carrier.start(old, old.replace("A = 1", "A = 2"), old)
    write_files(carrier.folder, {CORE: old.replace("B = 1", "B = 3")})
    carrier.run()
    carrier.project.run("apply")
    assert carrier.project.read(CORE) == f"A = 2\n{PADDING}B = 3\n"


@pytest.mark.parametrize(
    ("top", "use", "said"),
    [
        ("def helper(): ...", "def f():\n    return helper()", "helper is not defined"),
        ("", "def f():\n    from .other import helper", "demo.other.helper is not defined"),
        ("", "def f():\n    from demo.absent import x", "demo.absent.x is not defined"),
        ("", "import demo.other\ndemo.other.helper", "`import demo.core` works without"),
    ],
)
def test_a_result_that_cannot_work_is_refused_and_can_be_mended(carrier, top, use, said):
    old = f"{top}\n{PADDING}A = 1\n"
    carrier.start(old, f"{old}{use}\n", f"{PADDING}A = 1\n")
    assert said in carrier.run(code=1)
    assert use in (carrier.folder / CORE).read_text()
    write_files(carrier.folder, {CORE: "A = 2\n"})
    carrier.run()
    carrier.project.run("apply")
    assert carrier.project.read(CORE) == "A = 2\n"


@pytest.mark.parametrize(
    ("old", "added"),
    [
        ("import absent_dependency\n", "A = 1\n"),
        ("def f(): return injected\n", "def g(): return injected\n"),
        ("A = 1\n", "def f(): return injected  # noqa: F821\n"),
        ("A = 1\n", "try:\n    from .other import helper\nexcept ImportError:\n    pass\n"),
        ("A = 1\n", "from . import __path__ as folders\n"),
        ("A = 1\n", "def f():\n    from . import other\n    from .lazy import anything\n"),
    ],
)
def test_what_the_change_does_not_break_is_not_held_against_it(carrier, old, added):
    carrier.start(old, old + added, old, lazy="def __getattr__(name): ...\n")
    carrier.run()


def test_edits_by_hand_that_cannot_work_make_no_patch(demo):
    demo.run("edit", "demo")
    write_files(demo.site, {CORE: demo.read(CORE).replace("value * 2", "value * FACTOR")})
    assert "FACTOR is not defined" in demo.run("new", "a", "--package", "demo", code=1).err
    assert not demo.registry.exists() and "FACTOR" in demo.read(CORE)


def function(name, ending="return x", indent=""):
    lines = [f"def {name}(x):", "    x += 1", "    x *= 2", "    x -= 3", f"    {ending}", ""]
    return "".join(f"{indent}{line}".rstrip() + "\n" for line in lines)


@pytest.mark.parametrize("drift", ["x *= 2", "x = x * 2"])
def test_a_change_to_a_deleted_method_is_a_conflict_for_its_twin(project, index, drift):
    def source(*methods):
        return "class Shop:\n" + "".join(function(*each, indent="    ") for each in methods)

    carrier = Carrier(project, index, "refresh")
    old = source(["price"], ["refund"])
    new = source(["price"], ["refund", "return -x"])
    carrier.start(old, new, source(["price"]).replace("x *= 2", drift))
    assert "does not merge cleanly" in carrier.run(code=1)
    assert "<<<<<<<" in (carrier.folder / CORE).read_text()


@pytest.mark.parametrize(
    ("release", "changed", "is_moved"),
    [
        (["price"], "price", True),
        (["refund", "price"], "refund", False),
        (["price", "repay"], "repay", False),
        (["price", "refund", "copied"], "copied", True),
    ],
)
@pytest.mark.parametrize("path", ["m.py", "kernel.cu"])
def test_a_change_may_follow_a_rename_and_nothing_else(release, changed, is_moved, path):
    def change(names, one):
        after = (function(name, "return -x" if name == one else "return x") for name in names)
        return "".join(map(function, names)).encode(), "".join(after).encode()

    meant = change(["price", "refund"], "refund")
    assert bool(moved(path, meant, change(release, changed))) == is_moved


@pytest.mark.parametrize("deleted", ["price", "refund"])
def test_a_stored_diff_names_its_function_and_fits_no_other(project, index, deleted):
    """No release has the base here, and without `price` the twin even has the same line numbers."""
    bodies = {
        name: function(name).replace(":\n", f":\n{PADDING}") + PADDING
        for name in ("price", "refund")
    }
    source = "".join(bodies.values())
    project.install("demo", "1.0", {CORE: source})
    project.run("edit", "demo")
    changed = bodies[deleted].replace("x *= 2", "x *= 4")
    write_files(project.site, {CORE: source.replace(bodies[deleted], changed)})
    project.run("new", "a", "--package", "demo")
    stored = project.registry.rename(project.folder / "old") / "a/fix.diff"
    assert f"@@ def {deleted}(x):\n" in stored.read_text()

    words = ("new", "b", "--package", "demo", "--diff", stored)
    project.install("demo", "1.1", {CORE: source.replace(bodies[deleted], "")})
    assert "does not merge cleanly" in project.run(*words, code=1).err
    project.install("demo", "1.2", {CORE: bodies[deleted].replace("(x)", "(x, y=0)")})
    assert "merged" not in project.run(*words).out


@pytest.mark.parametrize("is_stored", [False, True])
def test_new_takes_a_diff_that_may_be_cut_short(project, index, is_stored):
    old = f"A = 1\n{PADDING}B = 1\n"
    project.install("demo", "1.0", {CORE: old})
    edits = {CORE: (Node.file(old.encode()), Node.file(old.replace("A = 1", "A = 2").encode()))}
    name = "patches/demo+1.0.patch" if is_stored else "d"
    write_files(project.folder, {name: render(edits).replace(b"+A = 2", b"+A = 3")})
    shown = project.run("new", "demo+1.0", "--package", "demo", "--diff", name, "-q").out
    assert "may be cut short" in shown
    project.run("apply")
    assert project.read(CORE) == old.replace("A = 1", "A = 3")
