"""Writes what this release stores into a new folder, for every later release to open: write_released.py FOLDER."""

import os
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from commands import command
from networks import onnx_model
from onnx import TensorProto, helper

folder = Path(sys.argv[1])
folder.mkdir()
os.chdir(folder)

values = np.random.default_rng(0)
shapes = {"filters": (8, 3, 3, 3), "bias": (8,), "table": (10, 16), "scale": (16,), "matrix": (16, 5)}
weights = {name: values.standard_normal(shape, np.float32) for name, shape in shapes.items()}
nodes = [
    helper.make_node("Conv", ["image", "filters", "bias"], ["convolved"], pads=[1] * 4),
    helper.make_node("Relu", ["convolved"], ["active"]),
    helper.make_node("MaxPool", ["active"], ["pooled"], kernel_shape=[2, 2], strides=[2, 2]),
    helper.make_node("Flatten", ["pooled"], ["rows"], axis=2),
    helper.make_node("Gather", ["table", "ids"], ["embedded"]),
    helper.make_node("Add", ["rows", "embedded"], ["sum"]),
    helper.make_node("LayerNormalization", ["sum", "scale"], ["normal"]),
    helper.make_node("MatMul", ["normal", "matrix"], ["logits"]),
    helper.make_node("Softmax", ["logits"], ["scores"]),
    helper.make_node("ArgMax", ["logits"], ["best"], axis=1, keepdims=0),
]
inputs = [("image", TensorProto.FLOAT, [1, 3, 8, 8]), ("ids", TensorProto.INT64, [8])]
outputs = [("scores", TensorProto.FLOAT, [8, 5]), ("best", TensorProto.INT64, [8])]
model = onnx_model(nodes, inputs, outputs, weights)
model.ir_version = 8
onnx.save(model, "model.onnx")

given = {"image": values.standard_normal((1, 3, 8, 8), np.float32), "ids": values.integers(0, 10, 8)}
scores, best = onnxruntime.InferenceSession("model.onnx").run(None, given)
np.savez("inputs.npz", **given)
np.savez("expected.npz", scores=scores, best=best)

oldest = ("--target", "cpu:x86-64-v2", "--threads", "1", "--log", "log.jsonl")
command("tune", "model.onnx", *oldest, "--trials", "24", "-o", "x86-64.ntm")
command("compile", "model.onnx", "--target", "cpu:neoverse-n1", "--threads", "1", "-o", "aarch64.ntm")
command("compile", "model.onnx", "--target", "opencl", "-o", "opencl.ntm")
