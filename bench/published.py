"""Check published models against ONNX Runtime, and time them beside it.

Each folder is one that `bench/networks/export --published` writes. Prints a Markdown table, and exits with an error if
a model is wrong. Run it with nothing else on the machine.
"""

import dataclasses
import json
import statistics
import tempfile
from collections.abc import Mapping
from functools import partial
from pathlib import Path

import numpy as np
import onnx
from accuracy import MOST_RATIO
from compare import TOLERANCE, Settings, print_row
from engines import Engine, Tensors, onnx_runtime
from pairing import compare, largest_error
from sized import compiled, make_parser

# The attributes that make each random operator as good as constant, and those that stop the rounding of activations.
SILENCE = {"RandomNormal": {"scale": 1e-30}, "RandomUniform": {"low": 0.0, "high": 1e-30}}
NO_ROUNDING = {"MatMulNBits": {"accuracy_level": 0}}


def copy_with(changes: Mapping[str, Mapping[str, float]], folder: Path, work: Path) -> Path | None:
    """A copy of the model in which some operators have other attributes, if it has any of them."""
    model = onnx.load(folder / "model.onnx")
    nodes = [node for node in model.graph.node if node.op_type.removesuffix("Like") in changes]
    for node in nodes:
        values = changes[node.op_type.removesuffix("Like")]
        kept = [attribute for attribute in node.attribute if attribute.name not in values]
        del node.attribute[:]
        node.attribute.extend(kept + [onnx.helper.make_attribute(*entry) for entry in values.items()])
    if not nodes:
        return None
    (work / folder.name).mkdir(exist_ok=True)
    onnx.save(model, work / folder.name / "model.onnx")
    return work / folder.name


def copy_with_spectra(folder: Path, work: Path, inputs: Tensors) -> Path | None:
    """A copy in which ONNX Runtime's result stands in for each STFT, if the model has any.

    A vocoder takes the phase of frequencies that hold nothing but rounding errors. So ONNX Runtime's own waveform
    changes by half its size with its optimisations, and only what comes after that step can be compared.
    """
    model = onnx.load(folder / "model.onnx")
    nodes = [node for node in model.graph.node if node.op_type == "STFT"]
    if not nodes:
        return None
    (work / folder.name).mkdir(exist_ok=True)
    path = work / folder.name / "model.onnx"
    model.graph.output.extend(onnx.helper.make_empty_tensor_value_info(node.output[0]) for node in nodes)
    onnx.save(model, path)
    results = onnx_runtime(path, inputs, 1)()
    del model.graph.output[-len(nodes) :]
    for node in nodes:
        model.graph.initializer.append(onnx.numpy_helper.from_array(results[node.output[0]], node.output[0]))
        model.graph.node.remove(node)
    onnx.save(model, path)
    return path.parent


def both_engines(
    settings: Settings, folder: Path, flags: list[str], inputs: Tensors, threads: int, logs: Path | None
) -> tuple[Engine, Engine]:
    model = compiled(settings, folder, flags, threads, logs).model
    ours = partial(model.run, {port.name: inputs[port.name] for port in model.inputs})
    return ours, onnx_runtime(folder / "model.onnx", inputs, threads)


def main() -> None:
    options = make_parser(__doc__).parse_args()
    speedups, wrong = [], []
    for folder in options.networks:
        flags, inputs = json.loads((folder / "flags.json").read_text()), dict(np.load(folder / "inputs.npz"))
        with tempfile.TemporaryDirectory() as scratch:
            settings = Settings(options.build.resolve(), Path(scratch), options.time, [], options.seconds)
            engines = partial(both_engines, flags=flags, inputs=inputs, threads=options.threads, logs=options.logs)
            ours, peer = engines(settings, folder)
            result = compare(ours, peer, options.seconds, pairs=6, warm_ups=1)
            # Each runtime draws its own random numbers, and rounds activations in its own way.
            if quiet := copy_with(SILENCE, folder, settings.work) or copy_with_spectra(folder, settings.work, inputs):
                ours, peer = engines(dataclasses.replace(settings, budget=""), quiet)
            expected = peer()
            if exact := copy_with(NO_ROUNDING, folder, settings.work):
                expected = onnx_runtime(exact / "model.onnx", inputs, options.threads)()
            error, peer_error = largest_error(ours(), expected), largest_error(peer(), expected)
        if not error <= max(TOLERANCE, MOST_RATIO * peer_error):
            wrong.append(folder.name)
        speedups.append(result.ratio)
        row = {"Model": folder.name, "ms": f"{result.first_ms:.3g}", "Against ONNX Runtime": str(result)}
        print_row(
            row | {"Error": f"{error:.0e}" + (f", and its own {peer_error:.0e}" if exact else "")}, len(speedups) == 1
        )
    print(f"\nGeometric mean against ONNX Runtime: {statistics.geometric_mean(speedups):.2f}")
    if wrong:
        raise SystemExit(f"these differ from ONNX Runtime: {', '.join(wrong)}")


if __name__ == "__main__":
    main()
