"""Patched wheels."""

import csv
import os
import zipfile

import pytest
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
    assert os.access(project.venv / "bin/tool", os.X_OK)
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
            [step("archive", url="file:///x", sha256="0" * 64, to="/opt/x")],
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


def test_an_earlier_wheel_that_an_installer_could_prefer_is_named(demo):
    demo.patch("a", PARTS[0])
    earlier = build(demo, demo.wheel)
    assert "warning" not in demo.run("wheel", demo.wheel, "-o", "out").out
    demo.patch("a", *PARTS)
    assert f"warning: out/{earlier.name}" in demo.run("wheel", demo.wheel, "-o", "out", "-q").out
