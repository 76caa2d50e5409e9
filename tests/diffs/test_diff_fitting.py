"""Where hunks go, what a conflict says, and when a diff is in the files already."""

import random
import re
import shlex
import tracemalloc

import pytest
from support.diffs import Executable, normal, numbered, tool

from patchctl.diffs.content import patched
from patchctl.diffs.hunks import Lines
from patchctl.diffs.parse import parse_diff

A, B = "demo/a.txt", "demo/b.txt"
TEXT = numbered(30)
SHIFT = "moved\n" * 4


def changed(text, *numbers):
    for number in numbers:
        text = text.replace(f"_{number} = {number}\n", f"_{number} = new\n")
    return text


@pytest.fixture
def diff(differ):
    """A plain diff of one file, which has no hashes to go by."""
    return lambda old, new, context=3: differ.compare({A: old}, {A: new}, ("diff", f"-rU{context}"))


def test_hunks_fit_at_any_offset(bench, diff):
    def moved(text):
        return SHIFT * 500 + text.replace("line_15 = 15\n", "")

    new = changed(TEXT, 5, 25)
    bench.install({A: moved(TEXT)}).assert_gives(diff(TEXT, new), {A: moved(new)})


def test_there_is_no_fuzz(bench, diff):
    detail = bench.install({A: changed(TEXT, 2)}).conflict(diff(TEXT, changed(TEXT, 5)))
    assert "closest, at line 2:  line_2 = new" in detail


def test_line_numbers_choose_between_twins_only_in_the_diffs_source(benches, diff):
    new = TEXT + changed(TEXT, 5)
    fix = diff(TEXT * 2, new)
    assert "fits at lines 2, 32" in benches().install({A: TEXT * 2}).conflict(fix)
    benches().install({A: TEXT * 2}).assert_gives(fix, {A: new}, versions="==1.0")
    shifted = benches().install({A: SHIFT + TEXT * 2})
    assert "fits at lines 6, 36" in shifted.conflict(fix, versions="==1.0")


def test_a_hashless_insertion_without_context_goes_only_into_its_one_release(benches, diff):
    new = TEXT.replace("line_9 ", "added\nline_9 ")
    fix = diff(TEXT, new, 0)
    benches().install({A: TEXT}).assert_gives(fix, {A: new}, versions="==1.0")
    assert "no context" in benches().install({A: TEXT}).conflict(fix)
    edited = benches().install({A: TEXT})
    (edited.site / A).write_text(SHIFT + TEXT)
    assert "no context" in edited.conflict(fix, versions="==1.0")


def test_the_heading_settles_a_tie_and_keeps_a_hunk_out_of_another_function(benches, differ):
    def source(**bodies):
        return {A: "".join(f"def {name}():\n{body}" for name, body in bodies.items())}

    body = "".join(f"    {line}\n" for line in numbered(9).splitlines())
    fixed = changed(body, 5)
    fix = differ.git_diff(source(a=body, b=body), source(a=body, b=fixed))
    moved = benches().install(source(new=body, a=body, b=body))
    moved.assert_gives(fix, source(new=body, a=body, b=fixed))
    assert "not under `def b():`" in benches().install(source(a=body, b="    pass\n")).conflict(fix)


def test_a_git_diff_that_is_cut_between_hunks(bench, differ):
    fix = differ.git_diff({A: TEXT}, {A: changed(TEXT, 5, 25)})
    assert "cut short" in bench.install({A: TEXT}).conflict(fix[: fix.rindex(b"\n@@ -") + 1])


