"""Check that greedy decoding of a chat model gives the same tokens as it does in ONNX Runtime.

Each folder has what docs/examples/export_decoder.py writes. It exits with an error at the first token that differs.
"""

import tempfile
from pathlib import Path

import numpy as np
from compare import Settings
from decoding import RANGES, Decoder, nettune_decoder, onnx_runtime_decoder
from sized import compiled, make_parser
from tokenizers import Tokenizer

QUESTIONS = ("Why is the sky blue?", "Write a short story about a lighthouse.", "Sort a list of numbers in Python.")
NEW_TOKENS = 128


def generate(decoder: Decoder, prompt: list[int]) -> list[int]:
    decoder.reset()
    tokens, seen = list(prompt), 0
    for _ in range(NEW_TOKENS):
        inputs = {"input_ids": np.array([tokens[seen:]]), "position_ids": np.arange(seen, len(tokens))[None]}
        logits = decoder.run(inputs | {"attention_mask": np.ones((1, len(tokens)), np.int64)})
        seen = len(tokens)
        tokens.append(int(logits[0, -1].argmax()))
    return tokens[len(prompt) :]


def main() -> None:
    options = make_parser(__doc__).parse_args()
    for folder in options.networks:
        with tempfile.TemporaryDirectory() as scratch:
            settings = Settings(options.build.resolve(), Path(scratch), options.time, [], options.seconds)
            ours = nettune_decoder(compiled(settings, folder, RANGES, options.threads, options.logs))
        peer = onnx_runtime_decoder(folder / "model.onnx", options.threads)
        tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        for question in QUESTIONS:
            prompt = tokenizer.encode(f"<|im_start|>user\n{question}<|im_end|>\n<|im_start|>assistant\n").ids
            actual, expected = generate(ours, prompt), generate(peer, prompt)
            if actual != expected:
                raise SystemExit(f"{question}\n  nettune: {actual}\n  ONNX Runtime: {expected}")
            print(f"{folder.name}: the same {NEW_TOKENS} tokens for {question!r}", flush=True)


if __name__ == "__main__":
    main()
