"""Archives, backports, the download cache, `purge` and `env`."""

import hashlib
import os
import random
import re
import shutil
import ssl
import subprocess
import sys
import tarfile
import zipfile

import packaging
import pytest
from support.archives import tar_of, zip_of, zstandard_of
from support.project import ROOT, check, find_python, replace, snapshot, step, write_files
from support.server import basic, private_authority, serving
from support.wheels import make_wheel, sha256

POOL = {"pool-1/a.bin": b"a", "pool-1/deep/b.bin": b"b"}
LIMIT = replace("demo/core.py", "LIMIT = 10", "LIMIT = 20")


def serve_archive(project, server, data, to, *parts, url=None, **keys):
    server.files["pool"] = data
    digest = hashlib.sha256(data).hexdigest()
    archive = step("archive", url=url or server.url("pool"), sha256=digest, to=to, **keys)
    project.patch("pool", archive, *parts)


def contents(folder):
    return {name: each[0] for name, each in snapshot(folder).items() if isinstance(each, tuple)}


@pytest.mark.parametrize("pack", [zip_of, tar_of, lambda files: tar_of(files, "w:xz")])
def test_an_archive_replaces_its_destination_and_a_revert_brings_that_back(
    demo, server, tmp_path, pack
):
    outside = tmp_path / "opt"
    write_files(outside / "pool", {"a.bin": "old", "deep": "a file", "stale/x": "x", "secret": "s"})
    (outside / "pool/empty").mkdir(0o700)
    (outside / "pool/secret").chmod(0o600)
    (outside / "pool/link").symlink_to("secret")
    before = snapshot(outside), demo.snapshot()
    serve_archive(demo, server, pack(POOL), outside / "pool", root="pool-1")

    demo.run("apply")
    assert set(snapshot(outside)) == {"pool", "pool/a.bin", "pool/deep", "pool/deep/b.bin"}
    assert contents(outside / "pool") == {"a.bin": b"a", "deep/b.bin": b"b"}
    assert "opt" not in demo.read("demo-1.0.dist-info/RECORD")
    assert (demo.site / "demo-1.0.dist-info/patchctl.undo").stat().st_mode & 0o077 == 0

    demo.run("revert", "--all")
    assert (snapshot(outside), demo.snapshot()) == before


def test_a_valid_destination_is_reused_with_no_download_and_a_damaged_one_is_noticed(
    demo, server, tmp_path
):
    pool = tmp_path / "new/parents/pool"
    serve_archive(demo, server, zip_of(POOL), pool)
    demo.run("apply")
    shutil.rmtree(tmp_path / "downloads")
    demo.patch("earlier", LIMIT)
    demo.run("apply", "--offline")
    demo.run("revert", "earlier", "--offline")
    demo.run("apply")
    assert len(server.requests) == 1

    (pool / "pool-1/a.bin").unlink()
    assert demo.run("check", "--json", code=1).states["pool"] == "pending"
    demo.run("apply")
    (pool / "pool-1/a.bin").write_text("corrupt")
    assert demo.run("check", "--json", code=1).states["pool"] == "drifted"
    demo.run("revert", "--all", "--force")
    assert not (tmp_path / "new").exists()


def test_an_archive_inside_the_package_is_listed_and_keeps_modes_and_links(demo, server):
    data = tar_of({"run": (b"#!", 0o4755), "sub/alias": "->../run", "same": "=>run"})
    serve_archive(demo, server, data, "demo/tools")
    demo.run("apply")
    assert snapshot(demo.site / "demo/tools") == {
        "run": (b"#!", 0o755),
        "same": (b"#!", 0o755),
        "sub": None,
        "sub/alias": "../run",
    }
    demo.assert_record_is_true()


@pytest.mark.parametrize("faults", [[503, "cut"], [429]])
def test_passing_faults_are_retried(demo, server, faults):
    serve_archive(demo, server, zip_of(POOL), "demo/pool")
    server.faults = list(faults)
    demo.run("apply")
    assert len(server.requests) == len(faults) + 1