def test_a_conflict_shows_the_hunk_and_the_closest_place(demo, differ):
    old = demo.files["demo/core.py"].replace("value * 2", "2 * value").replace("\n\n\n", "\n", 1)
    new = old.replace("2 * value", "3 * value")
    demo.diff_patch("triple", differ.git_diff({"demo/core.py": old}, {"demo/core.py": new}, "-U1"))
    lines = demo.run("apply", code=1).err.splitlines()
    assert lines[0] == "error: triple does not fit demo 1.0"
    assert lines[2:10] == [
        "  patches/triple/fix.diff:5, hunk 1 of demo/core.py",
        "  |  def double(value):",
        "  | -    return 2 * value",
        "  | +    return 3 * value",
        "  |  ",
        "  expected at line 3:      return 2 * value",
        "  closest, at line 5:      return value * 2",
        f"  Try: patchctl refresh triple --to 1.0 --python {shlex.quote(str(demo.python))}",
    ]
    assert "Nothing was changed." in lines[-1]


@pytest.mark.parametrize(
    ("found", "said"),
    [
        ("caf\xe9  = 1\n".encode(), "only in white space"),
        ("caf\xe9 = 1".encode(), "only in the newline"),
        ("caf\xe9 = 1\n".encode("latin-1"), "another encoding"),
        (b"", "the file has 0 lines"),
    ],
)
def test_a_conflict_names_a_difference_that_is_hard_to_see(bench, diff, found, said):
    assert said in bench.install({A: found}).conflict(diff("caf\xe9 = 1\n", "x\n"))


# The diff's two sides and its context, then a file on which any result would be a guess.
BLOCK = numbered(7, "twin")
GUESSES = {
    "the end of the file has grown": (TEXT, TEXT + "def new():\n", 3, TEXT + "    tail\n"),
    "lines would be joined": ("a\nb\n", "a\nb", 3, "a\nb\nc\n"),
    "after a line with no newline": ("a\n", "a\nb\n", 0, "a"),
    "no context, beside a moved hunk": (
        TEXT,
        changed(TEXT, 20).replace("line_9 ", "added\nline_9 "),
        0,
        SHIFT + TEXT,
    ),
    "the last line changed, and is not gone": (TEXT, numbered(29), 3, changed(TEXT, 30)),
    "the same, with little context": (TEXT, numbered(29), 1, changed(TEXT, 30)),
    "the first line changed, and is not gone": (TEXT, TEXT[11:], 3, changed(TEXT, 1)),
    "one of two last lines is left": (
        TEXT,
        changed(numbered(29), 29),
        3,
        changed(TEXT, 29),
    ),
    "the new line stands elsewhere": ("a\nb\nc\n", "a\nz\nc\n", 0, "a\nB\nc\nz\n"),
    "a moved twin looks patched": (
        BLOCK,
        BLOCK.replace("twin_4", "added\ntwin_4"),
        3,
        SHIFT + BLOCK + BLOCK.replace("twin_4", "added\ntwin_4"),
    ),
    "the old lines stand twice, beside a patched twin": (
        BLOCK,
        changed(BLOCK, 4),
        3,
        SHIFT + BLOCK * 2 + changed(BLOCK, 4),
    ),
    "the new line has moved into place": ("a\nb\n", "a\nc\n", 0, "top\nc\na\nb\n"),
    "one hunk of two": (TEXT, changed(TEXT, 5, 25), 3, changed(TEXT, 5)),
    "only the addition at the end": (TEXT, changed(TEXT, 5) + "end\n", 1, TEXT + "end\n"),
    "only the addition at the top": (TEXT, "top\n" + changed(TEXT, 25), 3, "top\n" + TEXT),
    "all but a removal": (TEXT, changed(numbered(29), 5), 0, changed(TEXT, 5)),
    "one hunk of two, with a twin": (
        BLOCK * 2 + TEXT,
        changed(BLOCK, 4) + BLOCK + changed(TEXT, 25),
        3,
        changed(BLOCK, 4) + BLOCK + TEXT,
    ),
}


@pytest.mark.parametrize("case", GUESSES)
def test_a_guess_is_neither_applied_nor_present(bench, diff, case):
    old, new, context, found = GUESSES[case]
    assert A in bench.install({A: found}).conflict(diff(old, new, context))


