"""Builds a registry's requirement on patchctl. A bare name could fetch a stranger's package."""

from __future__ import annotations

import json
import os
from pathlib import Path
from urllib.parse import urlsplit

import importlib_metadata
from packaging.requirements import InvalidRequirement, Requirement

from patchctl.errors import UsageError

_HINT = "Give --patchctl a URL, a path, or `patchctl==VERSION` if your own index has it."


def given_reference(given: str) -> Requirement:
    if os.path.exists(given):
        given = Path(given).resolve().as_uri()
    is_url = "://" in given and not given.startswith("patchctl")
    try:
        requirement = Requirement(f"patchctl @ {given}" if is_url else given)
    except InvalidRequirement:
        raise UsageError("--patchctl is not a URL, an existing path or a pin", _HINT) from None
    is_pinned = any(each.operator == "==" for each in requirement.specifier)
    if requirement.name != "patchctl" or not (requirement.url or is_pinned):
        raise UsageError(f"--patchctl {given} does not say where patchctl is", _HINT)
    if urlsplit(requirement.url or "").password:
        raise UsageError("--patchctl has a password, which would be committed; leave it out")
    return requirement


def own_reference() -> Requirement:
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
    return Requirement(f"patchctl @ {url}#{'&'.join(fragments)}".removesuffix("#"))


def doubt_about(reference: Requirement) -> str:
    """Why teammates might not get this patchctl, or ""."""
    if not reference.url:
        return f"{reference} is safe only if every installer takes it from your own index"
    url = urlsplit(reference.url)
    if url.scheme.endswith("file") or url.hostname in ("localhost", "127.0.0.1", "::1"):
        return (
            f"teammates cannot reach {reference.url}, which is on this machine\n"
            "Put patchctl where they can, then: patchctl init --patchctl URL"
        )
    return ""
