"""`present` needs proof, and a step is never made twice."""

import json
import random
import re

import pytest
from hypothesis import Phase, example, given, settings
from hypothesis import strategies as st
from support.diffs import Bench, Differ, numbered
from support.project import check, replace, step, table, write_files
from support.wheels import make_wheel

import patchctl
from patchctl.storage.checksummed import checksummed

M = "demo/m.py"


class Site(Bench):
    """A release of demo, which a script may have edited since."""

    def __init__(self, folder, released, edited=None):
        super().__init__(folder)
        self.install({"demo/__init__.py": "", M: released})
        if edited is not None:
            write_files(self.site, {M: edited})

    def patch(self, id, *parts, versions="*", files=None):
        manifest = "\n".join([table("", package="demo", versions=versions), *parts])
        write_files(self.registry / id, {"patch.toml": manifest, **(files or {})})
        return self

    def run(self):
        return patchctl.apply(**self.where).patches

    def states(self):
        return [status.state for status in self.run()]

    @property
    def text(self):
        return (self.site / M).read_text()


def text(**keys):
    return step("text", file=M, **keys)


def ast(match, rewrite, **keys):
    return step("ast", file=M, match=match, rewrite=rewrite, **keys)


# The released file, the steps, and the file as a script left it.
SCRIPTED = {
    "plain text": ("a = 1\n", [text(find="1", replace="2")], "a = 2\n"),
    "beside a lookalike": (
        "a = 2\nb = 1\nc = 2\n",
        [text(find="1", replace="2")],
        "a = 2\nb = 2\nc = 2\n",
    ),
    "all of several": (
        "a = 1, 2, 1\n",
        [text(find="1", replace="2", count="all")],
        "a = 2, 2, 2\n",
    ),
    "a remnant": ("one = on\n", [text(find="one", replace="on")], "on = on\n"),
    "a removed line": (
        "a = 1\nb = 2\nc = 3\n",
        [text(find="b = 2\n", replace="")],
        "a = 1\nc = 3\n",
    ),
    "a removed word": ("f(a, b)\n", [text(find=", b", replace="")], "f(a)\n"),
    "its own result": ("f(a)\n", [text(find="a", replace="a, b")], "f(a, b)\n"),
    "an append": ("a = 1", [text(append="b = 2")], "a = 1\nb = 2\n"),
    "two appends": ("a\n", [text(append="b"), text(append="c")], "a\nb\nc\n"),
    "a regex": ("# lib <3,>=1\n", [text(regex="^# lib *<3,", replace="# lib")], "# lib>=1\n"),
    "a class": ("t = 7\n", [text(regex=r"t\s*=\s*[78]", replace="t = 5")], "t = 5\n"),
    "groups": ("x=y\n", [text(regex=r"^(\w)=(\w)$", replace=r"\2=\1")], "y=x\n"),
    "the whole match": ("f()\n", [text(regex=r"^f\(.*", replace=r"# \g<0>")], "# f()\n"),
    "a rewrite": ("y = f(1)\n", [ast("f($X)", "log(f($X))")], "y = log(f(1))\n"),
    "an argument": ("y = f(1)\n", [ast("f($$$A)", "f($$$A, z='')")], 'y = f(1, z="")\n'),
    "a swap": ("g(a, b)\n", [ast("g($A, $B)", "g($B, $A)")], "g(b, a)\n"),
    "a chain": ("a = 1\n", [text(find="1", replace="2"), text(find="2", replace="3")], "a = 3\n"),
    "with an import": (
        "import re\nx = 1\n",
        [step("add-import", file=M, statement="import os"), text(find="1", replace="os.sep")],
        "import os\nimport re\nx = os.sep\n",
    ),
}


@pytest.mark.parametrize("case", SCRIPTED)
def test_a_change_that_a_script_made_is_present(tmp_path, case):
    released, steps, edited = SCRIPTED[case]
    site = Site(tmp_path, released, edited).patch("a", *steps)
    assert (site.states(), site.text) == (["present"], edited)
    assert patchctl.check(site=site.site, deep=True).ok


@pytest.mark.parametrize("case", SCRIPTED)
def test_with_one_more_edit_it_is_neither_present_nor_made_twice(tmp_path, case):
    released, steps, edited = SCRIPTED[case]
    site = Site(tmp_path, released, "# mine\n" + edited).patch("a", *steps)
    (status,) = site.run()
    assert (status.state, site.text) == ("conflict", "# mine\n" + edited)
    assert f"changed since it was installed: {M}" in status.detail
    assert "--force-reinstall" in status.hint


def test_stacked_patches_are_undone_together(tmp_path):
    site = Site(tmp_path, "a = 1\nb = 1\nc = 5\n", "a = 3\nb = 1\nc = 6\n")
    site.patch("p1", text(find="a = 1", replace="a = 2"))
    site.patch("p2", text(find="a = 2", replace="a = 3"))
    site.patch("p3", text(find="b = 1", replace="b = 6"))
    site.patch("p4", text(find="c = 5", replace="c = 6"))
    assert site.states() == ["present", "present", "applied", "present"]
    assert site.text == "a = 3\nb = 6\nc = 6\n"


