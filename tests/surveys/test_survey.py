"""`survey`, `refresh` and `retire`, against a folder of wheels."""

import re
import tarfile

import pytest
from support.project import check, replace, snapshot, step, write_files
from support.wheels import make_wheel

CORE = "demo/core.py"
FIX = replace(CORE, "value * 2", "value * 3")
TRIPLES = check("python", code="from demo.core import double; assert double(1) == 3")
DIFF = """\
--- a/demo/core.py
+++ b/demo/core.py
@@ -4,3 +4,3 @@
 def double(value):
-    return value * 2
+    return value * 3

"""


@pytest.fixture
def publish(demo, index):
    def publish(version, *edits):
        source = demo.files[CORE]
        for old, new in edits:
            source = source.replace(old, new)
        return make_wheel(index, "demo", version, demo.files | {CORE: source})

    publish("1.0")
    environment = demo.snapshot(bytecode=True)
    yield publish
    if not getattr(demo, "may_change", False):
        assert demo.snapshot(bytecode=True) == environment


def verdicts(project, *arguments, **options):
    rows = project.run("survey", "--json", *arguments, **options).json["patches"]
    return {(row["id"], row["version"]): row["verdict"] for row in rows}


def test_each_verdict(demo, publish, index):
    publish("1.1")
    publish("1.2", ("value * 2", "value + value"))
    publish("1.3", ("value * 2", "value + value + value"))
    publish("1.4", ("value * 2", "value * 3"))
    publish("1.5", ("LIMIT", "import absent_dependency\nLIMIT"))
    tarfile.open(index / "demo-1.6.tar.gz", "w:gz").close()
    publish("1.7", ("value * 2", "value * 3"), ("LIMIT = 10", "LIMIT = 1 / 0"))
    publish("2.0rc1")
    publish("3.0", ("def double(value):\n    return value * 2", ""))
    demo.patch("a", FIX, TRIPLES, versions="==1.0", unaffected=">=3")

    assert list(verdicts(demo).values()) == [
        *("needed", "conflict", "upstream", "upstream", "unverified", "unverified", "partial"),
        "not-needed",
    ]
    assert verdicts(demo, "demo>=1.7,<3", "--pre")["a", "2.0rc1"] == "needed"
    assert verdicts(demo, "Demo==1.1", "--offline") == {("a", "1.1"): "needed"}


def test_yanked_releases_are_skipped(demo, publish, index, monkeypatch, tmp_path):
    links = [
        f'<a href="{publish(v).as_uri()}"{mark}>x</a>'
        for v, mark in [("1.0", ""), ("1.1", ' data-yanked=""'), ("1.2", "")]
    ]
    write_files(tmp_path, {"links.html": "<!DOCTYPE html>" + "".join(links)})
    monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path / "links.html"))
    demo.patch("a", FIX, versions="==1.0")
    assert verdicts(demo) == {("a", "1.2"): "needed"}


def test_constraints_that_pin_the_installed_release_do_not_hide_the_others(demo, publish, tmp_path):
    publish("1.1")
    write_files(tmp_path, {"pins.txt": "demo==1.0\n"})
    demo.patch("a", FIX, versions="==1.0")
    assert verdicts(demo, env={"PIP_CONSTRAINT": str(tmp_path / "pins.txt")}) == {
        ("a", "1.1"): "needed"
    }


def test_checks_that_prove_nothing_give_no_verdict_and_retire_nothing(demo, publish):
    publish("1.1")
    publish("1.2", ("value * 2", "value + value"))
    demo.patch("a", FIX, check("import", module="demo"), versions="==1.0")
    assert list(verdicts(demo).values()) == ["needed", "conflict"]
    assert "prove nothing" in demo.run("survey").out
    before = snapshot(demo.registry)
    demo.run("retire", "a", code=1)
    assert snapshot(demo.registry) == before


def test_patches_are_tried_over_those_that_they_build_on(demo, publish):
    publish("1.1")
    publish("1.2", ("hello", "howdy"))
    demo.patch("a", replace(CORE, "LIMIT = 10", "LIMIT = 10\nSTEP = 1"), versions="==1.0")
    demo.patch(
        "b",
        replace(CORE, "STEP = 1", "STEP = 2"),
        replace(CORE, "hello", "howdy"),
        versions="==1.0",
    )
    found = verdicts(demo)
    assert (found["b", "1.1"], found["a", "1.2"]) == ("needed", "needed")
    assert found["b", "1.2"] in ("partial", "conflict")


