"""Runs one step through the API, on a real `--site` tree. Quicker than a venv and a process."""

import tempfile
import zipfile
from dataclasses import dataclass, field
from pathlib import Path

import patchctl
from support.project import snapshot, step, table, write_files
from support.wheels import make_wheel


@dataclass
class Outcome:
    state: str
    files: dict
    detail: str = field(default="", compare=False)


def unpacked(folder, files, name="demo", version="1.0"):
    site = Path(folder, "site")
    with zipfile.ZipFile(make_wheel(folder, name, version, files)) as wheel:
        wheel.extractall(site)
    return site


def run_parts(files, *parts, payloads=None):
    """Applies, and then also proves that a revert gives back the tree as it was."""
    with tempfile.TemporaryDirectory() as folder:
        site, registry = unpacked(folder, files), Path(folder, "patches")
        manifest = "\n".join([table("", package="demo", versions="*"), *parts])
        write_files(registry / "p", {"patch.toml": manifest, **(payloads or {})})
        before = snapshot(site)
        (status,) = patchctl.apply(registry=registry, site=site).patches
        after = {
            name: content if isinstance(content, str) else content[0]
            for name, content in snapshot(site).items()
            if content is not None and not name.startswith((".patchctl", "demo-1.0.dist-info"))
        }
        assert patchctl.revert(all=True, site=site).ok
        assert snapshot(site) == before
    return Outcome(status.state, after, status.detail)


def run_step(files, kind, payloads=None, **keys):
    return run_parts(files, step(kind, **keys), payloads=payloads)
