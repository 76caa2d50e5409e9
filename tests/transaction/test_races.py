"""Many processes on one environment."""

import fcntl
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
from support.project import Project, check, replace

FILES = {f"demo/m{number}.py": "VALUE = 'old'\n" for number in range(20)}


@pytest.fixture
def wide(project):
    for name in ("demo", "other"):
        project.install(name, files={p.replace("demo", name): t for p, t in FILES.items()})
        imports = check("python", code=f"from {name} import m0, m19; assert m0.VALUE == m19.VALUE")
        project.patch(name, replace(f"{name}/*.py", "old", "new", count=20), imports, package=name)
    return project


@contextmanager
def locked(folder, how):
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, how)
        yield
    finally:
        os.close(descriptor)


def test_sixteen_processes_never_see_or_leave_half_a_tree(wide, effort):
    before = wide.snapshot()
    verbs = (
        [["apply"]] * 5 + [["revert", "--all"]] * 5 + [["check"]] * 4 + [["check", "--deep"]] * 2
    )
    answers, trees = set(), set()

    def run(verb):
        result = wide.run(*verb, "--json", code=None)
        if verb[0] == "check":
            answer = (result.code, *result.states.values())
            assert answer in ((0, "applied", "applied"), (1, "pending", "pending")), result.text
            answers.add(result.code)
        else:
            assert result.code == 0, result.text
        with locked(wide.site, fcntl.LOCK_SH):
            texts = {path.read_text() for path in wide.site.glob("*/m*.py")}
        assert len(texts) == 1
        trees.update(texts)
        return "Waiting for another process" in result.err

    waits = 0
    for _ in range(12 if effort.is_whole else 1):
        with effort.surviving("races of 16 processes", verbs), ThreadPoolExecutor(16) as pool:
            effort.random.shuffle(verbs)
            waits += sum(pool.map(run, verbs))
        wide.assert_record_is_true()
    assert waits and "VALUE = 'new'\n" in trees
    assert not effort.is_whole or (len(answers), len(trees)) == (2, 2)
    wide.run("revert", "--all")
    assert wide.snapshot() == before


def test_a_reader_waits_for_checks_that_are_still_running(wide, tmp_path):
    os.mkfifo(gate := tmp_path / "gate")
    verdict = check("python", code=f"assert open({str(gate)!r}).read() == 'pass'")
    wide.patch("demo", replace("demo/*.py", "old", "new", count=20), verdict)
    options = {"cwd": wide.folder, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(wide.command("apply"), **options) as writer:
        with open(gate, "w") as answer:
            assert "new" in wide.read("demo/m0.py")
            reader = subprocess.Popen(wide.command("check"), **options)
            assert (
                reader.stderr.readline() == f"Waiting for another process to unlock {wide.site}\n"
            )
            answer.write("fail")
        writer.communicate()
    assert "not applied" in reader.communicate()[1]
    assert (writer.returncode, reader.returncode) == (1, 1)


def test_readers_share_the_lock_and_a_writer_gives_up_in_time(wide):
    wide.run("apply")
    before = wide.snapshot()
    with locked(wide.site, fcntl.LOCK_SH):
        assert wide.run("check", "--deep", "--lock-timeout", "0").err == ""
        said = wide.run("revert", "--all", "--lock-timeout", "0.1", code=3).err
    assert f"Waiting for another process to unlock {wide.site}" in said
    assert "--lock-timeout" in said and wide.snapshot() == before
    with locked(wide.site, fcntl.LOCK_EX):
        wide.run("check", "--lock-timeout", "0", code=3)


def test_runs_that_name_two_targets_in_opposite_orders_both_finish(wide, tmp_path):
    twin = Project(tmp_path / "twin")
    for wheel in wide.wheels.iterdir():
        twin.install_wheel(wheel)

    def run(pair):
        return wide.run("apply", "--json", "--python", pair[0], "--python", pair[1]).json["changed"]

    with ThreadPoolExecutor(4) as pool:
        changed = pool.map(run, [(wide.python, twin.python), (twin.python, wide.python)] * 2)
        assert sorted(changed) == [False, False, False, True]
