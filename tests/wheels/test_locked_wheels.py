"""`wheel` with nothing named, and what it says of wheels that stay unpatched."""

import os
import shutil
import subprocess
import zipfile

import pytest
from packaging.specifiers import SpecifierSet
from packaging.tags import parse_tag, sys_tags
from support.indexes import release
from support.project import check, replace, step, write_files
from support.wheels import make_wheel, sha256

import patchctl
from patchctl.export.wheels.platforms import is_usable, marker_for

CORE = "demo/core.py"
RAISE = replace(CORE, "10", "20")
PURE, WINDOWS, MAC = "py3-none-any", "cp312-abi3-win_amd64", "cp312-cp312-macosx_11_0_arm64"


def lock(project, wheels, *, form="pylock.toml", more=""):
    wheels = list(wheels)
    version = wheels[0].name.split("-")[1]
    text = f"demo=={version}" + "".join(f" --hash=sha256:{sha256(each)}" for each in wheels)
    if form == "pylock.toml":
        text = f'[[packages]]\nname = "demo"\nversion = "{version}"\n'
        text += f'index = "{os.environ["PIP_INDEX_URL"]}"\n' + "".join(
            f'[[packages.wheels]]\nname = "{each.name}"\nhashes.sha256 = "{sha256(each)}"\n'
            for each in wheels
        )
    pyproject = '[project]\nrequires-python = ">=3.10"\n'
    write_files(project.folder, {form: text + more, "pyproject.toml": pyproject})


def build(project, *words, **options):
    return project.run("wheel", "-o", "out", *words, **options)


def made(project, *words):
    return [project.folder / each for each in build(project, "--json", *words).json["files"]]


def limits(wheels):
    found = {}
    for wheel in wheels:
        with zipfile.ZipFile(wheel) as archive:
            found[wheel.stem.split("-", 2)[2]] = int(archive.read(CORE).split()[-1])
    return found


def replace_on_index(index, tmp_path, tag):
    other = release(tmp_path / "other", "1.0", "import os\nLIMIT = 10\n", tag=tag)
    index.packages["demo"] = [e for e in index.packages["demo"] if e["filename"] != other.name]
    index.publish(other)


@pytest.mark.parametrize("form", ["pylock.toml", "requirements.txt"])
def test_every_usable_wheel_is_patched_before_and_after_a_relock(
    project, platforms, tmp_path, form
):
    lock(project, platforms.wheels.values(), form=form)
    platforms.publish(release(tmp_path, "1.0", tag="cp313-cp313-win_arm64"))
    project.patch("a", RAISE)
    first = made(project)
    assert limits(first) == {PURE: 20, WINDOWS: 20, MAC: 20}
    assert len({each.name.split("-")[1] for each in first}) == 1

    lock(project, first, form=form)
    project.patch("a", replace(CORE, "10", "30"))
    second = build(project, "--json").json
    assert "held against no hash" not in str(second["notes"])
    assert limits(project.folder / each for each in second["files"]) == dict.fromkeys(
        limits(first), 30
    )

    replace_on_index(platforms, tmp_path, MAC)
    assert "which the patched wheel in" in build(project, code=1).err
    replace_on_index(platforms, tmp_path, PURE)
    assert "which the patched wheel in" in build(project, "demo==1.0", code=1).err


@pytest.mark.parametrize("form", ["pylock.toml", "requirements.txt"])
@pytest.mark.parametrize("fault", ["replaced", "removed"])
def test_a_locked_wheel_that_the_index_lacks_fails(project, platforms, tmp_path, form, fault):
    lock(project, platforms.wheels.values(), form=form)
    project.patch("a", RAISE)
    replace_on_index(platforms, tmp_path, MAC)
    if fault == "removed":
        platforms.packages["demo"].pop()
    assert sha256(platforms.wheels[MAC]) in build(project, code=1).err
    assert not (project.folder / "out").exists()


def test_the_hash_of_an_sdist_is_no_missing_wheel(project, platforms, tmp_path):
    (sdist := tmp_path / "demo-1.0.tar.gz").write_text("source")
    platforms.publish(sdist)
    lock(project, [platforms.wheels[PURE], sdist], form="requirements.txt")
    project.patch("a", RAISE)
    assert limits(made(project)) == {PURE: 20}


