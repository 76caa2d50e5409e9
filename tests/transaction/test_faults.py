"""An error or a signal at every file operation. The exit code says how the environment stands."""

import errno
import os
import resource
import signal
import subprocess
import threading
import time
from contextlib import suppress

import pytest
from support.faults import NEEDS_SPACE, READS, WRITES, Fault, run_forked
from support.project import check, replace
from support.trials import CORE

ERRORS = {
    "ENOSPC": {"among": WRITES, "errno": errno.ENOSPC},
    "EIO": {"among": WRITES | READS, "errno": errno.EIO},
    "EACCES": {"among": WRITES | READS, "errno": errno.EACCES},
    "the disk stays full": {"among": NEEDS_SPACE, "errno": errno.ENOSPC, "lasts": True},
    "the disk stays broken": {"among": WRITES, "errno": errno.EIO, "lasts": True},
}
SIGNALS = [signal.SIGINT, signal.SIGTERM, signal.SIGHUP]


def judge_exit(trial, run, *, may_leave_journal):
    assert run.struck
    if run.code == 0:
        assert trial.kind == "revert" or trial.passes_check(registry=trial.project.registry)
    elif trial.has_journal():
        assert may_leave_journal and "the next `patchctl apply" in run.text, run.text
    elif not may_leave_journal:
        assert trial.look() == trial.old, run.text
    outcome = trial.judge()
    if outcome == "each whole":
        # One site had committed when the disk broke for good.
        assert run.struck.path.endswith(".committed") and "and so did rolling" in run.text
    else:
        assert outcome == ("old" if run.code else "new"), run.text
    return outcome


@pytest.mark.parametrize("kind", ["apply", "swap", "revert", "limited apply", "fleet", "failing"])
def test_an_error_ends_as_the_exit_code_says(make_trial, effort, kind):
    trial = make_trial(kind)
    names = ERRORS if effort.is_whole or kind == "apply" else [effort.random.choice(list(ERRORS))]
    for name in names:
        error = ERRORS[name]
        points = range(trial.clean.count(error["among"]))
        assert len(points) > 15
        outcomes = set()
        # The other kinds differ from these in few operations.
        for point in effort.pick(points, 1, None if kind in ("apply", "revert") else 30):
            with effort.surviving("I/O errors", (name, point)):
                run = trial.run(Fault(point, **error))
                # A registry that cannot be read is a bad registry; a failed check says 1.
                assert run.code in (0, 3) or run.struck.name in READS or kind == "failing"
                may_leave_journal = "lasts" in error or kind == "failing"
                outcomes.add(judge_exit(trial, run, may_leave_journal=may_leave_journal))
        # After the commit, only the check cache needs space.
        can_commit = kind != "failing" and (kind, name) != ("revert", "the disk stays full")
        assert outcomes >= ({"old", "new"} if can_commit else {"old"})


def test_a_file_system_that_cannot_sync_is_still_patched(make_trial):
    trial = make_trial("apply")
    run = trial.run(Fault(0, {"fsync"}, errno=errno.EINVAL, lasts=True))
    assert run.struck and (run.code, trial.look()) == (0, trial.new)


def test_the_first_target_is_rolled_back_when_the_second_cannot_commit(make_trial):
    trial = make_trial("fleet")
    run = trial.run(Fault(trial.clean.count({"rename"}) - 1, {"rename"}, errno=errno.EIO))
    assert run.struck.path == f"{trial.projects[1].site}/.patchctl-journal.committed"
    assert (run.code, trial.look()) == (3, trial.old)


def test_a_check_that_fails_in_one_target_rolls_back_both(make_trial):
    trial = make_trial("fleet")
    only_first = check("python", code="import sys; assert '/twin/' not in sys.prefix")
    trial.project.patch("b", replace(CORE, "* 2", "* 3"), only_first)
    assert (trial.run().code, trial.look()) == (1, trial.old)


@pytest.mark.parametrize("kind", ["apply", "revert", "fleet", "failing"])
def test_signals_end_as_the_exit_code_says(make_trial, effort, kind):
    """One at some operation, and another at each one after it, as from an impatient user."""
    trial = make_trial(kind)
    outcomes = set()
    for point in effort.pick(range(trial.clean.count(WRITES)), 3, None if kind == "apply" else 50):
        with effort.surviving("signals", point):
            number = effort.random.choice(SIGNALS)
            run = trial.run(Fault(point, WRITES, number, lasts=True))
            assert run.code in (0, 130), run.text
            outcomes.add(judge_exit(trial, run, may_leave_journal=False))
    assert outcomes == ({"old"} if kind == "failing" else {"old", "new"})


def test_a_rollback_is_undisturbed_though_another_thread_takes_the_signal(demo):
    demo.patch("a", replace(CORE, "10", "20"), check("python", code="assert False"))
    before = demo.snapshot()

    def prepare():
        # In a terminal, the progress bar has a thread.
        threading.Thread(target=time.sleep, args=(60,), daemon=True).start()
        unlink = os.unlink

        def interrupted_unlink(path, **options):
            if str(path).startswith(str(demo.site)):
                os.kill(os.getpid(), signal.SIGINT)
                time.sleep(0.05)
            unlink(path, **options)

        os.unlink = interrupted_unlink

    arguments = ["apply", "--python", demo.python, "--registry", demo.registry]
    assert run_forked(arguments, prepare=prepare).code == 130
    assert demo.snapshot() == before


