"""Which folders outside a distribution a patch may replace or purge."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable

from patchctl.system.paths import is_within

_HOME = r"/root|/(?:home|Users)/[^/]+"
_CACHE_NAME = r"(?i)(.*[._-])?caches?|__pycache__"
_CACHE_OF_EVERYTHING = r".*/\.cache|.*/Library/Caches|/var/cache"
_SYSTEM = (
    r"/(bin|boot|dev|etc|home|lib|lib64|media|mnt|opt|proc|run|sbin|srv|sys|tmp|usr|var|Users)?"
    r"|/usr(/local)?(/(bin|etc|include|lib|lib64|sbin|share))?|/var/(lib|log|tmp)"
)


def refusal_to_replace(path: str, protected: Iterable[str] = ()) -> str:
    """Why the absolute `path` must not be replaced as a whole, or "" if it may."""
    home = os.path.realpath(os.path.expanduser("~"))
    if is_within(home, path) or re.fullmatch(_HOME, path):
        return f"{path} is, or holds, a home folder"
    if re.fullmatch(_SYSTEM, path):
        return f"{path} is a system folder"
    if _holds_every_cache(path):
        return f"{path} holds every program's cache"
    for folder in protected:
        if is_within(folder, path):
            return (
                f"{path} is, or holds, {folder}, which belongs to the environment or the registry"
            )
    return ""


def refusal_to_purge(path: str, protected: Iterable[str] = ()) -> str:
    """Like `refusal_to_replace`, and only for caches. `path` may be a glob."""
    folder, name = os.path.split(path)
    if not name.strip("*?.") and _holds_every_cache(folder):
        return f"{path} takes every program's cache"
    # Look only below the home folder, whose own path may have "cache" in it.
    below_home = path.removeprefix(os.path.realpath(os.path.expanduser("~")))
    cache_home = os.environ.get("XDG_CACHE_HOME")
    is_cache = any(re.fullmatch(_CACHE_NAME, part) for part in below_home.split("/"))
    if refusal := refusal_to_replace(path, protected):
        return refusal
    if not is_cache and not (cache_home and is_within(path, cache_home)):
        return f"{path} is not inside, or named as, a cache folder"
    return ""


def refusal_to_descend(pattern: str) -> str:
    """A `**` may only search inside one program's cache."""
    start, stars, _ = expand_home(pattern).partition("**")
    refusal = refusal_to_purge(os.path.normpath(start)) if stars else ""
    return f"`**` must come after the name of one cache, and {refusal}" if refusal else ""


def _holds_every_cache(path: str) -> bool:
    cache_home = os.environ.get("XDG_CACHE_HOME")
    return bool(re.fullmatch(_CACHE_OF_EVERYTHING, path)) or (
        bool(cache_home) and path == os.path.normpath(cache_home or "")
    )


def glob_start(pattern: str, folder: str = "/") -> tuple[str, str]:
    """The folder that a glob starts in, whose own name is no glob, and the rest of the glob."""
    if pattern == "~" or pattern.startswith("~/"):
        return expand_home("~/"), pattern[1:]
    return "/" if pattern.startswith("/") else folder, pattern


def expand_home(path: str) -> str:
    if path == "~" or path.startswith("~/"):
        return os.path.realpath(os.path.expanduser("~")).rstrip("/") + path[1:]
    return path
