"""The manual's Dockerfiles, built and started by buildah."""

import hashlib
import json
import os
import re
import shutil
import ssl
import subprocess
import sys
from pathlib import Path

import pytest
from support.archives import zip_of
from support.guarded import PATCHED, SHOW, fresh_clone, patchctl_wheel
from support.project import ROOT, replace, step, write_files
from support.wheels import made_once

pytestmark = pytest.mark.heavy

PAGE = (ROOT / "docs/shipping.md").read_text()
*DOCKERFILES, WITH_UV = re.findall(r"(?ms)^```dockerfile\n(.*?)^```", PAGE)
APP = """\
import os, demo.core
folder = os.path.dirname(demo.core.__file__)
print(demo.core.LIMIT, os.environ["POOL"], os.getuid(), os.access(folder, os.W_OK))
"""
# What the official images have, and Debian's Python lacks or forbids.
AS_OFFICIAL = "rm /usr/lib/python3*/EXTERNALLY-MANAGED && ln -s python3 /usr/bin/python"
CERTIFICATES = ("SSL_CERT_FILE", "PIP_CERT")


def run(*command, code=0):
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == code, result.stdout + result.stderr
    return result.stderr if code else result.stdout.strip()


@pytest.fixture(scope="module")
def buildah(tmp_path_factory):
    """buildah with a store of its own, in which Debian's Python stands in for the base image."""
    if os.geteuid() or not (shutil.which("buildah") and shutil.which("mmdebstrap")):
        pytest.skip("needs root, buildah and mmdebstrap")
    with made_once("debian-with-pip") as (debian, scratch):
        if scratch:
            options = ["--mode=root", "--variant=apt", "--skip=chroot/mount"]
            packages = "--include=python3-pip,python3-venv"
            run("mmdebstrap", *options, packages, "bookworm", scratch / "root.tar")
    store = tmp_path_factory.mktemp("store")
    options = ["--root", store / "root", "--runroot", store / "run", "--storage-driver", "overlay"]

    def buildah(verb, *arguments, code=0):
        isolation = ["--isolation", "chroot"] if verb in ("build", "run") else []
        pull = ["--pull-never"] if verb in ("build", "from") else []
        return run("buildah", *options, verb, *isolation, *pull, *arguments, code=code)

    base = buildah("from", "scratch")
    buildah("add", base, debian / "root.tar", "/")
    buildah("config", "--env", "PATH=/usr/local/bin:/usr/sbin:/usr/bin", base)
    buildah("run", base, "sh", "-c", AS_OFFICIAL)
    # A build reaches the index with the certificates that this machine trusts.
    buildah("copy", base, ssl.get_default_verify_paths().cafile, "/etc/trusted.pem")
    buildah("config", *(f"--env={each}=/etc/trusted.pem" for each in CERTIFICATES), base)
    (name,) = set(re.findall(r"(?m)^FROM (\S+)", PAGE))
    buildah("commit", "--rm", base, name)
    yield buildah
    buildah("rm", "--all")
    buildah("rmi", "--all", "--force")


@pytest.fixture(scope="module")
def zipapp(tmp_path_factory):
    folder = tmp_path_factory.mktemp("zipapp")
    app = folder / "patchctl.pyz"
    run(sys.executable, "-m", "nox", "--envdir", folder, "-s", "zipapp", "--", app)
    return app


def test_anyone_may_run_the_zipapp(zipapp):
    assert zipapp.stat().st_mode & 0o777 == 0o755


@pytest.mark.parametrize("dockerfile", DOCKERFILES, ids=["one stage", "two stages"])
def test_the_image_starts_patched_or_not_at_all(demo, server, buildah, zipapp, dockerfile):
    pool = zip_of({"kernel.cubin": b"kernel"})
    digest = hashlib.sha256(pool).hexdigest()
    server.files |= {"pool.zip": pool, demo.wheel.name: demo.wheel}
    unpack = step("archive", url=server.url("pool.zip"), sha256=digest, to="demo/pool")
    demo.patch("a", replace("demo/core.py", "10", "20"), unpack, env={"POOL": "it's here"})
    context = demo.folder / "context"
    files = {"Dockerfile": dockerfile, "app.py": APP, "pyproject.toml": ""}
    write_files(context, files | {"requirements.txt": server.url(demo.wheel.name)})
    shutil.copytree(demo.registry, context / "patches")
    shutil.copy(zipapp, context)

    buildah("build", "--tag", "app", context)
    config = json.loads(buildah("inspect", "--type", "image", "app"))["OCIv1"]["config"]
    container = buildah("from", "app")
    # `buildah run` takes the image's user, variables and folder, but not its entry point.
    start = ["run", container, "--", *config["Entrypoint"], *config["Cmd"]]
    assert buildah(*start) == "20 it's here 65534 False"

    root = Path(buildah("mount", container))
    assert not [*root.glob("root/.cache"), *root.glob("tmp/*")]
    assert not run("find", root, "-xdev", "-name", f"*{digest}*")

    as_root = ["run", "--user", "0", container, "--"]
    buildah(*as_root, "pip", "install", "--force-reinstall", server.url(demo.wheel.name))
    assert "demo was reinstalled" in buildah(*start, code=1)


def test_a_uv_project_s_image_needs_only_its_environment(tmp_path, buildah):
    app = f"{SHOW}import sys; print(os.getuid(), 'subprocess' in sys.modules)\n"
    files = {"Dockerfile": WITH_UV, "app.py": app, ".dockerignore": ".venv\n"}
    clone = fresh_clone(tmp_path, patchctl_wheel(tmp_path), (), files)
    buildah("build", "--tag", "uv-app", clone)
    config = json.loads(buildah("inspect", "--type", "image", "uv-app"))["OCIv1"]["config"]
    container = buildah("from", "uv-app")
    root = Path(buildah("mount", container))
    assert sorted(os.listdir(root / "app")) == [".venv", "app.py"]
    installed = {each.name for each in root.glob("app/.venv/lib/*/site-packages/*.dist-info")}
    assert installed == {"app_patches-0+local.dist-info", "idna-3.7.dist-info"}

    # `buildah run` cannot make the root read-only.
    read_only = ["unshare", "-m", "sh", "-c", 'mount --bind -o ro "$0" "$0" && exec "$@"', root]
    user = ["chroot", f"--userspec={config['User']}:{config['User']}", root]
    start = [*read_only, *user, "env", "-iC", config["WorkingDir"], *config["Env"], *config["Cmd"]]
    # The guard imports `subprocess` only to start a child.
    assert run(*start) == f"{PATCHED}\n65534 False"

    reinstall = "/usr/bin/python -m pip --python .venv install --force-reinstall idna==3.7"
    buildah("run", "--user", "0", container, "--", *reinstall.split())
    said = run(*start, code=1)
    assert "patchctl stopped the import of idna" in said and "is read-only" in said

    manifest = clone / "patches/mark/patch.toml"
    manifest.write_text(manifest.read_text().replace("==3.7", "==3.6"))
    assert "mark does not cover idna 3.7" in buildah("build", clone, code=1)