@pytest.mark.parametrize(
    ("faults", "served", "code", "said", "requests"),
    [
        (["cut"] * 9, None, 3, "connection closed after", 4),
        ([404], None, 3, "HTTP 404", 1),
        ([], b"other", 1, "has the wrong sha256", 1),
    ],
)
def test_a_failed_download_changes_nothing(
    demo, server, tmp_path, faults, served, code, said, requests
):
    serve_archive(demo, server, zip_of(POOL), "demo/pool", LIMIT)
    server.faults = list(faults)
    server.files["pool"] = served or server.files["pool"]
    before = demo.snapshot()
    assert said in demo.run("apply", code=code).err
    assert (demo.snapshot(), len(server.requests)) == (before, requests)
    assert contents(tmp_path / "downloads") == {}


def test_fetch_fills_the_cache_for_an_offline_apply(demo, server, tmp_path):
    serve_archive(demo, server, zip_of(POOL), "demo/pool")
    assert demo.run("check", "--json", code=1).states == {"pool": "pending"}
    assert "patchctl fetch" in demo.run("apply", "--offline", code=3).err
    assert server.requests == []
    demo.run("fetch")
    (cached,) = (tmp_path / "downloads/sha256").iterdir()
    cached.write_bytes(b"damaged")
    demo.run("apply", "--offline", code=3)
    demo.run("fetch")
    assert demo.run("fetch", "--json").json["changed"] is False
    demo.run("apply", "--offline")
    assert len(server.requests) == 2


def test_a_proxy_is_honoured(demo, server):
    with serving() as origin:
        serve_archive(demo, server, zip_of(POOL), "demo/pool", url=origin.url("pool"))
        demo.run("apply", env={"http_proxy": server.url(""), "no_proxy": "", "NO_PROXY": ""})
    assert ([path for path, _ in server.requests], origin.requests) == ([origin.url("pool")], [])


@pytest.mark.parametrize("variable", ["SSL_CERT_FILE", "REQUESTS_CA_BUNDLE"])
def test_certificates_are_verified_against_the_users_authorities(demo, tmp_path, variable):
    key, certificate = tmp_path / "key.pem", tmp_path / "cert.pem"
    command = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test"
    command += " -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(
        [*command.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True
    )
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    with serving(tls) as server:
        serve_archive(demo, server, zip_of(POOL), "demo/pool")
        assert "CERTIFICATE_VERIFY_FAILED" in demo.run("apply", code=3).err
        demo.run("apply", env={variable: str(certificate)})


@pytest.mark.parametrize("variable", ["PIP_CERT", "SSL_CERT_FILE"])
def test_a_private_authority_that_pip_accepts_works_on_python_3_13(demo, tmp_path, variable):
    python = find_python((3, 13))
    tls, authority, _ = private_authority(tmp_path)
    # The dependencies are pure Python, so another interpreter can borrow them.
    borrowed = [ROOT / "src", os.path.dirname(packaging.__path__[0])]
    env = os.environ | {variable: str(authority), "PYTHONPATH": ":".join(map(str, borrowed))}
    with serving(tls) as server:
        plain = f"import urllib.request as r; r.urlopen({server.url('pool')!r})"
        serve_archive(demo, server, zip_of(POOL), "demo/pool")
        trusting = env | {"SSL_CERT_FILE": str(authority)}
        strict = subprocess.run([python, "-c", plain], env=trusting, capture_output=True)
        assert b"key usage" in strict.stderr
        command = [python, "-B", *demo.command("apply")[1:]]
        subprocess.run(command, cwd=demo.folder, env=env, check=True)
    assert demo.read("demo/pool/pool-1/a.bin") == "a"


def test_a_certificate_for_another_host_is_refused(demo, tmp_path):
    tls, authority, _ = private_authority(tmp_path)
    with serving(tls) as server:
        url = server.url("pool").replace("127.0.0.1", "localhost")
        serve_archive(demo, server, zip_of(POOL), "demo/pool", url=url)
        said = demo.run("apply", code=3, env={"PIP_CERT": str(authority), "no_proxy": "*"}).err
    assert "match" in said and server.requests == []


