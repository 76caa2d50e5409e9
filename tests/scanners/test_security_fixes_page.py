"""The security fix in docs/backporting.md, with the real grype and vexctl, and one advisory."""

import json
import sqlite3
import subprocess
from contextlib import closing

import pytest
from support.manual import follow, read
from support.project import check

pytestmark = pytest.mark.heavy

GHSA, CVE = "GHSA-h75v-3vvj-5mfj", "CVE-2024-34064"
ADVISORY = {"id": GHSA, "aliases": [CVE], "description": "xmlattr"}
AFFECTED = {"ranges": [{"version": {"type": "python", "constraint": "<3.1.4"}}]}
METADATA = """
create table db_metadata
    (build_timestamp datetime, model integer, revision integer, addition integer);
insert into db_metadata values ('2025-01-01 00:00:00+00:00', 6, 1, 4);
"""
ROWS = f"""
insert into providers (id) values ('github');
insert into blobs values (1, '{json.dumps(ADVISORY)}'), (2, '{json.dumps(AFFECTED)}');
insert into vulnerability_handles (id, name, status, provider_id, blob_id)
    values (1, '{GHSA}', 'active', 'github', 1);
insert into packages values (1, 'python', 'jinja2');
insert into affected_package_handles (vulnerability_id, package_id, blob_id) values (1, 1, 2);
"""


def output_of(*command):
    return subprocess.check_output(command, text=True)


@pytest.fixture(autouse=True)
def database(tmp_path, monkeypatch):
    """The first import makes grype's tables, and the second brings the advisory."""
    for name in ("DB_AUTO_UPDATE", "DB_VALIDATE_AGE", "CHECK_FOR_APP_UPDATE"):
        monkeypatch.setenv(f"GRYPE_{name}", "false")
    monkeypatch.setenv("GRYPE_DB_CACHE_DIR", str(tmp_path / "grype"))
    draft = tmp_path / "vulnerability.db"
    for script in (METADATA, ROWS):
        with closing(sqlite3.connect(draft)) as connection:
            connection.executescript(script)
        output_of("grype", "db", "import", draft)
        draft.write_bytes(next(tmp_path.glob("grype/*/vulnerability.db")).read_bytes())


def findings(project):
    """What grype reports, given what `vex` says now."""
    document = project.folder / "now.json"
    document.write_text(project.run("vex", code=None).out)
    report = json.loads(output_of("grype", f"dir:{project.venv}", "--vex", document, "-o", "json"))
    return [match["vulnerability"]["id"] for match in report["matches"]]


def test_the_page(project):
    said = follow(project, read("backporting.md", "Fix a vulnerability", "Tell the scanners"))
    before, _, after = said.partition("xmlattr")
    assert GHSA in before and GHSA not in after
    assert project.states() == {"xmlattr": "applied"}
    verdicts = project.run("survey", "jinja2==3.1.3", "jinja2==3.1.4", "--json").json["patches"]
    assert [each["verdict"] for each in verdicts] == ["needed", "upstream"]
    assert findings(project) == []

    merged = json.loads(output_of("vexctl", "merge", project.folder / "vex.json"))
    assert {(each["vulnerability"]["name"], each["status"]) for each in merged["statements"]} == {
        (CVE, "fixed"),
        (GHSA, "fixed"),
    }

    project.run("revert", "--all")
    assert findings(project) == [GHSA]
    only_the_test = check("pytest", source="../xmlattr/test_xmlattr.py")
    project.patch("bare", only_the_test, package="jinja2", versions="*")
    assert "DID NOT RAISE" in project.run("apply", "bare", code=1).err
    (project.registry / "bare/patch.toml").unlink()
    (project.registry / "bare").rmdir()

    project.pip("download", "--no-deps", "-d", project.wheels, "jinja2==3.1.3")
    project.run("wheel", *project.wheels.glob("*.whl"), "-o", "out")
    project.install_wheel(*project.folder.glob("out/*.whl"))
    assert GHSA in output_of("grype", f"dir:{project.venv}")
    assert findings(project) == []
