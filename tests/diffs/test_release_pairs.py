"""Diffs between consecutive releases of real packages turn the older into the newer."""

import zipfile

import pytest
from support.diffs import read_tree
from support.wheels import real_wheel

pytestmark = pytest.mark.heavy

PAIRS = [
    ("requests", "2.30.0", "2.31.0"),
    ("requests", "2.32.2", "2.32.3"),
    ("urllib3", "2.1.0", "2.2.0"),
    ("urllib3", "1.26.18", "1.26.19"),
    ("click", "8.1.7", "8.1.8"),
    ("flask", "2.3.3", "3.0.0"),
    ("werkzeug", "2.3.8", "3.0.0"),
    ("jinja2", "3.1.3", "3.1.4"),
    ("itsdangerous", "2.1.2", "2.2.0"),
    ("attrs", "23.2.0", "24.1.0"),
    ("packaging", "23.2", "24.0"),
    ("idna", "3.6", "3.7"),
    ("six", "1.15.0", "1.16.0"),
    ("certifi", "2024.7.4", "2024.8.30"),
    ("pytz", "2024.1", "2024.2"),
    ("tzdata", "2024.1", "2024.2"),
    ("python-dateutil", "2.8.2", "2.9.0"),
    ("rich", "13.7.1", "13.8.0"),
    ("pygments", "2.17.2", "2.18.0"),
    ("httpx", "0.27.0", "0.27.1"),
    ("httpcore", "1.0.5", "1.0.6"),
    ("starlette", "0.37.2", "0.38.0"),
    ("fastapi", "0.111.1", "0.112.0"),
    ("pydantic", "2.8.2", "2.9.0"),
    ("tqdm", "4.66.6", "4.67.0"),
    ("typing-extensions", "4.11.0", "4.12.0"),
    ("pytest", "8.2.2", "8.3.0"),
    ("pluggy", "1.4.0", "1.5.0"),
    ("tomlkit", "0.12.5", "0.13.0"),
    ("platformdirs", "4.2.2", "4.3.0"),
    ("colorama", "0.4.5", "0.4.6"),
    ("pip", "24.1.2", "24.2"),
    ("wheel", "0.43.0", "0.44.0"),
    ("jsonschema", "4.22.0", "4.23.0"),
    ("docutils", "0.19", "0.20"),
    ("google-auth", "2.34.0", "2.35.0"),
]


def unpack(requirement, folder):
    with zipfile.ZipFile(real_wheel(requirement)) as wheel:
        wheel.extractall(folder, [name for name in wheel.namelist() if ".data/" not in name])
    return read_tree(folder)


def under(prefix, tree):
    return {prefix + path: content for path, content in tree.items()}


def forms(differ, old, new):
    differ.commit(old, new)
    for options in ([], ["--no-prefix", "-C"], ["-U0", "--no-renames"]):
        yield differ.git("diff", "--binary", *options, "HEAD~", "HEAD")
    project = {"README.md": "", "tests/test_it.py": "", "setup.py": ""}
    project_after = dict.fromkeys(project, "# changed\n")
    yield differ.series(under("src/", old) | project, under("src/", new) | project_after)

    # diff cannot say that an empty file comes or goes, so git says it in the same diff.
    empty_old, empty_new = (
        {path: b"" for path in one.keys() - other.keys() if not one[path]}
        for one, other in ((old, new), (new, old))
    )
    rest = differ.git_diff(empty_old, empty_new)
    for context in ("-u", "-U0"):
        yield differ.compare(old, new, ("diff", "-rN", "--text", context)) + rest


@pytest.mark.parametrize(("name", "older", "newer"), PAIRS)
def test_a_release_becomes_the_next(benches, differ, name, older, newer):
    before, after = benches(), benches()
    before.package = after.package = name
    old, new = unpack(f"{name}=={older}", before.site), unpack(f"{name}=={newer}", after.site)
    for diff in forms(differ, old, new):
        before.assert_gives(diff, new, versions=f"=={older}")
        # Only git's hashes prove that a release has the change.
        has_hashes = not diff.startswith(b"diff -rN")
        assert after.apply(diff).state in (["present"] if has_hashes else ["present", "conflict"])
