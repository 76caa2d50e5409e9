"""Manifests and bare diffs, as people write and save them."""

import json
import os
import sys

import pytest
from support.project import ROOT, check, replace, step, table, write_files

import patchctl
from patchctl.projects.installed import RegistryFolder
from patchctl.registry.load import Registry
from patchctl.registry.schema import manifest_schema

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

HEAD = table("", package="demo", versions=">=1")
LIMIT = replace("demo/core.py", "LIMIT = 10", "LIMIT = 20")
DIFF = "--- a/demo/data.txt\n+++ b/demo/data.txt\n@@ -1,2 +1,2 @@\n-one\n+uno\n two\n"
SHA = "0" * 64


def problems(folder, files):
    write_files(folder, files)
    with pytest.raises(patchctl.RegistryError) as raised:
        patchctl.lint(registry=folder)
    return [str(problem).replace(f"{folder}/", "") for problem in raised.value.problems]


# What is wrong, what is said, and whether the JSON Schema can see it too.
FAULTS = [
    (
        HEAD + 'fixed_in = "2"\n' + LIMIT,
        ":3: fixed_in: unknown key; did you mean 'fixed-in'?",
        True,
    ),
    (HEAD + 'Summary = "x"\n' + LIMIT, ":3: Summary: unknown key; did you mean 'summary'?", True),
    (
        HEAD + 'optional = "yes"\n' + LIMIT,
        "optional: must be true or false, not the string 'yes'",
        True,
    ),
    (HEAD + "fixed-in = 2.1\n" + LIMIT, "fixed-in: must be a string in quotes, not 2.1", True),
    (HEAD + "schema = 2\n" + LIMIT, "schema: is 2, and this patchctl reads only 1", True),
    ('versions = "*"\n' + LIMIT, "package: is required", True),
    ('package = "a"\nversions = "2.1"\n' + LIMIT, "'2.1' needs an operator: \"==2.1\"", False),
    ('package = "a"\nversions = "^2"\n' + LIMIT, "'^2' is not a version range", False),
    ('package = "a"\nversions = ""\n' + LIMIT, "'' is not a version range", False),
    ('package = "a"\nversions = []\n' + LIMIT, "must not be an empty list", True),
    (HEAD + 'marker = "python < 3"\n' + LIMIT, "marker: is not an environment marker", False),
    (HEAD + 'expires = "soon"\n' + LIMIT, "expires: must be a date", False),
    (HEAD + 'env = { "A B" = "1" }\n' + LIMIT, "'A B' is not a variable's name", False),
    (HEAD + "env = { A = 1 }\n" + LIMIT, "env: must be a string", True),
    (HEAD + 'after = "absent"\n' + LIMIT, ":3: after: names no patch: 'absent'", False),
    (HEAD + 'after = "a"\n' + LIMIT, "after: leads into a cycle", False),
    (HEAD, "needs at least one [[steps]] or [[checks]]", False),
    (HEAD + '[steps]\nkind = "text"\n', "[[double brackets]]", True),
    (HEAD + LIMIT + 'summary = "x"\n', ":8: steps[1].summary: belongs at the top", True),
    (
        HEAD + LIMIT + step("AST"),
        ":9: steps[2].kind: unknown kind 'AST'; did you mean 'ast'?",
        True,
    ),
    (HEAD + '[[steps]]\nKind = "text"\n', "steps[1].Kind: unknown key; did you mean 'kind'?", True),
    (HEAD + LIMIT + "count = 0\n", "steps[1].count: must be a whole number from 1", True),
    (HEAD + step("text", file="f", find="a"), "steps[1].replace: is required", False),
    (HEAD + step("text", file="f", replace="a"), "needs exactly one of 'find', 'regex'", False),
    (HEAD + step("text", file="f", regex="(", replace=""), "is not a regular expression", False),
    (
        HEAD + step("text", file="f", regex="a", replace=r"\1"),
        "replace: does not fit `regex`",
        False,
    ),
    (HEAD + step("text", file="f", regex="[[:space:]]", replace=""), "which Python lacks", False),
    (HEAD + step("delete", file="../x"), "steps[1].file: '../x' must be relative", False),
    (HEAD + step("delete", file="/etc/x"), "must be relative", False),
    (HEAD + step("ast", file="f", match="f(", rewrite=""), "match: is not valid Python", False),
    (HEAD + step("ast", file="f", match="f($X)", rewrite="$Y"), "uses $Y, which `match`", False),
    (HEAD + step("ast", file="f", match="f($$X)", rewrite=""), "neither $NAME nor $$$NAME", False),
    (HEAD + step("add-import", file="f", statement="x = 1"), "must be one import", False),
    (HEAD + step("diff", source="absent.diff"), "a/absent.diff does not exist", False),
    (HEAD + step("diff", source="https://example.com/x"), "sha256: is required", False),
    (
        HEAD + step("archive", url="ftp://example.com/x", sha256=SHA, to="x"),
        "url: must be an",
        False,
    ),
    (HEAD + step("backport", release="2", sha256="abc", files="x"), "is not a sha256", False),
    (HEAD + check("signature", target="a.b", has="x"), "is not module:qualname", False),
    (HEAD + check("signature", target="a:b"), "needs `has`, `lacks` or both", False),
    (HEAD + check("python", code="1", timeout=0), "must be a number of seconds", True),
]