def test_a_tripped_watch_shows_the_definitions_diff(demo, publish):
    publish("1.1", ("hello", "hi"))
    publish("1.2", ("value * 2", "value << 1"))
    demo.run("new", "w", "--package", "demo", "--watch", "demo.core:double")
    assert list(verdicts(demo).values()) == ["needed", "changed"]
    for format in ("table", "markdown"):
        shown = demo.run("survey", "--format", format, "-v").out
        assert re.search(r"-    return value \* 2\n.*\+    return value << 1", shown)
    assert "| demo | w |\n| --- | --- |\n| 1.1 | needed |" in shown


@pytest.mark.parametrize("format", ["table", "markdown"])
def test_equal_verdicts_share_a_row_and_details_need_verbose(demo, publish, format):
    publish("1.1")
    for minor in (2, 3, 4):
        publish(f"1.{minor}", ("value * 2", f"value << {minor}"))
    demo.patch("a", step("diff", source="d"), versions="==1.0", files={"d": DIFF})
    shown = demo.run("survey", "--format", format).out
    assert re.search(r"1\.1\W+needed\W+1\.2 to 1\.4 \(3 releases\)\W+conflict", shown)
    assert "value <<" not in shown and len(shown.splitlines()) < 9
    assert "value << 4" in demo.run("survey", "--format", format, "-v").out
    assert len(verdicts(demo)) == 4


def test_fail_on(demo, publish):
    publish("1.1", ("value * 2", "value * 3"))
    demo.patch("a", FIX, versions="==1.0", expires="2020-01-01")
    demo.run("survey", "--fail-on", "conflict")
    assert (
        "a on demo 1.1: upstream"
        in demo.run("survey", "--fail-on", "conflict,upstream", code=1).err
    )
    assert demo.run("survey", "--fail-on", "expired", "--json", code=1).json["ok"] is False
    demo.run("survey", "--fail-on", "upsteam", code=2)
    demo.run("survey", "other==1", code=2)


MANIFEST = f"""\
# Why we carry this.
package  = "demo"
versions = ">=1.0"   # see the ticket

# The fix itself.
{FIX}
{TRIPLES}"""


@pytest.mark.parametrize(
    "save", [str.encode, lambda text: text.replace("\n", "\r\n").encode("utf-8-sig")]
)
def test_retire_writes_the_first_release_that_has_the_fix_for_good(demo, publish, save):
    for version in ("1.2", "1.3", "1.4"):
        publish(version, *[("value * 2", "3 * value")] * (version != "1.3"))
    write_files(demo.registry, {"a/patch.toml": save(MANIFEST)})
    demo.run("retire", "a")
    expected = MANIFEST.replace(
        '">=1.0"   # see the ticket\n',
        '[">=1.0,<1.2", "==1.3"]   # see the ticket\nunaffected = "==1.2"\nfixed-in = "1.4"\n',
    )
    assert snapshot(demo.registry)["a/patch.toml"][0] == save(expected)
    assert list(snapshot(demo.registry)) == ["a", "a/patch.toml"]


def test_retire_gives_a_bare_diff_a_manifest_and_adds_the_releases_between(demo, publish):
    publish("1.1")
    publish("1.2", ("value * 2", "value * 3"))
    write_files(demo.registry, {"demo+1.0.patch": DIFF})
    demo.run("retire", "demo+1.0")
    manifest = (demo.registry / "demo+1.0/patch.toml").read_text()
    assert 'versions = ["==1.0", "==1.1"]\nfixed-in = "1.2"\n' in manifest
    assert demo.states() == {"demo+1.0": "pending"}


