"""Wheels for tests: small ones made on the spot, and real ones from the user's index."""

import base64
import csv
import hashlib
import io
import os
import re
import shutil
import subprocess
import sys
import tempfile
import zipfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from patchctl.system.lock import Lock

# Real wheels are kept between runs, outside the checkout.
DOWNLOADS = Path(os.environ.get("PATCHCTL_TEST_CACHE") or Path.home() / ".cache/patchctl-tests")
# As the run began: a test may point pip at an index of its own.
USER_VARIABLES = dict(os.environ)
IS_WINE = sys.platform == "win32" and "WINECONFIGDIR" in os.environ


def as_bytes(content):
    return content.encode() if isinstance(content, str) else content


def record_hash(data):
    return "sha256=" + base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")


def sha256(path):
    return hashlib.sha256(Path(path).read_bytes()).hexdigest()


def make_wheel(folder, name, version, files, *, requires=(), executable=(), urls=()):
    stem = f"{re.sub(r'[-_.]+', '_', name)}-{version}"
    metadata = [f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"]
    metadata += [f"Requires-Dist: {requirement}\n" for requirement in requires]
    metadata += [f"Project-URL: {url}\n" for url in urls]
    members = {path: as_bytes(content) for path, content in files.items()}
    members[f"{stem}.dist-info/METADATA"] = "".join(metadata).encode()
    members[f"{stem}.dist-info/WHEEL"] = (
        b"Wheel-Version: 1.0\nGenerator: tests\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
    )
    record = io.StringIO()
    rows = [(path, record_hash(data), len(data)) for path, data in members.items()]
    csv.writer(record).writerows([*rows, (f"{stem}.dist-info/RECORD", "", "")])
    members[f"{stem}.dist-info/RECORD"] = record.getvalue().encode()

    Path(folder).mkdir(parents=True, exist_ok=True)
    wheel = Path(folder) / f"{stem}-py3-none-any.whl"
    with zipfile.ZipFile(wheel, "w") as archive:
        for path, data in members.items():
            info = zipfile.ZipInfo(path)
            info.create_system = 3  # Unix, whose modes these are.
            info.external_attr = (0o100755 if path in executable else 0o100644) << 16
            archive.writestr(info, data)
    return wheel


def pip(*arguments, python=None):
    """Real pip, with the user's own configuration."""
    target = ["--python", str(python)] if python else []
    command = [sys.executable, "-m", "pip", *target, *map(str, arguments)]
    result = subprocess.run(command, env=USER_VARIABLES, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@contextmanager
def made_once(name):
    """Yields the folder, and a scratch folder to fill if it is not there yet."""
    if IS_WINE:
        pytest.skip("needs the index, and pip under Wine does not see this machine's settings")
    DOWNLOADS.mkdir(parents=True, exist_ok=True)
    folder = DOWNLOADS / name
    (turn := DOWNLOADS / f"{name}.turn").mkdir(exist_ok=True)
    with Lock([str(turn)], exclusive=True, timeout=3600, progress=lambda *_: None):
        scratch = None if folder.exists() else Path(tempfile.mkdtemp(dir=DOWNLOADS))
        yield folder, scratch
        if scratch:
            scratch.chmod(0o755)
            scratch.rename(folder)


def real_wheel(requirement):
    """The wheel of `name==version`."""
    with made_once(requirement) as (folder, scratch):
        if scratch:
            flags = ["--no-deps", "--only-binary", ":all:", "--ignore-requires-python"]
            pip("download", *flags, "-d", scratch, requirement)
    return next(folder.glob("*.whl"))


def real_packages(*requirements, without=None):
    """A folder that holds these and their dependencies, less the distribution `without`."""
    digest = hashlib.sha256(repr((requirements, without)).encode()).hexdigest()[:12]
    with made_once(f"packages-{sys.implementation.cache_tag}-{digest}") as (folder, scratch):
        if scratch:
            pip("install", "--no-compile", "--target", scratch, *requirements)
            for path in scratch.glob(f"{without}*") if without else ():
                (shutil.rmtree if path.is_dir() else os.unlink)(path)
    return folder
