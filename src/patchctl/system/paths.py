"""Rules for the paths that manifests, diffs, archives and stored state name."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator

from patchctl.system import ospath

BYTECODE_FOLDER = "__pycache__"
DIST_INFO = "{dist-info}"
PREFIX = "{prefix}"
NAME_BYTES = 255

# Matches a path that would leave its folder on Windows: by a drive, a share or `..`.
_ESCAPES_ON_WINDOWS = r"^[A-Za-z]:|^\\|(?:^|[/\\])\.\.(?:[/\\]|$)"


def is_outside(path: str) -> bool:
    """Whether a tree's path lies outside the package. Only such paths are absolute."""
    return ospath.isabs(path)


def is_absolute_anywhere(path: str) -> bool:
    """Whether the path is absolute on POSIX or on Windows. A registry must load on both."""
    return bool(re.match(r"/|[A-Za-z]:[/\\]|\\\\", path))


def is_absolute_here(path: str) -> bool:
    """Whether the path is absolute on this system. On Windows it has to name a drive."""
    return is_outside(path) and (os.name != "nt" or bool(ospath.drive_of(path)))


def below_root(path: str) -> str:
    return path.removeprefix(ospath.root_of(path))


def portable(path: str, dist_info: str) -> str:
    """The path as it is on any release: with the dist-info's name replaced by its placeholder."""
    if is_within(path, dist_info):
        return DIST_INFO + path.removeprefix(dist_info)
    return path


def is_in_prefix(path: str) -> bool:
    """Whether `path` is a distribution's script or data file, such as `{prefix}/share/x`."""
    return is_within(path, PREFIX)


def is_contained(path: str) -> bool:
    """Whether `path` is relative and normalised, has no `..`, and has no overlong name."""
    # Substring tests are quicker than splitting, and this runs on every line of a RECORD.
    padded = f"/{path}/"
    if "//" in padded or "/./" in padded or "/../" in padded or "\0" in path:
        return False
    if (":" in path or "\\" in path) and re.search(_ESCAPES_ON_WINDOWS, path):
        return False
    encoded = path.encode(errors="replace")
    return len(encoded) <= NAME_BYTES or max(map(len, encoded.split(b"/"))) <= NAME_BYTES


def tidy(path: str) -> str:
    """Drops `.` and doubled slashes. Unlike `normpath` it keeps `..`, so callers can refuse it."""
    parts = "/".join(part for part in path.split("/") if part not in ("", "."))
    if ospath.drive_of(path).startswith("//"):
        return "//" + parts
    if path.startswith("/"):
        return "/" + parts
    return parts


def is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip("/") + "/")


def parents(path: str) -> Iterator[str]:
    """The folders above `path`, nearest first, without the root."""
    drive = len(ospath.drive_of(path))
    while len(path := path.rpartition("/")[0]) > drive:
        yield path


def link_stays_inside(link: str, target: str) -> bool:
    """Whether a link at `link` points inside the folder that `link` is relative to.

    A `..` after a name is refused, since that name may itself be a link.
    """
    parts = tidy(target).split("/")
    ups = next((index for index, part in enumerate(parts) if part != ".."), len(parts))
    return (
        bool(target)
        and not target.startswith("/")
        and "\0" not in target
        and not re.search(_ESCAPES_ON_WINDOWS, "/".join(parts[ups:]))
        and ".." not in parts[ups:]
        and ups <= link.count("/")
    )


def is_bytecode(path: str) -> bool:
    return f"/{BYTECODE_FOLDER}/" in f"/{path}/"


def is_url(text: str) -> bool:
    return "://" in text


def is_glob(pattern: str) -> bool:
    return any(character in pattern for character in "*?[")


def glob_regex(pattern: str) -> re.Pattern[str]:
    """Compiles a glob for use with `fullmatch`. `*` and `?` never match a `/`, but `**` does."""

    def translate(token: re.Match[str]) -> str:
        text = token[0]
        if text.startswith("**"):
            return "(?:.*/)?" if text.endswith("/") else ".*"
        if len(text) > 2:
            members = re.sub(r"[\\\[^&~|]", r"\\\g<0>", text[1:-1])
            if members.startswith("!"):
                return f"[^/{members[1:]}]"
            return f"[{members}]"
        return {"*": "[^/]*", "?": "[^/]"}.get(text) or re.escape(text)

    return re.compile(re.sub(r"(?s)\*{2,}/?|\[[^]]+]|.", translate, pattern), re.DOTALL)


def glob_parts(pattern: str) -> list[tuple[str, str]]:
    """Splits a glob into the (kind, text) pairs that `walk` takes.

    Each level becomes a plain name or a regex. Everything from the first `**` on becomes one regex.
    """
    names = tidy(pattern).lstrip("/").split("/")
    parts: list[tuple[str, str]] = []
    for index, name in enumerate(names):
        if "**" in name:
            return [*parts, ("any depth", glob_regex("/".join(names[index:])).pattern)]
        if is_glob(name):
            parts.append(("one level", glob_regex(name).pattern))
        else:
            parts.append(("name", name))
    return parts


def matcher(pattern: str) -> Callable[[str], bool]:
    """Returns a function that tests a distribution's paths against the glob.

    A path under `{prefix}` matches only if the glob starts with `{prefix}` too.
    """
    matches = glob_regex(pattern).fullmatch
    return lambda path: bool(matches(path)) and is_in_prefix(path) == is_in_prefix(pattern)
