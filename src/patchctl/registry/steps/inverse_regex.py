"""Guesses at the substitutions that undo `re.sub(pattern, template, text)`.

A wrong guess does no harm: the caller reapplies the step to it, and compares with the real file.
"""

from __future__ import annotations

import re
from itertools import islice, product

MOST_GUESSES = 32
_ATOM = r"\\.|\[\^?]?(?:\\.|[^]\\])*]"
_PIECE = re.compile(rf"(?s)({_ATOM}|\((?:{_ATOM}|[^()\[\\])*\)|.)([*+?]\??|\{{[\d,]+}}\??)?")
_REFERENCE = re.compile(r"\\g<(\w+)>|\\([1-9]\d?)|\\.")
_EMPTY = re.compile(r"[$^]|\\[AZbB]|\(\?(<?[=!].*|[a-z]+\))", re.DOTALL)
_ESCAPES = {
    r"\s": [" ", r"\n", r"\t"],
    r"\d": list("0123456789"),
    r"\n": [r"\n"],
    r"\t": [r"\t"],
    r"\r": [r"\r"],
    r"\f": [r"\f"],
    r"\v": [r"\v"],
}


def inverse(pattern: str, template: str) -> list[tuple[re.Pattern[str], str]]:
    """Returns guesses, each a regex that matches the new text and a template for the old text."""
    names = re.compile(pattern).groupindex
    pieces = _PIECE.findall(pattern)
    groups = [atom for atom, _ in pieces if re.match(r"\((?!\?)|\(\?P<", atom)]
    # Drop anchors and lookarounds. For example, `^` fails once the template puts text before a
    # match.
    whole = "".join(atom + repeat for atom, repeat in pieces if not _EMPTY.fullmatch(atom))
    sources = dict(enumerate([whole, *groups]))
    kept: set[int] = set()
    new, done = "", 0
    for found in _REFERENCE.finditer(template):
        if name := found[1] or found[2]:
            number = names.get(name) or int(name)
            new += re.escape(re.sub("", template[done : found.start()], ""))
            if number in kept:
                new += f"(?P=g{number})"
            else:
                new += f"(?P<g{number}>{sources.get(number)})"
            kept.add(number)
            done = found.end()
    new += re.escape(re.sub("", template[done:], ""))

    try:
        return [(re.compile(new, re.MULTILINE), old) for old in _old_texts(pieces, groups, kept)]
    except re.error:
        return []


def _old_texts(pieces: list[tuple[str, str]], groups: list[str], kept: set[int]) -> list[str]:
    """Templates for what the pattern matched. The new text still has the groups in `kept`."""
    if 0 in kept:
        return [r"\g<g0>"]
    numbers = iter(range(1, len(groups) + 1))
    choices = []
    for atom, repeat in pieces:
        if atom in groups and (number := next(numbers)) in kept:
            choices.append([rf"\g<g{number}>"])
        else:
            choices.append(_spellings(atom, repeat))
    return _joined(choices)


def _spellings(atom: str, repeat: str) -> list[str]:
    """Texts that a piece of a pattern may have matched, written as templates."""
    if _EMPTY.fullmatch(atom):
        return [""]
    if atom[0] == "(" and len(atom) > 1:
        branches = re.sub(r"^\((\?:|\?P<\w+>)?|\)$", "", atom).split("|")
        once = [
            text
            for branch in branches
            for text in _joined([_spellings(*piece) for piece in _PIECE.findall(branch)])
        ]
    elif atom[0] == "[" and len(atom) > 1:
        once = [text for each in re.findall(r"\\.|.", atom[1:-1]) for text in _spellings(each, "")]
    elif atom[0] == "\\" and atom[1:].isalnum():
        once = _ESCAPES.get(atom, [])
    else:
        once = [atom[-1].replace("\\", r"\\")]
    if repeat.startswith(("*", "?")):
        return [*once, ""]
    return once


def _joined(choices: list[list[str]]) -> list[str]:
    return list(map("".join, islice(product(*choices), MOST_GUESSES)))
