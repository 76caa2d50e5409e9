"""`new --diff` and `new --commit`: upstream's change, on an earlier release."""

import random
import re
import shlex
import subprocess

import pytest
from support.project import check, replace, snapshot, step, write_files
from support.wheels import make_wheel

from patchctl.authoring.rebase.rebuilt import rebuilt_base
from patchctl.authoring.rebase.three_way import clashes, merged
from patchctl.diffs.parse import parse_diff
from patchctl.diffs.render import render
from patchctl.files.node import Node

CORE = "demo/core.py"
RELEASED = """\
def scale(value):
    first = value + 1
    second = first + 2
    third = second * 2
    fourth = third + 4
    fifth = fourth + 5
    return fifth
"""
DRIFT = ("value + 1", "1 + value")
FIX = ("second * 2", "second * 3")
FIXED = RELEASED.replace(*FIX)
NEW = ("new", "fix", "--package", "demo")


class Upstream:
    def __init__(self, folder):
        self.folder = folder
        write_files(folder, {f"src/{CORE}": RELEASED, "src/demo/__init__.py": ""})
        self.git("init", "-qb", "main")
        self.commit()

    def git(self, *words):
        settings = ["-c", "user.name=t", "-c", "user.email=t@example.com"]
        command = ["git", "-C", self.folder, *settings, *words]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout

    @property
    def core(self):
        return (self.folder / "src" / CORE).read_text()

    def commit(self, edit=("", ""), files=None, message="Scale by three"):
        write_files(self.folder, {f"src/{CORE}": self.core.replace(*edit), **(files or {})})
        self.git("add", "-A")
        self.git("commit", "-qm", message)
        return self.git("format-patch", "-1", "--stdout")


@pytest.fixture
def upstream(tmp_path):
    return Upstream(tmp_path / "upstream")


@pytest.fixture
def old(project):
    project.install("demo", "1.0", {"demo/__init__.py": "", CORE: RELEASED})
    return project


def follow(project, result, code=0):
    """Runs the last command that the output names."""
    words = shlex.split(re.findall(r"(?m): patchctl (.*)$", result.err)[-1])
    command = [*project.command(words[0])[:-2], *words[1:]]
    command += [] if "--python" in words else ["--python", project.python]
    done = subprocess.run(command, cwd=project.folder, capture_output=True, text=True)
    assert done.returncode == code, done.stdout + done.stderr


def applied(project):
    project.run("apply")
    return project.read(CORE)


@pytest.mark.parametrize(
    ("published", "base"),
    [("base", "the file of demo 1.1"), ("later", "demo 1.1 less the diff"), ("", "diff's own")],
)
def test_a_diff_from_between_releases_is_merged(old, upstream, index, published, base):
    upstream.commit(DRIFT)
    texts = {"base": upstream.core}
    write_files(old.folder, {"pr.patch": upstream.commit(FIX)})
    texts["later"] = upstream.core + "\n\n\n\nLATER = 1\n"
    if published:
        make_wheel(index, "demo", "1.1", {CORE: texts[published]})
    shown = old.run(*NEW, "--diff", "pr.patch").out
    assert base in shown and "| +    third = second * 3" in shown
    stored = (old.registry / "fix/fix.diff").read_text()
    assert "# Subject: [PATCH] Scale by three" in stored and "\nindex " in stored
    assert applied(old) == FIXED


def test_only_a_real_merge_needs_git(old, upstream, index):
    exact = upstream.commit(DRIFT)
    write_files(old.folder, {"exact": exact, "later": upstream.commit(FIX)})
    assert "needs git" in old.run(*NEW, "--diff", "later", env={"PATH": ""}, code=3).err
    assert not old.registry.exists()
    assert "merged" not in old.run(*NEW, "--diff", "exact", "--offline", env={"PATH": ""}).out


@pytest.mark.parametrize("as_url", [False, True])
def test_a_merge_commit_is_taken_from_a_repository(old, upstream, as_url):
    upstream.commit(DRIFT)
    upstream.git("checkout", "-qb", "topic")
    upstream.commit(FIX, {"src/demo/extra.py": "", "src/demo/new.py": "X = 1\n"})
    upstream.git("checkout", "-q", "main")
    upstream.git("merge", "--no-ff", "-m", "Merge the fix", "topic")
    repo = ("--repo", upstream.folder.as_uri() if as_url else upstream.folder / "src")
    assert "no commit" in old.run(*NEW, *repo, "--commit", "absent", code=2).err
    old.run(*NEW, *repo, "--commit", "main", "--exclude", "**/extra.py")
    assert applied(old) == FIXED and old.read("demo/new.py") == "X = 1\n"
    assert not (old.site / "demo/extra.py").exists()
    assert "Merge the fix" in (old.registry / "fix/fix.diff").read_text()


