"""Weights of one element are no part of a task's key, and each use of a task still computes with its own."""

import json

import numpy as np
import onnx
import onnxruntime
from commands import command
from networks import onnx_model
from onnx import TensorProto, helper


def save_model(path, bias, slope, temperature, scales, zeros):
    """Two layers of one shape, each with a one-channel bias, a slope and a quantisation, and then a temperature."""
    weights = {"temperature": np.float32(temperature), "kernel": np.linspace(-1, 1, 9, dtype="f").reshape(1, 1, 3, 3)}
    nodes = []
    for n in (0, 1):
        weights |= {f"bias{n}": np.float32([bias + n]), f"slope{n}": np.float32([slope * (n + 1)])}
        weights |= {f"scale{n}": np.float32(scales[n]), f"zero{n}": np.uint8(zeros[n])}
        nodes += [
            helper.make_node("Conv", ["x", "kernel", f"bias{n}"], [f"sum{n}"], pads=[1] * 4),
            helper.make_node("PRelu", [f"sum{n}", f"slope{n}"], [f"active{n}"]),
            helper.make_node("QuantizeLinear", [f"active{n}", f"scale{n}", f"zero{n}"], [f"q{n}"]),
        ]
    nodes += [
        helper.make_node("DequantizeLinear", ["q1", "scale1", "zero1"], ["real"]),
        helper.make_node("Div", ["real", "temperature"], ["logits"]),
        helper.make_node("Softmax", ["logits"], ["scores"]),
    ]
    shape = [1, 1, 8, 8]
    outputs = [("q0", TensorProto.UINT8, shape), ("q1", TensorProto.UINT8, shape), ("scores", TensorProto.FLOAT, shape)]
    model = onnx_model(nodes, [("x", TensorProto.FLOAT, shape)], outputs, weights)
    model.ir_version = 8
    onnx.save(model, path)


def rows(*words):
    tasks = json.loads(command(*words, "--json").stdout)["tasks"]
    return sorted((task["id"], task["key"], task["weight"]) for task in tasks)


def test_a_retrained_model_takes_its_old_schedules_and_computes_with_its_new_weights():
    save_model("old.onnx", bias=0.0, slope=0.25, temperature=0.25, scales=[0.05, 0.05], zeros=[0, 128])
    save_model("new.onnx", bias=-0.3, slope=0.11, temperature=1.7, scales=[0.031, 0.047], zeros=[97, 12])
    command("tune", "old.onnx", "--trials", "6", "--threads", "1", "--log", "log.jsonl")
    command("compile", "new.onnx", "--log", "log.jsonl", "--strict", "-o", "new.ntm")

    x = np.random.default_rng(0).standard_normal((1, 1, 8, 8), np.float32)
    np.savez("in.npz", x=x)
    command("run", "new.ntm", "--inputs", "in.npz", "--outputs", "out.npz")
    expected = onnxruntime.InferenceSession("new.onnx").run(None, {"x": x})
    for name, values in zip(("q0", "q1", "scores"), expected, strict=True):
        np.testing.assert_allclose(np.load("out.npz")[name], values, atol=1e-5)

    # The two layers are one task, and every command numbers and counts the tasks alike.
    tasks = rows("tasks", "new.onnx")
    assert tasks[0][2] == 2
    assert tasks == rows("tasks", "old.onnx") == rows("inspect", "new.ntm")
    assert tasks == rows("bench", "new.ntm", "--profile", "--runs", "1")
