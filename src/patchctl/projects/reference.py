"""Says where a project gets patchctl. A bare name could fetch a stranger's package."""

from __future__ import annotations

import json
import os
import re
import shutil
import subprocess
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

import importlib_metadata
from packaging.requirements import Requirement

from patchctl.errors import UsageError
from patchctl.system import ospath
from patchctl.system.urls import path_of

_HINT = "Give --patchctl a URL, a path, or `patchctl==VERSION` if your own index has it."
_HARMLESS_FRAGMENT = re.compile(r"((sha\d+|md5|subdirectory|egg)=[^&]*&?)*")
# Some hosts take a token as a part of the path. These are the shapes that can be recognised.
_TOKEN = re.compile(r"\b(gh[pousr]_|github_pat_|gl[a-z]{2,4}-|pypi-AgE)[\w-]{16}|/t/[\w-]{16,}/")


class Reference(NamedTuple):
    requirement: str
    url: str = ""
    path: str = ""
    """If patchctl is inside the project, its path from there. Write this, and not the URL."""


def parse_reference(text: str, project: str, origin: str) -> Reference:
    """Reads a URL, a path or a requirement. Errors name `origin`, as `text` may hold a secret."""
    if os.path.exists(text):
        text = Path(ospath.in_real_folder(ospath.abspath(text))).as_uri()
    if "://" in text and not text.startswith("patchctl"):
        text = f"patchctl @ {text}"
    try:
        requirement = Requirement(text)
        has_secret = _has_secret(requirement.url or "")
    except ValueError:
        raise UsageError(f"{origin} is not a URL, an existing path or a pin", _HINT) from None
    if has_secret:
        raise UsageError(
            f"{origin} has a login, a token or a query in its URL, which would be committed",
            "Give --patchctl the URL without it. Installers take logins from git's credential "
            "helper, ~/.netrc or a keyring.",
        )
    is_pinned = any(each.operator == "==" for each in requirement.specifier)
    if requirement.name != "patchctl" or not (requirement.url or is_pinned):
        raise UsageError(f"{origin} does not say where patchctl is", _HINT)
    if not (url := requirement.url):
        return Reference(f"patchctl{requirement.specifier}")
    return Reference(f"patchctl @ {url}", url, _path_inside(project, url))


def own_reference(project: str) -> Reference:
    """Where the running patchctl was installed from, by PEP 610."""
    found = importlib_metadata.distributions(name="patchctl")
    text = next((each.read_text("direct_url.json") for each in found), None)
    if not text:
        raise UsageError("there is no record of where this patchctl was installed from", _HINT)
    origin = json.loads(text)
    url, fragments = origin["url"], []
    if vcs := origin.get("vcs_info"):
        # An older pip refuses a repository's URL that has no host.
        url = url.replace("file:///", "file://localhost/", 1)
        url = f"{vcs['vcs']}+{url}@{vcs['commit_id']}"
    if digest := origin.get("archive_info", {}).get("hashes", {}).get("sha256"):
        fragments.append(f"sha256={digest}")
    if "subdirectory" in origin:
        fragments.append(f"subdirectory={origin['subdirectory']}")
    requirement = f"patchctl @ {url}#{'&'.join(fragments)}".removesuffix("#")
    return parse_reference(requirement, project, "the record of this patchctl's install")


def doubt_about(reference: Reference, project: str) -> str:
    """Why teammates might not get this patchctl, or ""."""
    if not reference.url:
        return f"{reference.requirement} is safe only if every installer uses your own index"
    if reference.path:
        if _is_ignored(project, reference.path):
            return f"git ignores {reference.path}, and no clone can install without it"
        return ""
    url = urlsplit(reference.url)
    if url.scheme.endswith("file") or url.hostname in ("localhost", "127.0.0.1", "::1"):
        return (
            f"teammates cannot reach {reference.url}, which is on this machine\n"
            "Put its wheel in the project, or where they can, then: patchctl init --patchctl URL"
        )
    return ""


def _has_secret(url: str) -> bool:
    parts = urlsplit(url)
    login = unquote(parts.netloc.rpartition("@")[0])
    is_ssh_user = parts.scheme.endswith("ssh") and ":" not in login
    # A password with a slash in it ends the host early, and leaves text where the port should be.
    is_port_odd = re.search(r":(?!\d*$)[^\]]*$", parts.netloc.rpartition("@")[2])
    return bool(
        (login and not is_ssh_user)
        or is_port_odd
        or parts.query
        or not _HARMLESS_FRAGMENT.fullmatch(parts.fragment)
        or _TOKEN.search(unquote(url))
    )


def _path_inside(project: str, url: str) -> str:
    if not url.startswith("file:") or "subdirectory=" in url:
        return ""
    path, start = ospath.in_real_folder(path_of(url)), ospath.join(ospath.realpath(project), "")
    if not path.startswith(start):
        return ""
    return path.removeprefix(start)


def _is_ignored(project: str, path: str) -> bool:
    if not (git := shutil.which("git")):
        return False
    command = [git, "check-ignore", "--quiet", "--", path]
    return subprocess.run(command, cwd=project, capture_output=True).returncode == 0
