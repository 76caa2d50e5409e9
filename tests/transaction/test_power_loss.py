"""Replays what a command did, less what a power cut may lose. `support.images` has the model."""

import ast
import errno
from pathlib import Path
from random import Random
from signal import SIGKILL

import pytest
from support.faults import CHANGES, Fault
from support.images import Image, PowerCuts

import patchctl


class History:
    """The operations since everything was last on the disk, and the outcome that they promise."""

    def __init__(self, trial, start, runs, outcome):
        self.trial, self.start, self.outcome = trial, start, outcome
        self.operations = [operation for run in runs for operation in run.operations]
        self.cuts = PowerCuts(start, self.operations)
        # With nothing lost, the replay is the real disk: no operation got past the hooks.
        replayed, real = self.cuts.cached.contents(), Image.of(trial.roots).contents()
        assert {p: it[:3] for p, it in replayed.items()} == {p: it[:3] for p, it in real.items()}

    def judge(self, cuts, moment, kept):
        cuts.image(moment, kept).restore()
        has_exited = moment == len(cuts.moments) - 1
        assert not (has_exited and self.trial.has_journal()), "the journal came back"
        outcome = self.trial.judge()
        assert outcome == self.outcome or not has_exited, "the exit code was not kept"
        return outcome


def plain(trial):
    return History(trial, trial.start, [trial.run()], "old" if trial.kind == "failing" else "new")


def _reboot_before_the_commit(trial):
    trial.run(Fault(trial.commit_point(), CHANGES, SIGKILL))
    trial.compile()
    return Image.of(trial.roots)


def recovery_after_a_reboot(trial):
    return History(trial, _reboot_before_the_commit(trial), [trial.run_recovery()], "old")


def recovery_killed_and_repeated(trial):
    start = _reboot_before_the_commit(trial)
    changes = [each for each in trial.run_recovery().operations if each.name in CHANGES]
    swept = max(index for index, each in enumerate(changes) if each.path.endswith(".pyc"))
    start.restore()
    killed = trial.run_recovery(Fault(swept + 1, CHANGES, SIGKILL))
    return History(trial, start, [killed, trial.run_recovery()], "old")


def killed_before_the_commit(trial):
    killed = trial.run(Fault(trial.commit_point() - 3, CHANGES, SIGKILL))
    return History(trial, trial.start, [killed, trial.run_recovery()], "old")


def killed_before_the_commit_is_synced(trial):
    done = [each.name for each in trial.clean.operations if each.name in CHANGES | {"fsync"}]
    commit = [index for index, name in enumerate(done) if name in CHANGES][trial.commit_point()]
    killed = trial.run(Fault(commit + 1, CHANGES | {"fsync"}, SIGKILL))
    return History(trial, trial.start, [killed, trial.run_recovery()], "new")


def second_commit_fails(trial):
    last = trial.clean.count({"rename"}) - 1
    return History(trial, trial.start, [trial.run(Fault(last, {"rename"}, errno=errno.EIO))], "old")


HISTORIES = [
    ("forced", plain),
    ("fleet", second_commit_fails),
    ("limited apply", plain),
    ("apply", recovery_after_a_reboot),
    ("apply", plain),
    ("swap", plain),
    ("revert", plain),
    ("failing", plain),
    ("fleet", plain),
    ("limited swap", recovery_after_a_reboot),
    ("apply", recovery_killed_and_repeated),
    ("apply", killed_before_the_commit),
    ("revert", killed_before_the_commit_is_synced),
]


@pytest.mark.parametrize(("kind", "make_history"), HISTORIES)
def test_a_power_cut_ends_wholly_old_or_wholly_new(make_trial, effort, kind, make_history):
    history = make_history(make_trial(kind))
    choices = list(history.cuts.choices(effort.random, mixtures=15))
    assert len(choices) > 50
    outcomes = set()
    for choice in effort.pick(choices, 4, 100 if kind == "fleet" else None):
        with effort.surviving("power-loss states", choice):
            outcomes.add(history.judge(history.cuts, *choice))
    assert outcomes >= {"old", history.outcome}


def sync_calls():
    found = set()
    for path in Path(patchctl.__file__).parent.glob("storage/transaction/*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Call) and ast.unparse(node.func) == "sync":
                found.add(f"{path.name}:{node.lineno}")
    return found


def fails_without(call, history, random):
    """Whether some power cut breaks a guarantee if that line's syncs never happen."""
    cuts = PowerCuts(history.start, history.operations, without=call)

    def states(cuts):
        last = len(cuts.moments) - 1
        return {
            (choice[0] == last, frozenset(cuts.image(*choice).contents().items())): choice
            for choice in cuts.choices(random, mixtures=0)
        }

    usual = states(history.cuts)
    choices = [choice for state, choice in states(cuts).items() if state not in usual]
    random.shuffle(choices)
    for choice in choices:
        try:
            history.judge(cuts, *choice)
        except (AssertionError, patchctl.MachineError) as error:
            print(f"without {call}: {str(error).splitlines()[0][:200]}")
            return True
    return False


@pytest.mark.heavy
def test_every_sync_is_needed(make_trial, record_property):
    unproved = sync_calls()
    assert len(unproved) > 5
    for kind, make_history in HISTORIES[:4]:
        history = make_history(make_trial(kind))
        made = {operation.source for operation in history.operations if operation.name == "fsync"}
        assert made <= sync_calls()
        for call in sorted(unproved & made):
            if fails_without(call, history, Random(call)):
                unproved.remove(call)
                record_property("survived: syncs shown to be needed", 1)
    assert unproved == set()