def test_pips_trusted_host_and_client_certificate_hold(demo, tmp_path):
    tls, _, own = private_authority(tmp_path)
    tls.verify_mode = ssl.CERT_REQUIRED
    with serving(tls) as server:
        serve_archive(demo, server, zip_of(POOL), "demo/pool")
        trusted = {"PIP_TRUSTED_HOST": f"127.0.0.1:{server.server_port}"}
        demo.run("apply", code=3, env=trusted)
        absent = demo.run("apply", code=3, env=trusted | {"PIP_CLIENT_CERT": "absent.pem"})
        assert "absent.pem" in absent.err
        assert "Warning" not in demo.run("apply", env=trusted | {"PIP_CLIENT_CERT": str(own)}).err


def test_https_goes_through_pips_proxy_with_its_login(demo, server, tmp_path):
    tls, authority, _ = private_authority(tmp_path)
    with serving(tls) as origin:
        serve_archive(demo, origin, zip_of(POOL), "demo/pool")
        proxy = server.url("", "me:a%40b@")
        demo.run("apply", env={"PIP_PROXY": proxy, "PIP_CERT": str(authority)})
    ((_, to_proxy),), ((_, to_origin),) = server.requests, origin.requests
    assert to_proxy["Proxy-Authorization"] == basic("me:a@b")
    assert "Proxy-Authorization" not in to_origin


@pytest.mark.parametrize("status", [301, 302, 307, 308])
def test_a_login_follows_a_redirect_only_on_its_own_origin(demo, server, status):
    with serving() as other:
        serve_archive(demo, other, zip_of(POOL), "demo/pool", url=server.url("pool", "me:pw@"))
        server.faults = [(status, {"Location": to}) for to in ("/moved", other.url("pool"))]
        demo.run("apply")
    assert (server.logins, other.logins) == ([basic("me:pw")] * 2, [None])


def test_a_redirect_never_leads_to_a_local_file(demo, server, tmp_path):
    (tmp_path / "local").write_bytes(zip_of(POOL))
    serve_archive(demo, server, zip_of(POOL), "demo/pool")
    server.faults = [(tmp_path / "local").as_uri()]
    assert "leads to a file: URL" in demo.run("apply", code=3).err


def test_a_login_comes_from_netrc(demo, server, tmp_path):
    write_files(tmp_path, {"netrc": "machine 127.0.0.1 login me password pw\n"})
    serve_archive(demo, server, zip_of(POOL), "demo/pool")
    server.login = basic("me:pw")
    demo.run("apply", env={"NETRC": str(tmp_path / "netrc")})


@pytest.mark.parametrize(("user", "sent"), [("", "Bearer s3cret"), ("ci@", basic("ci:s3cret"))])
def test_a_token_comes_from_the_variable_that_the_manifest_names(demo, server, user, sent):
    with serving() as other:
        url = server.url("pool", user)
        serve_archive(demo, other, zip_of(POOL), "demo/pool", url=url, token_env="POOL_TOKEN")
        assert "$POOL_TOKEN, which is not set" in demo.run("apply", code=3).err
        said = demo.run("apply", code=3, env={"POOL_TOKEN": "s3cret\nmore"}).text
        server.faults = [other.url("pool")]
        said += demo.run("apply", "-v", env={"POOL_TOKEN": "s3cret\n"}).text
    assert (server.logins, other.logins) == ([sent], [None])
    assert "s3cret" not in said + str(demo.snapshot())
    serve_archive(demo, server, zip_of(POOL), "demo/pool")
    assert demo.states() == {"pool": "applied"}
    serve_archive(demo, server, zip_of(POOL), "demo/pool", token_env="pasted-s3cret")
    assert "s3cret" not in demo.run("lint", code=2).text