def test_a_script_that_made_some_of_the_matches_is_no_proof(tmp_path):
    site = Site(tmp_path, "a = 1, 1\n", "a = 2, 1\n")
    assert site.patch("a", text(find="1", replace="2", count="all")).states() == ["applied"]
    assert site.text == "a = 2, 2\n"


def test_a_scripts_change_that_an_earlier_patch_wipes_out_is_made_again(tmp_path):
    site = Site(tmp_path, "a = 1\n", "a = 2\n")
    site.patch("p1", step("copy", source="m", to=M), files={"m": "a = 1\nb = 0\n"})
    assert site.patch("p2", text(find="1", replace="2")).states() == ["applied", "applied"]
    assert site.text == "a = 2\nb = 0\n"


@pytest.mark.parametrize(
    ("source", "match", "rewrite", "result"),
    [
        ("g(a, b)\n", "g($A, $B)", "g($B, $A)", "g(b, a)\n"),
        ("x = a - b\n", "$A - $B", "$B - $A", "x = b - a\n"),
        ("g(a, b, c)\n", "g($$$A, $LAST)", "g($$$A)", "g(a, b)\n"),
    ],
)
def test_a_rewrite_that_fits_its_own_result_is_made_once(tmp_path, source, match, rewrite, result):
    site = Site(tmp_path / "new", source).patch("a", ast(match, rewrite))
    assert (site.states(), site.states(), site.text) == (["applied"], ["applied"], result)
    edited = Site(tmp_path / "old", source, f"# mine\n{result}").patch("a", ast(match, rewrite))
    assert edited.states() == ["conflict"]


FIXED = "DEFAULT = dict(verify=True)\ndef get(verify=True): return verify\n"
VERIFY = replace(M, "get(verify=False", "get(verify=True")
PROOFS = {
    "python": check("python", code="from demo.m import get; assert get()"),
    "text": check("text", file=M, lacks="verify=False"),
}


@pytest.mark.parametrize("kind", PROOFS)
def test_checks_that_fail_with_the_change_undone_prove_it(tmp_path, kind):
    site = Site(tmp_path, FIXED).patch("a", VERIFY, PROOFS[kind])
    assert patchctl.check(**site.where).ok == (kind == "text")
    assert patchctl.check(**site.where, deep=True).ok
    assert (site.states(), site.text) == (["present"], FIXED)
    assert patchctl.check(site=site.site).ok


@pytest.mark.parametrize(
    "parts",
    [
        [VERIFY],
        [VERIFY, check("import", module="demo.m")],
        [VERIFY, check("text", file=M, has="def get")],
        [VERIFY, check("python", code="raise SystemExit(1)")],
        [replace(M, "dict(verify=Flase", "dict(verify=True"), check("import", module="demo.m")],
        [replace(M, "= dict.typo(", "= dict("), check("python", code="import demo.m")],
        [replace(M, "return verfy", "return verify"), PROOFS["python"]],
        [replace(M, "def get((", "def get("), PROOFS["python"]],
    ],
)
def test_new_text_that_merely_stands_there_is_a_conflict_with_the_ways_out(tmp_path, parts):
    site = Site(tmp_path, FIXED).patch("a", *parts)
    assert not patchctl.check(**site.where, deep=True).ok
    (status,) = site.run()
    assert status.state == "conflict" and "seems to be there" in status.detail
    assert "patchctl retire a" in status.hint and "fixed-in" in status.hint
    assert not patchctl.check(**site.where).ok


OLD, NEW = numbered(9), numbered(9).replace("= 5", "= 50")


def test_gits_hash_of_the_result_proves_a_diff(tmp_path):
    diff = Differ(tmp_path / "git").git_diff({M: OLD}, {M: NEW})
    assert Site(tmp_path / "same", NEW).apply(diff).state == "present"
    assert "seems to be there" in Site(tmp_path / "other", NEW + "more = 1\n").conflict(diff)


@pytest.mark.parametrize("tool", ["git_diff", "compare"])
def test_a_diff_that_points_backwards_needs_reverse(tmp_path, tool):
    diff = getattr(Differ(tmp_path / "git"), tool)({M: NEW, "demo/n.py": "n\n"}, {M: OLD})
    site = Site(tmp_path, OLD)
    site.patch("a", step("diff", source="d"), versions="==1.0", files={"d": diff})
    (status,) = site.run()
    assert status.state == "conflict" and "reverse = true" in status.hint
    site.patch("a", step("diff", source="d", reverse=True), versions="==1.0", files={"d": diff})
    assert site.states() == ["applied"]
    assert (site.text, site.files["demo/n.py"]) == (NEW, b"n\n")


