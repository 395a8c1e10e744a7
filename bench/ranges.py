"""Time a model that is compiled for ranges of sizes, beside ONNX Runtime and beside models of one size each.

An encoder of text takes batches of 1 to 8 and 1 to 512 tokens, and a network of images takes batches of 1 to 32. Prints
a Markdown table for each. Run it with nothing else on the machine.
"""

import dataclasses
import statistics
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from compare import TOLERANCE, Settings, print_row
from engines import Tensors, onnx_runtime
from pairing import compare, largest_error
from sized import compiled, make_parser

TEXT_RANGES = {"batch": "1..8", "sequence": "1..512"}
TEXT_SIZES = [{"batch": 1, "sequence": length} for length in (7, 33, 100, 257, 512)]
IMAGE_RANGES = {"batch": "1..32"}
IMAGE_SIZES = [{"batch": batch} for batch in (1, 8, 32)]


def flags_of(dims: dict[str, int] | dict[str, str]) -> list[str]:
    return [f"--dim={name}={size}" for name, size in dims.items()]


def inputs_at(samples: Tensors, sizes: dict[str, int]) -> Tensors:
    """The exported inputs, repeated or cut to the sizes, which are those of their first axes."""
    shapes = {name: (*sizes.values(), *array.shape[len(sizes) :]) for name, array in samples.items()}
    return {name: np.resize(array, shapes[name]) for name, array in samples.items()}


def main() -> None:
    parser = make_parser(__doc__)
    parser.add_argument("--fixed-time", default="", help="the tuning budget of each model of one size")
    options = parser.parse_args()
    for folder in options.networks:
        samples = dict(np.load(folder / "inputs.npz"))
        ranges, all_sizes = (TEXT_RANGES, TEXT_SIZES) if "input_ids" in samples else (IMAGE_RANGES, IMAGE_SIZES)
        with tempfile.TemporaryDirectory() as scratch:
            settings = Settings(options.build.resolve(), Path(scratch), options.time, [], options.seconds)
            of_one_size = dataclasses.replace(settings, budget=options.fixed_time)
            ranged = compiled(settings, folder, flags_of(ranges), options.threads, options.logs)
            speedups = []
            for sizes in all_sizes:
                inputs = inputs_at(samples, sizes)
                fixed = compiled(of_one_size, folder, flags_of(sizes), options.threads, options.logs)
                ours = partial(ranged.model.run, inputs)
                peer = onnx_runtime(folder / "model.onnx", inputs, options.threads)
                if (error := largest_error(ours(), peer())) > TOLERANCE:
                    raise SystemExit(f"{folder.name} at {sizes} differs from ONNX Runtime by {error:.1e}")
                result = compare(ours, peer, options.seconds, pairs=10)
                beside_fixed = compare(ours, partial(fixed.model.run, inputs), options.seconds, pairs=10)
                speedups.append(result.ratio)
                row = {"Network": folder.name} | {name.capitalize(): str(size) for name, size in sizes.items()}
                row |= {"ms": f"{result.first_ms:.2f}", "Against ONNX Runtime": str(result)}
                row |= {"Against one size": str(beside_fixed), "File": f"{ranged.file_bytes / fixed.file_bytes:.2f}"}
                print_row(row, len(speedups) == 1)
            print(f"\nGeometric mean against ONNX Runtime: {statistics.geometric_mean(speedups):.2f}\n", flush=True)


if __name__ == "__main__":
    main()
