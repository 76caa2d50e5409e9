"""git's hashes are hints: the hunks decide."""

import random
import re

import pytest
from support.diffs import numbered

from patchctl.diffs.content import blob_id, is_result, patched
from patchctl.diffs.parse import parse_diff
from patchctl.diffs.render import render
from patchctl.errors import Conflict
from patchctl.files.node import Node

A, B = "demo/a.py", "demo/b.py"
TEXT = numbered(30)
DRAFT, FINAL = (TEXT.replace("_5 = 5", f"_5 = {word!r}") for word in ("draft", "final"))


def edited(diff):
    return diff.replace(b"draft", b"final", 1)


def swapped(diff):
    return re.sub(rb"index (\w+)\.\.(\w+)", rb"index \2..\1", diff)


def test_an_edited_diff_applies_where_its_end_cannot_be_missing(benches, differ):
    diff = differ.git_diff({A: TEXT, B: TEXT}, {A: DRAFT, B: DRAFT})
    benches().install({A: TEXT, B: TEXT}).assert_gives(edited(diff), {A: FINAL, B: DRAFT})
    signed = differ.series({A: TEXT}, {A: DRAFT})
    benches().install({A: TEXT}).assert_gives(edited(signed), {A: FINAL})
    to_the_end = differ.git_diff({A: TEXT}, {A: DRAFT}, "-U30")
    benches().install({A: TEXT}).assert_gives(edited(to_the_end), {A: FINAL})


def test_a_diff_whose_end_could_be_missing_is_a_conflict(bench, differ):
    diff = edited(differ.git_diff({A: TEXT}, {A: DRAFT}))
    assert "cut short, or may have been edited" in bench.install({A: TEXT}).conflict(diff)
    (section,) = parse_diff(diff)
    assert section.reversed().may_be_cut
    section.may_be_cut = False
    assert patched(section, TEXT.encode(), A, "", by_number=False, explains=False) == FINAL.encode()
    diff = differ.git_diff({A: TEXT}, {A: TEXT + "last = 1"})
    assert "cut short" in bench.conflict(diff[: diff.index(b"\\ No")])


@pytest.mark.parametrize(
    ("old", "new"),
    [(TEXT, DRAFT), (TEXT, numbered(29)), (TEXT, "top = 0\n" + TEXT), (b"\0a", b"\0b")],
    ids=["change", "removal at the end", "addition at the top", "binary"],
)
def test_swapped_hashes_neither_prove_a_change_nor_make_it_twice(benches, differ, old, new):
    old, new = {"demo/a": old}, {"demo/a": new}
    diff = swapped(differ.git_diff(old, new))
    bench = benches().install(old)
    if b"GIT binary" in diff:
        bench.conflict(diff)
    else:
        bench.assert_gives(diff, new)
        benches().install(new).conflict(diff)


def test_the_hash_of_a_draft_does_not_prove_the_edited_change(benches, differ):
    diff = differ.git_diff({A: TEXT}, {A: DRAFT})
    assert benches().install({A: DRAFT}).apply(diff).state == "present"
    assert "already" not in benches().install({A: DRAFT}).conflict(edited(diff))
    last = {A: DRAFT.replace("_25 = 25", "_25 = 0")}
    series = differ.series({A: TEXT}, {A: DRAFT}, last)
    assert benches().install(last).apply(series).state == "present"
    benches().install(last).conflict(edited(series))


@pytest.mark.parametrize("seed", range(4))
def test_no_index_line_outweighs_the_hunks(seed):
    rng = random.Random(seed)
    for _ in range(100):
        lines = [b"line %d\n" % n for n in range(rng.randint(7, 30))]
        old = b"".join(lines)
        for edit in range(rng.randint(1, 3)):
            at = rng.choice([0, len(lines) - 1, rng.randrange(len(lines))])
            removed, added = rng.choice([(1, 0), (0, 1), (1, 1), (2, 2)])
            lines[at : at + removed] = [b"new %d %d\n" % (edit, n) for n in range(added)]
        new = b"".join(lines)
        if new == old:
            continue
        draft = new.replace(b"new", b"draft")
        (section,) = parse_diff(render({A: (Node.file(old), Node.file(new))}) + b"-- \n2.39.0\n")
        assert is_result(section, new)
        hashes = [blob_id(each) for each in (old, new, draft, b"stale")]
        section.old_blob, section.new_blob = rng.choices(hashes, k=2)
        assert patched(section, old, A, "", by_number=False, explains=False) == new
        assert not is_result(section, old)
        assert draft == new or not is_result(section, draft)
        with pytest.raises(Conflict):
            patched(section, new, A, "", by_number=False, explains=False)
