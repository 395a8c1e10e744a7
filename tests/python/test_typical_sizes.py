"""Tuning a network whose sizes vary: tasks for each typical size, their tables, and one copy of the weights."""

import json
from pathlib import Path

import nettune
import numpy as np
import onnx
import pytest
from commands import command
from networks import onnx_model, parsed, perceptron, perceptron_of, records
from onnx import TensorProto, helper

RANGE = ["--dim", "rows=1..100", "--typical", "rows=1,40"]


@pytest.fixture
def source():
    onnx.save(perceptron("rows"), "model.onnx")
    return "model.onnx"


def typical_of(source, *flags):
    return [run["dims"] for run in json.loads(command("tasks", source, *flags, "--json").stdout)["typical"]]


def test_typical_sizes_are_spread_over_a_range_unless_they_are_named(source):
    assert typical_of(source, "--dim", "rows=1..512") == [{"rows": size} for size in (1, 8, 64, 512)]
    assert typical_of(source, "--dim", "rows=0..3") == [{"rows": 1}, {"rows": 3}]
    assert typical_of(source, "--dim", "rows=32,5,9") == [{"rows": size} for size in (5, 9, 32)]
    assert typical_of(source, *RANGE) == [{"rows": 1}, {"rows": 40}]
    assert typical_of(source, "--dim", "rows=7") == []


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--dim", "rows=9..2"], '"2" is not a whole number from 9'),
        (["--dim", "rows=1.."], "is not a whole number"),
        (["--dim", "rows=many"], "no formula of dimensions"),
        (["--dim", "rows=1..8", "--typical", "rows=9"], "not among the sizes that --dim rows gives"),
        (["--dim", "rows=1,8", "--typical", "rows=4"], "not among the sizes"),
        (["--dim", "rows=8", "--typical", "rows=8"], 'no dimension "rows" varies'),
    ],
)
def test_bad_sizes_are_refused(source, flags, message):
    assert message in command("tasks", source, *flags, status=2).stderr


def test_tuning_times_each_typical_size_and_its_model_takes_all_sizes(source):
    report = json.loads(command("tune", source, *RANGE, "--trials", "40", "-o", "model.ntm", "--json").stdout)
    assert report["failed"] == 0 and all(task["latency_ms"] > 0 for task in report["tasks"])
    assert [run["dims"] for run in report["typical"]] == [{"rows": 1}, {"rows": 40}]
    for time in ("estimated_ms", "measured_ms"):
        assert report[time] == pytest.approx(sum(run[time] for run in report["typical"]))
    small = [task for task in report["tasks"] if task["name"].endswith("at rows=1")]
    assert len(small) * 2 == len(report["tasks"])
    assert report["typical"][0]["estimated_ms"] == pytest.approx(sum(task["latency_ms"] for task in small))

    command("compile", source, *RANGE, "-o", "again.ntm", "--strict")
    model = nettune.load("again.ntm")
    for rows in (100, 1, 2, 41, 97):
        x = np.random.default_rng(rows).standard_normal((rows, 24), np.float32)
        np.testing.assert_allclose(model.run({"x": x})["y"], perceptron_of(x), rtol=1e-4, atol=1e-4)

    assert "rows=40" in command("tasks", source, *RANGE).stdout.split("Typical size")[1]
    command("report", source, *RANGE, "-o", "report.html")
    assert "Typical sizes" in Path("report.html").read_text()


def test_the_advice_to_tune_repeats_the_ranges(source):
    assert " ".join(RANGE) in command("compile", source, *RANGE, "-o", "model.ntm").stderr


def test_a_log_serves_a_model_whose_dimension_has_another_name():
    nettune.tune(nettune.import_model(perceptron("rows"), dims={"rows": [2, 9]}), trials=8, progress=False)
    assert any(record["kind"] == "task" for record in records("nettune.jsonl"))
    table = nettune.import_model(perceptron("batch"), dims={"batch": [2, 9]}).tasks()
    assert [(run.dims, run.estimated_ms is None) for run in table.typical] == [
        ({"batch": 2}, False),
        ({"batch": 9}, False),
    ]


def test_tuned_kernels_of_all_sizes_share_one_copy_of_the_weights():
    weights = np.random.default_rng(0).standard_normal((256, 768), np.float32)
    ports = [("x", TensorProto.FLOAT, ["rows", 256])], [("y", TensorProto.FLOAT, ["rows", 768])]
    onnx.save(onnx_model([helper.make_node("MatMul", ["x", "w"], ["y"])], *ports, {"w": weights}), "model.onnx")
    command("tune", "model.onnx", "--dim", "rows=1..512", "--trials", "40", "-o", "model.ntm")
    facts = json.loads(command("inspect", "model.ntm", "--json").stdout)
    assert len(facts["typical"]) == 4 and weights.nbytes <= facts["weight_bytes"] < 1.15 * weights.nbytes


def test_typical_sizes_are_those_that_the_model_takes():
    halves = parsed("""(float[1, 1, n] x) => (y) {
        a = MaxPool<kernel_shape=[3], strides=[3]>(x)  b = Concat<axis=2>(a, a, a)  y = Add(b, x)
    }""")
    runs = nettune.import_model(halves, dims={"n": range(4, 71)}).tasks(logs=[]).typical
    assert [run.dims["n"] for run in runs] == [6, 15, 69]

    positions = parsed("""(float[a] x, float[b] p) => (y) {
        table = Constant<value_floats=[1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0]>()  one = Constant<value_int=1>()
        first = Size(p)  count = Size(x)  end = Add(first, count)  r = Range(first, end, one)  y = Gather(table, r)
    }""")
    runs = nettune.import_model(positions, dims={"a": range(1, 9), "b": range(1, 5)}).tasks(logs=[]).typical
    assert max(run.dims["a"] + run.dims["b"] for run in runs) == 8