def test_remove_waits_for_the_installed_release_and_then_leaves_no_trace(demo, publish):
    demo.may_change = True
    fixed = publish(
        "1.1", ("LIMIT = 10", "LIMIT = 10\ndouble = lambda v: 3 * v"), ("def double", "def old")
    )
    demo.patch("a", FIX, TRIPLES)
    demo.patch("b", replace(CORE, "hello", "howdy"), after=["a"])
    demo.run("apply")
    assert "is needed on the installed demo 1.0" in demo.run("retire", "a", "--remove", code=1).err

    demo.install_wheel(fixed)
    demo.run("apply")
    assert "the last patch" not in demo.run("retire", "a", "--remove").text
    assert "value * 2" in demo.read(CORE)
    assert list(snapshot(demo.registry)) == ["b", "b/patch.toml"]
    assert demo.run("check", "--json").states == {"b": "applied"}


def test_removing_the_last_patch_warns_that_apply_will_fail(demo):
    demo.patch("a", FIX, package="absent", fixed_in="2")
    assert "the last patch" in demo.run("retire", "a", "--remove").text
    demo.run("apply", code=2)


def works_on(demo, wheel):
    demo.may_change = True
    demo.install_wheel(wheel)
    demo.run("apply")
    return demo.evaluate("from demo.core import double; print(double(1))") == "3"


def test_refresh_only_widens_a_patch_that_still_fits_and_passes(demo, publish):
    wheel = publish("1.1", ("LIMIT", "# moved\nLIMIT"))
    publish("1.2", ("def greet", "double = abs\ndef greet"))
    publish("1.3", ("value * 2", "value * 3"))
    demo.patch("a", step("diff", source="d"), TRIPLES, versions="==1.0", files={"d": DIFF})
    before = snapshot(demo.registry)
    assert "AssertionError" in demo.run("refresh", "a", "--to", "1.2", code=1).err
    assert "patchctl retire a" in demo.run("refresh", "a", "--to", "1.3", code=1).err
    assert snapshot(demo.registry) == before

    assert demo.run("refresh", "a", "--to", "1.1", "--json").json["files"] == [
        "patches/a/patch.toml"
    ]
    assert demo.run("refresh", "a", "--to", "1.1", "--json").json["changed"] is False
    assert works_on(demo, wheel)


@pytest.mark.parametrize("versions", ["==1.0", ">=1.0", "bare"])
def test_refresh_merges_across_changed_context_and_keeps_the_older_variant(demo, publish, versions):
    first = publish("1.1", ("double(value)", "double(value: int)"))
    second = publish("1.2", ("double(value)", "double(value: float)"))
    ids = ["demo+1.0", "demo+1.1"] if versions == "bare" else ["a", "a"]
    if versions == "bare":
        write_files(demo.registry, {"demo+1.0.patch": DIFF})
    else:
        parts = [step("diff", source="d"), replace("demo/data.txt", "one", "1"), TRIPLES]
        demo.patch("a", *parts, versions=versions, files={"d": DIFF})
    demo.run("refresh", ids[0], "--to", "1.1")
    demo.run("refresh", ids[1], "--to", "1.2")
    assert all(works_on(demo, wheel) for wheel in (second, first, demo.wheel))


def test_a_merge_conflict_leaves_marked_files_and_goes_on_from_them(demo, publish):
    wheel = publish("1.1", ("value * 2", "2 * value"))
    demo.patch("a", step("diff", source="d"), TRIPLES, versions="==1.0", files={"d": DIFF})
    before = snapshot(demo.registry)
    for _ in range(2):
        assert "a-1.1.merge/demo/core.py" in demo.run("refresh", "a", "--to", "1.1", code=1).err
    marked = demo.folder / "a-1.1.merge" / CORE
    text = marked.read_text()

    marked.write_text(re.sub("(?s)<<<<<<<.*>>>>>>>.*?\n", "    return 4 * value\n", text))
    demo.run("refresh", "a", "--to", "1.1", code=1)
    assert snapshot(demo.registry) == before

    marked.write_text(marked.read_text().replace("4", "3"))
    demo.run("refresh", "a", "--to", "1.1")
    assert works_on(demo, wheel) and not marked.parent.parent.exists()


def test_new_text_that_was_always_there_is_not_upstreams_fix(demo, publish):
    lookalike = ("LIMIT = 10", "LIMIT = 10\ntriple = lambda value: value * 3")
    publish("1.1", lookalike)
    publish("1.2", lookalike, ("value * 2", "value + value"))
    demo.patch("a", FIX, versions="==1.1")
    assert verdicts(demo) == {("a", "1.2"): "conflict"}


