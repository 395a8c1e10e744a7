"""Write ONNX's node tests as folders. The onnx package holds the code that makes them, and no files."""

import argparse
import warnings
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort
from onnx import numpy_helper
from onnx.backend.test.loader import load_model_tests

# Tests whose own answers are wrong, and which are checked against ONNX Runtime's instead. This one counts the part of
# a last window that overhangs the padding as padding. ONNX 1.21's answer to it, ONNX Runtime and PyTorch do not.
MISTAKEN = {"test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    out = parser.parse_args().out
    np.random.seed(0)  # noqa: NPY002  The tests draw from NumPy's global generator.
    with warnings.catch_warnings(action="ignore"):  # Some of them overflow or divide by zero on purpose.
        cases = load_model_tests(kind="node")
    for case in cases:
        data = out / case.name / "test_data_set_0"
        data.mkdir(parents=True)
        onnx.save(case.model, data.parent / "model.onnx")
        inputs, outputs = case.data_sets[0]
        if case.name in MISTAKEN:
            feeds = {port.name: value for port, value in zip(case.model.graph.input, inputs, strict=True)}
            outputs = ort.InferenceSession(case.model.SerializeToString()).run(None, feeds)
        for kind, values in (("input", inputs), ("output", outputs)):
            for number, value in enumerate(values):
                if value is None or isinstance(value, list | dict):
                    continue  # A model with such a port is refused before its data is read.
                tensor = value if isinstance(value, onnx.TensorProto) else numpy_helper.from_array(np.asarray(value))
                onnx.save_tensor(tensor, data / f"{kind}_{number}.pb")


if __name__ == "__main__":
    main()
