import contextlib
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from unittest import mock

import nettune
import pytest
from nettune._cores import Claims, Machine, this_machine

# The cluster gets a network of its own, with nothing but loopback, and its processes end with the test's.
ISOLATED = ["unshare", "--map-root-user", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]
ISOLATED += ["sh", "-c", 'ip link set lo up && "$@"', "sh"]


def test_a_run_outlives_one_of_two_nodes(tmp_path):
    if subprocess.run([*ISOLATED, "true"], check=False).returncode != 0:
        pytest.skip("this system gives no network namespace")
    # Without this file Ray asks the clouds' metadata addresses where it runs, even with usage reporting off.
    (tmp_path / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    with tempfile.TemporaryDirectory() as short_path:  # For its sockets.
        settings = {
            "HOME": str(tmp_path),
            "RAY_TMPDIR": short_path,
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # On every system, this makes its address the loopback one.
        }
        command = [*ISOLATED, sys.executable, Path(__file__).parent / "ray_cluster.py"]
        subprocess.run(command, cwd=tmp_path, env=os.environ | settings, check=True, timeout=400)

    seen = json.loads((tmp_path / "seen.json").read_text())
    assert seen["addresses"] == ["127.0.0.1"]
    assert seen["killed_at"] < seen["trials"] == 60
    assert any("a worker is lost" in warning for warning in seen["warnings"])
    assert seen["measured_ms"] > 0
    assert "placed 0 of 1 workers" in seen["refusal"]
    records = [json.loads(line) for line in (tmp_path / "nettune.jsonl").read_text().splitlines()]
    trials = [record for record in records if record["kind"] == "trial"]
    assert [trial["outcome"] for trial in trials] == ["ok"] * 60
    assert len({(trial["key"], trial["fingerprint"]) for trial in trials}) == 60
    assert {trial["threads"] for trial in trials} == {1}

    cores = [sorted(core) for core in this_machine().cores]
    assert all(cpus in cores for cpus in seen["two_workers"] + seen["one_worker"])
    if len(cores) > 1:
        assert seen["two_workers"][0] != seen["two_workers"][1]
        assert seen["builders"]
        assert all(set(cpus).isdisjoint(seen["one_worker"][0]) for cpus in seen["builders"])


HYPERTHREADED = Machine("a", [frozenset({cpu, cpu + 4}) for cpu in range(4)])


def test_workers_get_whole_cores_of_their_own_while_there_are_any():
    claims = Claims()
    assert claims.claim(0, HYPERTHREADED, 5) == {0, 4, 1, 5}
    assert claims.claim(1, HYPERTHREADED, 1) == {2, 6}
    assert claims.claim(2, HYPERTHREADED, 4) == {3, 7, 0, 4}
    # A worker that comes back elsewhere gives up what it had.
    assert claims.claim(1, Machine("b", HYPERTHREADED.cores), 2) == {0, 4}
    assert claims.taken() == {"a": {0, 1, 3, 4, 5, 7}, "b": {0, 4}}


@pytest.mark.parametrize(
    ("resources", "threads", "reservations"),
    [({}, 2, [2, 4]), ({}, 6, [6, 8]), ({}, 8, [8]), ({}, None, [8]), ({"CPU": 4}, 4, [4]), ({"GPU": 1}, None, [1])],
)
def test_a_thread_reserves_a_whole_core(resources, threads, reservations):
    ray = mock.MagicMock()
    ray.remote()().remote().__ray_ready__ = mock.Mock()
    ray.remote.reset_mock()
    ray.nodes.return_value = [{"Alive": True, "Resources": {"CPU": 8}}]
    ray.wait.return_value = ([], [])
    ray.get.return_value = [HYPERTHREADED]
    _, cpus = nettune.ray.Workers(1, resources)._reserve(ray, threads, contextlib.ExitStack())
    assert [call.kwargs["num_cpus"] for call in ray.remote.call_args_list] == reservations
    assert cpus == reservations[-1]
    assert ray.kill.call_count == len(reservations) - 1


def test_importing_nettune_does_not_import_ray():
    subprocess.run([sys.executable, "-c", "import sys, nettune; assert 'ray' not in sys.modules"], check=True)


@pytest.mark.parametrize(
    "arguments", [{"count": 0}, {"count": 1, "resources": {"GPU": 0.5}}, {"count": 1, "wait": "soon"}]
)
def test_bad_workers_are_refused(arguments):
    with pytest.raises(nettune.InputError):
        nettune.ray.Workers(**arguments)


def test_a_missing_cluster_is_named():
    with pytest.raises(nettune.InputError, match=r"ray\.init"):
        nettune.tune(nettune.import_model("squeezenet-1.1"), workers=nettune.ray.Workers(1))
