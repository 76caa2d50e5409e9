"""Hooks for PyInstaller, which copies a package's files without importing them.

The guard has patched those by the time that PyInstaller runs. A bundle has no guard, so the build
must fail for a package that is stopped, and the bundle must set the patches' variables itself.
"""

import os
import sys
import tempfile

from .stops import dist_info_in, is_in_uv_cache


def hook_dirs() -> "list[str]":
    files, at_run_time = {}, {}
    for guard in sys.__dict__.get("patchctl_guards", ()):
        for module, packages in guard.cache["modules"].items():
            causes = (each["cause"] or _overlaid(guard.home, each["name"]) for each in packages)
            cause = "\n".join(filter(None, causes))
            variables = [item for each in packages for item in each["env"].items()]
            if cause:
                message = f"patchctl stopped the bundling of {module}\n{cause}"
                files[f"pre_safe_import_module/hook-{module}.py"] = f"raise SystemExit({message!a})"
            elif variables:
                at_run_time[module] = [f"patchctl_{module}.py"]
                lines = ["import os", *(f"os.environ.setdefault{each!a}" for each in variables)]
                files[f"rthooks/patchctl_{module}.py"] = "\n".join(lines)
    if not files:
        return []
    # PyInstaller reads the folder after this process has ended, so it is not deleted.
    folder = tempfile.mkdtemp(prefix="patchctl-")
    for name, text in (files | {"rthooks.dat": ascii(at_run_time)}).items():
        os.makedirs(os.path.dirname(os.path.join(folder, name)), exist_ok=True)
        with open(os.path.join(folder, name), "w", encoding="ascii") as file:
            file.write(text)
    return [folder]


def _overlaid(home: str, package: str) -> str:
    """An import is led past the plain copy that `uv run --with` puts first. PyInstaller is not."""
    folder = next((each for each in sys.path if dist_info_in(each, package)), "")
    if folder in ("", home) or not is_in_uv_cache(folder):
        return ""
    return (
        f"error: PyInstaller would take {package} from uv's cache, instead of the patched install\n"
        "  Add what `--with` names to the project."
    )
