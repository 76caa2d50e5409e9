"""Patched wheels."""

import csv
import os
import subprocess
import zipfile

import pytest
from packaging.utils import parse_wheel_filename
from support.project import Project, check, replace, step
from support.wheels import make_wheel, record_hash

CORE = "demo/core.py"
PARTS = [
    replace(CORE, "LIMIT = 10", "LIMIT = 20"),
    step("copy", from_=CORE, to="demo/sub/copy.py"),
    step("delete", file="demo/data.txt"),
    replace("{dist-info}/METADATA", "Name: demo", "Name: demo\nSummary: patched"),
    check("python", code="from demo.sub.copy import LIMIT; assert LIMIT == 20"),
]


def build(project, wheel, folder="out", **options):
    (made,) = project.run("wheel", wheel, "-o", folder, "--json", **options).json["files"]
    return project.folder / made


@pytest.mark.parametrize("installer", ["pip", "uv", "uv with links"])
def test_the_wheel_installs_passes_check_and_can_be_reverted(demo, tmp_path, installer):
    demo.patch("a", *PARTS, versions="==1.0", env={"X": "1"})
    untouched = demo.snapshot()
    wheel = build(demo, demo.wheel)
    assert demo.snapshot() == untouched

    fleet = Project(tmp_path / "fleet")
    links = ["--link-mode=symlink", "--cache-dir", tmp_path / "uv"] * ("links" in installer)
    fleet.install_wheel(wheel, *links, installer=installer)
    assert fleet.evaluate("from demo.core import LIMIT; print(LIMIT)") == "20"
    assert fleet.run("check", "--json").states == {"a": "applied"}
    fleet.run("check", "--deep", "--registry", demo.registry)
    assert fleet.run("apply", "--json", "--registry", demo.registry).json["changed"] is False
    assert fleet.run("env").out == "export X=1\n"
    fleet.run("revert", "--all")
    assert "LIMIT = 10" in fleet.read(CORE) and fleet.read("demo/data.txt")
    fleet.assert_record_is_true()


def test_the_same_inputs_give_the_same_bytes_and_other_patches_another_label(demo):
    demo.patch("a", *PARTS)
    first = build(demo, demo.wheel, "one")
    os.utime(demo.wheel, (0, 0))
    second = build(demo, demo.wheel, "two", umask=0o077, env={"TZ": "Asia/Tokyo"})
    assert (first.name, first.read_bytes()) == (second.name, second.read_bytes())
    demo.patch("a", PARTS[0])
    assert build(demo, demo.wheel, "three").name != first.name
    assert "patched already" in demo.run("wheel", first, "-o", "four", code=2).err


def test_a_label_is_kept_and_record_is_true_for_every_part_of_the_wheel(project):
    data = "demo-1.0+cu130.data"
    files = {f"{data}/platlib/{CORE}": "LIMIT = 10\n", f"{data}/scripts/tool": "#!/bin/sh\n"}
    source = make_wheel(project.wheels, "demo", "1.0+cu130", files, executable=list(files)[1:])
    project.patch("a", *PARTS[:2], versions="==1.0+cu130")
    wheel = build(project, source)
    stem = wheel.name.removesuffix("-py3-none-any.whl")
    assert stem.startswith("demo-1.0+cu130.patchctl.")

    with zipfile.ZipFile(wheel) as archive:
        rows = list(csv.reader(archive.read(f"{stem}.dist-info/RECORD").decode().splitlines()))
        assert [row[0] for row in rows] == archive.namelist()
        assert all(digest == record_hash(archive.read(name)) for name, digest, _ in rows[:-1])
        assert f"{stem}.data/platlib/demo/sub/copy.py" in archive.namelist()
    project.install_wheel(wheel, installer="pip")
    assert os.access(project.python.with_name("tool"), os.X_OK)
    project.run("check")


@pytest.mark.parametrize(
    ("parts", "keys", "said"),
    [
        (
            [step("link", target="core.py", to="demo/x.py")],
            {},
            "is a link, which cannot live in a wheel",
        ),
        (
            [step("archive", url="file:///x", sha256="0" * 64, to="~/opt/x")],
            {},
            "steps[1] (archive) writes to",
        ),
        ([PARTS[0], check("python", code="1 / 0")], {}, "ZeroDivisionError"),
        (PARTS[:1], {"versions": "==2"}, "does not cover demo 1.0"),
    ],
)
def test_no_wheel_is_written_unless_all_can_be(demo, parts, keys, said):
    demo.patch("a", *parts, **keys)
    other = make_wheel(demo.wheels, "other", "1.0", {"other.py": ""})
    assert said in demo.run("wheel", other, demo.wheel, "-o", "out", code=1).err
    assert not (demo.folder / "out").exists()


