"""Results that a harmless-looking rearrangement would change."""

from pathlib import Path

import nettune
import numpy as np
import onnxruntime
import pytest
from networks import onnx_model, records, untuned
from onnx import TensorProto, helper

FLOAT = TensorProto.FLOAT
node = helper.make_node
RANDOM = np.random.default_rng(0)


def model_of(nodes, x, weights):
    model = onnx_model(nodes, [("x", FLOAT, x.shape)], [("y", FLOAT, None)], weights)
    model.ir_version = 8
    return model.SerializeToString()


def assert_as_the_peer(nodes, x, weights, tolerance=0):
    model = model_of(nodes, x, weights)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    expected = onnxruntime.InferenceSession(model, options).run(None, {"x": x})[0]
    actual = untuned(nettune.import_model(model)).run({"x": x})["y"]
    np.testing.assert_allclose(actual, expected, atol=tolerance, rtol=0, strict=True)


STEPS = {
    "floor": [node("Floor", ["scaled"], ["y"])],
    "comparison": [node("GreaterOrEqual", ["scaled", "whole"], ["b"]), node("Cast", ["b"], ["y"], to=FLOAT)],
    "cast": [node("Cast", ["scaled"], ["b"], to=TensorProto.INT32), node("Cast", ["b"], ["y"], to=FLOAT)],
    "another kernel": [node("ReduceMax", ["scaled"], ["most"], axes=[0]), node("Floor", ["most"], ["y"])],
}


@pytest.mark.parametrize("step", STEPS)
@pytest.mark.parametrize("count", [49, 100])
def test_a_mean_of_equal_whole_numbers_meets_a_step_exactly(step, count):
    x = np.ones((3, count), "f4")
    weights = {"w": x[0, :, None] * np.arange(1, 17, dtype="f4"), "count": np.float32(count)}
    nodes = [node("MatMul", ["x", "w"], ["sum"]), node("Div", ["sum", "count"], ["scaled"]), *STEPS[step]]
    assert_as_the_peer(nodes, x, weights | {"whole": weights["w"][0]})


def test_a_product_with_zero_keeps_nan():
    nodes = [node("Mul", ["x", "zero"], ["p"]), node("ReduceSum", ["p", "axes"], ["y"])]
    assert_as_the_peer(nodes, np.array([[1, np.nan], [1, 2]], "f4"), {"zero": np.float32(0), "axes": np.array([1])})


@pytest.mark.parametrize("mode", ["nearest", "bilinear", "bicubic"])
def test_sampling_outside_an_image_gives_zero_whatever_its_border(mode):
    grid = np.array([[[[-3, 0], [3, 3], [0, 9], [0.01, 0.02]]]], "f4")
    x = np.pad(RANDOM.random((1, 2, 7, 7), "f4"), [(0, 0), (0, 0), (1, 1), (1, 1)], constant_values=np.inf)
    assert_as_the_peer([node("GridSample", ["x", "grid"], ["y"], mode=mode)], x, {"grid": grid}, 1e-5)


@pytest.mark.parametrize("bounds", [(0.2, 1.2, 1), (0.1, 1.1, 0.5), (0, 0.3, 0.1), (1.2, 0.2, -0.25)])
def test_a_range_of_floats_has_the_peers_length(bounds):
    nodes = [node("Range", ["a", "b", "c"], ["r"]), node("Add", ["r", "x"], ["y"])]
    assert_as_the_peer(nodes, np.ones(1, "f4"), dict(zip("abc", np.float32(bounds), strict=True)), 1e-6)


def test_batch_normalisation_takes_a_vector():
    weights = {name: RANDOM.random(1, "f4") for name in "sbmv"}
    assert_as_the_peer([node("BatchNormalization", ["x", *"sbmv"], ["y"])], RANDOM.random(5, "f4"), weights, 1e-5)


def test_what_runtimes_disagree_on_is_refused():
    ends = {"start": np.array([-1]), "end": np.array([2**63 - 1]), "step": np.array([-1])}
    ports = [
        [helper.make_tensor_value_info(*port) for port in side]
        for side in (
            [("i", TensorProto.INT64, []), ("go", TensorProto.BOOL, []), ("a", FLOAT, [2])],
            [("again", TensorProto.BOOL, []), ("b", FLOAT, [2])],
        )
    ]
    body = helper.make_graph([node("Not", ["go"], ["again"]), node("Neg", ["a"], ["b"])], "body", *ports)
    for refused, weights in (
        (node("Slice", ["x", "start", "end", "", "step"], ["y"]), ends),
        (node("Loop", ["trips", "", "x"], ["y"], body=body), {"trips": np.array(4)}),
    ):
        with pytest.raises(nettune.InputError, match="runtimes disagree"):
            nettune.import_model(model_of([refused], np.ones(2, "f4"), weights))


def test_a_tie_at_a_step_is_no_wrong_result():
    nodes = [
        node("Conv", ["x", "w"], ["c"], pads=[1] * 4),
        node("QuantizeLinear", ["c", "scale", "zero"], ["q"]),
        node("DequantizeLinear", ["q", "scale", "zero"], ["y"]),
    ]
    weights = {"w": np.ones((64, 64, 3, 3), "f4"), "scale": np.float32(0.0213), "zero": np.int8(0)}
    nettune.tune(nettune.import_model(model_of(nodes, np.ones((1, 64, 56, 56)), weights)), trials=24, search="random")
    assert [record["error"] for record in records("nettune.jsonl") if "error" in record] == []


def test_a_default_that_the_log_knows_to_be_wrong_is_not_compiled():
    network = nettune.import_model(model_of([node("Relu", ["x"], ["y"])], np.ones(4), {}))
    nettune.tune(network, trials=1)
    log = Path("nettune.jsonl")
    log.write_text(log.read_text().replace('"outcome":"ok"', '"outcome":"wrong-result","error":"3 values differ"'))
    with pytest.raises(nettune.Failure, match="gave wrong results: 3 values differ"):
        nettune.compile(network)
    log.write_text(log.read_text().replace('"fingerprint":"', '"fingerprint":"older '))
    with pytest.warns(nettune.FallbackWarning):
        nettune.compile(network)
