"""Reads the headers above a file's hunks, which say whether it is created, deleted or moved."""

from __future__ import annotations

import codecs
import os
import re

from patchctl.diffs.section import Section, shared_ending
from patchctl.errors import Invalid

NO_FILE = "/dev/null"
GIT_HEADER = "diff --git "

_QUOTED = r'"(?:[^"\\]|\\.)*"'
_STAMP = r"\d{4}-\d\d-\d\d \d\d:\d\d(?::\d\d(?:\.\d+)?)?(?: ?[-+]\d\d:?\d\d)?"
_EXTENDED = re.compile(
    r"(old mode|new mode|deleted file mode|new file mode|rename from|rename to|copy from|copy to"
    r"|similarity index|dissimilarity index|index) (.*)"
)
_PAIRED = [("old mode", "new mode"), ("rename from", "rename to"), ("copy from", "copy to")]
# How git's hash starts for an absent file, and for an empty file under SHA-1 and SHA-256.
_BLOBS_WITHOUT_CONTENTS = ("0000", "e69d", "473a")


def read_git_header(section: Section, lines: list[str], at: int) -> tuple[int, bool]:
    """Reads `diff --git` and its extended headers.

    Returns the index of the line after them, and whether they are a whole section by themselves.
    """
    pair = lines[at].removeprefix(GIT_HEADER).rstrip(" \t\r\n")
    fields = {}
    at += 1
    while at < len(lines) and (found := _EXTENDED.match(lines[at])):
        fields[found[1]] = found[2].rstrip(" \t\r")
        at += 1

    if any((one in fields) != (other in fields) for one, other in _PAIRED):
        raise Invalid("the diff is cut short or damaged: this header lacks its other half", line=at)
    _read_paths(section, pair, fields)
    _read_blobs_and_modes(section, fields)
    return at, _needs_no_hunks(section, fields)


def _read_paths(section: Section, pair: str, fields: dict[str, str]) -> None:
    section.copies = "copy from" in fields
    section.moves = "rename from" in fields and not section.copies
    moved = []
    if section.copies:
        moved = [_unquote(fields["copy from"]), _unquote(fields["copy to"])]
    elif section.moves:
        moved = [_unquote(fields["rename from"]), _unquote(fields["rename to"])]
    section.names = _split_pair(pair, moved, section.line)
    section.old_path, section.new_path = moved or _without_prefixes(*section.names)
    if "new file mode" in fields:
        section.old_path = None
    if "deleted file mode" in fields:
        section.new_path = None


def _read_blobs_and_modes(section: Section, fields: dict[str, str]) -> None:
    mode = ""
    if index := re.fullmatch(r"([0-9a-f]+)\.\.([0-9a-f]+)(?: (\d+))?\s*", fields.get("index", "")):
        section.old_blob, section.new_blob, mode = index.groups("")
    section.old_mode = _mode(fields.get("old mode"), fields.get("deleted file mode"), mode)
    section.new_mode = _mode(fields.get("new mode"), fields.get("new file mode"), mode)


def _needs_no_hunks(section: Section, fields: dict[str, str]) -> bool:
    has_effect = any(key.endswith((" mode", " from")) for key in fields)
    blobs = {section.old_blob, section.new_blob}
    promises_contents = fields.get("similarity index", "100%") != "100%" or (
        len(blobs) == 2 and not all(blob.startswith(_BLOBS_WITHOUT_CONTENTS) for blob in blobs)
    )
    # A deletion is complete without hunks, since `git diff -D` leaves them out.
    return has_effect and (section.new_path is None or not promises_contents)


def file_names(old_line: str, new_line: str) -> tuple[str, str]:
    """Returns the names on the `---` and `+++` lines. `/dev/null` is replaced by the other name."""
    old, new = _name_and_stamp(old_line)[0], _name_and_stamp(new_line)[0]
    if old == NO_FILE:
        return new, new
    if new == NO_FILE:
        return old, old
    return old, new