def test_a_lock_of_wheels_that_are_gone_gives_them_again_with_a_warning(project, platforms):
    lock(project, platforms.wheels.values())
    project.patch("a", RAISE)
    first = {each.name: each.read_bytes() for each in made(project)}
    lock(project, (project.folder / "out").iterdir())
    shutil.rmtree(project.folder / "out")
    project.patch("a", RAISE)
    assert "held against no hash" in build(project).out
    assert {each.name: each.read_bytes() for each in (project.folder / "out").iterdir()} == first


def test_a_locked_wheel_that_names_no_original_is_built_anew(project, platforms):
    old = make_wheel(project.folder / "out", "demo", "1.0+patchctl.5.h0123456789ab", {CORE: ""})
    lock(project, [old])
    project.patch("a", RAISE)
    assert "held against no hash" in build(project).out
    old.write_bytes(b"other")
    assert "does not have the hash" in build(project, code=1).err


def test_a_second_run_neither_builds_nor_writes(project, platforms, tmp_path):
    lock(project, platforms.wheels.values())
    runs = tmp_path / "runs"
    project.patch("a", RAISE, check("python", code=f"open({str(runs)!r}, 'a').write('x')"))
    first = build(project, "--json").json
    assert f"a: its scripts ran on demo-1.0-{PURE}.whl" in first["notes"]
    wheels = [project.folder / each for each in first["files"]]
    times = [each.stat().st_mtime_ns for each in wheels]
    second = build(project, "--json", "--offline").json
    assert (first["changed"], second["changed"], runs.read_text()) == (True, False, "x")
    assert second["patches"] == first["patches"]
    shutil.rmtree(tmp_path / "downloads")
    assert build(project, "--json").json["changed"] is False
    assert [each.stat().st_mtime_ns for each in wheels] == times
    wheels[0].write_bytes(b"damaged")
    assert set(limits(made(project)).values()) == {20}


def test_a_foreign_wheel_is_neither_run_nor_compiled(project, platforms):
    lock(project, [platforms.wheels[MAC]])
    project.patch("a", replace(CORE, "LIMIT", "new syntax"), check("python", code="1 / 0"))
    assert "warning: the scripts of a ran on no wheel" in build(project, "-q").out
    project.patch("a", RAISE, check("text", file=CORE, has="30"))
    assert f"{MAC}.whl cannot be patched" in build(project, code=1).text


def test_a_backport_from_the_targets_build_stays_out_of_a_foreign_wheel(
    project, platforms, tmp_path
):
    newer = release(tmp_path, "1.1", "LIMIT = 20\n", tag=str(next(sys_tags())))
    platforms.publish(newer)
    lock(project, [platforms.wheels[MAC]])
    project.patch("a", step("backport", release="1.1", sha256=sha256(newer), files=CORE))
    assert "is for another platform" in build(project, code=1).err


def test_a_marker_is_judged_for_each_wheel_or_refused(project, platforms):
    project.patch("a", RAISE, marker="sys_platform == 'darwin'")
    lock(project, [platforms.wheels[MAC], platforms.wheels[WINDOWS]])
    wheels = made(project)
    assert limits(wheels) == {MAC: 20, WINDOWS: 10}
    assert len({each.name.split("-")[1] for each in wheels}) == 1
    lock(project, platforms.wheels.values())
    assert f"{PURE}.whl also installs elsewhere" in build(project, code=1).err


@pytest.mark.parametrize(
    ("marker", "tag", "answer"),
    [
        ("os_name == 'nt'", WINDOWS, True),
        ("platform_machine == 'arm64'", "cp312-cp312-macosx_11_0_universal2", None),
        (
            "platform_machine == 'aarch64'",
            "py3-none-manylinux_2_17_x86_64.musllinux_1_2_x86_64",
            False,
        ),
        ("python_version < '3.13'", MAC, True),
        ("python_version < '3.13'", WINDOWS, None),
        ("python_full_version == '3.12.4'", MAC, None),
        ("python_version >= '3.10'", PURE, True),
        ("sys_platform == 'emscripten'", PURE, None),
        ("implementation_name == 'pypy'", MAC, False),
        ("platform_release >= '23'", MAC, None),
        ("os_name == 'nt' and platform_version == 'x'", MAC, False),
    ],
)
def test_a_marker_has_a_value_only_if_the_tag_settles_it(marker, tag, answer):
    assert marker_for(marker, parse_tag(tag), SpecifierSet(">=3.10")) is answer


