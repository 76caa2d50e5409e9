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
_CLASSES = {r"\s": [" ", r"\n", r"\t"], r"\d": list("0123456789")}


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
            new += f"(?P=g{number})" if number in kept else f"(?P<g{number}>{sources.get(number)})"
            kept.add(number)
            done = found.end()
    new += re.escape(re.sub("", template[done:], ""))

    numbers = iter(range(1, len(groups) + 1))
    choices = []
    for atom, repeat in pieces:
        number = next(numbers) if atom in groups else -1
        choices.append([rf"\g<g{number}>"] if number in kept else _spellings(atom, repeat))
    olds = [r"\g<g0>"] if 0 in kept else _joined(choices)
    try:
        return [(re.compile(new, re.MULTILINE), old) for old in olds]
    except re.error:
        return []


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
        once = _CLASSES.get(atom, [atom] if atom[1] in "ntrfv" else [])
    else:
        once = [atom[-1].replace("\\", r"\\")]
    return [*once, ""] if repeat[:1] in ("*", "?") else once


def _joined(choices: list[list[str]]) -> list[str]:
    return list(map("".join, islice(product(*choices), MOST_GUESSES)))
