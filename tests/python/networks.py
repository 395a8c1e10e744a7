"""Small models for the tests."""

import json
import warnings
from pathlib import Path

import nettune
import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper, parser

FIRST = np.random.default_rng(0).standard_normal((24, 40), np.float32)
SECOND = np.random.default_rng(1).standard_normal((40, 8), np.float32)
rng = np.random.default_rng(0)


def normal(*shape):
    return rng.standard_normal(shape, np.float32)


def parsed(text, opset=19):
    return parser.parse_model(f'<ir_version: 10, opset_import: ["": {opset}]> test {text}')


def refusal(call, *arguments, **options):
    with pytest.raises(nettune.InputError) as caught:
        call(*arguments, **options)
    return str(caught.value)


def onnx_model(nodes, inputs, outputs, weights=None, domains=()):
    ports = [[helper.make_tensor_value_info(*port) for port in side] for side in (inputs, outputs)]
    constants = [numpy_helper.from_array(array, name) for name, array in (weights or {}).items()]
    opsets = [helper.make_opsetid("", 17), *(helper.make_opsetid(domain, 1) for domain in domains)]
    return helper.make_model(helper.make_graph(nodes, "test", *ports, constants), opset_imports=opsets)


def perceptron(batch=16):
    nodes = [
        helper.make_node("MatMul", ["x", "first"], ["product"]),
        helper.make_node("Relu", ["product"], ["hidden"]),
        helper.make_node("MatMul", ["hidden", "second"], ["y"]),
    ]
    inputs, outputs = [("x", TensorProto.FLOAT, [batch, 24])], [("y", TensorProto.FLOAT, [batch, 8])]
    return onnx_model(nodes, inputs, outputs, {"first": FIRST, "second": SECOND})


def perceptron_of(x):
    return np.maximum(x @ FIRST, 0) @ SECOND


def untuned(network, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", nettune.FallbackWarning)
        return nettune.compile(network, logs=[], **options).load()


def records(log):
    return [json.loads(line) for line in Path(log).read_text().splitlines()]
