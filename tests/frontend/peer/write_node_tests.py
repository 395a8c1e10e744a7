"""Write ONNX's node tests as folders. The onnx package holds the code that makes them, and no files."""

import argparse
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime as ort
from onnx import helper, numpy_helper
from onnx.backend.test.loader import load_model_tests

# Tests whose own answers are wrong, and which are checked against ONNX Runtime's instead. This one counts the part of
# a last window that overhangs the padding as padding. ONNX 1.21's answer to it, ONNX Runtime and PyTorch do not.
MISTAKEN = {"test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True"}

# The answers of these are NumPy's random numbers. tests/python/test_control_flow.py checks the distribution.
RANDOM = "test_bernoulli"

# Each four-bit type, and the 8-bit one of the same sign.
FOUR_BITS = {onnx.TensorProto.INT4: onnx.TensorProto.INT8, onnx.TensorProto.UINT4: onnx.TensorProto.UINT8}


def as_tensor(value: Any) -> onnx.TensorProto:
    return value if isinstance(value, onnx.TensorProto) else numpy_helper.from_array(np.asarray(value))


def hide_four_bits(graph: onnx.GraphProto, inputs: list[Any], outputs: list[Any]) -> None:
    """Only inner tensors may have four bits, so such inputs become initializers, and such outputs are cast."""
    for number, port in reversed(list(enumerate(graph.input))):
        if port.type.tensor_type.elem_type in FOUR_BITS:
            graph.initializer.append(as_tensor(inputs.pop(number)))
            graph.initializer[-1].name = port.name
            del graph.input[number]
    for number, port in enumerate(graph.output):
        if wide := FOUR_BITS.get(port.type.tensor_type.elem_type):
            graph.node.append(helper.make_node("Cast", [port.name], [f"{port.name}_wide"], to=wide))
            port.name, port.type.tensor_type.elem_type = f"{port.name}_wide", wide
            outputs[number] = numpy_helper.to_array(as_tensor(outputs[number])).astype(
                helper.tensor_dtype_to_np_dtype(wide)
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    out = parser.parse_args().out
    np.random.seed(0)  # noqa: NPY002  The tests draw from NumPy's global generator.
    with warnings.catch_warnings(action="ignore"):  # Some of them overflow or divide by zero on purpose.
        cases = load_model_tests(kind="node")
    for case in cases:
        if case.name.startswith(RANDOM):
            continue
        data = out / case.name / "test_data_set_0"
        data.mkdir(parents=True)
        inputs, outputs = map(list, case.data_sets[0])
        hide_four_bits(case.model.graph, inputs, outputs)
        onnx.save(case.model, data.parent / "model.onnx")
        if case.name in MISTAKEN:
            feeds = {port.name: value for port, value in zip(case.model.graph.input, inputs, strict=True)}
            outputs = ort.InferenceSession(case.model.SerializeToString()).run(None, feeds)
        for kind, values in (("input", inputs), ("output", outputs)):
            for number, value in enumerate(values):
                if value is None or isinstance(value, list | dict):
                    continue  # A model with such a port is refused before its data is read.
                onnx.save_tensor(as_tensor(value), data / f"{kind}_{number}.pb")


if __name__ == "__main__":
    main()