@pytest.mark.parametrize("has_repo", [False, True])
def test_a_conflict_leaves_marked_files_and_the_command_that_finishes(
    old, upstream, index, has_repo
):
    upstream.commit(("second * 2", "2 * second"), {"src/demo/later.py": "A = 1\n"})
    diff = upstream.commit(("2 * second", "3 * second"), {"src/demo/later.py": "A = 2\n"})
    write_files(old.folder, {"the pr": diff})
    source = ("--repo", upstream.folder, "--commit", "HEAD") if has_repo else ("--diff", "the pr")
    result = old.run(*NEW, *source, code=1)
    follow(old, result, code=1)
    assert not old.registry.exists()
    folder = old.folder / "fix-1.0.merge"
    text = (folder / CORE).read_text()
    resolved = re.sub("(?s)<<<<<<<.*>>>>>>>.*?\n", "    third = second * 3\n", text)
    write_files(folder, {CORE: resolved, "demo/later.py": ""})
    follow(old, result)
    assert applied(old) == FIXED and not folder.exists()
    assert not (old.site / "demo/later.py").exists()


def offered_series(result):
    """Returns the arguments of the command that takes the earlier commits too."""
    return shlex.split(re.search(r"To take it, run: patchctl (.*)", result.err)[1])


@pytest.mark.parametrize("has_tag", [False, True])
def test_a_conflict_names_the_commits_that_the_fix_builds_on(old, upstream, has_tag):
    upstream.git("config", "uploadpack.allowFilter", "true")
    if has_tag:
        upstream.git("tag", "v1.0.0")
    upstream.commit(files={"src/demo/sums.py": "def twice(x): ...\n"}, message="Add twice")
    upstream.commit(("return fifth", "return +fifth"), message="Unrelated")
    use = "from demo.sums import twice\n    third = twice(second)"
    upstream.commit(("third = second * 2", use), message="Use twice")
    upstream.commit(("twice(second)", "second + twice(second)"))
    result = old.run(*NEW, "--repo", upstream.folder.as_uri(), "--commit", "main", code=1)
    assert re.findall(r"(?m)^ +[0-9a-f]{12} (.*)", result.err) == ["Add twice", "Use twice"]
    assert "series merges cleanly" in result.err
    folder = old.folder / "fix-1.0.merge"
    assert "+    third = second + twice" in (folder / "upstream.diff").read_text()
    old.run(*offered_series(result))
    assert applied(old) == upstream.core.replace("+fifth", "fifth") and not folder.exists()


def test_a_missing_name_is_traced_to_its_commit(old, upstream):
    upstream.git("tag", "1.0")
    upstream.commit(("def scale", "FACTOR = 3\n\n\ndef scale"), message="Name the factor")
    upstream.commit(("second * 2", "second * FACTOR"))
    result = old.run(*NEW, "--repo", upstream.folder, "--commit", "main", code=1)
    assert "FACTOR is not defined" in result.err and "Name the factor" in result.err
    old.run(*offered_series(result))
    assert applied(old) == upstream.core


def test_notes_in_upstreams_diff_are_kept_out_of_the_patch(old, upstream, index):
    upstream.commit(("second * 2", "2 * second"))
    write_files(old.folder, {"d": upstream.commit(("2 * second", "3 * second"))})
    old.run(*NEW, "--diff", "d", code=1)
    folder = old.folder / "fix-1.0.merge"
    write_files(folder, {CORE: FIXED, "upstream.diff": "my notes"})
    old.run(*NEW, "--diff", "d")
    assert applied(old) == FIXED and list(snapshot(folder)) == ["upstream.diff"]
    assert "my notes" not in (old.registry / "fix/fix.diff").read_text()


@pytest.mark.parametrize("evidence", ["tag", "history", "index"])
def test_a_renamed_file_is_followed(old, upstream, index, evidence):
    upstream.git("config", "uploadpack.allowFilter", "true")
    if evidence == "tag":
        upstream.git("tag", "demo-1.0")
    upstream.commit(DRIFT)
    text = upstream.core
    upstream.git("mv", "src", "lib")
    upstream.git("mv", f"lib/{CORE}", "lib/demo/_scaling.py")
    upstream.git("commit", "-qm", "Move")
    write_files(upstream.folder, {"lib/demo/_scaling.py": text.replace(*FIX)})
    upstream.git("commit", "-qam", "Scale by three")
    source = ("--repo", upstream.folder.as_uri(), "--commit", "main")
    if evidence == "index":
        make_wheel(index, "demo", "1.1", {"demo/__init__.py": "", "demo/_scaling.py": text})
        write_files(old.folder, {"d": upstream.git("show")})
        source = ("--diff", "d")
    assert "followed lib/demo/_scaling.py" in old.run(*NEW, *source).out
    assert applied(old) == FIXED and not (old.site / "demo/_scaling.py").exists()


def test_a_copy_in_a_later_release_is_not_taken_for_a_rename(old, index):
    make_wheel(index, "demo", "1.1", {CORE: RELEASED, "demo/twin.py": RELEASED})
    edit = (Node.file(RELEASED.encode()), Node.file(FIXED.encode()))
    write_files(old.folder, {"d": render({"demo/twin.py": edit})})
    assert "lacks it" in old.run(*NEW, "--diff", "d", code=1).err
    marked = (old.folder / "fix-1.0.merge/demo/twin.py").read_text()
    assert marked.startswith("def scale") and marked.endswith("return fifth\n")


