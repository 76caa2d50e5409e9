import os
import random
import tempfile
from collections import Counter
from contextlib import contextmanager
from itertools import count
from pathlib import Path

import pytest
from support.trials import Trial

COUNTED = "survived: "


class Effort:
    """The quick run takes a seeded sample of what the heavy one does in full."""

    def __init__(self, request):
        self.is_whole = request.param == "whole"
        self.random = random.Random(request.node.name)
        self._properties = request.node.user_properties

    def pick(self, population, quick, whole=None):
        """One from each of so many equal stretches, with the first and the last."""
        population, size = list(population), whole if self.is_whole else quick
        if size is None or size >= len(population):
            return population
        edges = [len(population) * index // size for index in range(size + 1)]
        chosen = {self.random.randrange(*edges[index : index + 2]) for index in range(size)}
        return [population[index] for index in sorted({0, *chosen, len(population) - 1})]

    @contextmanager
    def surviving(self, what, case):
        try:
            yield
        except BaseException:
            print("failed at", case)
            raise
        self._properties.append((COUNTED + what, 1))


@pytest.fixture(params=["quick", pytest.param("whole", marks=pytest.mark.heavy)])
def effort(request):
    return Effort(request)


@pytest.fixture
def workshop(tmp_path, monkeypatch):
    """A folder for trees that are made and removed thousands of times: in memory, if possible."""
    parent = "/dev/shm" if os.access("/dev/shm", os.W_OK) else tmp_path
    umask = os.umask(0o022)
    with tempfile.TemporaryDirectory(prefix="patchctl-tests-", dir=parent) as folder:
        monkeypatch.setenv("TMPDIR", folder)
        monkeypatch.setenv("XDG_STATE_HOME", f"{folder}/state")
        monkeypatch.chdir(tmp_path)
        yield Path(folder)
    os.umask(umask)


@pytest.fixture
def make_trial(workshop, tmp_path_factory, index, monkeypatch):
    # One cache for all trials: taking a wheel from the index costs more than the rest of one.
    monkeypatch.setenv("PATCHCTL_CACHE_DIR", str(tmp_path_factory.getbasetemp() / "trial-cache"))
    numbers = count()
    return lambda kind: Trial(workshop / f"trial{next(numbers)}", index, kind)


def pytest_terminal_summary(terminalreporter):
    reports = terminalreporter.stats.get("passed", ())
    counts = Counter(name for report in reports for name, _ in report.user_properties)
    for name in sorted(counts):
        if name.startswith(COUNTED):
            terminalreporter.write_line(f"{counts[name]:>7,} {name.removeprefix(COUNTED)}")