def test_a_diff_takes_a_token_too(demo, server):
    server.files["d"] = diff = (
        b"--- a/demo/data.txt\n+++ b/demo/data.txt\n@@ -1,2 +1,2 @@\n-one\n+1\n two\n"
    )
    server.login = "Bearer t"
    digest = hashlib.sha256(diff).hexdigest()
    demo.patch("a", step("diff", source=server.url("d"), sha256=digest, token_env="T"))
    demo.run("apply", env={"T": "t"})
    assert demo.read("demo/data.txt") == "1\ntwo\n"


def test_retry_after_is_waited_for_unless_it_is_long(demo, server):
    serve_archive(demo, server, zip_of(POOL), "demo/pool")
    server.faults = [(503, {"Retry-After": "Fri, 01 Jan 2100 00:00:00 GMT"})]
    assert "asks to wait" in demo.run("apply", code=3).err
    server.faults = [(429, {"Retry-After": "2"})]
    demo.run("apply")
    assert len(server.times) == 3 and server.times[2] - server.times[1] >= 2


def test_a_zip_with_backslashes_unpacks_into_folders(demo, server):
    serve_archive(
        demo, server, zip_of({"top\\": b"", "top\\sub\\a": b"a"}), "demo/pool", root="top"
    )
    demo.run("apply")
    assert contents(demo.site / "demo/pool") == {"sub/a": b"a"}
    serve_archive(demo, server, zip_of({"..\\a": b"a"}), "demo/pool")
    assert "outside the destination" in demo.run("apply", code=1).err


def test_a_tar_zst_unpacks_or_is_refused_by_name(demo, server):
    serve_archive(demo, server, zstandard_of(tar_of(POOL, "w")), "demo/pool")
    if sys.version_info < (3, 14):
        assert "Zstandard (.zst)" in demo.run("apply", code=1).err
    else:
        demo.run("apply")
        assert demo.read("demo/pool/pool-1/a.bin") == "a"


def test_a_backport_comes_from_the_index_and_can_be_fitted(demo, index):
    newer = {"demo/core.py": "LIMIT = 99\n", "demo/added.py": "", "demo/data.txt": "not taken"}
    wheel = make_wheel(index, "demo", "2.0", newer)
    backport = step("backport", release="2.0", sha256=sha256(wheel), files=["demo/*.py"])
    demo.patch("a", backport, replace("demo/core.py", "99", "98"))
    before = demo.snapshot()
    demo.run("apply")
    assert (demo.read("demo/core.py"), demo.read("demo/data.txt")) == ("LIMIT = 98\n", "one\ntwo\n")
    demo.assert_record_is_true()
    demo.run("revert", "--all")
    assert demo.snapshot() == before

    demo.patch("a", backport.replace("demo/*.py", "demo/absent.py"))
    assert "has no file demo/absent.py" in demo.run("apply", code=1).err
    demo.patch("a", backport.replace(sha256(wheel), "0" * 64))
    assert "wrong sha256" in demo.run("apply", code=1).err
    demo.patch("a", backport.replace(sha256(wheel), "0" * 64).replace('"2.0"', '"3.0"'))
    assert "demo 3.0 is not on file:" in demo.run("apply", code=3).err


def test_purge_follows_the_change_and_is_rolled_back_with_it(demo, tmp_path):
    home = {"HOME": str(tmp_path / "home")}
    cache = tmp_path / "home/.cache/demo"
    built = {"1.0/op.so": "built", "1.0.post1/op.so": "built", "downloads/x": "kept"}
    write_files(cache, built)
    purge = ["~/.cache/demo/1.0*"]
    is_gone = f"import os; assert not os.path.exists({str(cache / '1.0')!r})"

    demo.patch("a", LIMIT, check("python", code=f"{is_gone}; raise SystemExit(1)"), purge=purge)
    assert "AssertionError" not in demo.run("apply", code=1, env=home).err
    assert set(contents(cache)) == set(built)

    demo.patch("a", LIMIT, check("python", code=is_gone), purge=purge)
    demo.run("apply", "--dry-run", env=home)
    assert set(contents(cache)) == set(built)
    demo.run("apply", env=home)
    assert os.listdir(cache) == ["downloads"]

    write_files(cache, built)
    demo.patch("a", LIMIT, purge=purge)
    demo.patch("b", replace("demo/data.txt", "one", "1"))
    demo.run("apply", env=home)
    assert set(contents(cache)) == set(built)
    demo.run("revert", "a", env=home)
    assert os.listdir(cache) == ["downloads"]


