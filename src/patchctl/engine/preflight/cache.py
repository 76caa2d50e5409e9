"""The check cache: the last full answer, with every fact that it depended on.

While each fact still holds, so does the answer, and no manifest needs parsing. A cache that is
missing, damaged or from another version of patchctl is ignored. `files/facts.py` describes the
facts. This module knows how to confirm each kind, and not which facts there are.
"""

from __future__ import annotations

import marshal
import os
import sys

from patchctl.engine.preflight.in_process import guard_paused
from patchctl.errors import MachineError
from patchctl.files.fingerprint import digest_of, holds
from patchctl.model import PatchStatus, Report
from patchctl.storage import names
from patchctl.system import layout, ospath
from patchctl.system.filesystem import execute_bit_is, share_as_folder, type_at
from patchctl.system.lock import Lock
from patchctl.target.locate import Address, own_path
from patchctl.version import VERSION

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator
    from typing import Any

    from patchctl.files.facts import Fact

_FORMAT = 4
_DIGEST_LENGTH = 64
_VARIABLES = ("PYTHONHOME", "PYTHONNOUSERSITE", "PYTHONUSERBASE", "PYTHONPLATLIBDIR")


def fact_holds(fact: Fact) -> bool:
    return _is_true(*_stored(fact))


def _stored(fact: Fact) -> tuple[str, str, Any]:
    """Listings are long, and variables may be secret, so only their digests are stored."""
    value = fact.value
    if fact.kind == "listing":
        value = _listing_digest(value)
    elif not fact.is_about_path:
        value = _variable_digest(value)
    return fact.kind, fact.name, value


def _is_true(kind: str, name: str, value: Any) -> bool:
    if kind == "fingerprint":
        return holds(name, value)
    if kind == "execute bit":
        return execute_bit_is(name, value)
    if kind == "listing":
        return bool(_listing_digest(os.listdir(name)) == value)
    if kind == "type":
        return bool(type_at(name) == value)
    return bool(_variable_digest(os.environ.get(name)) == value)


def _listing_digest(found: Iterable[str]) -> str:
    caches = (names.CHECK_CACHE, names.GUARD_CACHE, names.REVERTED)
    kept = sorted(name for name in found if name != "__pycache__" and not name.startswith(caches))
    return digest_of([os.fsencode("/".join(kept))])


def _variable_digest(value: str | None) -> str:
    return digest_of([ascii(value).encode()])


def _identity(address: Address) -> list[object]:
    """Returns the values that decide which interpreter runs and where it looks for packages."""
    status = os.stat(address.python)
    identity: list[object] = [
        VERSION,
        _FORMAT,
        address.python,
        address.site,
        ospath.realpath(address.python),
        status.st_size,
        status.st_mtime_ns // 10**9,
        layout.machine(),
        [os.environ.get(name) for name in _VARIABLES],
    ]
    if address.is_own:
        identity.append([sys.version, sys.pycache_prefix, *own_path()])
    if search := os.environ.get("PYTHONPATH"):
        identity.append(["path", *map(ospath.abspath, search.split(os.pathsep))])
    if pycache_prefix := os.environ.get("PYTHONPYCACHEPREFIX"):
        identity.append(["pycache prefix", ospath.abspath(pycache_prefix)])
    return identity


def cache_folders(address: Address) -> Iterator[str]:
    """Yields the folders that may hold the check cache, without starting the interpreter."""
    if address.site:
        yield address.site
    elif address.is_own:
        yield from reversed(own_path())
    else:
        yield from layout.likely_sites(address.prefix)


def write_cache(
    site: str,
    address: Address,
    locks: list[str],
    registry: list[str],
    facts: list[Fact],
    imports: dict[str, Any],
    report: Report,
) -> None:
    by_scope: dict[str, list[object]] = {"registry": [], "environment": [], "package": []}
    for scope, stored in dict.fromkeys((fact.scope, _stored(fact)) for fact in facts):
        by_scope[scope].append(stored)
    content = {
        "identity": _identity(address),
        "locks": locks,
        "registry": list(map(ospath.abspath, registry)),
        "facts": by_scope,
        "imports": imports,
        "patches": [vars(patch) for patch in report.patches],
        "targets": report.targets,
    }
    path = ospath.join(site, names.CHECK_CACHE)
    if _read(path) != content:
        body = marshal.dumps(content, 2)
        if os.path.lexists(path):
            os.unlink(path)
        with open(path, "xb") as file:
            share_as_folder(file.fileno(), site)
            file.write(digest_of([body]).encode() + body)


def cached_report(
    addresses: list[Address], registry: list[str], *, applies: bool = False
) -> Report | None:
    """Returns the cached report if every target's cache still holds, and otherwise None.

    If `registry` is empty, a cache made from any registry is accepted.
    """
    report = Report()
    try:
        for address in addresses:
            cache = _cache_for(address)
            if cache is None or _is_doubtful_guess(address, cache):
                return None
            if not _holds(cache, address, registry, applies):
                return None
            report.patches += [PatchStatus(**patch) for patch in cache["patches"]]
            report.targets += cache["targets"]
    except (OSError, MachineError):
        return None
    return report


def _cache_for(address: Address) -> dict[str, Any] | None:
    identity = _identity(address)
    caches = (_read(f"{home}/{names.CHECK_CACHE}") for home in cache_folders(address))
    return next((each for each in caches if each and each["identity"] == identity), None)


def _is_doubtful_guess(address: Address, cache: dict[str, Any]) -> bool:
    """A guessed target may be the wrong one. The full check then refuses it, and says why."""
    if not address.guess:
        return False
    return address.guess.is_forbidden or all(each["version"] is None for each in cache["patches"])


def _holds(cache: dict[str, Any], address: Address, registry: list[str], applies: bool) -> bool:
    from patchctl.engine.preflight.recheck import Recheck

    facts = cache["facts"]["environment"] + cache["facts"]["package"]
    if registry:
        if list(map(ospath.abspath, registry)) != cache["registry"]:
            return False
        facts = cache["facts"]["registry"] + facts
    if not applies:
        facts = [fact for fact in facts if fact[0] != "condition"]
    with (
        guard_paused(),
        Lock(cache["locks"], exclusive=False, timeout=0, progress=lambda *_: None),
        Recheck(address, cache["imports"]) as imports,
    ):
        return all(_is_true(*fact) for fact in facts) and imports.hold()


def _read(path: str) -> dict[str, Any] | None:
    if not os.path.isfile(path):
        return None
    with open(path, "rb") as file:
        checksum, body = file.read(_DIGEST_LENGTH), file.read()
    if digest_of([body]).encode() != checksum:
        return None
    content: dict[str, Any] = marshal.loads(body)
    return content
