"""The maintainer's loop on real releases, from the user's own index."""

import re

import pytest
from support.project import check, replace
from support.wheels import real_packages, real_wheel

CASES = {
    "transformers-symlink": ("transformers==5.12.1", "5.13.0"),
    "flashinfer-dcp": ("flashinfer-python==0.6.16.post3", "0.6.17"),
    "flashinfer-lazy-comm": ("flashinfer-python==0.6.16.post3", "0.6.16.post4"),
}


def unbounded(project, id):
    """The bundled patch as its maintainer had it before upstream's fix."""
    project.bundled(id)
    manifest = project.registry / id / "patch.toml"
    text = re.sub(r"(?m)^fixed-in = .*\n", "", manifest.read_text())
    text, count = re.subn(r'(?m)^(versions = \[?">=[^,"]*),<[^"]*', r"\1", text, count=1)
    assert count == 1
    manifest.write_text(text)
    project.add_to_path(real_packages("transformers==5.12.1", without="transformers"))
    project.install_wheel(real_wheel(CASES[id][0]))
    return manifest


def skip_if_not_needed(project, id):
    if project.states()[id] == "not-needed":
        pytest.skip(f"{id} is not for this Python")


@pytest.mark.parametrize("id", CASES)
def test_survey_sees_where_upstream_landed_the_fix(project, id):
    unbounded(project, id)
    skip_if_not_needed(project, id)
    installed, fixed = CASES[id]
    result = project.run("survey", installed, f"{installed.partition('=')[0]}=={fixed}", "--json")
    assert [row["verdict"] for row in result.json["patches"]] == ["needed", "upstream"]


@pytest.mark.heavy
@pytest.mark.parametrize("id", CASES)
def test_survey_and_retire_find_the_first_fixed_release_unaided(project, id):
    manifest = unbounded(project, id)
    skip_if_not_needed(project, id)
    rows = project.run("survey", "--json").json["patches"]
    assert next(row["version"] for row in rows if row["verdict"] == "upstream") == CASES[id][1]
    project.run("retire", id)
    assert f',<{CASES[id][1]}"' in manifest.read_text()
    # Where a later release lacks the fix or cannot be verified, the first stretch is `unaffected`.
    claims = re.findall(r"(?m)^(?:fixed-in|unaffected) = .*", manifest.read_text())
    assert re.search(rf'"[=>]*{CASES[id][1]}[",]', "".join(claims))
    project.run("survey")


@pytest.mark.heavy
def test_a_fix_that_came_out_on_two_branches(project):
    """CVE-2023-43804 is fixed in urllib3 1.26.17, and on the next branch only in 2.0.6."""
    fix = replace("urllib3/util/retry.py", '(["Authorization"])', '(["Cookie", "Authorization"])')
    code = "import urllib3; assert 'cookie' in urllib3.Retry().remove_headers_on_redirect"
    parts = [fix, check("python", code=code)]
    project.patch("a", *parts, package="urllib3", versions="==1.26.16", fixed_in="1.26.17")
    assert "needed on urllib3 2.0.4" in project.run("survey", "urllib3==2.0.4", code=1).err
    project.run("retire", "a")
    assert 'fixed-in = "2.0.6"' in (project.registry / "a/patch.toml").read_text()
    for version, state in [("1.26.17", "not-needed"), ("2.0.4", "applied")]:
        project.install_wheel(real_wheel(f"urllib3=={version}"))
        assert project.run("apply", "--json").states == {"a": state}
        project.evaluate(code)


def test_a_bump_leaves_the_autotuner_workaround_needed(project):
    project.bundled("flashinfer-autotuner-watch")
    (row,) = project.run("survey", "flashinfer-python==0.6.16", "--json").json["patches"]
    assert (row["version"], row["verdict"]) == ("0.6.16", "needed")


def test_refresh_carries_a_diff_across_a_real_release_that_changed_its_context(project):
    project.install_wheel(real_wheel("requests==2.31.0"))
    project.run("edit", "requests", "__version__.py")
    about = project.site / "requests/__version__.py"
    about.write_text(
        about.read_text()
        .replace('__title__ = "', '__title__ = "our-')
        .replace("https://", "ours://")
    )
    project.run("new", "ours", "--package", "requests")
    project.install_wheel(real_wheel("requests==2.32.3"))
    assert (
        project.run("survey", "requests==2.32.3", "--json").json["patches"][0]["verdict"]
        == "conflict"
    )

    project.run("refresh", "ours", "--to", "2.32.3")

    for version in ("2.32.3", "2.31.0"):
        project.install_wheel(real_wheel(f"requests=={version}"))
        project.run("apply")
        assert "ours://" in about.read_text() and f'"{version}"' in about.read_text()
