"""A step with `within` parses only part of a large file, and must find just the same."""

import argparse
import ast
import inspect

import pytest

from patchctl.pysource.excerpt import SMALLEST_CHARACTERS, parse_excerpt
from patchctl.pysource.module import definitions, parse_here

PADDING = f"# {'x' * SMALLEST_CHARACTERS}\n\n"


def found(tree, name):
    return [ast.dump(node, include_attributes=True) for node in definitions(tree, name)]


@pytest.mark.parametrize(
    "text",
    [
        'TEXT = """\n\ndef f(): 1\n\ndef g(): 2\n"""\n\ndef f(): 3\n',
        "@wrap\n\ndef f(): 1\n",
        "def f(): 1\n\ndef g(): 2\nif x:\n    def f(): 3\n\nclass f: 4",
        "def g(): 1\n\n\x0c\n\n@wrap\nasync def f(): 'é'\n",
    ],
)
def test_a_definition_is_found_as_in_the_whole_file(text):
    excerpt, whole = parse_excerpt(parse_here, "f", PADDING + text), parse_here(PADDING + text)
    assert found(excerpt, "f") == found(whole, "f") != []


def test_a_real_module_is_cut_down():
    text = inspect.getsource(argparse)
    excerpt, whole = parse_excerpt(parse_here, "Namespace", text), parse_here(text)
    assert found(excerpt, "Namespace") == found(whole, "Namespace") != []
    assert len(excerpt.body) < len(whole.body) / 5


def test_an_error_elsewhere_in_the_file_is_still_one():
    with pytest.raises(SyntaxError) as raised:
        parse_excerpt(parse_here, "f", f"{PADDING}def f(): 1\n\ndef g(: 2\n")
    assert raised.value.lineno == 5
