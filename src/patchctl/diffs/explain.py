"""Says why a hunk does not fit: the hunk, the closest place in the file, and how they differ."""

from __future__ import annotations

import difflib
from collections import Counter

from patchctl.diffs.hunks import Lines, Misfit, comparable
from patchctl.diffs.section import shared_start

LINES_TO_SHOW = 24
WIDTH = 200
# Of two long lines, show this much before the first difference.
LEAD = 40
# A line that stands in more places than this says little about where the hunk belongs.
TELLING = 50
# If the file has none of a hunk's lines, look this many lines each way for a similar line.
NEARBY = 500


def explain(misfit: Misfit, file: Lines) -> list[str]:
    hunk = misfit.hunk
    pairs = zip(hunk.marks[:LINES_TO_SHOW], hunk.texts, strict=False)
    shown = [f"| {mark}{_text(line)}" for mark, line in pairs]
    if len(hunk.marks) > LINES_TO_SHOW:
        shown.append(f"| ... {len(hunk.marks) - LINES_TO_SHOW} more lines")
    if misfit.cause:
        return [*shown, misfit.cause]
    return shown + _closest(comparable(hunk.old), hunk.old_index, file)


def _closest(old: list[bytes], stated: int, file: Lines) -> list[str]:
    votes: Counter[int] = Counter()
    for index, line in enumerate(old):
        positions = file.find([line], TELLING + 1)
        if line.strip() and len(positions) <= TELLING:
            votes.update(position - index for position in positions)
    start = max(votes, key=lambda at: (votes[at], -abs(at - stated)), default=stated)
    for index, expected in enumerate(old):
        at = start + index
        found = file.keys[at] if 0 <= at < len(file.keys) else None
        if found == expected:
            continue
        if not votes:
            found, at = _most_alike(expected, at, file) or (found, at)
        column = _start_to_show(expected, found or b"")
        report = [f"expected at line {stated + index + 1}:  {_text(expected, column)}"]
        if found is None:
            return [*report, f"but the file has {len(file.keys)} lines, and none like it there"]
        report.append(f"closest, at line {at + 1}:  {_text(found, column) or '(blank)'}")
        return report + _subtle_difference(expected, found)
    return [f"it belongs after line {stated}, but the file has {len(file.keys)} lines"]


def _start_to_show(expected: bytes, found: bytes) -> int:
    differs_at = shared_start(expected, found)
    if differs_at > WIDTH - LEAD:
        return differs_at - LEAD
    return 0


def _subtle_difference(expected: bytes, found: bytes) -> list[str]:
    if found.rstrip(b"\n") == expected.rstrip(b"\n"):
        return ["they differ only in the newline at the end of the file"]
    if found.split() == expected.split():
        return ["they differ only in white space"]
    if found.decode("ascii", "ignore") == expected.decode("ascii", "ignore"):
        return ["they differ only outside ASCII; is the diff saved in another encoding?"]
    return []


def _most_alike(expected: bytes, near: int, file: Lines) -> tuple[bytes, int] | None:
    near = min(near, len(file.keys))
    nearby = range(max(near - NEARBY, 0), min(near + NEARBY, len(file.keys)))
    by_text = {_text(file.keys[at]): at for at in sorted(nearby, key=lambda at: -abs(at - near))}
    alike = difflib.get_close_matches(_text(expected), by_text, n=1)
    if not alike:
        return None
    at = by_text[alike[0]]
    return file.keys[at], at


def _text(line: bytes, start: int = 0) -> str:
    line = line.rstrip(b"\r\n")
    text = line[start : start + WIDTH].decode(errors="replace")
    if start:
        text = "..." + text
    if len(line) > start + WIDTH:
        text += "..."
    return text
