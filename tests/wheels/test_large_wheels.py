"""Large wheels are unpacked and downloaded only as far as steps and checks read them."""

import csv
import zipfile

import pytest
from support.indexes import public  # noqa: F401
from support.project import check, replace, step
from support.ranges import allow_ranges
from support.wheels import make_wheel, record_hash

from patchctl.export.wheels.build import LARGE_BYTES
from patchctl.sources.remote import SMALLEST_BYTES

CORE = "demo/core.py"
BLOB = "demo/lib/blob.bin"
FILES = {
    "demo/__init__.py": "",
    CORE: "LIMIT = 10\n",
    "demo/far/away/data.txt": "far",
    "demo/far/other.py": "",
    "demo-1.0.data/data/share/demo/a.txt": "one\n",
}
RAISE = replace(CORE, "10", "20")
READS_FAR = check(
    "python", code="import demo; assert open(demo.__path__[0] + '/far/away/data.txt').read()"
)


def repacked(wheel, edit=lambda name, data: data):
    """Compresses it at a level that zipfile does not choose. `edit` leaves RECORD behind."""
    with zipfile.ZipFile(wheel) as archive:
        members = {name: edit(name, archive.read(name)) for name in archive.namelist()}
    with zipfile.ZipFile(wheel, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return wheel


def large(project, **options):
    files = FILES | {BLOB: bytes(LARGE_BYTES)}
    return repacked(make_wheel(project.wheels, "demo", "1.0", files), **options)


def build(project, wheel):
    (made,) = project.run("wheel", wheel, "-o", "out", "--json").json["files"]
    with zipfile.ZipFile(project.folder / made) as archive:
        *names, record = archive.namelist()
        rows = list(csv.reader(archive.read(record).decode().splitlines()))[:-1]
        assert [row[:2] for row in rows] == [[n, record_hash(archive.read(n))] for n in names]
    return project.folder / made


def test_untouched_members_keep_their_compressed_bytes(project):
    source = large(project)
    parts = [
        step("delete", file="demo/far/other.py"),
        replace("{prefix}/share/demo/a.txt", "o", ""),
    ]
    project.patch("a", RAISE, *parts)
    made = build(project, source)
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(made) as new:
        assert new.getinfo(BLOB).compress_size == old.getinfo(BLOB).compress_size
    project.install_wheel(made)
    assert project.run("check", "--json").states == {"a": "applied"}
    assert project.read("demo/far/away/data.txt") == "far"
    assert (project.venv / "share/demo/a.txt").read_text() == "ne\n"
    assert not (project.site / "demo/far/other.py").exists()


def test_a_script_sees_every_file(project):
    project.patch("a", RAISE, READS_FAR)
    build(project, large(project))


def test_a_wrong_record_of_a_file_that_is_read_is_made_true(project):
    project.patch("a", RAISE)
    source = large(project, edit=lambda name, data: data.lower() if name == CORE else data)
    project.install_wheel(build(project, source))
    assert project.read(CORE) == "limit = 20\n"
    project.run("revert", "--all")
    project.assert_record_is_true()


@pytest.mark.parametrize("shadow", ["demo/core/__init__.py", "demo/core.so"])
def test_what_hides_a_patched_module_is_seen(project, index, shadow):
    make_wheel(index, "demo", "1.0", FILES | {shadow: ""})
    project.patch("a", RAISE)
    (finding,) = project.run("survey", "demo==1.0", "--json").json["patches"]
    assert finding["verdict"] == "conflict" and shadow in finding["detail"]


@pytest.fixture
def served(project, public):  # noqa: F811
    public.publish(make_wheel(project.wheels, "demo", "1.0", FILES | {BLOB: bytes(SMALLEST_BYTES)}))
    return public


def verdict(project):
    (finding,) = project.run("survey", "demo==1.0", "--json").json["patches"]
    return finding["verdict"]


def is_downloaded(tmp_path):
    return any((tmp_path / "downloads").glob("sha256/*"))


def test_a_survey_reads_only_parts_unless_a_script_is_to_run(project, served, tmp_path):
    sent = allow_ranges(served)
    data = "demo/far/away/data.txt"
    project.patch("a", replace(data, "far", "near"), check("text", file=data, has="near"))
    assert verdict(project) == "needed"
    assert 0 < sum(sent) < SMALLEST_BYTES / 50 and not is_downloaded(tmp_path)
    # A changed module is imported.
    project.patch("a", RAISE)
    assert verdict(project) == "needed" and is_downloaded(tmp_path)


def test_a_server_that_only_claims_ranges_gives_the_whole_wheel(project, served, tmp_path):
    allow_ranges(served, only_claims=True)
    project.patch("a", RAISE)
    assert verdict(project) == "needed" and is_downloaded(tmp_path)


def test_a_part_that_differs_from_record_is_not_believed(project, served):
    allow_ranges(served)
    other = make_wheel(project.wheels, "demo", "1.0", FILES | {BLOB: bytes(SMALLEST_BYTES)})
    with zipfile.ZipFile(other, "a") as archive, pytest.warns(UserWarning, match="Duplicate"):
        archive.writestr(CORE, "LIMIT = 30\n")
    served.files[other.name] = other.read_bytes()
    project.patch("a", RAISE)
    assert "sha256 that the index lists" in project.run("survey", "demo==1.0", code=3).err
