"""Time products with four-bit weights beside ONNX Runtime, and beside the memory's read bandwidth.

The model is a chain of square MatMulNBits layers, symmetric and in blocks of 32, each with weights of its own. With one
row it does what a decoder does for each token, and its weights are far larger than the caches. With many rows it is
bound by arithmetic, so it has only a few layers. Prints Markdown tables. Run it with nothing else on the machine.
"""

import argparse
import itertools
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from accuracy import narrow_error
from bandwidth import Reader
from c_runtime import Array
from compare import MIB, TOLERANCE, Settings, nettune, print_row
from engines import Nettune, Tensors, onnx_runtime
from onnx import helper, numpy_helper
from pairing import compare, largest_error

BLOCK = 32
ZERO = 8  # The zero point of symmetric four-bit weights.
ROUNDS_INPUT = 4  # The accuracy_level that allows the input to be rounded to int8.
LAYERS_FOR_MANY_ROWS = 4


@dataclass
class Layer:
    packed: Array  # Columns by blocks by bytes, with the low nibble first.
    scales: Array

    @property
    def size(self) -> int:
        return self.packed.nbytes + self.scales.nbytes

    def apply(self, x: Array) -> Array:
        steps = np.stack([self.packed & 15, self.packed >> 4], -1).reshape(*self.scales.shape, BLOCK)
        weights = (steps.astype(np.float32) - ZERO) * self.scales[..., None]
        result: Array = x @ weights.reshape(len(weights), -1).T
        return result


def random_layer(random: np.random.Generator, width: int) -> Layer:
    """Its weights have no mean and are scaled to keep a row's size, so that a long chain stays finite."""
    shape = width, width // BLOCK, BLOCK // 2
    low, high = (random.integers(1, 2 * ZERO, shape, np.uint8) for _ in range(2))
    scales = random.uniform(0.7, 1.3, shape[:2]) / (np.arange(1, 2 * ZERO).std() * width**0.5)
    return Layer(low | high << 4, scales.astype(np.float32))


def write_model(path: Path, layers: list[Layer], rows: int, level: int) -> None:
    width = len(layers[0].packed)
    values = ["x", *(f"hidden{i}" for i in range(1, len(layers))), "y"]
    nodes, weights = [], []
    for i, layer in enumerate(layers):
        names = f"weights{i}", f"scales{i}"
        weights += [numpy_helper.from_array(layer.packed, names[0]), numpy_helper.from_array(layer.scales, names[1])]
        node = helper.make_node("MatMulNBits", [values[i], *names], [values[i + 1]], domain="com.microsoft")
        attributes = {"K": width, "N": width, "bits": 4, "block_size": BLOCK, "accuracy_level": level}
        node.attribute.extend(helper.make_attribute(name, value) for name, value in attributes.items())
        nodes.append(node)
    x, y = (helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [rows, width]) for name in ("x", "y"))
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("com.microsoft", 1)]
    graph = helper.make_graph(nodes, "four_bits", [x], [y], weights)
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=8), path)


def checked_error(actual: Tensors, peer: Tensors, exact: Tensors, level: int) -> str:
    """Against NumPy's product with the unpacked weights. Only a level that rounds the input may stray from that."""
    error = narrow_error(actual, peer, exact)
    if not (error.is_acceptable if level == ROUNDS_INPUT else largest_error(actual, exact) <= TOLERANCE):
        raise SystemExit(f"at accuracy_level {level}, the error over ONNX Runtime's is {error}")
    return str(error)


def measure(
    settings: Settings, source: Path, inputs: Tensors, exact: Tensors, level: int, threads: int
) -> dict[str, str]:
    model, size = source.with_suffix(".ntm"), source.stat().st_size
    flags: list[object] = [source, "--threads", threads]
    if settings.budget:
        flags += ["--log", source.with_suffix(f".{threads}.jsonl")]
        nettune(settings, "tune", *flags, "--time", settings.budget)
    nettune(settings, "compile", *flags, "-o", model)
    ours, peer = Nettune(settings.build, model, inputs, threads), onnx_runtime(source, inputs, threads)
    error = checked_error(ours(), peer(), exact, level)
    result, rows = compare(ours, peer, settings.seconds), len(inputs["x"])
    row = {"Rows": str(rows), "accuracy_level": str(level), "Threads": str(threads), "ONNX MiB": f"{size / MIB:.0f}"}
    row |= {"ms": f"{result.first_ms:.2f}", "ONNX Runtime ms": f"{result.second_ms:.2f}", "Speed-up": str(result)}
    if rows == 1:
        reader = Reader(settings.build, size, threads)
        reading = compare(ours, reader, settings.seconds)
        row |= {"Bandwidth GB/s": f"{size / reading.second_ms / 1e6:.1f}", "Streams": str(reader.streams)}
        row["Of bandwidth"] = str(reading)
    row |= {"File / ONNX file": f"{model.stat().st_size / size:.2f}", "Error / ONNX Runtime's": error}
    model.unlink()
    return row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=Path(__file__).parent.parent / "build")
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--rows", type=int, nargs="+", default=[1, 128])
    parser.add_argument("--levels", type=int, nargs="+", choices=[0, ROUNDS_INPUT], default=[ROUNDS_INPUT, 0])
    parser.add_argument("--width", type=int, default=4096, help="of each layer")
    parser.add_argument("--mib", type=int, default=400, help="of all weights, for one row")
    parser.add_argument("--time", default="", help="the tuning budget of each model; without one, default schedules")
    parser.add_argument("--seconds", type=float, default=4, help="for each comparison, which has 20 pairs at least")
    options = parser.parse_args()
    if options.width <= 0 or options.width % BLOCK:
        parser.error(f"--width must be a positive multiple of {BLOCK}")
    random = np.random.default_rng(0)
    all_layers = [random_layer(random, options.width)]
    all_layers += [random_layer(random, options.width) for _ in range(options.mib * MIB // all_layers[0].size - 1)]
    with tempfile.TemporaryDirectory() as scratch:
        settings = Settings(options.build.resolve(), Path(scratch), options.time, [], options.seconds)
        for rows in options.rows:
            layers = all_layers if rows == 1 else all_layers[:LAYERS_FOR_MANY_ROWS]
            inputs = {"x": random.standard_normal((rows, options.width), np.float32)}
            exact = {"y": inputs["x"]}
            for layer in layers:
                exact["y"] = layer.apply(exact["y"])
            numbers = itertools.count()
            for level in options.levels:
                source = settings.work / f"rows{rows}-level{level}.onnx"
                write_model(source, layers, rows, level)
                for threads in options.threads:
                    print_row(measure(settings, source, inputs, exact, level, threads), next(numbers) == 0)
                source.unlink()


if __name__ == "__main__":
    main()
