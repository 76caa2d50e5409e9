import pytest
from support.indexes import public, release  # noqa: F401

TAGS = ("py3-none-any", "cp312-abi3-win_amd64", "cp312-cp312-macosx_11_0_arm64")
TOO_OLD = "cp38-cp38-win_amd64"


@pytest.fixture
def platforms(public, tmp_path):  # noqa: F811
    """An index with demo 1.0 for several platforms. `wheels` has its files, by tag."""
    public.packages.clear()
    public.wheels = {tag: release(tmp_path, "1.0", tag=tag) for tag in (*TAGS, TOO_OLD)}
    for wheel in public.wheels.values():
        public.publish(wheel)
    return public
