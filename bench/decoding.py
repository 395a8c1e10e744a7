"""Time a decoder on a prompt of 128 tokens and then on 128 steps, beside ONNX Runtime and llama.cpp.

Prints a Markdown table. llama.cpp runs in a process of its own, in turns with this one. It computes the logits of a
prompt's last token alone, where the ONNX model computes them for every token. Run it with nothing else on the machine.
"""

import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import cast

import llama_peer
import numpy as np
from c_runtime import Array
from compare import TOLERANCE, Settings, print_row
from engines import Tensors, onnx_runtime_session
from pairing import Comparison, compare
from sized import Compiled, compiled, make_parser

PROMPT = STEPS = 128
RANGES = ["--dim=batch=1", "--dim=sequence=1..512", "--dim=past=0..2047", "--state=past_key_values.*=present.*"]
ONE_SIZE = ["--dim=batch=1", "--dim=sequence=1", f"--dim=past={PROMPT}"]
TOKENS = np.random.default_rng(0).integers(0, llama_peer.VOCABULARY, (1, PROMPT + STEPS))
# Each runtime rounds the inputs of four-bit products in its own way.
FOUR_BIT_TOLERANCE = 5e-2
PAIRS = 10


class Decoder:
    """`run` takes the next tokens and gives their logits, and `reset` forgets all tokens."""

    def __init__(self, run: Callable[[Tensors], Array], reset: Callable[[], None]) -> None:
        self.run, self.reset = run, reset

    def feed(self, first: int, count: int) -> Array:
        end = first + count
        return self.run({"input_ids": TOKENS[:, first:end], "position_ids": np.arange(first, end)[None]})

    def prompt_ms(self) -> float:
        self.reset()
        start = time.perf_counter()
        self.feed(0, PROMPT)
        return 1000 * (time.perf_counter() - start)

    def steps_ms(self) -> float:
        self.prompt_ms()
        start = time.perf_counter()
        for position in range(PROMPT, PROMPT + STEPS):
            self.feed(position, 1)
        return 1000 * (time.perf_counter() - start)


def nettune_decoder(ranged: Compiled) -> Decoder:
    return Decoder(lambda inputs: ranged.model.run(inputs)["logits"], ranged.model.reset)


def onnx_runtime_decoder(path: Path, threads: int) -> Decoder:
    """Each run's caches go into the next as they are, with no copy."""
    session = onnx_runtime_session(path, threads)
    names = [port.name for port in session.get_inputs() if port.name.startswith("past_key_values")]
    past: Tensors = {}

    def reset() -> None:
        past.update(dict.fromkeys(names, np.zeros((1, llama_peer.CACHED_HEADS, 0, llama_peer.HEAD), np.float32)))

    def run(inputs: Tensors) -> Array:
        logits, *present = session.run(None, inputs | past)
        past.update(zip(names, present, strict=True))
        return cast("Array", logits)

    return Decoder(run, reset)


def check(ours: Decoder, peer: Decoder, tolerance: float) -> None:
    ours.reset()
    peer.reset()
    for first, count in (0, PROMPT), (PROMPT, 1), (PROMPT + 1, 1):
        actual, expected = ours.feed(first, count), peer.feed(first, count)
        if (error := np.abs(actual - expected).max() / np.abs(expected).max()) > tolerance:
            raise SystemExit(f"the logits after {first} tokens differ from ONNX Runtime's by {error:.1e}")


def in_turns(ours: Callable[[], float], peer: Callable[[], float], seconds: float) -> Comparison:
    """Each times itself."""
    return compare(ours, peer, seconds, lambda run: cast("float", run()), PAIRS, warm_ups=1)


def main() -> None:
    parser = make_parser(__doc__)
    parser.add_argument("--llama-bench", type=Path, help="llama.cpp's program of that name")
    options = parser.parse_args()
    for folder in options.networks:
        four_bits = folder.name.endswith("_q4")
        with tempfile.TemporaryDirectory() as scratch:
            untuned = Settings(options.build.resolve(), Path(scratch), "", [], options.seconds)
            fixed_bytes = compiled(untuned, folder, ONE_SIZE, options.threads, None).file_bytes
            settings = Settings(untuned.build, untuned.work, options.time, [], options.seconds)
            ranged = compiled(settings, folder, RANGES, options.threads, options.logs)
            ours = nettune_decoder(ranged)
            peer = onnx_runtime_decoder(folder / "model.onnx", options.threads)
            check(ours, peer, FOUR_BIT_TOLERANCE if four_bits else TOLERANCE)
            llama = partial(llama_peer.milliseconds, options.llama_bench, untuned.work / "model.gguf", options.threads)
            if options.llama_bench:
                llama_peer.write_model(untuned.work / "model.gguf", four_bits)
            for work, own, other, third in (
                ("prompt", ours.prompt_ms, peer.prompt_ms, partial(llama, prompt=PROMPT)),
                ("steps", ours.steps_ms, peer.steps_ms, partial(llama, steps=STEPS, past=PROMPT)),
            ):
                result = in_turns(own, other, options.seconds)
                row = {"Network": folder.name, "Work": work, "ms": f"{result.first_ms:.0f}"}
                row |= {"Tokens/s": f"{1000 * PROMPT / result.first_ms:.0f}", "Against ONNX Runtime": str(result)}
                if options.llama_bench:
                    row["Against llama.cpp"] = str(in_turns(own, third, options.seconds))
                row["File"] = f"{ranged.file_bytes / fixed_bytes:.2f}"
                print_row(row, folder == options.networks[0] and work == "prompt")


if __name__ == "__main__":
    main()
