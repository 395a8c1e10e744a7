"""Exports a Hugging Face language model to ONNX, with its cache of keys and values as inputs and outputs.

Usage: export_decoder.py HuggingFaceTB/SmolLM2-135M-Instruct FOLDER

It needs torch, transformers and onnx, and writes model.onnx and tokenizer.json.
"""

import sys
from pathlib import Path

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, DynamicCache


class WithCache(torch.nn.Module):
    def __init__(self, name: str) -> None:
        super().__init__()
        self.model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32, attn_implementation="eager")

    def forward(self, ids: torch.Tensor, mask: torch.Tensor, positions: torch.Tensor, *past: torch.Tensor) -> object:
        cache = DynamicCache()
        for layer in range(len(past) // 2):
            cache.update(past[2 * layer], past[2 * layer + 1], layer)
        logits = self.model(ids, attention_mask=mask, position_ids=positions, past_key_values=cache).logits
        return logits, *(tensor for layer in cache.layers for tensor in (layer.keys, layer.values))


name, folder = sys.argv[1], Path(sys.argv[2])
AutoTokenizer.from_pretrained(name).save_pretrained(folder)
network = WithCache(name).eval()
config = network.model.config
caches = [f"{layer}.{kind}" for layer in range(config.num_hidden_layers) for kind in ("key", "value")]
inputs = {"input_ids": torch.ones(1, 3).long(), "attention_mask": torch.ones(1, 8).long()}
inputs["position_ids"] = torch.arange(5, 8)[None]
inputs |= {f"past_key_values.{one}": torch.zeros(1, config.num_key_value_heads, 5, config.head_dim) for one in caches}
axes = {port: {0: "batch", 2: "past"} if port.startswith("past") else {0: "batch", 1: "sequence"} for port in inputs}
axes["attention_mask"] = {0: "batch", 1: "past + sequence"}
outputs = ["logits", *(f"present.{one}" for one in caches)]
torch.onnx.export(
    network,
    tuple(inputs.values()),
    folder / "model.onnx",
    input_names=list(inputs),
    output_names=outputs,
    dynamic_axes=axes,
    opset_version=17,
    dynamo=False,
)
