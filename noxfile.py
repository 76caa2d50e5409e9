"""`nox` runs what CI runs. `nox -l` lists the heavier sessions."""

import os
import shutil
import tempfile
import zipapp as stdlib_zipapp
from pathlib import Path

import nox

nox.options.sessions = ["lint", "tests"]

OLDEST = "3.10"
# The tests that are known to run on Windows.
PORTABLE = """
    capture checks/test_checks.py checks/test_pytest_check.py cli/test_cli.py diffs
    guard/test_guard.py guard/test_init.py
    planning/test_apply.py planning/test_conditions.py planning/test_proof.py
    planning/test_states.py preflight registry scanners/test_vex.py sources/test_downloads.py
    sources/test_index_wheels.py steps/test_add_import.py steps/test_ast_step.py
    steps/test_file_steps.py steps/test_lazy_import.py steps/test_paths.py storage
    surveys/test_survey.py system target/test_environments.py target/test_prefix.py
    target/test_shadows.py target/test_target_choice.py wheels/test_wheel.py
""".split()  # noqa: SIM905
ZIPAPP_MAIN = """\
import sys

if sys.version_info < (3, 10):
    sys.exit("patchctl needs Python 3.10 or later; from there, --python can name a 3.9 target")

from patchctl.cli.main import run

run()
"""


def pytest(session, *arguments, **variables):
    session.install("-e", ".[test]")
    # `create_tmp` moves TMPDIR into the checkout, where patchctl would find its own project.
    variables["TMPDIR"] = tempfile.gettempdir()
    session.run("pytest", *arguments, *session.posargs, env=variables)


def heavy(session, *paths):
    pytest(session, "-m", "heavy", "-rsP", *paths)


@nox.session
def lint(session):
    """ruff on everything, and strict mypy on the source."""
    session.install("-e", ".[lint]")
    session.run("ruff", "check")
    session.run("ruff", "format", "--check")
    for platform in ("linux", "darwin", "win32"):
        session.run("mypy", "--platform", platform)


@nox.session
def tests(session):
    """The tests. For another interpreter, add `--force-python PATH`."""
    pytest(session, "-n", "auto")


@nox.session(python=OLDEST)
def lowest(session):
    """The tests, on the oldest Python and the oldest dependencies that pyproject.toml allows."""
    session.install("-e", ".[test]")
    project = nox.project.load_toml("pyproject.toml")["project"]
    session.install(*(each.replace(">=", "==", 1) for each in project["dependencies"]))
    session.run("pytest", "-n", "auto", *session.posargs, env={"PATCHCTL_TEST_COLD": "1"})


@nox.session
def durability(session):
    """Every crash point, power cut and disk fault, and a long run of the state machine."""
    heavy(session, "tests/transaction", "tests/cli/test_clean_failures.py")


@nox.session
def fuzz(session):
    """Made-up diffs, patterns and manifests, and the property tests, with fresh seeds."""
    pytest(
        session,
        "-n",
        "auto",
        "-m",
        "hypothesis",
        "--ignore=tests/transaction",
        HYPOTHESIS_PROFILE="thorough",
    )


@nox.session
def releases(session):
    """Diffs between real releases; `survey` and `retire` over the whole index."""
    heavy(session, "tests/diffs", "tests/surveys/test_survey_real.py")


@nox.session
def large(session):
    """FlashInfer on CPU torch, its 268 MB cubin wheel, and 1 GiB archives."""
    heavy(session, "tests/bundled", "tests/sources/test_downloads.py")


def conda_tools(session, *packages):
    """Installs programs from conda-forge with micromamba, and puts them last on PATH."""
    prefix = Path(session.create_tmp()).resolve() / "tools"
    create = ["micromamba", "create", "-qy", "-p", prefix, "-c", "conda-forge"]
    session.run(*create, *packages, external=True)
    session.env["PATH"] = f"{os.environ['PATH']}{os.pathsep}{prefix / 'bin'}"


@nox.session
def conda(session):
    """Upgrades, removals, clones and packs, by the real tools. Needs micromamba."""
    conda_tools(session, "conda", "conda-pack")
    heavy(session, "tests/target/test_conda.py", "tests/capture")


@nox.session
def images(session):
    """Builds and starts the manual's Dockerfiles. Needs root, buildah and mmdebstrap."""
    heavy(session, "tests/docs/test_dockerfiles.py")


