import itertools

import pytest
from support.diffs import Bench, Differ


@pytest.fixture
def benches(tmp_path):
    """Makes a new `Bench` at each call."""
    numbers = itertools.count()
    return lambda: Bench(tmp_path / f"bench{next(numbers)}")


@pytest.fixture
def bench(benches):
    return benches()


@pytest.fixture
def differ(tmp_path):
    return Differ(tmp_path / "trees")
