"""What may happen to an environment between a crash and the next command."""

import re
from pathlib import Path
from signal import SIGKILL

import pytest
from support.faults import CHANGES, Fault
from support.images import Image
from support.project import Project, replace
from support.trials import CORE, DEMO, part

from patchctl.storage import names

UPGRADE = {"demo/__init__.py": "", CORE: "LIMIT = 11\n", "demo/new/copy.py": "SPEED = 1\n"}
DAMAGES = {
    "empty": lambda data: b"",
    "cut short": lambda data: data[: len(data) // 2],
    "one letter changed": lambda data: data.replace(b"demo", b"dem0", 1),
    "zeroed": lambda data: bytes(len(data)),
    "another shape": lambda data: b"[]",
}


def files_of_demo(project):
    # pip and uv stamp these with the time or the wheel's place.
    stamped = ("RECORD", "direct_url.json", "uv_cache.json")
    return {
        path: None if path.endswith(stamped) else content
        for path, content in project.snapshot().items()
        if path.startswith("demo")
    }


@pytest.mark.parametrize(
    ("kind", "version", "installer"),
    [
        ("apply", "1.0", "uv"),
        ("apply", "1.2", "uv"),
        ("swap", "1.2", "uv"),
        ("revert", "1.0", "uv"),
        ("revert", "1.2", "uv"),
        ("apply", "1.2", "pip"),
    ],
)
def test_a_package_installed_since_the_crash_is_left_alone(
    make_trial, effort, workshop, kind, version, installer
):
    trial, fresh = make_trial(kind), Project(workshop / "fresh")
    files = DEMO if version == "1.0" else UPGRADE
    wheel = fresh.install("demo", version, files, installer=installer)
    expected = files_of_demo(fresh)
    changes = [each for each in trial.clean.operations if each.name in CHANGES]
    # Every state of the package itself, and one from before and after.
    inside = [
        n for n, each in enumerate(changes) if each.path.startswith(f"{trial.project.site}/demo")
    ]
    points = [*inside, trial.commit_point(), trial.commit_point() + 1]
    for point in effort.pick(points, *((1, 6) if installer == "pip" else (2, None))):
        with effort.surviving("reinstalls after a crash", (point, changes[point].path)):
            trial.run(Fault(point, CHANGES, SIGKILL))
            trial.project.install_wheel(wheel, installer=installer)
            trial.recover()
            assert files_of_demo(trial.project) == expected
            other = f"{trial.project.site}/other.py", str(trial.pool)
            wanted = trial.new if point > trial.commit_point() else trial.old
            assert part(trial.look(), *other) == part(wanted, *other)
            assert not trial.passes_check(registry=trial.project.registry)
            trial.project.assert_record_is_true()


@pytest.fixture
def crashed(make_trial):
    trial = make_trial("apply")
    trial.run(Fault(trial.commit_point(), CHANGES, SIGKILL))
    return trial


def test_an_edit_made_since_the_crash_is_saved(crashed):
    (crashed.project.site / CORE).write_text("MINE = True\n")
    said = crashed.run(arguments=["apply"]).text
    assert Path(re.search(r"saved your edit of .* as (.*)", said)[1]).read_text() == "MINE = True\n"
    assert crashed.look() == crashed.new


def test_where_an_edit_was_saved_is_said_even_if_the_command_then_fails(crashed):
    (crashed.project.site / CORE).write_text("MINE = True\n")
    failed = crashed.run_recovery()
    assert failed.code == 2 and "saved your edit of" in failed.text


def test_an_environment_moved_since_the_crash_is_recovered(crashed):
    project = crashed.project
    moved = project.site.rename(project.folder / "moved")
    project.run("revert", "--all", "--site", moved)
    moved.rename(project.site)
    assert crashed.look() == crashed.old


def _saved_contents(said):
    folder = Path(re.search(r"saved the damaged journal and its files in (.*)", said)[1])
    return {path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("damage", DAMAGES)
def test_a_damaged_journal_stops_everything_until_forced(crashed, damage):
    journal = crashed.project.site / names.JOURNAL
    journal.write_bytes(damaged := DAMAGES[damage](journal.read_bytes()))
    before = crashed.look()
    assert not crashed.passes_check(registry=crashed.project.registry)
    for command in (["apply"], ["revert", "--all"]):
        refused = crashed.run(arguments=command)
        assert refused.code == 3 and f"{journal} is damaged" in refused.text
        assert "--force" in refused.text and crashed.look() == before

    forced = crashed.run(arguments=["revert", "--all", "--force"])
    assert forced.code == 0, forced.text
    assert {damaged, DEMO[CORE].encode()} <= _saved_contents(forced.text)
    site = str(crashed.project.site)
    assert part(crashed.look(), site) == part(crashed.old, site)


@pytest.mark.parametrize("kind", ["apply", "swap", "revert"])
def test_forcing_past_a_damaged_journal_loses_nothing_at_any_point(make_trial, effort, kind):
    trial = make_trial(kind)
    first = trial.point_of("rename", names.JOURNAL) + 1
    changes = [each for each in trial.clean.operations if each.name in CHANGES]
    points = [
        n for n in range(first, trial.commit_point() + 1) if changes[n].name in ("rename", "unlink")
    ]
    old = part(trial.old, str(trial.project.site), str(trial.pool))
    old = {path: inode for path, inode in old.items() if inode[0] == "file"}
    codes = set()
    for point in effort.pick(points, 2):
        with effort.surviving("damaged journals", (point, changes[point].path)):
            trial.run(Fault(point, CHANGES, SIGKILL))
            (trial.project.site / names.JOURNAL).write_text("damaged")
            forced = trial.run(arguments=[*trial.arguments, "--force"])
            assert "reinstall the packages" in forced.text and not trial.has_journal()
            # Half a swap may not fit the patches. That is then said, as any conflict is.
            codes.add(forced.code)
            is_patched = forced.code == 0 and kind != "revert"
            assert trial.passes_check(registry=trial.project.registry) == is_patched
            trial.assert_bytecode_is_fresh(may_lack_source=True)
            # In place, in a saved file, or within an undo file.
            inodes = Image.of(trial.roots).contents().values()
            kept = b"".join(inode.data for inode in inodes if inode.kind == "file")
            assert [path for path, (_, data, _) in old.items() if data not in kept] == []
            if forced.code:
                for wheel in trial.project.wheels.iterdir():
                    trial.project.install_wheel(wheel)
                again = trial.run(arguments=trial.arguments)
                assert again.code == 0, again.text
    assert 0 in codes


def test_a_lost_backup_is_an_error_and_not_half_a_rollback(crashed):
    for spare in crashed.project.site.glob(".patchctl-spare-*.old"):
        if spare.read_text() == DEMO[CORE]:
            spare.unlink()
    refused = crashed.run(arguments=["apply"])
    assert refused.code == 3 and "are gone from" in refused.text
    forced = crashed.run(arguments=["revert", "--all", "--force"])
    assert forced.code == 0, forced.text
    assert crashed.project.read(CORE) == DEMO[CORE]


def test_a_damaged_journal_of_a_committed_run_has_the_same_way_out(make_trial):
    trial = make_trial("apply")
    trial.run(Fault(trial.commit_point() + 1, CHANGES, SIGKILL))
    (trial.project.site / names.JOURNAL_COMMITTED).write_text("damaged")
    assert trial.passes_check(registry=trial.project.registry)
    assert "--force" in trial.run(arguments=["apply"]).text
    assert trial.run(arguments=["apply", "--force"]).code == 0
    site = str(trial.project.site)
    assert part(trial.look(), site) == part(trial.new, site)


@pytest.fixture
def applied(demo):
    demo.patch("a", replace(CORE, "10", "20"))
    demo.original = demo.snapshot()
    demo.run("apply")
    return demo


@pytest.mark.parametrize("damage", ["cut short", "one letter changed"])
def test_a_damaged_record_of_the_last_apply_is_written_anew(applied, damage):
    whole, path = applied.snapshot(), applied.site / names.LAST_APPLY
    path.write_bytes(DAMAGES[damage](path.read_bytes()))
    assert "`patchctl apply" in applied.run_without_registry("check", code=3).err
    applied.run("apply")
    assert applied.snapshot()[names.LAST_APPLY] == whole[names.LAST_APPLY]


@pytest.mark.parametrize("name", ["patchctl.json", "patchctl.undo"])
def test_a_damaged_ledger_changes_nothing_and_a_reinstall_mends_it(applied, name):
    path = applied.site / "demo-1.0.dist-info" / name
    path.write_bytes(DAMAGES["cut short"](path.read_bytes()))
    before = applied.snapshot()
    said = applied.run("revert", "--all", code=3).err
    assert str(path) in said and "--force-reinstall --no-deps demo==1.0" in said
    assert applied.snapshot() == before
    applied.install_wheel(applied.wheel)
    applied.run("apply")
    applied.run("revert", "--all")
    assert applied.snapshot()[CORE] == applied.original[CORE]


@pytest.mark.parametrize("damage", ["empty", "cut short"])
def test_a_damaged_receipt_is_passed_over(applied, damage):
    path = applied.site / names.CHECK_CACHE
    path.write_bytes(DAMAGES[damage](path.read_bytes()))
    applied.run("check")
    applied.run("revert", "--all")
    assert applied.snapshot() == applied.original