def test_a_wheel_that_needs_no_patch_is_copied_and_no_cache_is_purged(demo, tmp_path):
    (tmp_path / "cache/jit").mkdir(parents=True)
    demo.patch("a", PARTS[0], purge=[str(tmp_path / "cache/jit")])
    other = make_wheel(demo.wheels, "other", "1.0", {"other.py": ""})
    demo.run("wheel", other, demo.wheel, "-o", "out")
    assert (demo.folder / "out" / other.name).read_bytes() == other.read_bytes()
    assert (tmp_path / "cache/jit").exists()


def version_of(wheel):
    return parse_wheel_filename(wheel.name)[1]


def set_limit(project, limit):
    project.patch("a", replace(CORE, "LIMIT = 10", f"LIMIT = {limit}"))


@pytest.mark.parametrize("installer", ["pip", "uv"])
def test_installers_take_the_latest_wheel_over_any_label(demo, installer):
    make_wheel(demo.folder / "out", "demo", "1.0+patchctl.hffffffffffff", demo.files)
    for limit in (20, 30, 20):
        set_limit(demo, limit)
        build(demo, demo.wheel, env={"SOURCE_DATE_EPOCH": "0"})
    getattr(demo, installer)("install", "--no-index", "-U", "-f", demo.folder / "out", "demo")
    assert "LIMIT = 20" in demo.read(CORE)
    demo.run("check")


def test_a_label_of_the_older_form_is_understood(demo):
    old = demo.install("demo", "1.0+patchctl.h0123456789ab", demo.files)
    demo.patch("a", PARTS[0], versions="===1.0")
    assert "patched already" in demo.run("wheel", old, "-o", "out", code=2).err
    demo.run("apply")


def test_labels_rise_in_empty_folders_and_stay_where_nothing_changed(demo):
    built = []
    for number, limit in enumerate((20, 30, 20)):
        set_limit(demo, limit)
        built.append(build(demo, demo.wheel, f"out{number}"))
    assert version_of(built[0]) < version_of(built[1]) < version_of(built[2])
    set_limit(demo, 20)
    assert build(demo, demo.wheel, "out2") == built[2]
    fixed = build(demo, demo.wheel, "fixed", env={"SOURCE_DATE_EPOCH": "1700000000"})
    assert "+patchctl.1700000000000.h" in fixed.name
    bad = demo.run("wheel", demo.wheel, "-o", "x", env={"SOURCE_DATE_EPOCH": "now"}, code=2)
    assert "SOURCE_DATE_EPOCH" in bad.err


def test_clones_of_one_commit_give_one_wheel(demo):
    def git(*words):
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
        dated = os.environ | {"GIT_COMMITTER_DATE": "1700000000 +0000"}
        subprocess.run(["git", *identity, *words], cwd=demo.registry, env=dated, check=True)

    set_limit(demo, 20)
    git("init", "-q")
    git("add", ".")
    git("commit", "-qm", "Add a patch")
    git("clone", "-q", ".", "../clone")
    first = build(demo, demo.wheel, "one")
    second = build(demo, demo.wheel, "two", env={"PATCHCTL_REGISTRY": "clone"})
    assert (first.name, first.read_bytes()) == (second.name, second.read_bytes())
    set_limit(demo, 30)
    assert version_of(build(demo, demo.wheel, "three")) > version_of(first)


def test_a_patched_wheel_that_hides_a_plain_one_is_named(demo):
    demo.patch("a", PARTS[0])
    earlier = build(demo, demo.wheel)
    demo.patch("a", PARTS[0], versions="<1", fixed_in="1.0")
    assert f"warning: out/{earlier.name}" in demo.run("wheel", demo.wheel, "-o", "out", "-q").out


def test_a_required_patch_has_to_be_built_in_the_same_run(demo, tmp_path):
    extra = make_wheel(demo.wheels, "extra", "1.0", {"extra.py": "X = 1\n"})
    demo.patch("base", PARTS[0])
    demo.patch("top", replace("extra.py", "1", "2"), package="extra", requires=["base"])
    assert "Also name a wheel of demo" in demo.run("wheel", extra, "-o", "out", code=1).err
    made = demo.run("wheel", extra, demo.wheel, "-o", "out", "--json").json["files"]
    fleet = Project(tmp_path / "fleet")
    fleet.install_wheel(*(demo.folder / each for each in made))
    assert fleet.run("check", "--json").states == {"base": "applied", "top": "applied"}
    fleet.install_wheel(demo.wheel)
    fleet.run("check", code=1)
