"""Tunes on a Ray cluster of two nodes, kills one midway, and prints what happened. test_ray.py runs it."""

import json
import os
import warnings
from pathlib import Path

import nettune
import ray
from networks import perceptron
from ray.cluster_utils import Cluster


def cpus_of(program):
    """The test has process ids of its own, so every such process is this script's."""
    links = [link for link in Path("/proc").glob("[0-9]*/exe") if os.path.realpath(link).endswith(program)]
    return [sorted(os.sched_getaffinity(int(link.parent.name))) for link in links]


MEMORY = {"object_store_memory": 100 << 20}
cluster = Cluster(True, head_node_args={"num_cpus": 2, "resources": {"board": 1}, "include_dashboard": False, **MEMORY})
try:
    doomed = cluster.add_node(num_cpus=2, resources={"board": 1}, **MEMORY)
    ray.init(address=cluster.address)
    network = nettune.import_model("squeezenet-1.1")
    seen = {"addresses": sorted({node["NodeManagerAddress"] for node in ray.nodes()})}

    def kill_midway(report):
        if report.trials >= 10 and "killed_at" not in seen:
            seen["killed_at"] = report.trials
            seen["two_workers"] = cpus_of("nettune-worker")
            cluster.remove_node(doomed, allow_graceful=False)

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        workers = nettune.ray.Workers(count=2, resources={"CPU": 1, "board": 1})
        report = nettune.tune(network, trials=60, tasks=[0, 1, 2, 3], workers=workers, callback=kill_midway)
    seen |= {"trials": report.trials, "measured_ms": report.measured_ms, "warnings": [str(w.message) for w in caught]}

    def note_cpus(report):
        if "one_worker" not in seen:
            seen.update(one_worker=cpus_of("nettune-worker"), builders=cpus_of("nettune-builder"))

    workers = nettune.ray.Workers(count=1, resources={"CPU": 1})
    nettune.tune(nettune.import_model(perceptron()), "one.jsonl", trials=4, workers=workers, callback=note_cpus)
    try:
        nettune.tune(network, workers=nettune.ray.Workers(count=1, resources={"absent": 1}, wait=0.5))
    except nettune.Failure as error:
        seen["refusal"] = str(error)
finally:
    ray.shutdown()
    cluster.shutdown()
with open("seen.json", "w") as file:
    json.dump(seen, file)
