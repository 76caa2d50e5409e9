"""The GitHub action: its steps, run as the runner does, and the manual's workflows."""

import os
import re
import shutil
import subprocess

import pytest
import yaml
from support.project import ROOT, Project, replace, write_files

ACTION = yaml.safe_load((ROOT / "action.yml").read_text())
STEPS = ACTION["runs"]["steps"]


def use(project, temp, inputs, **variables):
    """Runs the steps until one fails. Returns that one or the last, and what was exported."""
    given = {name: each["default"] for name, each in ACTION["inputs"].items()} | inputs

    def filled(text):
        return re.sub(r"\$\{\{ inputs\.([\w-]+) }}", lambda found: given[found[1]], text)

    write_files(temp, {"exported": ""})
    runner = {"GITHUB_ACTIONS": "true", "GITHUB_ACTION_PATH": ROOT, "RUNNER_TEMP": temp}
    runner |= {"GITHUB_ENV": temp / "exported", **variables}
    for step in STEPS:
        write_files(temp, {"step.sh": step["run"]})
        own = {name: filled(value) for name, value in step.get("env", {}).items()}
        result = subprocess.run(
            [step["shell"], "--noprofile", "--norc", "-eo", "pipefail", temp / "step.sh"],
            cwd=project.folder / filled(step.get("working-directory", ".")),
            env=os.environ | runner | own,
            capture_output=True,
            text=True,
        )
        if result.returncode:
            break
    return result, (temp / "exported").read_text()


def test_no_expression_is_part_of_a_script():
    assert not any("${{" in step["run"] for step in STEPS)


@pytest.mark.heavy
def test_the_steps(demo, tmp_path):
    temp = tmp_path / "runner temp"
    demo.patch("a", replace("demo/core.py", "10", "20"), env={"POOL": "a b"})
    (demo.folder / "pyproject.toml").touch()
    on_path = {"PATH": f"{demo.venv}/bin:{os.environ['PATH']}"}

    def passes(inputs, **variables):
        result, exported = use(demo, temp, inputs, **variables)
        assert result.returncode == 0, result.stdout + result.stderr
        return exported

    result, exported = use(demo, temp, {"command": "check"}, **on_path)
    assert (result.returncode, exported) == (1, ""), result.stderr
    assert "::error file=" in result.stderr
    assert passes({"command": "apply\n--dry-run\n"}, **on_path) == ""
    assert "LIMIT = 10" in demo.read("demo/core.py")
    assert passes({}, **on_path) == "POOL=a b\n"
    assert "LIMIT = 20" in demo.read("demo/core.py")
    assert [path.name for path in demo.site.glob("*.dist-info")] == ["demo-1.0.dist-info"]
    assert passes({"command": "check"}, VIRTUAL_ENV=demo.venv) == "POOL=a b\n"

    inner = Project(demo.folder / "an app")
    inner.install_wheel(demo.wheel)
    inner.patch("b", replace("demo/core.py", "10", "30"), env={"INNER": "1"})
    assert passes({"working-directory": "an app", "python": "venv"}, **on_path) == "INNER=1\n"
    (inner.folder / ".venv").symlink_to("venv")
    assert passes({"working-directory": "an app", "command": "check"}, **on_path) == "INNER=1\n"

    (demo.folder / "pyproject.toml").write_text('[tool.patchctl]\npython = "venv"\n')
    assert passes({"command": "check"}) == "POOL=a b\n"
    named = ["check", "--registry", "../patches", "--python=../venv"]
    assert passes({"working-directory": "an app", "command": " ".join(named)}) == "POOL=a b\n"

    for name in ("command", "python"):
        result, _ = use(demo, temp, {name: 'check"; $(touch ran)'}, **on_path)
        assert result.returncode == 2 and not (demo.folder / "ran").exists()


@pytest.mark.heavy
def test_actionlint_passes_the_action_and_the_manuals_workflows(tmp_path):
    for program in ("actionlint", "shellcheck"):
        shutil.which(program) or pytest.skip(f"needs {program}")
    pages = "".join(page.read_text() for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")])
    shown = [text for text in re.findall(r"(?ms)^```yaml\n(.*?)^```", pages) if "jobs:" in text]
    assert len(shown) >= 2
    # actionlint reads an action's inputs but not its steps, so those become a workflow too.
    inputs = {name: {"type": "string"} for name in ACTION["inputs"]}
    job = {"runs-on": "ubuntu-latest", "steps": STEPS}
    steps = yaml.safe_dump({"on": {"workflow_call": {"inputs": inputs}}, "jobs": {"steps": job}})
    subprocess.run(["git", "init", "--quiet", tmp_path], check=True)
    shutil.copy(ROOT / "action.yml", tmp_path)

    def lint(*workflows):
        files = {f"{number}.yml": text for number, text in enumerate(workflows)}
        write_files(tmp_path / ".github/workflows", files)
        return subprocess.run(["actionlint"], cwd=tmp_path, capture_output=True, text=True)

    local = [text.replace("OWNER/patchctl@REV", "./") for text in shown]
    result = lint(steps, *local)
    assert result.returncode == 0, result.stdout + result.stderr
    misspelt = (text.replace("command:", "comand:") for text in local)
    assert 'input "comand" is not defined' in lint(*misspelt).stdout
