"""Tune two forms of one network, and time them run by run beside each other.

Each is a folder as bench/networks/export writes it. Both may be the same folder, with a --precision for the first.
Prints a Markdown table. Run it with nothing else on the machine.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from accuracy import is_narrow, relative_error
from compare import Settings, nettune, onnx_bytes, print_row
from engines import Nettune
from pairing import compare


def compiled(settings: Settings, folder: Path, threads: int, precision: str) -> tuple[Nettune, dict[str, str]]:
    """The model, tuned unless there is no budget, with its size and its error against the float network."""
    model = settings.work / f"{folder.name}-{precision}-{threads}.ntm"
    flags: list[object] = [folder / "model.onnx", "--threads", threads, "--precision", precision]
    if settings.budget:
        flags += ["--log", model.with_suffix(".jsonl")]
        nettune(settings, "tune", *flags, "--time", settings.budget)
    nettune(settings, "compile", *flags, "-o", model)
    engine = Nettune(settings.build, model, dict(np.load(folder / "inputs.npz")), threads)
    actual, original = engine(), np.load(folder / ("original.npz" if is_narrow(folder) else "expected.npz"))
    error = np.max([relative_error(actual[name], value) for name, value in original.items()])
    size = model.stat().st_size / onnx_bytes(folder / "model.onnx")
    return engine, {"L2 error": f"{error:.1e}", "file / ONNX file": f"{size:.2f}"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("first", type=Path)
    parser.add_argument("second", type=Path)
    parser.add_argument("--precision", default="fp32", help="of the first; the second has fp32")
    parser.add_argument("--build", type=Path, default=Path(__file__).parent.parent / "build")
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--time", default="", help="the tuning budget of each model; without one, default schedules")
    parser.add_argument("--seconds", type=float, default=4, help="for each comparison, which has 20 pairs at least")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        settings = Settings(options.build.resolve(), Path(scratch), options.time, [], options.seconds)
        for threads in options.threads:
            first, first_facts = compiled(settings, options.first.resolve(), threads, options.precision)
            second, second_facts = compiled(settings, options.second.resolve(), threads, "fp32")
            result = compare(first, second, settings.seconds)
            row = {"First": f"{options.first.name}, {options.precision}", "Second": options.second.name}
            row |= {"Threads": str(threads), "First ms": f"{result.first_ms:.2f}"}
            row |= {"Second ms": f"{result.second_ms:.2f}", "First's speed-up": str(result)}
            row |= {f"First's {name}": fact for name, fact in first_facts.items()}
            row |= {f"Second's {name}": fact for name, fact in second_facts.items()}
            print_row(row, threads == options.threads[0])


if __name__ == "__main__":
    main()
