"""Ray's workers get the patches through `runtime_env`. The cluster has a loopback and no more."""

import json
import os
import shutil
import subprocess

import pytest
from support.guarded import GuardedProject, build, dependency_wheels
from support.project import Project, replace
from support.wheels import make_wheel

DRIVER = """\
import json, socket, sys
import ray
from ray.cluster_utils import Cluster

assert [name for _, name in socket.if_nameindex()] == ["lo"]
result, tool, registry, demo, bumped = sys.argv[1:]
cluster = Cluster()
for node in ("a", "b"):
    # Each node builds its own environment, as it would on its own disk.
    cluster.add_node(
        num_cpus=1, resources={node: 1}, node_ip_address="127.0.0.1", include_dashboard=False,
        object_store_memory=100 << 20, runtime_env_dir_name=f"environments-{node}",
    )
ray.init(cluster.address, runtime_env={"pip": [demo, registry]}, _node_ip_address="127.0.0.1")

@ray.remote
def work():
    import demo, importlib.util

    assert not importlib.util.find_spec("patchctl")
    node = ray.get_runtime_context().get_node_id()
    return dict(limit=demo.LIMIT, node=node, file=demo.__file__)

@ray.remote(runtime_env={"pip": [tool, demo, registry]})
def digest():
    import patchctl

    report = patchctl.check()
    return report.ok and report.digest

@ray.remote(runtime_env={"pip": [bumped, registry]})
def uncovered():
    try:
        import demo
    except ImportError as error:
        return str(error)

try:
    tasks = [(work, "a"), (work, "b"), (digest, "a"), (digest, "b"), (uncovered, "a")]
    found = ray.get([f.options(resources={node: 1}).remote() for f, node in tasks], timeout=400)
finally:
    ray.shutdown()
    cluster.shutdown()
with open(result, "w") as file:
    json.dump(found, file)
"""


@pytest.mark.heavy
def test_each_node_runs_patched_code_or_stops(tmp_path, tool_wheel):
    # With its own process ids, no part of the cluster can outlive the test.
    namespaces = ["unshare", "-rnpf", "--mount-proc", "--kill-child"]
    isolated = [*namespaces, "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
    if not shutil.which("unshare") or subprocess.run([*isolated, "true"]).returncode:
        pytest.skip("needs a network namespace")
    project = GuardedProject(tmp_path / "project", tool_wheel)
    demo = project.install("demo", "1.0", {"demo/__init__.py": "LIMIT = 10\n"})
    project.patch("limit", replace("demo/__init__.py", "10", "20"))
    project.init()
    digest = project.run("apply", "--json").json["digest"]

    nodes = Project(tmp_path / "nodes")
    nodes.uv("install", "ray[default]", "pip", "virtualenv")
    variables = {
        "PATH": f"{nodes.venv / 'bin'}:{os.environ['PATH']}",
        "HOME": str(tmp_path),
        "PIP_CONFIG_FILE": os.devnull,
        "PIP_NO_INDEX": "1",
        "PIP_FIND_LINKS": str(dependency_wheels()),
        "RAY_USAGE_STATS_ENABLED": "0",
        # Otherwise Ray looks for an address that other machines can reach.
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    }
    result = tmp_path / "result.json"
    bumped = make_wheel(tmp_path, "demo", "2.0", {"demo/__init__.py": "LIMIT = 10\n"})
    driver = [nodes.python, "-c", DRIVER, result, tool_wheel, build(project.registry), demo, bumped]
    subprocess.run([*isolated, *driver], env=variables, check=True, timeout=500)
    a, b, *digests, stopped = json.loads(result.read_text())
    assert a["node"] != b["node"] and a["file"] != b["file"]
    assert (a["limit"], b["limit"], digests) == (20, 20, [digest] * 2)
    assert "patchctl stopped the import of demo" in stopped
