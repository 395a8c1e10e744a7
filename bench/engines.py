"""The engines that the benchmarks time, each as a function that runs one network once."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from c_runtime import HOST, Array, Model, zeros_like

Tensors = dict[str, Array]
Engine = Callable[[], Tensors]


class CannotLoad(Exception):
    """A peer does not take the model."""


class Nettune:
    """A compiled model, run through the C API as a deployment would run it. With no inputs, it gets ones."""

    def __init__(self, build: Path, model: Path, inputs: Tensors | None, threads: int) -> None:
        loaded = self.model = Model((build / "libnettune_runtime.so").resolve(), model, threads)
        self.inputs = dict(zip(loaded.input_names, map(zeros_like, loaded.inputs), strict=True))
        self.outputs = dict(zip(loaded.output_names, map(zeros_like, loaded.outputs), strict=True))
        for name, array in self.inputs.items():
            array[...] = 1 if inputs is None else inputs[name]
        loaded.bind([array.ctypes.data for array in [*self.inputs.values(), *self.outputs.values()]], HOST)

    def __call__(self) -> Tensors:
        self.model.run_bound()
        return self.outputs

    def __del__(self) -> None:
        self.model.close()


def onnx_runtime_session(model: Path, threads: int) -> Any:
    """With all graph optimisations, and threads that spin during a run but not after it."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.intra_op_num_threads = threads
    options.inter_op_num_threads = 1
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def onnx_runtime(model: Path, inputs: Tensors, threads: int) -> Engine:
    session = onnx_runtime_session(model, threads)
    names = [output.name for output in session.get_outputs()]
    return lambda: dict(zip(names, session.run(names, inputs), strict=True))


def openvino(model: Path, inputs: Tensors, threads: int) -> Engine:
    """Tuned for latency. Float arithmetic is held to float32, and quantised layers still run in integers."""
    import openvino

    settings = {"PERFORMANCE_HINT": "LATENCY", "INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": threads}
    try:
        compiled = openvino.Core().compile_model(model, "CPU", settings | {"ENABLE_CPU_PINNING": False})
    except RuntimeError as error:
        raise CannotLoad(f"OpenVINO cannot load {model}: {str(error).strip().splitlines()[-1]}") from error
    request = compiled.create_infer_request()

    def run() -> Tensors:
        results = request.infer(inputs, share_inputs=True, share_outputs=True)
        return {name: value for port, value in results.items() for name in port.get_names()}

    return run
