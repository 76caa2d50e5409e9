"""Random trees and edits, diffed by the real tools and by patchctl itself."""

import random
import re

from hypothesis import Phase, assume, given, settings
from hypothesis import strategies as st
from support.diffs import Executable, Link, read_tree, tool, write_tree

import patchctl
from patchctl.diffs.render import render
from patchctl.files.node import Node

NAMES = ["a", "b", "b/a", "b/c d", "core.txt", "sub/core.txt", "sub/demo/a", 'é "q"', "x -> y"]
LINES = [b"", b"", b"x", b"x", b"x", b" ", b"- ", b"-- a/b", b"++ b/b", b"@@ -1 +1 @@", b"\\ No"]
LINES += [b"caf\xe9", b"\f\r.", b"diff --git a/a b/a", b"2.39.0", b"\xef\xbb\xbf"]
KEPT = {"demo/__init__.py": b"VERSION = 1\n"}
seeds = st.integers(0, 2**32).map(random.Random)
# A smaller seed is no simpler a case, so there is nothing to shrink.
some = settings(max_examples=settings().max_examples // 2, phases=[Phase.generate])


def lines(rng, most):
    plain = [b"line %d" % rng.randrange(50) for _ in range(rng.choice([0, 10, 40]))]
    ending = rng.choice([b"\n"] * 5 + [b"\r\n"])
    return [line + ending for line in rng.choices(LINES + plain, k=rng.randint(0, most))]


def edited_text(rng, data):
    found = re.findall(rb"[^\n]*\n|[^\n]+", data)
    for _ in range(rng.randint(1, 4)):
        at = rng.choice([0, len(found), *rng.choices(range(len(found) + 1), k=4)])
        found[at : at + rng.randint(0, 3)] = lines(rng, 3)
    return b"".join(found).removesuffix(rng.choice([b""] * 6 + [b"\n"]))


def edited(rng, tree, *, text_only):
    """`diff -ruN` knows neither modes, links, binaries, nor files that are born or die empty."""
    tree = dict(tree)
    for path in rng.choices([f"demo/{name}" for name in NAMES], k=rng.randint(1, 6)):
        clashes = [p for p in tree if p.startswith(f"{path}/") or path.startswith(f"{p}/")]
        if text_only and path == "demo/b":
            continue
        for clash in clashes:
            del tree[clash]
        source = rng.choice([path, path, path, rng.choice(sorted(tree))])
        data = tree.get(source)
        if not isinstance(data, bytes):
            data = data.data if isinstance(data, Executable) else b"".join(lines(rng, 40))
        if source not in KEPT and rng.random() < 0.3:
            tree.pop(source, None)
        results = [edited_text(rng, data)] * 5 + [data, None]
        if not text_only:
            results += [
                b"",
                Executable(data),
                Link(rng.choice(["x", "y", "core.txt"])),
                data + b"\0",
            ]
        result = rng.choice(results)
        tree.pop(path, None)
        if result or (result is not None and not text_only):
            tree[path] = result
    return tree


def history(rng, length, *, text_only=False):
    trees = [edited(rng, edited(rng, KEPT, text_only=text_only), text_only=text_only)]
    while len(trees) <= length:
        tree = edited(rng, trees[-1], text_only=text_only)
        trees += [tree] * (tree != trees[-1])
    assume(trees[0] != trees[-1])
    return trees


def under(prefix, tree):
    return {prefix + path: content for path, content in tree.items()}


def assert_round_trip(benches, diff, old, new):
    benches().install(old).assert_gives(diff, new, versions="==1.0")
    assert benches().install(new).apply(diff).state in ("present", "conflict")


GIT_OPTIONS = [
    [],
    ["-U0"],
    ["-U1"],
    ["--no-prefix"],
    ["-C", "-C"],
    ["-B", "--no-renames"],
    ["--patience"],
]


@some
@given(seeds, st.sampled_from(GIT_OPTIONS), st.sampled_from(["", "src/", "libs/a b/python/"]))
def test_git_diff(benches, differ, rng, options, prefix):
    old, new = history(rng, 1)
    diff = differ.git_diff(under(prefix, old), under(prefix, new), *options)
    assert_round_trip(benches, diff, old, new)


@some
@given(seeds, st.sampled_from([[], ["-C", "-C"], ["-U1"]]))
def test_format_patch(benches, differ, rng, options):
    trees = history(rng, 3)
    assert_round_trip(benches, differ.series(*trees, options=options), trees[0], trees[-1])


@some
@given(seeds, st.sampled_from(["-u", "-U1", "-U9"]))
def test_diff(benches, differ, rng, context):
    old, new = history(rng, 1, text_only=True)
    assert_round_trip(benches, differ.compare(old, new, ("diff", "-rN", context)), old, new)


@some
@given(seeds)
def test_what_patchctl_writes_is_read_back_by_patchctl_and_git(benches, differ, rng):
    old, new = history(rng, 1)
    # `git apply` cannot put a folder in place of a link that leads into a loop.
    assume(old.get("demo/core.txt") != Link("core.txt"))
    bench = benches().install(old)
    bench.register(differ.git_diff(old, new))
    written = patchctl.diff(**bench.where).diff
    bench.assert_gives(written, new)
    write_tree(bench.folder / "git", old)
    tool("git", "apply", "-", cwd=bench.folder / "git", stdin=written)
    assert read_tree(bench.folder / "git") == new


def test_many_edits_of_a_long_file_are_written_line_by_line(bench):
    old = [b"line %d\n" % n if n % 3 else b"\n" for n in range(60_000)]
    new = [b"edited\n" if n % 10 == 5 else line for n, line in enumerate(old)]
    sides = b"".join(old), b"".join(new)
    written = render({"demo/a": (Node.file(sides[0]), Node.file(sides[1]))})
    assert len(re.findall(rb"(?m)^[-+](?![-+])", written)) == 2 * new.count(b"edited\n")
    bench.install({"demo/a": sides[0]}).assert_gives(written, {"demo/a": sides[1]})