def test_a_resolution_is_not_taken_for_another_diff(old, upstream, index):
    upstream.commit(("second * 2", "2 * second"))
    diff = upstream.commit(("2 * second", "3 * second"))
    write_files(old.folder, {"a": diff, "b": diff.replace("3 * second", "4 * second")})
    old.run(*NEW, "--diff", "a", code=1)
    write_files(old.folder / "fix-1.0.merge", {CORE: FIXED})
    assert "merge of other text" in old.run(*NEW, "--diff", "b", code=1).err


def test_a_file_keeps_its_line_ends(project, upstream):
    project.install("demo", "1.0", {CORE: RELEASED.replace("\n", "\r\n")})
    upstream.commit(DRIFT)
    upstream.commit(FIX)
    project.run(*NEW, "--repo", upstream.folder, "--commit", "HEAD")
    assert applied(project) == FIXED.replace("\n", "\r\n")


def test_a_diff_goes_on_top_of_pending_patches_and_is_not_made_twice(old, upstream, index):
    write_files(old.folder, {"a": upstream.commit(DRIFT), "b": upstream.commit(FIX)})
    old.run("new", "z", "--package", "demo", "--diff", "a")
    old.run(*NEW, "--diff", "b")
    assert "already" in old.run("new", "again", "--package", "demo", "--diff", "b", code=1).err
    assert applied(old) == upstream.core


def test_a_diff_that_a_script_has_applied_is_present(old, upstream):
    write_files(old.folder, {"a": upstream.commit(FIX)})
    write_files(old.site, {CORE: FIXED})
    old.run(*NEW, "--diff", "a")
    assert old.run("apply", "--json").states == {"fix": "present"}


@pytest.mark.parametrize("layout", ["bare", "quilt", "manifest"])
def test_the_hint_of_a_conflict_mends_the_entry(old, upstream, index, layout):
    upstream.commit(DRIFT)
    diff = upstream.commit(FIX)
    if layout == "manifest":
        parts = [step("diff", source="*.diff", strip=2), check("import", module="demo")]
        old.patch("a", *parts, versions="==1.0", files={"pr.diff": diff})
    elif layout == "quilt":
        write_files(old.registry / "demo+1.0", {"series": "pr -p2\n", "pr": diff})
    else:
        write_files(old.registry, {"demo+1.0.diff": diff})
    follow(old, old.run("apply", code=1))
    assert applied(old) == FIXED and "warning" not in old.run("lint").text


def test_the_hint_also_mends_a_diff_that_another_patch_is_in_the_way_of(old, upstream, index):
    write_files(old.registry, {"demo+1.0.patch": upstream.commit(FIX)})
    old.patch("a", replace(CORE, *DRIFT))
    follow(old, old.run("apply", code=1))
    assert applied(old) == FIXED.replace(*DRIFT)


@pytest.mark.parametrize(
    ("claim", "said"),
    [("== 18", "is now a `pytest` check"), ("> 0", "proves nothing"), ("< 0", "does not pass")],
)
def test_the_commits_test_becomes_a_check_if_it_proves_the_fix(old, upstream, claim, said):
    before = "from demo.core import scale\n\n\ndef test_other(upstreams_fixture):\n    pass\n"
    upstream.commit(files={"tests/test_core.py": before})
    added = f"\n\ndef test_scale():\n    assert scale(0) {claim}\n"
    upstream.commit(FIX, {"tests/test_core.py": before + added})
    assert said in old.run(*NEW, "--repo", upstream.folder, "--commit", "HEAD").out
    is_kept = claim == "== 18"
    assert (old.registry / "fix/.upstream-tests").exists() == is_kept
    assert ("test_core.py::test_scale" in (old.registry / "fix/patch.toml").read_text()) == is_kept
    assert applied(old) == FIXED


def test_a_rebuilt_base_gives_gits_bytes_or_a_conflict():
    def edited(lines, tag, count):
        lines = list(lines)
        for number in range(count):
            at = chance.randrange(len(lines))
            lines[at : at + chance.randrange(2)] = [b"%s %d\n" % (tag, number)]
        return lines

    chance, count = random.Random(0), 0
    for _ in range(80):
        release = [b"line %d\n" % number for number in range(20)]
        base = edited(release, b"drift", 3)
        theirs, base, ours = map(b"".join, (release, base, edited(base, b"fix", 2)))
        (section,) = parse_diff(render({"f": (Node.file(base), Node.file(ours))}))
        before, after = rebuilt_base(section.hunks, theirs, lambda *sides: b"<<<<<<<\n")
        result = merged(after, before, theirs)
        if b"<<<<<<<" not in after and not clashes(result):
            assert b"".join(result) == b"".join(merged(ours, base, theirs))
            count += 1
    assert count > 25


def test_a_hunk_with_two_likely_places_is_marked():
    base = RELEASED.replace(*DRIFT).encode()
    ours = base.replace(*map(str.encode, FIX))
    (section,) = parse_diff(render({"f": (Node.file(base), Node.file(ours))}))
    _, after = rebuilt_base(section.hunks, RELEASED.encode() * 2, lambda *sides: b"MARKED\n")
    assert b"MARKED" in after and b"* 3" not in after