@pytest.mark.parametrize(("released", "passes"), [("a = 1\n", True), ("a = 2\n", False)])
def test_a_present_of_the_first_format_is_judged_again(tmp_path, released, passes):
    site = Site(tmp_path, "a = 1\n", "a = 2\n").patch("a", text(find="1", replace="2"))
    site.run()
    info = site.site / "demo-1.0.dist-info"
    content = json.loads((info / "patchctl.json").read_text())["content"]
    del content["patches"][0]["proof"]
    (info / "patchctl.json").write_bytes(checksummed(content))
    row = re.compile(rf"{M},.*")
    as_released = (Site(tmp_path / "x", released).site / info.name / "RECORD").read_text()
    (info / "RECORD").write_text(row.sub(row.search(as_released)[0], (info / "RECORD").read_text()))
    assert patchctl.check(site=site.site).ok == passes
    assert site.states() == ["present" if passes else "conflict"]


def test_a_search_that_cannot_succeed_ends(tmp_path):
    edited = "# mine\n" + "".join(f"v{n} = 2\n" for n in range(60))
    site = Site(tmp_path, edited.replace("2\n", "1\n")[7:], edited)
    for n in range(60):
        site.patch(f"p{n:02}", text(find=f"v{n} = 1", replace=f"v{n} = 2"))
    assert set(site.states()) == {"conflict"}


seeds = st.integers(0, 2**32).map(random.Random)
BODIES = [["p = 0", "q = 0", "r = 0", f"x = {x}", "s = 0", "t = 0", "return x"] for x in (1, 1, 2)]


def source(functions):
    return "".join(
        f"def {name}():\n" + "".join(f"    {line}\n" for line in body) + "\n\n"
        for name, body in functions.items()
    )


def changed(functions, name, edit):
    at, removed, added = edit
    body = functions[name]
    return functions | {name: body[:at] + added + body[at + removed :]}


@settings(max_examples=settings().max_examples * 3, phases=[Phase.explicit, Phase.generate])
@given(seeds)
@example(random.Random(26788))  # A script has removed the line, and a twin of it is left.
def test_among_twins_a_pass_means_the_intended_bytes(tmp_path_factory, rng):
    """The oracle edits one named function, and knows nothing of diffs."""
    folder = tmp_path_factory.mktemp("twins")
    base = {f"f{n}": rng.choice(BODIES) for n in range(rng.randint(2, 5))}
    name = rng.choice(sorted(base))
    edit = rng.choice([(3, 1, ["x = 9"]), (3, 0, ["x = 9"]), (4, 1, []), (6, 0, ["x += 1"])])
    context = f"-U{rng.choice([0, 1, 3, 3])}"
    differ, sides = Differ(folder / "git"), [source(base), source(changed(base, name, edit))]
    diff = rng.choice(
        [
            lambda: differ.git_diff(*({M: side} for side in sides), context),
            lambda: differ.compare(*({M: side} for side in sides), ("diff", "-rp", context)),
            lambda: differ.compare(*({M: side} for side in sides), ("diff", "-r", context)),
        ]
    )()
    # Another release has more twins, in any order. It or a script may have made the change.
    release = dict(base)
    if rng.random() < 0.7:
        names = [*base, *(f"g{n}" for n in range(rng.randint(1, 2)))]
        release = {
            each: base.get(each, rng.choice(BODIES)) for each in rng.sample(names, len(names))
        }
    intended = source(changed(release, name, edit))
    released, edited = rng.choice(
        [(source(release), None)] * 3
        + [(intended, None), (source(release), intended), (source(release), "# mine\n" + intended)]
    )
    site = Site(folder, released, edited)
    is_source = released == sides[0]
    versions = "==1.0" if is_source and rng.random() < 0.7 else "*"
    site.patch("a", step("diff", source="d"), versions=versions, files={"d": diff})
    (status,) = site.run()
    if not status.problem:
        assert site.text.removeprefix("# mine\n") == intended
    if is_source and versions == "==1.0" and edited in (None, intended):
        assert not status.problem, status.detail


@settings(max_examples=settings().max_examples // 3, phases=[Phase.generate])
@given(rng=seeds)
def test_survey_agrees_with_apply(tmp_path_factory, index, rng):
    folder = tmp_path_factory.mktemp("agree")
    lines = [f"v{n} = {rng.choice(['old', 'new', 'other'])!r}\n" for n in range(rng.randint(1, 3))]
    site = Site(folder, "".join(lines))
    parts = [
        rng.choice([replace(M, "'old'", "'new'"), ast("'old'", "'new'", count="all")]),
        *rng.choice(
            [[], [], [check("text", file=M, lacks="old")], [check("text", file=M, has="v0")]]
        ),
    ]
    site.patch("a", *parts)
    make_wheel(index, "demo", "1.0", {"demo/__init__.py": "", M: site.text})
    with pytest.MonkeyPatch.context() as variables:
        variables.setenv("PATCHCTL_CACHE_DIR", str(folder / "cache"))
        (finding,) = patchctl.survey(["demo==1.0"], **site.where).findings
    (state,) = site.states()
    allowed = {"applied": ["needed"], "present": ["upstream"]}.get(state, ["conflict", "partial"])
    assert finding.verdict in allowed
