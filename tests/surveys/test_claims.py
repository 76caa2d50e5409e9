"""What `retire`, `refresh` and `survey` say about a release comes from that release's files."""

import difflib
import shutil
import subprocess
import sys
import tempfile
import zipfile
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from support.project import check, replace, snapshot, step, table, write_files
from support.wheels import make_wheel, sha256

import patchctl
from patchctl.projects.settings import parse_toml

CORE = "demo/core.py"
FIX = replace(CORE, "SAFE = False", "SAFE = True")
IS_SAFE = check("python", code="from demo.core import SAFE; assert SAFE")
SOURCES = {"-": "SAFE = False\n", "+": "SAFE = True\n", "?": "SAFE = 0\n"}


@pytest.fixture
def publish(project, index):
    def publish(history):
        """In `1.0- 1.1+ 1.2?`, 1.0 needs the patch, 1.1 has the fix, and 1.2 conflicts."""
        for release in history.split():
            files = {"demo/__init__.py": "", CORE: SOURCES[release[-1]]}
            make_wheel(index, "demo", release[:-1], files)

    return publish


def coverage(project):
    manifest = parse_toml((project.registry / "a/patch.toml").read_text())
    return [manifest.get(key) for key in ("versions", "unaffected", "fixed-in")]


@pytest.mark.parametrize(
    ("history", "written"),
    [
        ("1.1+ 1.2+ 2.0- 2.1+ 2.2+", [["==1.0", "==2.0"], ">=1.1,<=1.2", "2.1"]),
        ("1.1+ 2.0? 2.1+", ["==1.0", "==1.1", "2.1"]),
        ("1.1+ 2.0rc1- 2.0rc2+ 2.0+", [["==1.0", "==2.0rc1"], "==1.1", "2.0"]),
        ("1.1+ 1.2- 1.3+ 2.0?", [["==1.0", "==1.2"], ["==1.1", "==1.3"], None]),
        ("1.1rc1+ 1.1+ 2.0rc1+", ["==1.0", None, "1.1"]),
    ],
)
def test_retire_writes_only_what_it_tried(project, publish, history, written):
    publish(f"1.0- {history}")
    project.patch("a", FIX, IS_SAFE, versions="==1.0")
    for _ in range(2):
        shown = project.run("retire", "a").out
        assert coverage(project) == written
        assert ("has no `fixed-in`" in shown) == (written[2] is None)


def test_a_yanked_release_is_not_called_fixed_untried(project, publish, index, monkeypatch):
    publish("1.0- 1.1+ 2.0- 2.1+")
    links = (
        f'<a href="{wheel.as_uri()}"{" data-yanked" * ("-2.0-" in wheel.name)}>x</a>'
        for wheel in index.iterdir()
    )
    write_files(project.folder, {"links.html": "".join(links)})
    monkeypatch.setenv("PIP_FIND_LINKS", str(project.folder / "links.html"))
    project.patch("a", FIX, versions="==1.0")
    project.run("retire", "a")
    assert coverage(project) == [["==1.0", "==2.0"], "==1.1", "2.1"]


@pytest.mark.parametrize("claim", [{"fixed_in": "1.1"}, {"unaffected": ">=1.1"}])
def test_survey_fails_on_a_false_claim_and_its_hint_mends_that(project, publish, claim):
    publish("1.0- 1.1+ 2.0- 2.1+")
    project.patch("a", FIX, IS_SAFE, versions="==1.0", **claim)
    error = project.run("survey", code=1).err
    assert "a is needed on demo 2.0" in error
    project.run(*error.rpartition(": patchctl ")[2].split())
    rows = project.run("survey", "demo>=1", "--json").json["patches"]
    assert [row["verdict"] for row in rows] == ["needed", "not-needed"] * 2


@pytest.mark.parametrize("checks", [[], [IS_SAFE]])
def test_a_false_fixed_in_is_found_where_the_diff_does_not_fit(project, index, checks):
    sources = {"1.0": "A\nSAFE = False", "1.1": "A\nSAFE = True", "2.0": "B\nSAFE = False"}
    for version, source in (sources | {"3.0": "B\nSAFE = 1"}).items():
        make_wheel(index, "demo", version, {CORE: f"# {source}\n"})
    diff = f"--- a/{CORE}\n+++ b/{CORE}\n@@ -1,2 +1,2 @@\n # A\n-SAFE = False\n+SAFE = True\n"
    parts = [step("diff", source="d"), *checks]
    project.patch("a", *parts, versions="==1.0", fixed_in="1.1", files={"d": diff})
    result = project.run("survey", code=1)
    assert "a is needed on demo 2.0, but" in result.err
    assert ("only its manifest says that a is fixed in 3.0" in result.out) == (not checks)
    project.run("retire", "a")
    assert coverage(project) == ["==1.0", "==1.1", "3.0" if checks else None]


