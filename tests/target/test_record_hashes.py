"""A wheel's RECORD may use a stronger hash than sha256, and installers keep its rows."""

import base64
import hashlib
import zipfile

import pytest
from support.project import replace
from support.wheels import make_wheel, record_hash

SOURCE = b"LIMIT = 10\n"


@pytest.mark.parametrize(
    ("algorithm", "installer"),
    [("sha512", "pip"), ("sha512", "uv"), ("sha384", "uv"), ("blake2b", "uv")],
)
def test_a_row_proves_a_change_that_a_script_made(project, tmp_path, algorithm, installer):
    digest = base64.urlsafe_b64encode(hashlib.new(algorithm, SOURCE).digest()).rstrip(b"=")
    row = algorithm.encode() + b"=" + digest
    plain = make_wheel(project.wheels, "demo", "1.0", {"demo.py": SOURCE})
    with zipfile.ZipFile(plain) as old, zipfile.ZipFile(tmp_path / plain.name, "w") as new:
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(record_hash(SOURCE).encode(), row))
    project.install_wheel(tmp_path / plain.name, installer=installer)
    assert row.decode() in project.read("demo-1.0.dist-info/RECORD")
    before = project.snapshot()
    project.patch("a", replace("demo.py", "LIMIT = 10", "LIMIT = 20"))
    project.run("apply")
    project.run("revert", "--all")
    assert project.snapshot() == before

    (project.site / "demo.py").write_text("LIMIT = 20\nOTHER = 1\n")
    assert project.run("apply", "--json", code=1).states == {"a": "conflict"}
    (project.site / "demo.py").write_text("LIMIT = 20\n")
    assert project.run("apply", "--json").states == {"a": "present"}