def test_a_full_log_does_not_turn_a_commit_into_a_failure(demo):
    if not os.path.exists("/dev/full"):
        pytest.skip("no /dev/full here")
    demo.patch("a", replace(CORE, "10", "20"))
    with open("/dev/full", "w") as full:
        code = subprocess.run(demo.command("apply"), cwd=demo.folder, stdout=full).returncode
    assert (code, demo.states()) == (0, {"a": "applied"})


def test_a_real_limit_on_file_size_rolls_back(demo):
    demo.patch("a", replace(CORE, "10", "20"), replace("demo/data.txt", "one", "x" * 20_000))
    before = demo.snapshot()
    limit = (resource.RLIMIT_FSIZE, (10_000, 10_000))
    arguments = ["apply", "--python", demo.python, "--registry", demo.registry]
    run = run_forked(arguments, prepare=lambda: resource.setrlimit(*limit))
    assert run.code == 3 and os.strerror(errno.EFBIG) in run.text
    assert demo.snapshot() == before


@pytest.fixture
def pipe(tmp_path):
    """A named pipe, whose reader sees its end once every process that holds it is gone."""
    os.mkfifo(tmp_path / "pipe")
    return tmp_path / "pipe"


@pytest.mark.parametrize("number", SIGNALS, ids=lambda number: number.name)
def test_a_signal_during_a_check_ends_its_children_and_rolls_back(demo, pipe, number):
    stubborn = f"""
import os, signal, time
for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
    signal.signal(number, signal.SIG_IGN)
pipe = os.open({str(pipe)!r}, os.O_WRONLY)
if os.fork() == 0:
    os.write(pipe, b"started ")
time.sleep(30)
os.write(pipe, b"survived")
"""
    demo.patch("a", replace(CORE, "10", "20"), check("python", code=stubborn))
    before = demo.snapshot()
    process = subprocess.Popen(
        demo.command("apply"),
        cwd=demo.folder,
        stderr=subprocess.PIPE,
        # A shell starts its background jobs with some of these ignored.
        preexec_fn=lambda: signal.signal(number, signal.SIG_DFL),  # noqa: PLW1509
    )
    with process, open(pipe, "rb", buffering=0) as reader:
        assert reader.read(8) == b"started "
        assert "LIMIT = 20" in demo.read(CORE)
        process.send_signal(number)
        assert (process.stderr.read(), process.wait()) == (b"error: interrupted\n", 130)
        assert reader.read() == b""
    assert demo.snapshot() == before


def test_a_signal_as_a_check_starts_does_not_leave_it_running(demo, tmp_path):
    demo.patch("a", replace(CORE, "10", "20"), check("python", code="import time; time.sleep(30)"))

    def prepare():
        class Interrupted(subprocess.Popen):
            def __init__(self, *arguments, **options):
                super().__init__(*arguments, **options)
                if self.args[-1].endswith("patchctl_check.py"):
                    (tmp_path / "pid").write_text(str(self.pid))
                    signal.raise_signal(signal.SIGINT)

        subprocess.Popen = Interrupted

    arguments = ["apply", "--python", demo.python, "--registry", demo.registry]
    assert run_forked(arguments, prepare=prepare).code == 130
    with suppress(ProcessLookupError):
        os.kill(int((tmp_path / "pid").read_text()), signal.SIGKILL)
        pytest.fail("the check was still running")


def test_a_file_edited_between_the_plan_and_the_swap_is_kept(demo):
    demo.patch("a", replace(CORE, "10", "20"), replace("demo/data.txt", "one", "1"))
    expected = demo.snapshot()
    expected["demo/data.txt"] = (b"mine\n", expected["demo/data.txt"][1])

    def prepare():
        rename = os.replace

        def editing_rename(source, path):
            rename(source, path)
            if path.endswith(CORE) and source.endswith(".new"):
                (demo.site / "demo/data.txt").write_text("mine\n")

        os.replace = editing_rename

    arguments = ["apply", "--python", demo.python, "--registry", demo.registry]
    run = run_forked(arguments, prepare=prepare)
    assert run.code == 3 and "changed while patchctl was at work" in run.text
    assert demo.snapshot() == expected


@pytest.mark.parametrize("kind", ["apply", "revert"])
def test_no_failing_read_after_the_commit_changes_the_exit_code(make_trial, kind):
    trial = make_trial(kind)
    operations = trial.clean.operations
    commit = max(
        n
        for n, each in enumerate(operations)
        if each.name == "rename" and each.path.endswith(".committed")
    )
    first = sum(each.name in READS for each in operations[:commit])
    for point in range(first, trial.clean.count(READS)):
        run = trial.run(Fault(point, READS, errno=errno.EIO))
        assert run.struck and (run.code, trial.judge()) == (0, "new"), run.text
