"""Writes tiny.onnx, the model that docs/architecture.md follows from its nodes to machine code."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

random = np.random.default_rng(0)
graph = helper.make_graph(
    [helper.make_node("Conv", ["x", "weights", "bias"], ["sums"]), helper.make_node("Relu", ["sums"], ["y"])],
    "tiny",
    [helper.make_tensor_value_info("x", TensorProto.FLOAT, [1, 5, 10])],
    [helper.make_tensor_value_info("y", TensorProto.FLOAT, [1, 2, 8])],
    [
        numpy_helper.from_array(random.standard_normal((2, 5, 3), np.float32), "weights"),
        numpy_helper.from_array(random.standard_normal(2, np.float32), "bias"),
    ],
)
onnx.save(helper.make_model(graph), "tiny.onnx")
