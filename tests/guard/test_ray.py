"""Ray's workers get the patches through `runtime_env`. The cluster has a loopback and no more."""

import json
import os
import shutil
import subprocess

import pytest
from support.guarded import GuardedProject, build, dependency_wheels
from support.project import Project, replace

DRIVER = """\
import json, socket, sys
import ray
from ray.cluster_utils import Cluster

assert [name for _, name in socket.if_nameindex()] == ["lo"]
cluster = Cluster()
for node in ("a", "b"):
    # Each node builds its own environment, as it would on its own disk.
    cluster.add_node(
        num_cpus=1, resources={node: 1}, node_ip_address="127.0.0.1", include_dashboard=False,
        object_store_memory=100 << 20, runtime_env_dir_name=f"environments-{node}",
    )
ray.init(cluster.address, runtime_env={"pip": sys.argv[2:]}, _node_ip_address="127.0.0.1")

@ray.remote
def work():
    import demo, patchctl

    report = patchctl.check()
    node = ray.get_runtime_context().get_node_id()
    return dict(limit=demo.LIMIT, ok=report.ok, digest=report.digest, node=node, file=demo.__file__)

try:
    found = ray.get([work.options(resources={node: 1}).remote() for node in "ab"], timeout=400)
finally:
    ray.shutdown()
    cluster.shutdown()
with open(sys.argv[1], "w") as file:
    json.dump(found, file)
"""


@pytest.mark.heavy
def test_two_nodes_report_the_same_digest(tmp_path, tool_wheel):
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
    driver = [nodes.python, "-c", DRIVER, result, demo, build(project.registry)]
    subprocess.run([*isolated, *driver], env=variables, check=True, timeout=500)
    a, b = json.loads(result.read_text())
    assert a["node"] != b["node"] and a["file"] != b["file"]
    assert [(each["limit"], each["ok"], each["digest"]) for each in (a, b)] == [
        (20, True, digest)
    ] * 2
