"""The check cache: the last full answer, with every fact that it depended on.

While each fact still holds, so does the answer, and no manifest needs parsing. A cache that is
missing, damaged or from another version of patchctl is ignored.
"""

from __future__ import annotations

import marshal
import os
import sys

from patchctl.errors import MachineError
from patchctl.files.fingerprint import digest_of, holds, read_chunks
from patchctl.model import PatchStatus, Report
from patchctl.preflight.in_process import guard_paused
from patchctl.storage import names
from patchctl.system import layout, ospath
from patchctl.system.filesystem import execute_bit_is, share_as_folder
from patchctl.system.lock import Lock
from patchctl.target.locate import Address, own_path
from patchctl.version import VERSION

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator
    from typing import Any

_FORMAT = 3
_DIGEST_LENGTH = 64
_VARIABLES = ("PYTHONHOME", "PYTHONNOUSERSITE", "PYTHONUSERBASE", "PYTHONPLATLIBDIR")


class Facts:
    def __init__(self) -> None:
        self.files: dict[str, str | None] = {}
        self.folders: dict[str, str | None] = {}
        self.executable: dict[str, bool] = {}
        self.variables: dict[str, str | None] = {}
        self.conditions: dict[str, str] = {}
        """Digests of the environment variables that `when` names. Only `apply` compares them."""

    def observe_file(self, path: str) -> None:
        self.files[path] = digest_of(read_chunks(path)) if os.path.isfile(path) else None

    def observe_condition(self, name: str) -> None:
        self.conditions[name] = _variable(name)

    def observe_folder(self, path: str) -> None:
        self.folders[path] = _listing(path)

    def hold(self) -> bool:
        return (
            all(os.environ.get(name) == value for name, value in self.variables.items())
            and all(_listing(path) == digest for path, digest in self.folders.items())
            and all(holds(path, fingerprint) for path, fingerprint in self.files.items())
            and all(execute_bit_is(path, x) for path, x in self.executable.items())
        )


def listing_digest(found: Iterable[str]) -> str:
    caches = (names.CHECK_CACHE, names.GUARD_CACHE, names.REVERTED)
    kept = sorted(name for name in found if name != "__pycache__" and not name.startswith(caches))
    return digest_of([os.fsencode("/".join(kept))])


def _variable(name: str) -> str:
    return digest_of([ascii(os.environ.get(name)).encode()])


def _listing(path: str) -> str | None:
    if os.path.isdir(path):
        return listing_digest(os.listdir(path))
    # An entry of `sys.path` may be a file, such as a zip.
    return "file" if os.path.exists(path) else None


def _identity(address: Address) -> list[object]:
    """Returns the values that decide which interpreter runs and where it looks for packages."""
    status = os.stat(address.python)
    search = os.environ.get("PYTHONPATH")
    pycache_prefix = os.environ.get("PYTHONPYCACHEPREFIX")
    return [
        VERSION,
        _FORMAT,
        address.python,
        address.site,
        ospath.realpath(address.python),
        status.st_size,
        status.st_mtime_ns // 10**9,
        layout.machine(),
        [sys.version, sys.pycache_prefix, *own_path()] if address.is_own else None,
        [ospath.abspath(entry) for entry in search.split(os.pathsep)] if search else None,
        pycache_prefix and ospath.abspath(pycache_prefix),
        [os.environ.get(name) for name in _VARIABLES],
    ]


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
    environment: Facts,
    imports: dict[str, Any],
    registry: tuple[list[str], Facts],
    report: Report,
) -> None:
    content = {
        "identity": _identity(address),
        "locks": locks,
        "environment": vars(environment),
        "imports": imports,
        "registry": [ospath.abspath(folder) for folder in registry[0]],
        "registry_facts": vars(registry[1]),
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
            caches = (_read(f"{home}/{names.CHECK_CACHE}") for home in cache_folders(address))
            identity = _identity(address)
            cache = next((each for each in caches if each and each["identity"] == identity), None)
            if cache is None or not _holds(cache, address, registry):
                return None
            conditions = cache["registry_facts"]["conditions"] if applies else {}
            if any(_variable(name) != digest for name, digest in conditions.items()):
                return None
            # A guessed target may be the wrong one. Leave it to the full check to refuse it and say
            # why.
            is_empty = all(patch["version"] is None for patch in cache["patches"])
            if address.guess and (address.guess.is_forbidden or is_empty):
                return None
            report.patches += [PatchStatus(**patch) for patch in cache["patches"]]
            report.targets += cache["targets"]
    except (OSError, MachineError):
        return None
    return report


def _holds(cache: dict[str, Any], address: Address, registry: list[str]) -> bool:
    from patchctl.preflight.recheck import Recheck

    def hold(key: str) -> bool:
        facts = Facts()
        vars(facts).update(cache[key])
        return facts.hold()

    is_same_registry = [ospath.abspath(folder) for folder in registry] == cache["registry"]
    if registry and not is_same_registry:
        return False
    with (
        guard_paused(),
        Lock(cache["locks"], exclusive=False, timeout=0, progress=lambda *_: None),
        Recheck(address, cache["imports"]) as imports,
    ):
        return (not registry or hold("registry_facts")) and hold("environment") and imports.hold()


def _read(path: str) -> dict[str, Any] | None:
    if not os.path.isfile(path):
        return None
    with open(path, "rb") as file:
        checksum, body = file.read(_DIGEST_LENGTH), file.read()
    return marshal.loads(body) if digest_of([body]).encode() == checksum else None
