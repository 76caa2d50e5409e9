"""Shows a real bug in transformers 5.12.1, then cures it, checks it and reverts it.

Everything happens in a scratch venv, which is removed afterwards. torch is not needed.
"""

import subprocess
import sys
import tempfile
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
LOADS_CUSTOM_CODE = ROOT / "patches/transformers-symlink/check.py"


def main(scratch):
    programs = scratch / "venv/bin"

    def patchctl(*arguments, expect=0):
        print("\n$ patchctl", *arguments, flush=True)
        code = subprocess.run([programs / "patchctl", *arguments], cwd=scratch).returncode
        if code != expect:
            sys.exit(f"That should have exited with {expect}, not {code}.")

    def hash_custom_code(*, works):
        print("\nHashing a model's custom code, laid out as in the Hugging Face cache:")
        command = [programs / "python", LOADS_CUSTOM_CODE]
        result = subprocess.run(command, capture_output=True, text=True)
        last_line = result.stderr.strip().rpartition("\n")[2]
        print(" ", last_line if result.returncode else "it works", flush=True)
        if not (result.returncode == 0 if works else last_line.startswith("FileNotFoundError")):
            sys.exit("That was not expected.")

    print("Installing patchctl and transformers 5.12.1 in a scratch venv...", flush=True)
    venv.create(scratch / "venv", symlinks=True, with_pip=True)
    install = [programs / "python", "-m", "pip", "install", "-qq", "--no-compile"]
    subprocess.run([*install, ROOT, "transformers==5.12.1"], check=True)

    hash_custom_code(works=False)
    patchctl("add", "transformers-symlink")
    patchctl("check", expect=1)
    patchctl("diff")
    patchctl("apply")
    hash_custom_code(works=True)
    patchctl("check")
    patchctl("revert", "--all")
    hash_custom_code(works=False)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="demo-") as folder:
        main(Path(folder))
