"""Patterns with several `$$$` take polynomial time, or are refused quickly."""

import ast
import re
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.steps import run_step

from patchctl.pysource.pattern import HOLE, Pattern
from patchctl.pysource.search import search

STATEMENTS = "".join(f"v{n} = 0\n" for n in range(3000))
ARGUMENTS = ", ".join(["0"] * 3000)
SECONDS = 20


def timed(source, match):
    start = time.process_time()
    result = run_step({"m.py": source}, "ast", file="m.py", match=match, rewrite="g()")
    assert time.process_time() - start < SECONDS
    return result


@pytest.mark.parametrize(
    ("source", "match"),
    [
        (STATEMENTS, "$X = 0\n$$$A\n$Y = 0\n$$$B\n$Z = 0\n$$$C\nzz()"),
        (f"f({ARGUMENTS})", "f($$$A, 0, $$$B, 0, $$$C, 0, $$$D, 1)"),
        (f"f({ARGUMENTS}) + f({ARGUMENTS}) + 2", "f($$$A, $$$B) + f($$$C, $$$D) + 1"),
        (f"f({ARGUMENTS})", "f($$$A, $X, $$$B, $X, $$$C, 1)"),
    ],
    ids=["statements", "arguments", "two lists", "a repeated hole with few values"],
)
def test_a_pattern_that_does_not_match_says_so(source, match):
    assert "found 0" in timed(source, match).detail


def test_a_match_at_the_far_end_is_found():
    result = timed(STATEMENTS + "zz()\n", "$X = 0\n$$$A\n$Y = 0\n$$$B\nzz()")
    assert result.files == {"m.py": b"g()\n"}


@pytest.mark.parametrize(
    ("source", "match"),
    [
        (STATEMENTS, "$X = 0\n$$$A\n$Y = 0\n$$$B\nzz($X, $Y)"),
        (f"f({ARGUMENTS})", "f($$$A, $$$B, $$$C, $$$A, $$$B, $$$C, 1)"),
    ],
    ids=["statements", "arguments"],
)
def test_repeated_holes_with_too_many_ways_are_refused(source, match):
    result = timed(source, match)
    assert result.state == "conflict" and "too many ways near line 1" in result.detail


@settings(max_examples=400)
@given(
    st.lists(st.sampled_from(["a", "b", "$X", "$Y", "$$$P", "$$$Q", "$$$R"]), max_size=6),
    st.text("ab", max_size=8),
)
def test_the_captures_are_those_of_a_regular_expression(items, letters):
    regex, seen = "", set()
    for item in items:
        name = item.lstrip("$")
        if item in seen:
            regex += f"(?P={name})"
        elif item != name:
            regex += f"(?P<{name}>{'.*?' if item.startswith('$$$') else '.'})"
            seen.add(item)
        else:
            regex += item
    expected = re.fullmatch(regex, letters)

    code = ast.parse(f"f({', '.join(letters)})")
    hits = search(Pattern(f"f({', '.join(items)})"), [code], as_expression=True)
    found = [
        {
            name.lstrip(HOLE): "".join(n.id for n in (value if type(value) is list else [value]))
            for name, value in hit.captures.items()
        }
        for hit in hits
    ]
    assert found == ([expected.groupdict()] if expected else [])
