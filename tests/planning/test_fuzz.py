"""Whatever a diff, a pattern or a manifest holds, only patchctl's own errors come out.

`nox -s fuzz` runs these for much longer, and with fresh seeds.
"""

import tempfile
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.project import check, step, table, write_files
from support.steps import unpacked

import patchctl
from patchctl.diffs.render import render
from patchctl.files.node import Node

SOURCE = '''\
"""Doc."""
from .other import helper
import os
@os.cached
def f(a, /, b=1, *c, d: "helper" = 2, **e):
    x = g(a + b, *c, k=(d), **e)  # why
    with a as z: return [helper(q) for q in x if q], f"{g(a)!r}"
class C(g(1)):
    y = lambda: g(g(2)); w = 3
'''
FILES = {"p/m.py": SOURCE, "p/t.txt": "a\nb\nc\nd\n", "p/b.bin": b"\0a", "p/sub/t.txt": "a\r\nb"}
HEAD = table("", package="demo", versions=">=1,<2")
DIFFS = [
    b"From "
    + b"0" * 40
    + b" Mon\n\n---\n"
    + render(
        {
            "p/t.txt": (Node.file(b"a\nb\nc\nd\n"), Node.file(b"a\nB\nc\nd", 0o755)),
            "p/b.bin": (Node.file(b"\0a"), Node.file(b"\0b")),
            "p/n ew": (None, Node.link("t.txt")),
            "p/sub/t.txt": (Node.file(b"a\r\nb"), None),
        }
    )
    + b"-- \n2.39\n",
    b"diff --git a/p/t.txt b/p/u.txt\nsimilarity index 100%\n"
    b"rename from p/t.txt\nrename to p/u.txt\n",
    b"--- old/t.txt\t1970-01-01 00:00:00 +0000\n+++ new/t.txt\n"
    b"@@ -1,2 +1,3 @@\n a\n+x\n b\n@@ -4 +4,0 @@\n-d\n",
]
MANIFEST = "\n".join(
    [
        HEAD
        + 'fixed-in = "2"\nmarker = "os_name != \'nt\'"\nexpires = 2030-01-01\nenv = { A = "b" }',
        step(
            "text", file="p/*.txt", regex="^(a)$", replace=r"\1!", count="all", versions=["==1.*"]
        ),
        step("copy", from_="p/sub", to="p/copy"),
        step("link", target="t.txt", to="p/link"),
        step("lazy-import", file="p/m.py", module=".other"),
        step("add-import", file="p/m.py", statement="import re"),
        step("delete", file="p/b.bin"),
        step("diff", source="d", strip=1, exclude=["x/**"], paths={"a": "p"}),
        check("signature", target="p.m:f", has=["a"]),
        check("text", file="{dist-info}/METADATA", lacks="zzz"),
    ]
).encode()
WORDS = [
    b"",
    b"\n",
    b"\r",
    b"\0",
    b"\xff",
    b"\\u0000",
    *b"\" ' \\ / .. - + @@ 0 -1 99999999999 * [ ] { } = , . ( \xc3\xa9".split(),
]


@st.composite
def mutated(draw, seeds):
    data = draw(st.sampled_from(seeds))
    for _ in range(draw(st.integers(0, 4))):
        start = draw(st.integers(0, len(data)))
        line = st.sampled_from(data.splitlines(keepends=True) or [b""])
        new = draw(st.sampled_from(WORDS) | line | st.binary(max_size=3))
        data = data[:start] + new + data[start + draw(st.sampled_from([0, 1, 2, 5, 40])) :]
    return data


def plan(manifest, diff=DIFFS[1]):
    """A dry run, so that no made-up path is ever written to, and no made-up code is run."""
    with tempfile.TemporaryDirectory() as folder:
        where = {
            "site": unpacked(folder, FILES),
            "registry": Path(folder, "patches"),
            "offline": True,
        }
        write_files(where["registry"], {"a/patch.toml": manifest, "a/d": diff})
        with suppress(patchctl.RegistryError):
            patchctl.diff(**where)
            return patchctl.apply(dry_run=True, **where).ok
    return False


@pytest.mark.parametrize("diff", DIFFS[:2])
def test_the_seeds_are_sound(diff):
    assert plan(HEAD + step("diff", source="d"), diff) and plan(MANIFEST)


@given(mutated(DIFFS))
def test_diffs(diff):
    plan(HEAD + step("diff", source="d"), diff)


@given(mutated([MANIFEST]))
def test_manifests(manifest):
    plan(manifest)


_HOLES = st.sampled_from(["$X", "$Y", "$$$XS", "$$$YS", "a", "1", "g", "x"])
_FORMS = [
    *(
        "{}",
        "g({})",
        "{}({})",
        "g({}, {})",
        "g({}, k={}, {})",
        "{} + {}",
        "{}.{}",
        "[{}]",
        "{} = {}",
    ),
    *("{}\n{}", "return {}", "import {}", "from .other import {}", "lambda {}: {}", "f'{{{}}}'"),
    *(
        "def {}({}):\n {}",
        "@{}\ndef f({}):\n {}",
        "class {}({}):\n {}",
        "with {} as {}: {}",
        "*{}",
        "",
    ),
]
_PATTERNS = st.recursive(
    _HOLES,
    lambda inner: st.builds(str.format, st.sampled_from(_FORMS), inner, inner, inner),
    max_leaves=6,
)


@given(_PATTERNS, _PATTERNS)
def test_patterns(match, rewrite):
    plan(HEAD + step("ast", file="p/m.py", match=match, rewrite=rewrite, count="all"))