def test_lines_with_no_context_go_only_into_the_file_that_the_hash_names(benches, differ):
    new = TEXT.replace("line_9 ", "added\nline_9 ")
    fix = differ.git_diff({A: TEXT}, {A: new}, "-U0")
    assert "no context" in benches().install({A: SHIFT + TEXT}).conflict(fix)
    windows = benches().install({A: TEXT.replace("\n", "\r\n")})
    windows.assert_gives(fix, {A: new.replace("\n", "\r\n")})


def test_a_written_hunk_with_little_context_may_add_lines_anywhere(bench):
    fix = f"--- {A}\n+++ {A}\n@@ -1 +1,2 @@\n line_5 = 5\n+added\n"
    bench.install({A: TEXT}).assert_gives(fix, {A: TEXT.replace("line_6", "added\nline_6")})


def test_hunks_that_change_the_same_lines_conflict(bench):
    hunk = "@@ -5 +5 @@\n-line_5 = 5\n+x\n"
    assert "same lines" in bench.install({A: TEXT}).conflict(f"--- {A}\n+++ {A}\n" + hunk * 2)


START = {A: TEXT, B: numbered(20, "b")}
# The changes of each commit.
HISTORIES = {
    "an edit": [{A: changed(TEXT, 5, 25)}],
    "an addition at the end": [{A: TEXT + "end\n"}],
    "a removal at the end": [{A: numbered(28)}],
    "a new file": [{"demo/new/c.txt": "c\n"}],
    "a new file with no last newline": [{"demo/c.txt": "c"}],
    "a deletion": [{B: None}],
    "a deletion and an edit": [{A: changed(TEXT, 5), B: None}],
    "a rename": [{A: None, "demo/c.txt": changed(TEXT, 5)}],
    "a copy of an edited file": [{A: changed(TEXT, 5), "demo/c.txt": changed(TEXT, 6)}],
    "a mode": [{A: Executable(TEXT.encode())}],
    "a series on one line": [{A: changed(TEXT, 5)}, {A: changed(TEXT, 5).replace("new", "newer")}],
    "a series at the end": [{A: TEXT + "one\n"}, {A: TEXT + "two\n"}, {A: TEXT + "two\n3\n"}],
    "a series that ends in a deletion": [
        {A: changed(TEXT, 5), B: Executable(START[B].encode())},
        {B: None},
    ],
    "a series on a new file": [{"demo/c": TEXT}, {"demo/c": None, "demo/d": changed(TEXT, 5)}],
}


def trees(history):
    found = [START]
    for changes in history:
        found.append(found[-1] | changes)
    return found


@pytest.mark.parametrize("history", HISTORIES)
@pytest.mark.parametrize("command", [("patch", "-p1"), ("git", "apply")], ids=" ".join)
def test_a_diff_that_another_tool_applied_is_present(bench, differ, history, command):
    versions = trees(HISTORIES[history])
    series = differ.series(*versions, options=["-C"])
    bench.install(START)
    for mail in re.split(rb"(?m)^(?=From )", series)[1:]:
        tool(*command, cwd=bench.site, stdin=mail)
    assert bench.files == normal(versions[-1])
    assert bench.apply(series).state == "present"
    assert bench.apply(re.sub(rb"(?m)^index .*\n", b"", series)).state == "present"


def test_a_scripts_change_is_present_though_its_twin_is_unpatched(bench, diff):
    new = changed(BLOCK, 4) + BLOCK
    bench.install({A: BLOCK * 2}).site.joinpath(A).write_text(new)
    assert bench.apply(diff(BLOCK * 2, new), versions="==1.0").state == "present"


def test_a_change_that_upstream_moved_only_seems_to_be_there(bench, differ):
    new = changed(TEXT, 5, 25) + "end\n"
    fix = differ.git_diff({A: TEXT}, {A: new})
    assert "seems to be there" in bench.install({A: SHIFT + new}).conflict(fix)


