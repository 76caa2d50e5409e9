"""Reads an OSV record from a file, or gets it and its aliases from OSV's API."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from patchctl import limits
from patchctl.authoring.advisories.record import Advisory, ids_of
from patchctl.authoring.surveys.releases import Releases
from patchctl.errors import Invalid, UsageError
from patchctl.registry.manifest import ADVISORY_ID
from patchctl.sources.download import redacted
from patchctl.sources.messages import HttpRequest, Refused

API = "https://api.osv.dev"
API_VARIABLE = "PATCHCTL_OSV_URL"
# Other databases describe other distributors' builds.
_DATABASES = ("CVE-", "GHSA-", "PYSEC-")
MOST_RECORDS = 10
_YAML = (".yaml", ".yml")


def advisory(name: str, releases: Releases) -> Advisory:
    """`name` is an id, or the path of a record in JSON or YAML."""
    if re.fullmatch(ADVISORY_ID, name) and not name.lower().endswith((".json", *_YAML)):
        records = _from_api(as_published(name), releases)
    else:
        records = {name: _from_file(name)}
    found = Advisory()
    for origin, record in records.items():
        if not record.get("withdrawn"):
            with _faults_of(origin):
                found.add(record)
    if not found.ids:
        raise UsageError(f"--advisory: {name} was withdrawn")
    return found


def as_published(id: str) -> str:
    """The id in the letter case of its database, which OSV and scanners insist on."""
    database, _, rest = id.partition("-")
    if id.upper().startswith(_DATABASES):
        return f"{database.upper()}-{rest.lower()}"
    return id


def _from_file(path: str) -> dict[str, Any]:
    if not os.path.isfile(path):
        raise UsageError(f"--advisory: {path} is neither an advisory's id nor a file")
    if os.path.getsize(path) > limits.ADVISORY_BYTES:
        raise UsageError(f"--advisory: {path} {limits.exceeded(limits.ADVISORY_BYTES)}")
    load: Callable[[bytes], object] = json.loads
    if path.lower().endswith(_YAML):
        # The base loader leaves every value a string, so that version 1.10 does not become 1.1.
        load = YAML(typ="base", pure=True).load
    with open(path, "rb") as file, _faults_of(path):
        return _record(load(file.read()))


def _from_api(id: str, releases: Releases) -> dict[str, dict[str, Any]]:
    """Maps ids to records. A CVE's own record seldom names the package, but its aliases do."""
    if releases.options.offline:
        raise UsageError(f"with --offline, --advisory must be a file, not {id}")
    api = (os.environ.get(API_VARIABLE) or API).rstrip("/")
    record, aliases = _get(api, id, releases)
    records = {id: record}
    for alias in [each for each in aliases if each.startswith(_DATABASES)][:MOST_RECORDS]:
        if alias not in records:
            records[alias], _ = _get(api, alias, releases)
    if not any(records.values()):
        raise UsageError(
            f"--advisory: {redacted(api)} has no record {id}",
            "Check the id, or give the record as a file.",
        )
    return {name: record for name, record in records.items() if record}


def _get(api: str, id: str, releases: Releases) -> tuple[dict[str, Any], list[str]]:
    """Returns the record, which is empty if OSV has none, and the ids that it also goes by."""
    url = f"{api}/v1/vulns/{id}"
    request = HttpRequest(url, redacted(url), limits.ADVISORY_BYTES, accept="application/json")
    client, progress = releases.index.client, releases.options.progress
    try:
        data = client.get(request, lambda response: b"".join(response.chunks), progress)
    except Refused as refusal:
        if refusal.status != 404:
            raise
        # OSV's message then lists the aliases that it knows.
        return {}, re.findall(ADVISORY_ID, refusal.text.partition("aliases")[2])
    with _faults_of(request.shown):
        record = _record(json.loads(data))
        return record, ids_of(record)


def _record(loaded: object) -> dict[str, Any]:
    if not isinstance(loaded, dict):
        raise Invalid("it is not one object")
    return loaded


@contextmanager
def _faults_of(origin: str) -> Iterator[None]:
    try:
        yield
    except (Invalid, ValueError, YAMLError, RecursionError) as fault:
        raise UsageError(f"--advisory: {origin} is not an OSV record: {fault}") from None
