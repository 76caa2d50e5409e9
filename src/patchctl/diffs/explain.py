"""Says why a hunk does not fit: the hunk, the closest place in the file, and how they differ."""

from __future__ import annotations

import difflib
from collections import Counter

from patchctl.diffs.hunks import Lines, Misfit, comparable

LINES_TO_SHOW = 24
WIDTH = 200
# A line that stands in more places than this says little about where the hunk belongs.
TELLING = 50


def explain(misfit: Misfit, file: Lines) -> list[str]:
    hunk = misfit.hunk
    shown = [f"| {mark}{_text(line)}" for mark, line in hunk.lines[:LINES_TO_SHOW]]
    if len(hunk.lines) > LINES_TO_SHOW:
        shown.append(f"| ... {len(hunk.lines) - LINES_TO_SHOW} more lines")
    lines = ", ".join(str(place + 1) for place in misfit.places)
    if len(misfit.places) > 1:
        return [*shown, f"it has moved, and fits at lines {lines}; give it more context"]
    if misfit.places:
        return [*shown, f"it fits at line {lines}, where another hunk changes the same lines"]
    return shown + _closest(comparable(hunk.old), hunk.old_index, file)


def _closest(old: list[bytes], stated: int, file: Lines) -> list[str]:
    votes: Counter[int] = Counter()
    for index, line in enumerate(old):
        positions = file.positions.get(line, [])
        if line.strip() and len(positions) <= TELLING:
            votes.update(position - index for position in positions)
    start = max(votes, key=lambda at: (votes[at], -abs(at - stated)), default=stated)
    for index, expected in enumerate(old):
        at = start + index
        found = file.keys[at] if 0 <= at < len(file.keys) else None
        if found == expected:
            continue
        if not votes:
            found, at = _most_alike(expected, file) or (found, at)
        report = [f"expected at line {stated + index + 1}:  {_text(expected)}"]
        if found is None:
            return [*report, f"but the file has {len(file.keys)} lines, and none like it there"]
        report.append(f"closest, at line {at + 1}:  {_text(found)}")
        if found.rstrip(b"\n") == expected.rstrip(b"\n"):
            report.append("they differ only in the newline at the end of the file")
        elif found.split() == expected.split():
            report.append("they differ only in white space")
        elif _text(found).encode("ascii", "ignore") == _text(expected).encode("ascii", "ignore"):
            report.append("they differ only outside ASCII; is the diff saved in another encoding?")
        return report
    return [f"it belongs after line {stated}, but the file has {len(file.keys)} lines"]


def _most_alike(expected: bytes, file: Lines) -> tuple[bytes, int] | None:
    by_text = {_text(line): line for line in file.positions}
    alike = difflib.get_close_matches(_text(expected), by_text, n=1)
    return (by_text[alike[0]], file.positions[by_text[alike[0]]][0]) if alike else None


def _text(line: bytes) -> str:
    return line.rstrip(b"\r\n")[:WIDTH].decode(errors="replace")
