"""Runs the tests on Windows CPython under Wine. Arguments go to pytest.

It needs `wine` and `micromamba` on PATH, and pip in the Python that runs it. What it sets up is
kept beside the tests' other downloads.
"""

import hashlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

PYTHON = "3.11"
ROOT = Path(__file__).resolve().parents[1]
HOME = Path(os.environ.get("PATCHCTL_TEST_CACHE") or Path.home() / ".cache/patchctl-tests") / "wine"
# pip reads markers for its own Python, so what only Windows or an older Python needs is named here.
FOR_WINDOWS = ["colorama", "installer", "pywin32-ctypes", "lazy-importer", "typing-extensions"]
FOR_WINDOWS += ["backports.tarfile"]
TEMPORARY_FOLDERS = {"TMPDIR", "PYTEST_DEBUG_TEMPROOT"}


def wine(*command):
    """Returns the exit code. Python under Wine cannot write to an inherited file, only a pipe."""
    variables = {"WINEPREFIX": str(HOME / "prefix"), "WINEDEBUG": "-all"}
    # No offer to download Mono and Gecko, and no device manager, which slows every `stat`.
    variables["WINEDLLOVERRIDES"] = "mscoree,mshtml,winedevice.exe="
    # Starting Python is slow enough there with bytecode.
    variables["PYTHONDONTWRITEBYTECODE"] = ""
    # Keep temporary files on Wine's own drive. pytest clears its old folders, and Wine deletes the
    # target of a Unix link in place of the link. In an old venv, that is the machine's Python.
    # They are unset, since Debian's Wine cannot find its server under an empty TMPDIR.
    inherited = {name: os.environ[name] for name in os.environ.keys() - TEMPORARY_FOLDERS}
    with subprocess.Popen(
        ["wine", *command],
        cwd=ROOT,
        env=inherited | variables,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    ) as process:
        while chunk := process.stdout.read1():
            sys.stdout.buffer.write(chunk)
            sys.stdout.buffer.flush()
    return process.returncode


def windows_python():
    """A venv with the dependencies, which imports patchctl from this checkout."""
    inputs = (ROOT / "pyproject.toml").read_bytes() + repr((PYTHON, FOR_WINDOWS)).encode()
    base = HOME / f"python{PYTHON}"
    venv = HOME / f"venv-{hashlib.sha256(bytes(ROOT) + inputs).hexdigest()[:12]}"
    site = venv / "Lib/site-packages"
    if not (base / "python.exe").exists():
        # conda's pip would go to `lib`, which Wine cannot tell from `Lib`.
        create = ["create", "-qy", "-p", base, "-c", "conda-forge", "--platform", "win-64"]
        variables = os.environ | {"MAMBA_ADD_PIP_AS_PYTHON_DEPENDENCY": "false"}
        subprocess.run(["micromamba", *create, f"python={PYTHON}"], env=variables, check=True)
    if not (site / "checkout.pth").exists():
        shutil.rmtree(venv, ignore_errors=True)
        assert wine("winecfg", "/v", "win10") == 0
        assert wine(base / "python.exe", "-m", "venv", "--without-pip", f"Z:{venv}") == 0
        windows = ["--platform=win_amd64", f"--python-version={PYTHON}", "--only-binary=:all:"]
        install = ["install", "-q", "--no-compile", "--target", site, *windows]
        requirements = [f"{ROOT}[test]", *FOR_WINDOWS]
        subprocess.run([sys.executable, "-m", "pip", *install, *requirements], check=True)
        shutil.rmtree(site / "patchctl")
        (site / "checkout.pth").write_text(f"Z:{ROOT}/src\n")
    return venv / "Scripts/python.exe"


if __name__ == "__main__":
    sys.exit(wine(windows_python(), "-m", "pytest", "-q", "-p", "no:cacheprovider", *sys.argv[1:]))
