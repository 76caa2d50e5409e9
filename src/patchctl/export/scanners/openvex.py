"""Writes an OpenVEX 0.2.0 document."""

from __future__ import annotations

import uuid
from collections.abc import Mapping
from datetime import datetime, timezone
from typing import Any
from urllib.parse import quote

from patchctl.export.scanners.advisories import Fixed
from patchctl.export.scanners.evidence import sentence
from patchctl.model import PatchStatus
from patchctl.target.distribution import Distribution
from patchctl.version import VERSION


def document(
    fixed: Fixed,
    purls: Mapping[str, list[str]],
    author: str,
    reasons: Mapping[tuple[str, str], str],
) -> dict[str, Any]:
    # Each id gets a statement of its own. A patch's ids need not be aliases of one advisory.
    statements = [
        {
            "vulnerability": {"name": advisory},
            "products": [{"@id": purl} for purl in purls[package]],
            "status": "fixed",
            "status_notes": _notes(patches, reasons),
        }
        for (advisory, package), patches in fixed.items()
    ]
    return {
        "@context": "https://openvex.dev/ns/v0.2.0",
        "@id": uuid.uuid4().urn,
        # OpenVEX requires an author. "Unknown Author" is also vexctl's default.
        "author": author or "Unknown Author",
        "timestamp": datetime.now(timezone.utc).isoformat(timespec="seconds"),
        "version": 1,
        "tooling": f"patchctl {VERSION}",
        "statements": statements,
    }


def _notes(patches: list[PatchStatus], reasons: Mapping[tuple[str, str], str]) -> str:
    names = ", ".join(f"{patch.id} (revision {patch.revision})" for patch in patches)
    seen = (sentence(patch.id, reasons[patch.id, patch.package]) for patch in patches)
    return "; ".join([f"Patched by {names}", *seen])


def purls_of(distribution: Distribution) -> list[str]:
    """Returns the package URLs (purls) by which scanners may know the distribution.

    Scanners compare purls as text, and spell the version as the metadata does. A purl keeps the
    dots of a name, but syft and grype write dashes, so a dotted name gets both spellings.
    """
    metadata = distribution.metadata
    names = dict.fromkeys([metadata.name.lower().replace("_", "-"), distribution.name])
    return [f"pkg:pypi/{name}@{quote(metadata.version, safe='')}" for name in names]