@pytest.mark.parametrize(
    ("tag", "pythons", "answer"),
    [
        ("cp38-abi3-win32", ">=3.10", True),
        ("cp313-abi3-win32", "<3.13", False),
        ("cp311-cp311-win32", "==3.11.4", True),
        ("pp39-pypy39_pp73-win32", ">=3.10", False),
        ("py2-none-any", "", False),
    ],
)
def test_a_wheel_is_usable_if_some_python_of_the_project_takes_it(tag, pythons, answer):
    assert is_usable(parse_tag(tag), SpecifierSet(pythons)) is answer


def test_the_lock_decides_which_packages_and_patches_are_built(project, platforms):
    other = '[[packages]]\nname = "other"\nversion = "{}"\n'
    lock(project, [platforms.wheels[PURE]], more=other.format(2))
    project.install("absent", "1.0")
    project.patch("a", RAISE, when={"installed": ["other>=2"]})
    project.patch("b", RAISE, package="absent")
    project.patch("c", RAISE, package="other", fixed_in="2")
    said = build(project).out
    assert "absent is not in the lock" in said and "other 2 needs no patch" in said
    assert limits((project.folder / "out").iterdir()) == {PURE: 20}
    lock(project, [platforms.wheels[PURE]], more=other.format(2) + other.format(1))
    assert "both in and outside" in build(project, code=1).err


def test_a_locked_release_that_no_patch_covers_fails(project, platforms):
    lock(project, platforms.wheels.values())
    project.patch("a", RAISE, versions="==0.9")
    assert build(project, "--json", code=1).states == {"a": "uncovered"}


def test_with_no_lock_the_installed_release_is_built(project, platforms):
    project.install_wheel(platforms.wheels[PURE])
    project.patch("a", RAISE)
    out = project.folder / "out"
    report = patchctl.wheel(output=out, python=project.python, registry=project.registry)
    assert limits(out.iterdir()) == {PURE: 20}
    assert any("stay unpatched" in note and MAC in note for note in report.notes)


def test_a_named_file_warns_of_other_wheels_and_asks_no_index(project, platforms):
    project.patch("a", RAISE)
    assert "stay unpatched" in build(project, platforms.wheels[MAC], "-q").out
    lock(project, platforms.wheels.values())
    assert WINDOWS in build(project, platforms.wheels[PURE], "-q").out
    assert "warning" not in build(project, *platforms.wheels.values()).out
    assert platforms.requests == []


def test_a_pin_that_takes_the_patched_wheel_is_named(project, platforms, tmp_path):
    platforms.publish(release(tmp_path, "1.1+cpu"))
    project.patch("a", RAISE)
    pin = build(project, "demo==1.1+cpu", "-q").out.rpartition("; pin ")[2].strip()
    project.uv("install", "--no-cache", "-i", platforms.index, "-f", project.folder / "out", pin)
    assert project.read(CORE) == "LIMIT = 20\n"
    write_files(project.folder, {"pyproject.toml": '[project]\ndependencies = ["Demo===1.0"]\n'})
    assert "demo===1.0 does not take" in build(project, platforms.wheels[PURE]).out


def test_a_shallow_clone_gives_the_same_label_or_fails(demo):
    def git(*words):
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
        subprocess.run(["git", *identity, *words], cwd=demo.registry, check=True)

    def in_clone(name, depth, output, code=0):
        git("clone", "-q", f"--depth={depth}", demo.registry.as_uri(), f"../{name}")
        return demo.run("wheel", demo.wheel, "-o", output, "--registry", name, code=code)

    demo.patch("a", RAISE)
    git("init", "-q")
    git("commit", "-qm", "Start", "--allow-empty")
    git("add", ".")
    git("commit", "-qm", "Add a patch")
    git("commit", "-qm", "Do something else", "--allow-empty")
    build(demo, demo.wheel)
    in_clone("deep", 3, "again")
    assert os.listdir(demo.folder / "again") == os.listdir(demo.folder / "out")
    assert "git fetch --unshallow" in in_clone("shallow", 2, "empty", code=2).err
    assert "is up to date" in in_clone("with-wheels", 1, "out").out
