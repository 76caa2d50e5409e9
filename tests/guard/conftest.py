import pytest
from support.guarded import patchctl_wheel


@pytest.fixture(scope="session")
def tool_wheel(tmp_path_factory):
    return patchctl_wheel(tmp_path_factory.mktemp("tool"))


@pytest.fixture(autouse=True)
def guard_on(monkeypatch):
    monkeypatch.delenv("PATCHCTL_GUARD", raising=False)