@pytest.mark.parametrize(
    "done", [{A: changed(TEXT, 5)}, {"demo/c": "c\n"}, {B: None, "demo/d": START[B]}]
)
def test_half_of_the_files_is_a_conflict_that_says_so(bench, differ, done):
    new = {A: changed(TEXT, 5), "demo/c": "c\n", "demo/d": START[B]}
    detail = bench.install(START | done).conflict(differ.git_diff(START, new))
    assert "only part of the patch seems to be in the files" in detail


@pytest.mark.parametrize("history", [name for name in HISTORIES if "series" in name])
def test_the_start_of_a_series_is_not_the_series(bench, differ, history):
    versions = trees(HISTORIES[history])
    assert "only part" in bench.install(versions[1]).conflict(differ.series(*versions))


def test_a_series_is_not_present_without_its_mode(bench, differ):
    new = changed(TEXT, 5)
    series = differ.series({A: TEXT}, {A: new}, {A: Executable(new.encode())})
    assert "only part" in bench.install({A: new}).conflict(series)


@pytest.mark.parametrize(
    ("old", "new", "found", "said"),
    [
        ({}, {B: "b\n"}, {B: "other\n"}, "exists with other contents"),
        ({}, {B: TEXT}, {B: "other\n"}, "exists with other contents"),
        ({B: "b\n"}, {}, {B: "b\nmore\n"}, "holds more than the diff shows"),
        ({B: "b\n"}, {}, {}, "is to be deleted, but is not there"),
        ({B: b"\0a"}, {B: b"\0b"}, {B: b"\0c"}, "not the file that the binary patch changes"),
    ],
)
def test_a_file_that_is_not_as_the_diff_expects(bench, differ, old, new, found, said):
    fix = differ.git_diff({A: TEXT} | old, {A: TEXT} | new, "-C", "-C")
    assert said in bench.install({A: TEXT} | found).conflict(fix)


@pytest.mark.parametrize("kinds_of_line", [1, 2])
def test_search_compares_a_few_places_for_each_hunk(monkeypatch, kinds_of_line):
    lines = random.Random(1).choices([b"x\n", b"y\n"][:kinds_of_line], k=100_000)
    hunks = [
        b"@@ -%d,40 +%d,39 @@\n-" % (at + 1, at + 1) + b" ".join(lines[at : at + 40])
        for at in range(100, len(lines), 100)
    ]
    (section,) = parse_diff(b"--- a\n+++ a\n" + b"".join(hunks))
    compared = []
    holds = Lines.holds
    monkeypatch.setattr(Lines, "holds", lambda *given: compared.append(1) or holds(*given))

    # Hunk 1 finds the shift, or in identical lines finds too many places, and so do the rest.
    fit = Lines(b"z\n" * 99_999 + b"".join(lines)).fit(section.hunks)

    assert len(fit.misfits if kinds_of_line == 1 else fit.places) == len(hunks)
    assert len(compared) < 20 * len(hunks)


def test_a_later_commit_that_only_moves_a_file_does_not_vouch_for_its_contents(bench, differ):
    series = differ.series({A: TEXT}, {A: changed(TEXT, 5)}, {B: changed(TEXT, 5)})
    assert bench.install({B: TEXT}).conflict(series)


@pytest.mark.parametrize("ending", [b"\n", b"\r\n"])
def test_a_large_file_is_patched_in_little_more_memory_than_the_result_takes(ending):
    lines = [b"row%-97d\n" % number for number in range(20_000)]
    hunks = [
        b"@@ -%d,3 +%d,2 @@ %s %s-%s %s" % (at, at, lines[at - 1], *lines[at : at + 3])
        for at in range(100, len(lines), 1000)
    ]
    (section,) = parse_diff(b"--- a\n+++ a\n" + b"".join(hunks))
    data = b"".join(lines).replace(b"\n", ending)

    tracemalloc.start()
    try:
        result = patched(section, data, "a", "fix.diff", by_number=False, explains=True)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()

    del lines[101::1000]
    assert result == b"".join(lines).replace(b"\n", ending)
    assert peak < 1.5 * len(data)