def test_env_prints_what_the_applied_patches_set(demo):
    demo.patch("a", LIMIT, env={"POOL": "/opt/my pool"})
    assert demo.run("env", code=1).out == ""
    demo.run("apply")
    assert demo.run_without_registry("env").out == "export POOL='/opt/my pool'\n"
    assert demo.run("env", "--format", "dotenv").out == "POOL=/opt/my pool\n"
    assert demo.run("env", "--json").json["env"] == {"POOL": "/opt/my pool"}
    demo.patch("b", check("text", file="demo/data.txt", has="one"), env={"POOL": "other"})
    demo.run("apply")
    assert "a and b give POOL different values" in demo.run("env", code=1).err
    demo.install_wheel(demo.wheel)
    assert demo.run("env", code=1).out == ""


def peak_megabytes(project, *arguments):
    # A child's peak starts at its parent's size, so the parent has to be small.
    measure = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)"
    )
    command = [sys.executable, "-c", measure, *project.command(*arguments, "--quiet")]
    return float(subprocess.check_output(command, cwd=project.folder).split()[-1])


@pytest.mark.parametrize("kind", ["zip", "tar"])
@pytest.mark.parametrize("megabytes", [128, pytest.param(1024, marks=pytest.mark.heavy)])
def test_large_files_are_streamed_in_and_into_the_undo_store(
    demo, server, tmp_path, kind, megabytes
):
    pool, new, archive = tmp_path / "pool", tmp_path / "new.bin", tmp_path / "archive"
    pool.mkdir()
    for seed, path in enumerate((pool / "big.bin", new)):
        with path.open("wb") as file:
            file.writelines([random.Random(seed).randbytes(1 << 20)] * megabytes)
    old_digest = sha256(pool / "big.bin")
    with zipfile.ZipFile(archive, "w") if kind == "zip" else tarfile.open(archive, "w") as packed:
        (packed.write if kind == "zip" else packed.add)(new, "big.bin")
    server.files["pool"] = archive
    demo.patch("pool", step("archive", url=server.url("pool"), sha256=sha256(archive), to=pool))

    peaks = [peak_megabytes(demo, "apply")]
    assert sha256(pool / "big.bin") == sha256(new)
    peaks.append(peak_megabytes(demo, "revert", "--all"))
    assert sha256(pool / "big.bin") == old_digest
    print(f"{megabytes} MiB {kind}: peak MB of apply and revert: {peaks}")
    assert max(peaks) < 100
    shutil.rmtree(tmp_path)


def test_a_destination_in_the_home_folder_is_this_users(demo, server, tmp_path):
    serve_archive(demo, server, zip_of(POOL), "~/pool")
    demo.run("apply", env={"HOME": str(tmp_path / "builder")})
    other = {"HOME": str(tmp_path / "runner")}
    assert demo.run("check", "--json", code=1, env=other).states == {"pool": "outdated"}
    demo.run("apply", env=other)
    assert (tmp_path / "runner/pool/pool-1/a.bin").exists()


def test_what_stood_at_the_destination_outlives_a_reinstall(demo, server, tmp_path):
    write_files(tmp_path / "pool", {"mine.txt": "mine", "more/too.txt": "too"})
    serve_archive(demo, server, zip_of(POOL), tmp_path / "pool")
    saved = re.search(r"saved what stood in .* as (.*),", demo.run("apply", "-q").out)[1]
    demo.install_wheel(demo.wheel)
    assert demo.run("apply", "--json").states == {"pool": "present"}
    assert contents(saved) == {"mine.txt": b"mine", "more/too.txt": b"too"}