def test_remove_needs_to_see_the_package(project):
    project.patch("a", FIX)
    assert "is not installed" in project.run("retire", "a", "--remove", code=1).err
    assert (project.registry / "a/patch.toml").exists()


def test_refresh_keeps_each_comment_with_its_step(demo, publish):
    publish("1.1", ("double(value)", "double(value: int)"))
    head = 'package = "demo"\nversions = "==1.0"\n\n# The fix.\n[[steps]]\nkind = "diff"\n'
    tail = f"\n# The proof.\n{TRIPLES}"
    write_files(
        demo.registry / "a", {"patch.toml": f'{head}source = "fix.diff"\n{tail}', "fix.diff": DIFF}
    )
    demo.run("refresh", "a", "--to", "1.1")
    assert (demo.registry / "a/patch.toml").read_text() == (
        head.replace('"==1.0"', '["==1.0", "==1.1"]')
        + 'versions = "==1.0"\nsource = "fix.diff"\n\n'
        + '[[steps]]\nkind = "diff"\nversions = "==1.1"\nsource = "fix-1.1.diff"\n'
        + tail
    )


def test_edits_folded_in_on_one_release_can_be_carried_back_to_another(demo, publish):
    newer = publish("1.1", ("double(value)", "double(value: int)"))
    demo.patch(
        "a",
        step("diff", source="d"),
        replace("demo/data.txt", "one", "1"),
        versions="==1.0",
        files={"d": DIFF},
    )
    demo.run("refresh", "a", "--to", "1.1")
    assert works_on(demo, newer)
    (demo.site / CORE).write_text(demo.read(CORE).replace("value * 3", "3 * value"))
    assert "also covers other releases" in demo.run("new", "a", "--update").out
    demo.run("refresh", "a", "--to", "1.0")
    for wheel in (demo.wheel, newer):
        assert works_on(demo, wheel) and "3 * value" in demo.read(CORE)


def test_a_bare_diffs_sibling_counts_in_a_survey_too(demo, publish):
    newer = publish("1.1", ("double(value)", "double(value: int)"))
    write_files(demo.registry, {"demo+1.0.patch": DIFF})
    demo.run("refresh", "demo+1.0", "--to", "1.1")
    demo.run("survey", "demo==1.1", "--fail-on", "conflict")
    assert works_on(demo, newer)
    demo.run("retire", "demo+1.0", "--remove")


def test_a_wheel_that_also_ships_an_egg_info(demo, publish, index):
    make_wheel(index, "demo", "1.1", demo.files | {"demo.egg-info/PKG-INFO": "Name: demo\n"})
    demo.patch("a", FIX, versions="==1.0")
    assert verdicts(demo) == {("a", "1.1"): "needed"}


def test_releases_that_share_a_file_are_each_imported_from_their_own(project, index):
    core = "from demo.limit import LIMIT\nassert __file__ == (lambda: 0).__code__.co_filename\n"
    for version, limit in (("1.0", 1), ("1.1", 1), ("1.2", 0), ("1.3", 1), ("1.4", 0)):
        files = {"demo/__init__.py": "", CORE: core, "demo/limit.py": f"LIMIT = {limit}\n"}
        make_wheel(index, "demo", version, files)
    project.patch("a", step("text", file=CORE, append="SHARE = 1 / LIMIT"))

    found = verdicts(project, "demo>=1")

    assert list(found.values()) == ["needed", "needed", "conflict", "needed", "conflict"]


def test_one_install_of_the_covered_release_serves_every_diff(project, index):
    files = {f"demo/m{number}.py": "A = 1\n" for number in range(3)}
    for version in ("1.0", "1.1"):
        make_wheel(index, "demo", version, files)
    for number, path in enumerate(files):
        diff = f"--- a/{path}\n+++ b/{path}\n@@ -1 +1 @@\n-A = 1\n+A = 2\n"
        project.patch(f"p{number}", step("diff", source="d"), versions="==1.0", files={"d": diff})

    result = project.run("survey", "demo==1.1")

    assert result.out.count("needed") == len(files)
    assert result.err.count("Trying demo 1.0") == 1
