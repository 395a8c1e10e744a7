"""Answers a question with a chat model: generate_text.py FOLDER "Why is the sky blue?"

The folder has the model.onnx and tokenizer.json that export_decoder.py writes for SmolLM2-135M-Instruct.
It needs tokenizers 0.23.
"""

import sys
from pathlib import Path

import nettune
import numpy as np
from tokenizers import Tokenizer

folder, question = Path(sys.argv[1]), sys.argv[2]
if not (folder / "model.ntm").exists():
    network = nettune.import_model(
        folder / "model.onnx",
        dims={"batch": 1, "sequence": range(1, 513), "past": range(2048)},
        state={"past_key_values.*": "present.*"},
    )
    nettune.compile(network).save(folder / "model.ntm")
model = nettune.load(folder / "model.ntm")
tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))

tokens = tokenizer.encode(f"<|im_start|>user\n{question}<|im_end|>\n<|im_start|>assistant\n").ids
seen, prompt = 0, len(tokens)
while len(tokens) < prompt + 200 and tokens[-1] != tokenizer.token_to_id("<|im_end|>"):
    # The model keeps the keys and values of the tokens that it has seen, so it gets only the new ones.
    inputs = {"input_ids": np.array([tokens[seen:]]), "position_ids": np.arange(seen, len(tokens))[None]}
    logits = model.run(inputs | {"attention_mask": np.ones((1, len(tokens)), np.int64)})["logits"]
    seen = len(tokens)
    tokens.append(int(logits[0, -1].argmax()))
print(tokenizer.decode(tokens[prompt:]))
