"""The merge of three texts gives git's result, and marks no more than it must."""

import random
import subprocess
from difflib import diff_bytes, unified_diff

import pytest

from patchctl.authoring.rebase.narrowing import narrowed
from patchctl.authoring.rebase.rebuilt import rebuilt_base
from patchctl.authoring.rebase.three_way import Clash, clashes, merged
from patchctl.diffs.parse import parse_diff

LINES = [b"a\n", b"b\n", b"\n", b"c\r\n", b"@@ -1 +1 @@\n", b"\\ d\n"]
# `git merge-file` has a conflict here, and `git cherry-pick` has none.
HARD = (b"b\nb\na\nb\nb\n", b"b\na\nb\na\nb\nd\na\n", b"b\na\nc\nb\na\nb\nd\na\n")


def test_what_cherry_pick_merges_comes_out_the_same(tmp_path):
    def git(*words):
        settings = ["-c", "user.name=t", "-c", "user.email=t@example.com"]
        command = ["git", "-C", tmp_path, *settings, "-c", "core.autocrlf=false", *words]
        return subprocess.run(command, capture_output=True, text=True).stdout

    def commit(side):
        for number, case in enumerate(cases):
            (tmp_path / str(number)).write_bytes(case[side])
        git("add", "-A")
        git("commit", "-qm", "Change")

    def edited(lines):
        at = chance.randrange(len(lines))
        new = chance.choices(LINES, k=chance.randrange(3))
        return b"".join([*lines[:at], *new, *lines[at + chance.randrange(3) :]])

    chance = random.Random(0)
    bases = [chance.choices(LINES, k=10) for _ in range(60)]
    cases = [HARD, *((edited(lines), b"".join(lines), edited(lines)) for lines in bases)]
    git("init", "-qb", "main")
    commit(1)
    commit(0)
    git("checkout", "-q", "main^")
    commit(2)
    git("-c", "merge.renames=false", "cherry-pick", "main")
    results = [(tmp_path / str(number)).read_bytes() for number in range(len(cases))]
    clean = [pair for pair in zip(cases, results, strict=True) if b"<<<" not in pair[1]]
    assert 30 < len(clean) < len(cases)
    for case, result in clean:
        assert b"".join(merged(*case)) == result


def test_a_reformatted_file_is_marked_only_where_the_patch_changes_it():
    base = [b'name_%d = "text"\n' % number for number in range(300)]
    theirs = [line.replace(b'"', b"'") for line in base[20:]]
    theirs[80] = b"name_100 = 'text' + more\n"
    ours = [*base[:100], b"name_100 = None\n", *base[101:200], b"added\n", *base[200:]]
    (clash,) = clashes(merged(*map(b"".join, (ours, base, theirs))))
    pieces = narrowed(clash)
    assert clashes(pieces) == [
        Clash([ours[100]], [base[100]], [theirs[80]], 100),
        Clash([b"added\n"], [], [], 200),
    ]
    kept = (b"".join(each.theirs) if isinstance(each, Clash) else each for each in pieces)
    assert b"".join(kept) == b"".join(theirs)


def test_two_versions_of_an_added_text_are_marked_where_they_differ():
    ours = [b"line %d\n" % number for number in range(30)]
    theirs = [*ours[:9], b"other\n", *ours[10:]]
    assert clashes(narrowed(Clash(ours, [], theirs))) == [Clash([ours[9]], [], [b"other\n"])]


@pytest.mark.parametrize(("gap", "is_placed"), [(b"", True), (b"drift\n", False)])
def test_a_neighbouring_hunk_tells_twins_apart_only_at_its_exact_distance(gap, is_placed):
    top = b"".join(b"top %d\n" % number for number in range(12))
    twin = b"a\nb\nc\nold\nd\ne\nf\ng\n"
    base = top + twin * 2
    ours = top.replace(b"top 3", b"fixed") + twin + twin.replace(b"old", b"new")
    (section,) = parse_diff(
        b"".join(diff_bytes(unified_diff, base.splitlines(True), ours.splitlines(True), b"f", b"f"))
    )
    release = b"first\n" + top + gap + twin * 2
    _, after = rebuilt_base(section.hunks, release, lambda *sides: b"MARKED\n")
    assert (after == b"first\n" + ours) == is_placed and (b"MARKED" in after) != is_placed
