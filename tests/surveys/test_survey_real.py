"""The maintainer's loop on real releases, from the user's own index."""

import re

import pytest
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
    assert f'fixed-in = "{CASES[id][1]}"' in manifest.read_text()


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
