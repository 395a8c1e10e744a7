"""Each limit of docs/limits.md, from both sides, under a cap on memory and time."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
from commands import NETTUNE
from networks import onnx_model, perceptron
from onnx import TensorProto, helper

FLOAT = TensorProto.FLOAT
CAPS = "ulimit -t 120 -d 3000000"
TIGHT = "-d 500000"  # Far too little to build what is to be refused.


def capped(line, more=""):
    return subprocess.run(
        ["bash", "-c", f'{CAPS} {more}; exec "$0" {line}', NETTUNE], capture_output=True, text=True, check=False
    )


def from_x_to_y(nodes, shape=(2,), weights=None, domains=()):
    return onnx_model(nodes, [("x", FLOAT, list(shape))], [("y", FLOAT, None)], weights, domains)


def relu(shape):
    return from_x_to_y([helper.make_node("Relu", ["x"], ["y"])], shape)


def calls(depth, fan=1):
    """Each function calls the one below it `fan` times, and the lowest is an Identity."""

    def chain(level, count):
        names = ["x", *(f"t{i}" for i in range(1, count)), "y"]
        op, domain = (f"f{level}", "own") if level else ("Identity", "")
        return [helper.make_node(op, [names[i]], [names[i + 1]], domain=domain) for i in range(count)]

    model = from_x_to_y(chain(depth, 1), domains=["own"])
    for level in range(1, depth + 1):
        body = chain(level - 1, fan)
        model.functions.append(helper.make_function("own", f"f{level}", ["x"], ["y"], body, model.opset_import))
    return model


def loop(trips):
    ports = [
        [helper.make_tensor_value_info(*port) for port in side]
        for side in (
            [("i", TensorProto.INT64, []), ("go", TensorProto.BOOL, []), ("a", FLOAT, [2])],
            [("again", TensorProto.BOOL, []), ("b", FLOAT, [2])],
        )
    ]
    steps = [helper.make_node("Identity", ["go"], ["again"]), helper.make_node("Identity", ["a"], ["b"])]
    node = helper.make_node("Loop", ["trips", "", "x"], ["y"], body=helper.make_graph(steps, "body", *ports))
    return from_x_to_y([node], weights={"trips": np.array(trips)})


def nested_loops(outer, inner, condition):
    """The loops end by their trip counts, or by a counter that they carry."""

    def loop(level, x, y, inside):
        more = f"Identity(go{level})" if condition == "counted" else f"Less(next{level}, n{level})"
        count = f"n{level}" if condition == "counted" else '""'
        return f"""last{level}, {y} = Loop({count}, yes, zero, {x}) <body = body{level}
            (int64 i{level}, bool go{level}, int64 k{level}, float[2] a{level})
            => (bool more{level}, int64 next{level}, float[2] b{level})
            {{ next{level} = Add(k{level}, one)  more{level} = {more}  {inside} }}>"""

    nodes = loop(0, "x", "y", loop(1, "a0", "b0", "b1 = Identity(a1)"))
    return onnx.parser.parse_model(
        f"""<ir_version: 8, opset_import: ["" : 17]> g (float[2] x) => (float[2] y)
        <int64 n0 = {{{outer}}}, int64 n1 = {{{inner}}}, int64 zero = {{0}}, int64 one = {{1}}, bool yes = {{1}}>
        {{ {nodes} }}"""
    )


def shape_from_constant_of(count):
    nodes = [
        helper.make_node("Range", ["zero", "count", "one"], ["all"]),
        helper.make_node("ReduceMin", ["all"], ["least"]),
        helper.make_node("Reshape", ["x", "least"], ["y"]),
    ]
    return from_x_to_y(nodes, weights={"zero": np.array(0), "count": np.array(count), "one": np.array(1)})


def with_constants(op, shape, operands, **attributes):
    weights = {f"c{i}": np.array(value) for i, value in enumerate(operands) if value is not None}
    names = [f"c{i}" if f"c{i}" in weights else "" for i in range(len(operands))]
    return from_x_to_y([helper.make_node(op, ["x", *names], ["y"], **attributes)], shape, weights)


def with_range(op, count):
    nodes = [helper.make_node("Range", ["zero", "count", "one"], ["all"]), helper.make_node(op, ["x", "all"], ["y"])]
    return from_x_to_y(nodes, [count], {"zero": np.array(0), "count": np.array(count), "one": np.array(1)})


def sparse_constant(count):
    stored = [onnx.numpy_helper.from_array(array) for array in (np.ones(1, "f4"), np.zeros(1, "i8"))]
    sparse = helper.make_sparse_tensor(*stored, [count])
    nodes = [helper.make_node("Constant", [], ["c"], sparse_value=sparse), helper.make_node("Add", ["x", "c"], ["y"])]
    return from_x_to_y(nodes, [1])


def shuffles(rounds):
    """Reshapes and transposes that never cancel."""
    nodes = []
    for i in range(rounds):
        nodes.append(helper.make_node("Reshape", [f"t{i - 1}" if i else "x", "shape"], [f"r{i}"]))
        nodes.append(helper.make_node("Transpose", [f"r{i}"], [f"t{i}" if i < rounds - 1 else "y"]))
    return from_x_to_y(nodes, [35, 6], {"shape": np.array([10, 21])})


def carried_constant(trips):
    nodes = []
    for i in range(trips):
        nodes.append(helper.make_node("Neg", [f"c{i}"], [f"c{i + 1}"]))
        nodes.append(helper.make_node("ReduceMax", [f"c{i + 1}"], [f"m{i}"]))
        nodes.append(helper.make_node("Mul", [f"t{i - 1}" if i else "x", f"m{i}"], [f"t{i}" if i < trips - 1 else "y"]))
    return from_x_to_y(nodes, weights={"c0": np.ones(5000, "f4")})


@pytest.mark.parametrize("make", [lambda: shuffles(40), lambda: carried_constant(4000)], ids=["shuffles", "constant"])
def test_a_long_chain_is_imported_within_the_cap(make):
    onnx.save(make(), "model.onnx")
    done = capped("tasks model.onnx")
    assert done.returncode == 0, done.stderr


def test_a_model_may_have_more_kernels_than_a_process_has_files():
    nodes = [helper.make_node("Pad", [f"t{i}", "pads"], [f"p{i}"]) for i in range(100)]
    nodes = [
        step for i, pad in enumerate(nodes) for step in (pad, helper.make_node("Softmax", [f"p{i}"], [f"t{i + 1}"]))
    ]
    nodes[0].input[0], nodes[-1].output[0] = "x", "y"
    onnx.save(from_x_to_y(nodes, weights={"pads": np.array([0, 1])}), "model.onnx")
    done = capped("compile model.onnx -o model.ntm --jobs 2 --json", "-n 64")
    assert done.returncode == 0, done.stderr
    assert len(json.loads(done.stdout)["tasks"]) >= 100


@pytest.mark.parametrize(
    "make",
    [lambda: relu([1] * 63 + [2]), lambda: relu([2**20, 2**20]), lambda: calls(100), lambda: loop(100_000)],
    ids=["rank", "elements", "nesting", "trips"],
)
def test_a_model_at_a_limit_is_imported(make):
    onnx.save(make(), "model.onnx")
    done = capped("tasks model.onnx")
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: relu([1] * 65), "65 dimensions, and the limit is 64"),
        (lambda: relu([2**20, 2**20 + 1]), "limit of 2^40 elements"),
        (lambda: shape_from_constant_of(2**31 + 1), "limit is 2^31 elements"),
        (lambda: sparse_constant(2**31 + 1), "limit is 2^31 elements"),
        (lambda: calls(101), "nested over 100 deep"),
        (lambda: calls(40, fan=2), "over 2000000 nodes"),
        (lambda: loop(100_001), "100000"),
    ],
    ids=["rank", "elements", "constant", "sparse", "nesting", "nodes", "trips"],
)
def test_a_model_past_a_limit_is_refused_by_name(make, cause):
    onnx.save(make(), "model.onnx")
    done = capped("compile model.onnx -o model.ntm")
    assert (done.returncode, cause in done.stderr) == (2, True), done.stderr
    assert len(done.stderr) < 1000


@pytest.mark.parametrize(
    "make",
    [
        lambda: with_constants("Pad", [2], [[0, 2**31]], mode="edge"),
        lambda: with_constants("Resize", [2], [None, None, [2**31]]),
        lambda: with_constants("Resize", [2**33], [None, None, [1]], mode="linear", antialias=1),
        lambda: with_constants("AveragePool", [1, 1, 2**16, 2**16], [], kernel_shape=[2, 2], pads=[1] * 4),
        lambda: with_constants("ScatterElements", [2**31], [[0], np.ones(1, "f4")]),
        lambda: with_range("Gather", 2**31),
        lambda: with_constants("Resize", [2], [None, None, [2**28 + 1]]),
        lambda: with_constants("Resize", [2], [None, None, [2**28]], mode="linear"),
    ],
    ids=["pad", "resize", "filter", "pool", "scatter", "gather", "one more", "taps"],
)
def test_a_small_model_that_asks_for_a_huge_table_is_refused(make):
    onnx.save(make(), "model.onnx")
    done = capped("tasks model.onnx", TIGHT)
    assert (done.returncode, "the limit is 2^28" in done.stderr) == (2, True), done.stderr


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: nested_loops(5000, 5000, "counted"), "over 2000000 nodes"),
        (lambda: nested_loops(5000, 5000, "while"), "over 2000000 nodes"),
        (lambda: with_range("Reshape", 2**28), "the limit is 2^20"),
    ],
    ids=["counted", "while", "sizes"],
)
def test_a_model_that_would_grow_past_a_limit_is_refused_before_it_does(make, cause):
    onnx.save(make(), "model.onnx")
    done = capped("tasks model.onnx", TIGHT)
    assert (done.returncode, cause in done.stderr) == (2, True), done.stderr


@pytest.mark.parametrize("condition", ["counted", "while"])
def test_large_loops_within_the_limit_are_imported(condition):
    onnx.save(nested_loops(4, 5000, condition), "model.onnx")
    done = capped("tasks model.onnx")
    assert done.returncode == 0, done.stderr


def test_an_overlong_log_line_is_skipped_and_its_neighbours_are_kept():
    onnx.save(perceptron(), "model.onnx")
    assert capped("tune model.onnx --trials 4 --log good.jsonl").returncode == 0
    lines = Path("good.jsonl").read_bytes().splitlines(keepends=True)
    Path("long.jsonl").write_bytes(b"".join([lines[0], b"[" * (65 << 20), b"\n", *lines[1:]]))
    done = capped("tasks model.onnx --log long.jsonl")
    os.remove("long.jsonl")
    assert "long.jsonl:2" in done.stderr
    assert done.stdout == capped("tasks model.onnx --log good.jsonl").stdout
