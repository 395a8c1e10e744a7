"""Quantise networks, or halve their floats, with ONNX Runtime's own tools, as they are before being deployed.

Each folder has what export_onnx.py writes, and original.npz, the results of the float network. That network is
exported beside it if it is not there yet.
"""

import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import torch
from command_line import parse_arguments
from export_onnx import CASES, export, images
from onnxruntime import quantization
from onnxruntime.transformers.onnx_model import OnnxModel

CALIBRATION_IMAGES = 8


class Images(quantization.CalibrationDataReader):
    def __init__(self, size: int) -> None:
        self.left = [{"input": images(size, 1)["input"].numpy()} for _ in range(CALIBRATION_IMAGES)]

    def get_next(self) -> dict[str, np.ndarray] | None:
        return self.left.pop() if self.left else None


def static_int8(form: str, activations: str, model: Path, out: Path) -> None:
    quantization.quantize_static(
        model,
        out,
        Images(np.load(model.with_name("inputs.npz"))["input"].shape[-1]),
        quant_format=quantization.QuantFormat[form],
        activation_type=quantization.QuantType[activations],
        per_channel=True,
    )


def dynamic_int8(model: Path, out: Path) -> None:
    graph = onnx.load(model)
    del graph.graph.value_info[:]  # The quantiser transposes Gemm's weights and leaves their declared shapes.
    quantization.quantize_dynamic(graph, out, extra_options={"DefaultTensorType": onnx.TensorProto.FLOAT})


def float16(model: Path, out: Path) -> None:
    graph = OnnxModel(onnx.load(model))
    graph.convert_float_to_float16(use_symbolic_shape_infer=False, keep_io_types=True)
    graph.save_model_to_file(str(out))


# Each is made from a float network by a conversion.
FORMS: dict[str, tuple[str, Callable[[Path, Path], None]]] = {
    "resnet50_qdq": ("resnet50", partial(static_int8, "QDQ", "QInt8")),
    "resnet50_qlinear": ("resnet50", partial(static_int8, "QOperator", "QUInt8")),
    "mobilenet_v2_qdq": ("mobilenet_v2", partial(static_int8, "QDQ", "QUInt8")),
    "bert_base_int8": ("bert_base", dynamic_int8),
    "bert_base_fp16": ("bert_base", float16),
}


def record_results(folder: Path) -> None:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.add_session_config_entry("session.x64quantprecision", "1")  # Else uint8 by int8 saturates without VNNI.
    runtime = onnxruntime.InferenceSession(folder / "model.onnx", options, providers=["CPUExecutionProvider"])
    names = [output.name for output in runtime.get_outputs()]
    results = runtime.run(names, dict(np.load(folder / "inputs.npz")))
    np.savez(folder / "expected.npz", **dict(zip(names, results, strict=True)))


def narrow(folder: Path) -> None:
    name, convert = FORMS[folder.name]
    original = folder.with_name(name)
    if not (original / "expected.npz").exists():
        torch.manual_seed(0)
        export(CASES[name](), original)
    torch.manual_seed(0)
    folder.mkdir(exist_ok=True)
    convert(original / "model.onnx", folder / "model.onnx")
    shutil.copy(original / "inputs.npz", folder)
    record_results(folder)
    shutil.copy(original / "expected.npz", folder / "original.npz")
    print(f"{folder.name}: {(folder / 'model.onnx').stat().st_size / 1e6:.0f} MB", flush=True)


if __name__ == "__main__":
    for wanted in parse_arguments(FORMS, __doc__):
        narrow(wanted)
