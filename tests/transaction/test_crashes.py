"""SIGKILL at every change that a command makes, and at every change that its recovery makes."""

import re
from signal import SIGKILL

import pytest
from support.faults import CHANGES, Fault
from support.images import Image

from patchctl.registry.steps import KINDS as STEP_KINDS
from patchctl.storage import names

KINDS = ["apply", "swap", "revert", "failing", "forced", "fleet", "limited apply", "limited revert"]


def test_the_trial_has_every_kind_of_step(make_trial):
    steps = "".join(make_trial("apply").steps)
    assert set(re.findall(r'kind = "(.*)"', steps)) == set(STEP_KINDS)


@pytest.mark.parametrize("kind", KINDS)
def test_a_crash_ends_wholly_old_or_wholly_new(make_trial, effort, kind):
    trial = make_trial(kind)
    points = trial.clean.count(CHANGES)
    assert points > 25
    outcomes = []
    for point in effort.pick(range(points), 3):
        with effort.surviving("crash points", point):
            assert trial.run(Fault(point, CHANGES, SIGKILL)).code == -SIGKILL
            if trial.has_journal():
                # The application is started on the half-patched tree.
                trial.compile()
            outcomes.append(trial.judge())
    assert outcomes[0] == "old"
    assert outcomes[-1] == ("old" if kind == "failing" else "new")
    assert outcomes == sorted(outcomes, key=["old", "each whole", "new"].index)


@pytest.mark.parametrize("kind", ["apply", "swap", "revert", "limited apply"])
def test_a_crash_during_recovery_changes_nothing_about_the_outcome(make_trial, effort, kind):
    trial = make_trial(kind)
    commit = trial.commit_point()
    earlier = [commit * 3 // 4] * effort.is_whole
    for first in [*earlier, commit, commit + 1]:
        trial.run(Fault(first, CHANGES, SIGKILL))
        trial.compile()
        crashed = Image.of(trial.roots)
        points = trial.run_recovery().count(CHANGES)
        assert points > 10
        for second in effort.pick(range(points), 1):
            with effort.surviving("crash points during recovery", (first, second)):
                crashed.restore()
                assert trial.run_recovery(Fault(second, CHANGES, SIGKILL)).code == -SIGKILL
                assert trial.judge() == ("new" if first > commit else "old")


@pytest.mark.parametrize("kind", ["apply", "swap", "revert"])
def test_the_same_command_again_finishes_the_work(make_trial, effort, kind):
    trial = make_trial(kind)
    for point in effort.pick(range(trial.clean.count(CHANGES)), 2, 25):
        trial.run(Fault(point, CHANGES, SIGKILL))
        was_interrupted = trial.has_journal()
        again = trial.run(arguments=trial.arguments)
        assert again.code == 0, again.text
        assert ("rolled back an interrupted run" in again.text) == was_interrupted
        assert trial.look() == trial.new


def test_a_command_that_only_reads_reports_the_crash_and_leaves_it(make_trial):
    trial = make_trial("apply")
    trial.run(Fault(trial.commit_point(), CHANGES, SIGKILL))
    for command in (["check"], ["status"], ["apply", "--dry-run"], ["diff"]):
        result = trial.run(arguments=command)
        assert result.code == 3 and "an earlier run was interrupted" in result.text
        assert result.count(CHANGES) == 0


@pytest.mark.parametrize("kind", ["apply", "limited apply"])
def test_a_cache_that_was_rebuilt_after_the_commit_is_kept(make_trial, kind):
    trial = make_trial(kind)
    trial.run(Fault(trial.point_of("unlink", names.JOURNAL_COMMITTED), CHANGES, SIGKILL))
    (trial.cache / "jit").mkdir()
    trial.recover()
    assert (trial.cache / "jit").exists()