@nox.session
def action(session):
    """Runs the GitHub action's steps, and lints it and the manual's workflows. Needs micromamba."""
    conda_tools(session, "actionlint", "shellcheck")
    heavy(session, "tests/test_action.py")


def install_installers(session):
    session.install("uv")
    tools = Path(session.create_tmp()).resolve()
    folders = {"UV_TOOL_DIR": str(tools), "UV_TOOL_BIN_DIR": session.bin}
    # PDM's `locked` extra pins the dependencies that it was released with.
    for tool in ("poetry", "pdm[locked]", "pip-tools", "hatch"):
        session.run("uv", "tool", "install", "--force", tool, env=folders)


@nox.session
def indexes(session):
    """The choice of index, held against that of pip, uv, Poetry and PDM."""
    install_installers(session)
    pytest(session, "tests/sources/test_index_oracle.py", "-s", PATCHCTL_ORACLE_EXAMPLES="100")


@nox.session
def wheels(session):
    """Patched wheels from lock to install, under uv, Poetry, pip-tools and pex."""
    install_installers(session)
    session.install("pex")
    heavy(session, "tests/wheels")


@nox.session
def scanners(session):
    """The manual's security fix. Needs grype and vexctl on PATH, and a TMPDIR outside /dev."""
    heavy(session, "tests/scanners")


@nox.session
def projects(session):
    """The guard in fresh clones under pip, pip-tools, Poetry, PDM, hatch and tox."""
    install_installers(session)
    session.install("tox")
    heavy(session, "tests/guard/test_fresh_clones.py")


# Ray and uWSGI have no build for Python 3.15 yet.
@nox.session(python="3.14")
def routes(session):
    """Fresh clones under uv's tools, Jupyter, uWSGI, bundlers and Ray. Needs a C compiler."""
    pytest(session, "-m", "", "-rs", "tests/guard/test_routes.py", "tests/guard/test_ray.py")


@nox.session(python=[f"3.{minor}" for minor in range(10, 16)])
def guard(session):
    """The guard's tests, on each Python that it supports."""
    pytest(session, "-n", "auto", "tests/guard")


@nox.session
def windows(session):
    """The portable tests, on Windows CPython under Wine. It needs `wine` and `micromamba`."""
    paths = [f"tests/{each}" for each in PORTABLE]
    session.run("python", "tests/wine.py", "-n", "auto", *paths, *session.posargs)


@nox.session
def ship(session):
    """The main job, from the sdist, a git URL, uvx and the zipapp."""
    heavy(session, "tests/test_shipping.py")


@nox.session
def bench(session):
    """The figures in docs/performance.md. Name suites, such as `peers` or `guard`, after --."""
    session.install(".[test]")
    session.run("python", "benchmarks/run.py", *session.posargs, env={"PYTHONPATH": "tests"})


@nox.session
def zipapp(session):
    """Builds dist/patchctl.pyz, or the path given after --."""
    scratch = Path(session.create_tmp())
    shutil.rmtree(scratch)
    session.run("pip", "wheel", "-q", "--no-deps", "-w", scratch, ".")
    pure = ["--platform", "any", "--python-version", OLDEST, "--only-binary", ":all:"]
    app = scratch / "app"
    # pip reads markers for its own Python, so what only the oldest needs is named here.
    session.run(
        "pip",
        "install",
        "-q",
        "--no-compile",
        *pure,
        "--target",
        app,
        *scratch.glob("*.whl"),
        "typing-extensions",
    )
    shutil.rmtree(app / "bin")
    (app / "__main__.py").write_text(ZIPAPP_MAIN)
    # Python cannot cache bytecode for a zip. Another version ignores these, and reads the source.
    session.run(
        "python",
        "-m",
        "compileall",
        "-qb",
        "--invalidation-mode=unchecked-hash",
        "-d",
        "patchctl.pyz",
        app,
    )
    target = Path(session.posargs[0] if session.posargs else "dist/patchctl.pyz")
    target.parent.mkdir(parents=True, exist_ok=True)
    stdlib_zipapp.create_archive(app, target, "/usr/bin/env python3", compressed=True)
    # zipapp lets only the owner run it, and an image runs it as another user.
    target.chmod(0o755)
    session.log(f"wrote {target}")
