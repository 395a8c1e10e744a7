"""How the time and the memory of scatters, rankings, suppression and recurrent layers grow with ten times the size.

Prints a Markdown table, with ONNX Runtime beside nettune. Run it with nothing else on the machine.
"""

import argparse
import importlib
import re
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import onnx
from compare import MIB, TOLERANCE, Settings, nettune, print_row
from engines import Engine, Tensors, onnx_runtime
from pairing import compare, largest_error

# A node in ONNX's text form, its inputs, and its constants.
Case = tuple[str, Tensors, Tensors]
rng = np.random.default_rng(0)


def uniform(*shape: int) -> np.typing.NDArray[np.float32]:
    return rng.random(shape, np.float32)


def scatter_rows(n: int) -> Case:
    inputs: Tensors = {"x": uniform(n, 16), "i": rng.permutation(n)[: n // 2, None], "u": uniform(n // 2, 16)}
    return "y = ScatterND(x, i, u)", inputs, {}


def scatter_sums(n: int) -> Case:
    inputs: Tensors = {"x": uniform(10 * n), "i": rng.integers(0, 10 * n, 10 * n), "u": uniform(10 * n)}
    return 'y = ScatterElements<reduction="add">(x, i, u)', inputs, {}


def max_unpool(n: int) -> Case:
    places = 2 * np.arange(10 * n).reshape(1, 1, -1) + rng.integers(0, 2, 10 * n)
    return "y = MaxUnpool<kernel_shape=[2], strides=[2]>(x, i)", {"x": uniform(1, 1, 10 * n), "i": places}, {}


def top_300(n: int) -> Case:
    return "y, places = TopK(x, k)", {"x": uniform(1, n)}, {"k": np.array([300])}


def suppression(n: int) -> Case:
    boxes = np.concatenate([uniform(1, n, 2), uniform(1, n, 2) / 4], 2)
    limits = {"most": np.array([300]), "overlap": np.array([0.5], np.float32), "least": np.array([0.25], np.float32)}
    node = "y = NonMaxSuppression<center_point_box=1>(boxes, scores, most, overlap, least)"
    return node, {"boxes": boxes, "scores": uniform(1, 1, n)}, limits


def recurrent(op: str, gates: int, n: int) -> Case:
    weights = {name: (uniform(1, gates * 256, 256) - 0.5) / 8 for name in "wr"}
    return f"y = {op}<hidden_size=256>(x, w, r)", {"x": uniform(n // 280, 1, 256)}, weights


CASES: dict[str, Callable[[int], Case]] = {
    "ScatterND": scatter_rows,
    "ScatterElements, adding": scatter_sums,
    "MaxUnpool": max_unpool,
    "TopK, the best 300": top_300,
    "NonMaxSuppression": suppression,
    "LSTM": partial(recurrent, "LSTM", 4),
    "GRU": partial(recurrent, "GRU", 3),
}
SIZES = (84_000, 840_000)


def write_case(settings: Settings, case: Case, threads: int) -> None:
    node, inputs, constants = case
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 19]> case () => (y) {{ {node} }}')
    model.graph.initializer.extend(onnx.numpy_helper.from_array(value, name) for name, value in constants.items())
    for name, value in inputs.items():
        code = onnx.helper.np_dtype_to_tensor_dtype(value.dtype)
        model.graph.input.append(onnx.helper.make_tensor_value_info(name, code, value.shape))
    onnx.save(model, settings.work / "model.onnx")
    nettune(settings, "compile", "model.onnx", "--threads", threads, "-o", "model.ntm")


def load_nettune(folder: Path, inputs: Tensors, threads: int) -> Engine:
    return partial(importlib.import_module("nettune").load(folder / "model.ntm", threads=threads).run, inputs)


def load_peer(folder: Path, inputs: Tensors, threads: int) -> Engine:
    return onnx_runtime(folder / "model.onnx", inputs, threads)


def peak_mib(load: Callable[[], Engine]) -> float:
    """What loading and one run add to the peak of a new process."""

    def peak() -> int:
        return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])

    for module in "nettune", "onnxruntime":
        importlib.import_module(module)
    Path("/proc/self/clear_refs").write_text("5")  # The peak starts again from the present size.
    before = peak()
    load()()
    return (peak() - before) / MIB


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=Path(__file__).parent.parent / "build")
    parser.add_argument("--threads", type=int, default=2)
    options = parser.parse_args()
    sys.path.insert(0, str(options.build.resolve() / "python"))
    for name, make in CASES.items():
        figures = []
        for size in SIZES:
            with tempfile.TemporaryDirectory() as scratch, ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
                case = make(size)
                write_case(Settings(options.build.resolve(), Path(scratch), "", [], 0), case, options.threads)
                loaders = [partial(load, Path(scratch), case[1], options.threads) for load in (load_nettune, load_peer)]
                memory = list(pool.map(peak_mib, loaders))
                ours, peer = (load() for load in loaders)
                if largest_error(ours(), peer()) > TOLERANCE:
                    raise SystemExit(f"{name} differs from ONNX Runtime")
                result = compare(ours, peer, 0.5)
                figures.append((result.first_ms, result.second_ms, *memory))
        titles = "ms", "ONNX Runtime's ms", "MiB", "ONNX Runtime's MiB"
        row = {title: f"{small:.3g} → {large:.3g}" for title, small, large in zip(titles, *figures, strict=True)}
        print_row({"Operator": name} | row, name == next(iter(CASES)))


if __name__ == "__main__":
    main()