@pytest.mark.parametrize(("manifest", "said", "schema_sees"), FAULTS, ids=[f[1] for f in FAULTS])
def test_a_fault_is_named_with_its_file_and_key(tmp_path, manifest, said, schema_sees):
    (problem,) = problems(tmp_path, {"a/patch.toml": manifest})
    assert problem.startswith("a/patch.toml") and said in problem
    if schema_sees:
        jsonschema = pytest.importorskip("jsonschema", exc_type=ImportError)
        assert not jsonschema.Draft7Validator(manifest_schema()).is_valid(tomllib.loads(manifest))


def test_the_schema_is_sound_current_and_accepts_the_bundled_patches():
    # It has a compiled part that Wine cannot load.
    jsonschema = pytest.importorskip("jsonschema", exc_type=ImportError)
    schema = manifest_schema()
    jsonschema.Draft7Validator.check_schema(schema)
    assert json.loads((ROOT / "docs/patch.schema.json").read_text()) == schema
    manifests = list((ROOT / "patches").glob("*/patch.toml"))
    assert len(manifests) == 5
    for manifest in manifests:
        jsonschema.validate(tomllib.loads(manifest.read_text()), schema)


def test_all_of_a_registrys_problems_come_in_one_report(tmp_path):
    files = {
        "a/patch.toml": HEAD + "x = 1\n" + step("text") + check("nope"),
        "b/patch.toml": "package = \n",
        "c/Patch.toml": HEAD,
        "d/patch.toml": b'summary = "caf\xe9"\n',
        "fix.patch": DIFF,
        "demo+1.0.patch": "<!DOCTYPE html>",
        "README.md": "fine",
        ".gitkeep": "",
    }
    found = problems(tmp_path, files)
    assert [problem.split(": ")[0] for problem in found] == [
        *("a/patch.toml:3", "a/patch.toml:4", "a/patch.toml:7", "b/patch.toml:1", "d/patch.toml:1"),
        *("demo+1.0.patch:1", "c", "fix.patch"),
    ]
    assert "is not UTF-8" in found[4] and "rename Patch.toml" in found[6]


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.encode("utf-8-sig"),
        lambda text: ("\n\n" + text.replace("\n[", "\n\n\n[").rstrip()).encode(),
        lambda text: text.replace('"demo"', '"DeMo"').encode(),
    ],
    ids=["CRLF", "BOM", "blank lines", "letter case of the package"],
)
def test_a_manifest_as_people_save_it_reads_as_a_clean_one(demo, save):
    text = HEAD + 'summary = "Größe"\n[[steps]]\nkind = "text"\nfile = "demo/data.txt"\n'
    text += "find = '''\none\ntwo'''\nreplace = '''\nün\ndeux'''\n"
    registry = demo.folder / "my patchès"
    write_files(registry, {"a b/patch.toml": save(text)})
    (row,) = demo.run("apply", "--json", "--registry", registry).json["patches"]
    assert (demo.read("demo/data.txt"), row["detail"]) == ("ün\ndeux\n", "Größe")
    write_files(registry, {"a b/patch.toml": text})
    demo.run("check", "--registry", registry)


