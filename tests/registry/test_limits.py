"""Input past a limit is refused without being read into memory."""

import gzip
import hashlib
import resource
import struct
import tarfile

import pytest
from support.archives import zip_of
from support.project import ROOT, step

from patchctl import limits

GIB = 1 << 30


def capped():
    resource.setrlimit(resource.RLIMIT_DATA, (200 << 20, 200 << 20))


@pytest.mark.parametrize(
    ("name", "limit"), [("a/patch.toml", "1 MiB"), ("demo+1.0.patch", "64 MiB")]
)
def test_a_huge_manifest_or_diff(demo, name, limit):
    path = demo.registry / name
    path.parent.mkdir(parents=True)
    with path.open("wb") as file:
        file.truncate(50 * GIB)
    assert (
        f"{name}: is larger than the limit of {limit}"
        in demo.run("apply", code=2, preexec_fn=capped).err
    )
    path.unlink()


def zip_that_claims_too_much():
    data = bytearray(zip_of({f"f{number}": b"x" for number in range(9)}))
    at = 0
    while (at := data.find(b"PK\x01\x02", at + 1)) > 0:
        struct.pack_into("<I", data, at + 24, 2 * GIB - 1)
    return bytes(data)


def tar_header(size, kind=tarfile.REGTYPE):
    info = tarfile.TarInfo("big")
    info.size, info.type = size, kind
    return gzip.compress(info.tobuf(tarfile.GNU_FORMAT) + bytes(1 << 20))


@pytest.mark.parametrize(
    ("data", "said"),
    [
        (zip_that_claims_too_much(), "more than the limit of 16 GiB"),
        (tar_header(17 * GIB), "more than the limit of 16 GiB"),
        (tar_header(4 * GIB, tarfile.XHDTYPE), "a header of more than 1 MiB"),
    ],
    ids=["zip", "tar", "tar header"],
)
def test_an_archive_that_unpacks_to_too_much(demo, server, data, said):
    server.files["bomb"] = data
    demo.patch(
        "a",
        step(
            "archive", url=server.url("bomb"), sha256=hashlib.sha256(data).hexdigest(), to="demo/x"
        ),
    )
    assert said in demo.run("apply", code=1, preexec_fn=capped).err


def test_a_diff_that_is_too_large_is_not_downloaded(demo, tmp_path):
    with (tmp_path / "huge").open("wb") as file:
        file.truncate(50 * GIB)
    demo.patch("a", step("diff", source=(tmp_path / "huge").as_uri(), sha256="0" * 64))
    assert "larger than the limit of 64 MiB" in demo.run("apply", code=1, preexec_fn=capped).err
    (tmp_path / "huge").unlink()


def test_the_docs_state_each_limit():
    page = (ROOT / "docs/guarantees.md").read_text()
    sizes = [value for name, value in vars(limits).items() if name.endswith("_BYTES")]
    assert all(limits.describe(size) in page for size in sizes)
    assert f"{limits.ARCHIVE_MEMBERS:,}" in page
