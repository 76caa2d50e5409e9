"""Sets up .venv and runs the tests in it. Arguments go to pytest."""

import subprocess
import sys
import venv
from pathlib import Path

root = Path(__file__).resolve().parents[1]
python = root / (".venv/Scripts/python.exe" if sys.platform == "win32" else ".venv/bin/python")
if not python.exists():
    venv.create(root / ".venv", symlinks=sys.platform != "win32", with_pip=True)
subprocess.run(
    [python, "-m", "pip", "install", "--quiet", "--editable", ".[test]"], cwd=root, check=True
)
sys.exit(
    subprocess.run([python, "-m", "pytest", "-q", "-n", "auto", *sys.argv[1:]], cwd=root).returncode
)
