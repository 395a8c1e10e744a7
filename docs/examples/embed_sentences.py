"""Says how alike sentences are, with all-MiniLM-L6-v2: embed_sentences.py "A cat sleeps." "A kitten has a nap."

It needs huggingface_hub, and tokenizers 0.23.
"""

import sys

import nettune
import numpy as np
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

REPOSITORY, LONGEST = "Xenova/all-MiniLM-L6-v2", 512
path = hf_hub_download(REPOSITORY, "onnx/model.onnx")
network = nettune.import_model(path, dims={"batch_size": 1, "sequence_length": range(1, LONGEST + 1)})
model = nettune.compile(network).load()
tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json"))
tokenizer.no_padding()
tokenizer.enable_truncation(LONGEST)

vectors = []
for sentence in sys.argv[1:]:
    ids = np.array([tokenizer.encode(sentence).ids])  # As long as the sentence is, with no padding.
    inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
    mean = model.run(inputs)["last_hidden_state"][0].mean(axis=0)
    vectors.append(mean / np.linalg.norm(mean))
for sentence, vector in zip(sys.argv[1:], vectors, strict=True):
    print(" ".join(f"{vector @ other:5.2f}" for other in vectors), sentence)