@pytest.mark.parametrize(
    "name", ["demo+1.0.patch", "Demo==1.0.0.diff", "demo+1.0.PATCH", "demo+1.txt"]
)
def test_a_bare_diff_covers_exactly_its_version(demo, name):
    write_files(demo.registry, {name: DIFF})
    assert demo.run("apply", "--json").states == {name.rpartition(".")[0]: "applied"}
    demo.install("demo", "1.0.1", demo.files)
    assert list(demo.run("apply", "--json", code=1).states.values()) == ["uncovered"]


def test_bare_diffs_for_several_releases_stand_side_by_side(demo):
    write_files(demo.registry, {"demo+1.0.patch": DIFF, "demo+2.0.patch": DIFF})
    assert demo.run("apply", "--json").states == {"demo+1.0": "applied", "demo+2.0": "not-needed"}


def test_registries_add_up_and_come_from_the_variable_too(demo, tmp_path):
    write_files(
        tmp_path / "more",
        {"b/patch.toml": HEAD + 'after = "z"\n' + LIMIT.replace("20", "30").replace("10", "20")},
    )
    demo.patch("z", LIMIT)
    demo.run("apply", "--registry", "patches", "--registry", tmp_path / "more")
    assert "LIMIT = 30" in demo.read("demo/core.py")
    variable = {"PATCHCTL_REGISTRY": f"{demo.registry}{os.pathsep}{tmp_path / 'more'}"}
    assert len(demo.run_without_registry("check", "--json", env=variable).states) == 2
    assert (
        "is taken by"
        in demo.run("lint", "--registry", "patches", "--registry", "patches", code=2).err
    )
    assert "cannot be read as a registry" in demo.run("check", "--registry", "typo", code=2).err


def test_manifests_may_share_a_payload(tmp_path):
    manifest = HEAD + step("diff", source="../common/x.diff")
    write_files(tmp_path, {"a/patch.toml": manifest, "common/x.diff": DIFF})
    assert list(Registry([RegistryFolder(str(tmp_path))]).patches) == ["a"]


@pytest.mark.parametrize(
    ("installed", "keys", "state", "said"),
    [
        ("2.1.0+cu121", {"versions": "==2.1.0"}, "applied", ""),
        ("2.1.0rc1", {"versions": ">=2,<2.2"}, "applied", ""),
        ("2.1rc1", {"versions": ">=2,<2.1.post4"}, "applied", ""),
        ("3.0", {"versions": ["<1", ">=3"]}, "applied", ""),
        ("2.1.0.post1", {"versions": "<=2.1.0"}, "uncovered", 'add "==2.1.0.post1" to `versions`'),
        (
            "2.1.0.dev0",
            {"versions": "<2.1", "fixed_in": "2.1"},
            "uncovered",
            "pre-release of 2.1.0",
        ),
        ("2.1.0+cu121", {"versions": "<2.1", "fixed_in": "2.1"}, "not-needed", "fixed in 2.1"),
        ("2.5", {"versions": ">=2", "fixed_in": "2.1"}, "not-needed", "fixed in 2.1"),
        ("2.5", {"versions": ["<2.1", "==2.5"], "fixed_in": "2.1"}, "applied", ""),
        ("0.5", {"versions": ">=2", "unaffected": ["<1"]}, "not-needed", "unaffected"),
    ],
)
def test_versions(demo, installed, keys, state, said):
    demo.install("demo", installed, demo.files)
    demo.patch("a", LIMIT, **keys)
    (row,) = demo.run("apply", "--json", code=None).json["patches"]
    assert (row["version"], row["state"]) == (installed, state) and said in row["detail"]


def test_no_diff_is_passed_over_in_silence(demo):
    demo.patch("a", LIMIT, files={"2.diff": DIFF})
    for command in ("lint", "apply", "check"):
        assert "patches/a/2.diff is in no step" in demo.run(command, "-q").out
    (problem,) = problems(demo.registry, {"readme-renderer-44.patch": DIFF})
    assert problem.startswith("readme-renderer-44.patch: is not named")


def test_a_plus_in_an_id_does_not_make_it_a_bare_diff(demo):
    demo.patch("demo+security", LIMIT, versions="<1")
    demo.patch("demo+logging", LIMIT, versions="*")
    assert demo.states()["demo+security"] == "uncovered"