def test_a_patch_is_not_removed_on_a_false_claim(project, publish, index):
    publish("1.0- 2.0-")
    project.install_wheel(next(index.glob("demo-2.0-*")))
    project.patch("a", FIX, versions="==1.0", fixed_in="1.1")
    assert "is needed on the installed" in project.run("retire", "a", "--remove", code=1).err
    project.run("retire", "a")
    assert coverage(project) == [["==1.0", "==2.0"], None, None]


def test_refresh_does_not_pass_while_fixed_in_keeps_the_patch_off(project, publish):
    publish("1.0- 1.1+ 2.0-")
    project.patch("a", FIX, versions=">=1", fixed_in="1.1")
    error = project.run("refresh", "a", "--to", "2.0", code=1).err
    project.run(*error.rpartition(": patchctl ")[2].split())
    assert coverage(project) == [[">=1,<1.1", "==2.0"], "==1.1", None]


def test_a_patch_may_use_a_name_that_an_earlier_patch_defines(project, publish):
    publish("1.0- 1.1-")
    project.patch("a", step("text", file="demo/__init__.py", append="YES = True"), versions="==1.0")
    project.patch("b", step("text", file=CORE, append="from demo import YES"), versions="==1.0")
    project.run("refresh", "a", "--to", "1.1")
    project.run("refresh", "b", "--to", "1.1")
    shutil.rmtree(project.registry / "a")
    assert "demo.YES is not defined" in project.run("survey", "demo==1.1", "-v").out


@pytest.mark.parametrize("kind", ["diff", "text"])
def test_the_same_lines_in_a_neighbour_are_not_the_fix(project, index, kind):
    def source(price, refund):
        body = "(x):\n    x += 1\n    x *= 2\n    x -= 1\n    return %s\n# 1\n# 2\n# 3\n"
        return f"def price{body % price}def refund{body % refund}"

    old, new = source("-x", "x"), source("-x", "-x")
    for version, text in {"1.0": old, "1.1": source("-x", "+x")}.items():
        make_wheel(index, "demo", version, {CORE: text})
    lines = (text.splitlines(keepends=True) for text in (old, new))
    diff = "".join(difflib.unified_diff(*lines, f"a/{CORE}", f"b/{CORE}"))
    steps = {"diff": step("diff", source="d"), "text": replace(CORE, "return x", "return -x")}
    project.patch("a", steps[kind], versions="==1.0", files={"d": diff})
    assert "not known to be upstream" in project.run("retire", "a", code=1).err


BLOB = "demo/engine.bin"


@pytest.mark.parametrize("has_key", [False, True])
@pytest.mark.parametrize("before", [b"\0one", None])
def test_a_copy_is_carried_only_over_the_same_file(project, index, tmp_path, has_key, before):
    blobs = {"1.0": before, "1.1": before, "1.2": b"\0two", "1.3": None if before else b""}
    for version, blob in blobs.items():
        files = {"demo/__init__.py": ""} | ({} if blob is None else {BLOB: blob})
        make_wheel(index, "demo", version, files)
    write_files(tmp_path, {"before": before or b""})
    key = {"replaces": sha256(tmp_path / "before") if before else "nothing"} if has_key else {}
    copy = step("copy", source="ours", to=BLOB, **key)
    project.patch("a", copy, versions="==1.0", files={"ours": b"\0ours"})
    for version in ("1.2", "1.3"):
        assert BLOB in project.run("refresh", "a", "--to", version, code=1).err
    project.run("refresh", "a", "--to", "1.1")
    assert coverage(project)[0] == ["==1.0", "==1.1"]


def test_a_copy_is_not_carried_beside_a_merged_diff_or_without_its_original(project, index):
    for version, top in [("1.0", "a"), ("1.1", "A")]:
        make_wheel(index, "demo", version, {"demo/t": f"{top}\nb\nc\n", BLOB: version})
    diff = "--- a/demo/t\n+++ b/demo/t\n@@ -1,3 +1,3 @@\n a\n b\n-c\n+x\n"
    parts = [step("diff", source="d"), step("copy", source="ours", to=BLOB)]
    project.patch("a", *parts, versions="==1.0", files={"d": diff, "ours": "ours"})
    before = snapshot(project.registry)
    assert "not as in 1.0" in project.run("refresh", "a", "--to", "1.1", code=1).err
    next(index.glob("demo-1.0-*")).unlink()
    assert "what it is to replace" in project.run("refresh", "a", "--to", "1.1", code=1).err
    assert snapshot(project.registry) == before


def test_replaces_is_enforced_by_apply(demo):
    def state(to, replaces, source="f"):
        copy = step("copy", source=source, to=to, replaces=replaces)
        demo.patch("a", copy, files={"f": "ours", "d/f": "ours"})
        return demo.states()["a"]

    digest = sha256(demo.site / CORE)
    assert state(CORE, digest.upper()) == state("demo/new", "nothing", "d") == "pending"
    assert state(CORE, "nothing") == state(CORE, "0" * 64) == "conflict"
    assert state("demo/new", digest) == state("demo", "nothing", "d") == "conflict"
    write_files(demo.site, {CORE: "ours"})
    assert state(CORE, digest) == "present"
    demo.patch("a", step("copy", source="f", to=CORE, replaces="none"))
    assert "steps[1].replaces" in demo.run("lint", code=2).err