def read_file_names(section: Section, old_line: str, new_line: str) -> None:
    """Sets the section's paths from its `---` and `+++` lines. Its hunks must be read first."""
    if not any(section.names):
        section.names = file_names(old_line, new_line)
        section.old_path, section.new_path = _without_prefixes(*section.names)
    (old, old_stamp), (new, new_stamp) = _name_and_stamp(old_line), _name_and_stamp(new_line)
    fills = empties = False
    if len(section.hunks) == 1:
        (hunk,) = section.hunks
        fills = not hunk.marks.strip("+") and not hunk.old_index
        empties = not hunk.marks.strip("-") and not hunk.new_index
    # `diff -N` gives an absent file the Unix epoch as its date. Nix gives real files that date too,
    # so a file does not count as new if both sides have it.
    if old == NO_FILE or (fills and _is_absent(old_stamp) and not _is_absent(new_stamp)):
        section.old_path = None
    if new == NO_FILE or (empties and _is_absent(new_stamp)):
        section.new_path = None
    section.may_create = fills and not section.old_blob
    _refuse_contradiction(section)


def _refuse_contradiction(section: Section) -> None:
    if not section.old_path and not section.new_path:
        raise Invalid("the headers name no file", line=section.line)
    marks = {mark for hunk in section.hunks for mark in hunk.marks}
    if (not section.old_path and marks - {"+"}) or (not section.new_path and marks - {"-"}):
        raise Invalid(
            "the headers say that the file is absent on one side, but a hunk shows lines of it",
            line=section.line,
        )


def _without_prefixes(old: str, new: str) -> tuple[str, str]:
    """Returns both paths without `a/` and `b/`, or without the two folders that were compared."""
    old_parts, new_parts = old.split("/"), new.split("/")
    shared = new_parts[len(new_parts) - shared_ending(old_parts, new_parts) :]
    if old != new and shared:
        return "/".join(shared), "/".join(shared)
    if old == new or (old_parts[0], new_parts[0]) == ("a", "b"):
        return re.sub("^[ab]/", "", old), re.sub("^[ab]/", "", new)
    return old, new


def _split_pair(pair: str, moved: list[str], line: int) -> tuple[str, str]:
    """Splits the rest of a `diff --git` line into the old and the new name.

    Names may hold spaces, so this picks the split that agrees best with the rename or copy headers
    in `moved`. Without those headers, it picks the split whose halves end most alike.
    """
    if found := re.fullmatch(f"({_QUOTED}) (.+)", pair) or re.fullmatch(
        f'([^"]+) ({_QUOTED})', pair
    ):
        return _unquote(found[1]), _unquote(found[2])
    splits = [(pair[: gap.start()], pair[gap.end() :]) for gap in re.finditer(" ", pair[:8192])]
    if not splits:
        raise Invalid("this `diff --git` line does not name two files", line=line)

    def agreement(names: tuple[str, str]) -> int:
        if moved:
            return names[0].endswith(moved[0]) + names[1].endswith(moved[1])
        return shared_ending(*names)

    return max(splits, key=agreement)


def _name_and_stamp(line: str) -> tuple[str, str]:
    text = line[4:].rstrip("\r\n")
    if quoted := re.match(_QUOTED, text):
        return _unquote(quoted[0]), text[quoted.end() :].strip()
    name, tab, stamp = text.partition("\t")
    # Pasting a diff turns the tab into spaces.
    if not tab and (spaced := re.search(f" ({_STAMP})$", text)):
        name, stamp = text[: spaced.start()], spaced[1]
    return _unquote(name.strip(" ")), stamp


def _is_absent(stamp: str) -> bool:
    """Whether a timestamp marks an absent file: the Unix epoch, or svn's `(nonexistent)`."""
    found = re.match(
        r"(1970-01-01|1969-12-31) (\d\d):(\d\d):00(?:\.0+)?(?: ?([-+])(\d\d):?(\d\d))?\s*$", stamp
    )
    if not found:
        return bool(re.match(r"Thu Jan +1 00:00:00 1970|\(nonexistent\)", stamp))
    day, hours, minutes, sign, zone_hours, zone_minutes = found.groups("0")
    local = int(hours) * 60 + int(minutes)
    if day.startswith("1969"):
        local -= 24 * 60
    return local == int(sign + zone_hours) * 60 + int(sign + zone_minutes)


def _unquote(name: str) -> str:
    raw = name.encode("latin-1")
    if re.fullmatch(_QUOTED, name):
        raw = re.sub(
            rb"\\([0-3][0-7]{2}|[abtnvfr\"\\])",
            lambda escape: codecs.decode(escape[0], "unicode_escape").encode("latin-1"),
            raw[1:-1],
        )
    return os.fsdecode(raw)


def _mode(*texts: str | None) -> int | None:
    """The mode in the first of the headers that is there."""
    text = next(filter(None, texts), "")
    if re.fullmatch(r"[0-7]{6}\s*", text):
        return int(text, 8)
    return None
