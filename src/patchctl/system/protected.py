"""Which folders outside a distribution a patch may replace or purge."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterable

from patchctl.system import ospath
from patchctl.system.paths import below_root, is_within
from patchctl.system.spelling import folded

_HOME = r"/root|/(?:home|Users)/[^/]+"
_CACHE_NAME = r"(?i)(.*[._-])?caches?|__pycache__"
_CACHE_OF_EVERYTHING = r".*/\.cache|.*/Library/Caches|(/private)?/var/cache|.*/AppData/Local"
_SYSTEM = (
    r"/(bin|boot|dev|etc|home|lib|lib64|media|mnt|opt|proc|run|sbin|srv|sys|tmp|usr|var|Users)?"
    r"|/usr(/local)?(/(bin|etc|include|lib|lib64|sbin|share))?|/var/(lib|log|tmp)"
    # macOS
    r"|/private(/(etc|tmp|var(/(folders|log|tmp))?))?|/opt/homebrew|/Volumes(/[^/]+)?"
    r"|/Applications|/System(/.*)?|(/Users/[^/]+)?/Library"
    # Windows, after the drive
    r"|/Windows(/.*)?|/Program Files( \(x86\))?|/ProgramData|.*/AppData(/Roaming|/Local/Temp)?"
)
_FOLDS_CASE = sys.platform in ("win32", "darwin")


def refusal_to_replace(path: str, protected: Iterable[str] = ()) -> str:
    """Why the absolute `path` must not be replaced as a whole, or "" if it may."""
    if _is_within(_home(), path) or _matches(_HOME, path):
        return f"{path} is, or holds, a home folder"
    if _matches(_SYSTEM, path):
        return f"{path} is a system folder"
    if _holds_every_cache(path):
        return f"{path} holds every program's cache"
    for folder in protected:
        if _is_within(folder, path):
            return (
                f"{path} is, or holds, {folder}, which belongs to the environment or the registry"
            )
    return ""


def refusal_to_purge(path: str, protected: Iterable[str] = ()) -> str:
    """Like `refusal_to_replace`, but `path` must also be in a cache, and may be a glob."""
    folder, name = os.path.split(path)
    if not name.strip("*?.") and _holds_every_cache(folder):
        return f"{path} takes every program's cache"
    # Look only below the home folder, whose own path may have "cache" in it.
    below_home = path
    if _is_within(path, _home()):
        below_home = path[len(_home()) :]
    is_cache = any(re.fullmatch(_CACHE_NAME, part) for part in below_home.split("/"))
    if refusal := refusal_to_replace(path, protected):
        return refusal
    if not is_cache and not (_cache_home() and _is_within(path, _cache_home())):
        return f"{path} is not inside, or named as, a cache folder"
    return ""


def refusal_to_descend(pattern: str) -> str:
    """Why the glob's `**` is refused, or "". `**` may only search inside one program's cache."""
    start, stars, _ = expand_home(pattern).partition("**")
    if stars and (refusal := refusal_to_purge(ospath.normpath(start))):
        return f"`**` must come after the name of one cache, and {refusal}"
    return ""


def is_protected(path: str, protected: Iterable[str]) -> bool:
    return any(_is_within(path, folder) for folder in protected)


def _holds_every_cache(path: str) -> bool:
    is_named = bool(_cache_home()) and _is_within(path, _cache_home())
    return _matches(_CACHE_OF_EVERYTHING, path) or (is_named and _is_within(_cache_home(), path))


def _matches(pattern: str, path: str) -> bool:
    rest = path.removeprefix(ospath.drive_of(path)) or "/"
    return bool(path and re.fullmatch(pattern, rest, re.IGNORECASE if _FOLDS_CASE else 0))


def _is_within(path: str, folder: str) -> bool:
    if _FOLDS_CASE:
        path, folder = folded(path), folded(folder)
    return is_within(path, folder)


def _home() -> str:
    return ospath.realpath(ospath.expanduser("~"))


def _cache_home() -> str:
    named = os.environ.get("XDG_CACHE_HOME")
    return ospath.normpath(named) if named else ""


def glob_start(pattern: str, folder: str = "/") -> tuple[str, str]:
    """Returns the folder that a glob starts in, and the rest of the glob.

    The folder is a literal path, even if its name has glob characters.
    """
    if pattern == "~" or pattern.startswith("~/"):
        return expand_home("~/"), pattern[1:]
    if not ospath.isabs(pattern):
        return folder, pattern
    # On macOS, /tmp and /var are links into /private. Start there, because purging through a link
    # is refused.
    if sys.platform == "darwin" and pattern.startswith(("/tmp/", "/var/")):
        return "/private/", pattern
    pattern = ospath.slashed(pattern)
    return ospath.root_of(pattern), below_root(pattern)


def expand_home(path: str) -> str:
    if path == "~" or path.startswith("~/"):
        return _home().rstrip("/") + path[1:]
    return ospath.slashed(path)