VERSIONS = ["1.1", "1.2", "2.0rc1", "2.0", "2.1"]
ENDINGS = {"broken": "return x", "fixed": "return -x", "reworded": "return 0 - x"}
FIRST = {"refund": "broken", "file": "core", "order": 1, "drift": "", "stamp": 0}
RELEASES = st.fixed_dictionaries(
    {
        "refund": st.sampled_from([*ENDINGS, "deleted"]),
        "file": st.sampled_from(["core", "core", "moved"]),
        "order": st.sampled_from([1, 1, -1]),
        "drift": st.sampled_from(["", "", "  # twice"]),
        "stamp": st.sampled_from([0, 0, 1]),
    }
)


def files_of(release):
    """`price` and `refund` end alike. The fix makes `refund` negative, and leaves `price` alone."""

    def function(name, start, ending):
        body = [f"x = {start}", "x += 1", f"x *= 2{release['drift']}", "x -= 1", ending]
        return "\n    ".join([f"def {name}(x):", *body]) + "\n\n\n"

    functions = [function("price", "int(x)", "return x")]
    if release["refund"] != "deleted":
        functions.append(function("refund", "abs(x)", ENDINGS[release["refund"]]))
    source = f"STAMP = {release['stamp']}\n\n\n{''.join(functions[:: release['order']])}END = 1\n"
    if release["file"] == "moved":
        return {"demo/__init__.py": "", CORE: "from .moved import *\n", "demo/moved.py": source}
    return {"demo/__init__.py": "", CORE: source}


def write_patch(registry, kind, has_check):
    old, new = (files_of(FIRST | {"refund": each})[CORE] for each in ("broken", "fixed"))
    lines = (text.splitlines(keepends=True) for text in (old, new))
    payload = "".join(difflib.unified_diff(*lines, f"a/{CORE}", f"b/{CORE}"))
    steps = {
        "diff": step("diff", source="payload"),
        "copy": step("copy", source="payload", to=CORE),
        "text": step("text", file=CORE, regex=r"(abs.*\n(.*\n){3}    return )x", replace=r"\1-x"),
    }
    proof = check("python", code="from demo.core import refund; assert refund(1) < 0")
    manifest = table("", package="demo", versions="==1.0") + steps[kind] + proof * has_check
    write_files(
        registry / "a", {"patch.toml": manifest, "payload": new if kind == "copy" else payload}
    )


@settings(max_examples=settings().max_examples // 3)
@given(
    history=st.lists(RELEASES, min_size=len(VERSIONS), max_size=len(VERSIONS)),
    kind=st.sampled_from(["diff", "diff", "text", "copy"]),
    has_check=st.booleans(),
    commands=st.lists(st.sampled_from(["retire", "retire", *VERSIONS]), min_size=1, max_size=4),
)
@example([FIRST | {"refund": "deleted"}, *[FIRST] * 4], "diff", False, ["1.1"])
@example([FIRST | {"order": -1}, *[FIRST] * 4], "diff", False, ["1.1"])
@example([FIRST | {"stamp": 1}, *[FIRST] * 4], "copy", True, ["1.1"])
@example(
    [FIRST | {"refund": each} for each in ("fixed", "fixed", "fixed", "broken", "fixed")],
    "text",
    True,
    ["retire"],
)
def test_whatever_is_written_apply_fails_or_leaves_the_fix_working(
    history, kind, has_check, commands
):
    with tempfile.TemporaryDirectory() as scratch, pytest.MonkeyPatch.context() as patched:
        folder = Path(scratch)
        releases = dict(zip(["1.0", *VERSIONS], [FIRST, *history], strict=True))
        wheels = {
            v: make_wheel(folder / "index", "demo", v, files_of(r)) for v, r in releases.items()
        }
        patched.setenv("PIP_NO_INDEX", "1")
        patched.setenv("PIP_FIND_LINKS", str(folder / "index"))
        write_patch(folder / "patches", kind, has_check)
        site = folder / "site"
        options = {"registry": folder / "patches", "site": site, "python": sys.executable}

        def install(version):
            shutil.rmtree(site, ignore_errors=True)
            with zipfile.ZipFile(wheels[version]) as wheel:
                wheel.extractall(site)

        install("1.0")
        for command in commands:
            with suppress(patchctl.StateError):
                if command == "retire":
                    patchctl.retire("a", **options)
                else:
                    patchctl.refresh("a", to=command, **options)

        for version, release in releases.items():
            install(version)
            if not patchctl.apply(**options).ok:
                assert version != "1.0"
                continue
            code = (
                "from demo.core import *; print(STAMP, price(1), 'refund' in dir() and refund(1))"
            )
            seen = subprocess.run([sys.executable, "-Bc", code], cwd=site, capture_output=True)
            refund = "False" if release["refund"] == "deleted" else "-3"
            assert seen.stdout.decode().split() == [str(release["stamp"]), "3", refund], version
