"""Export language models whose sizes vary, with seeded random weights, as OUT/NAME/model.onnx.

`decoder` has the shape of SmolLM2-135M, and takes a cache of keys and values. `decoder_q4` is the same with weights of
four bits. `minilm_dynamic` has the shape of all-MiniLM-L6-v2.
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import onnx
import torch
from command_line import parse_arguments
from export_onnx import Case, bert, bert_tiny_dynamic, export, tokens, write_model
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
from torch import Tensor, nn

VOCABULARY, WIDTH, HIDDEN, LAYERS, HEADS, CACHED_HEADS, HEAD, POSITIONS = 49152, 576, 1536, 30, 9, 3, 64, 2048
CACHES = [f"{layer}.{kind}" for layer in range(LAYERS) for kind in ("key", "value")]


def normalise(x: Tensor, scale: Tensor) -> Tensor:
    return x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-5) * scale


def gains() -> nn.Parameter:
    return nn.Parameter(torch.empty(WIDTH).uniform_(0.7, 1.3))


class Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        linear = partial(nn.Linear, bias=False)
        self.q, self.k, self.v = (linear(WIDTH, heads * HEAD) for heads in (HEADS, CACHED_HEADS, CACHED_HEADS))
        self.o, self.gate, self.up = linear(WIDTH, WIDTH), linear(WIDTH, HIDDEN), linear(WIDTH, HIDDEN)
        self.down = linear(HIDDEN, WIDTH)
        self.first, self.second = gains(), gains()

    def forward(self, x: Tensor, cos: Tensor, sin: Tensor, mask: Tensor, keys: Tensor, values: Tensor) -> list[Tensor]:
        def rotate(t: Tensor) -> Tensor:
            return t * cos + torch.cat([-t[..., HEAD // 2 :], t[..., : HEAD // 2]], -1) * sin

        def repeat(t: Tensor) -> Tensor:
            return t[:, :, None].expand(-1, -1, HEADS // CACHED_HEADS, -1, -1).reshape(t.shape[0], HEADS, -1, HEAD)

        h = normalise(x, self.first)
        q, k, v = (f(h).reshape(x.shape[0], x.shape[1], -1, HEAD).transpose(1, 2) for f in (self.q, self.k, self.v))
        keys, values = torch.cat([keys, rotate(k)], 2), torch.cat([values, v], 2)
        scores = rotate(q) @ repeat(keys).transpose(2, 3) / HEAD**0.5 + mask
        x = x + self.o((scores.softmax(-1) @ repeat(values)).transpose(1, 2).flatten(2))
        h = normalise(x, self.second)
        return [x + self.down(nn.functional.silu(self.gate(h)) * self.up(h)), keys, values]


class Decoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embed, self.head = nn.Embedding(VOCABULARY, WIDTH), nn.Linear(WIDTH, VOCABULARY, bias=False)
        self.blocks = nn.ModuleList(Block() for _ in range(LAYERS))
        self.last = gains()
        angles = torch.arange(POSITIONS)[:, None] * 1e4 ** (-torch.arange(0, HEAD, 2) / HEAD)
        self.cos, self.sin = angles.cos().repeat(1, 2), angles.sin().repeat(1, 2)

    def forward(self, input_ids: Tensor, position_ids: Tensor, *past: Tensor) -> list[Tensor]:
        x, present = self.embed(input_ids), []
        seen = torch.arange(past[0].shape[2] + input_ids.shape[1]) <= position_ids[:, None, :, None]
        common = self.cos[position_ids][:, None], self.sin[position_ids][:, None], torch.where(seen, 0.0, -torch.inf)
        for block, keys, values in zip(self.blocks, past[::2], past[1::2], strict=True):
            x, *cache = block(x, *common, keys, values)
            present += cache
        return [self.head(normalise(x, self.last)), *present]


def decoder(folder: Path) -> None:
    past, length = 5, 3
    inputs = tokens(VOCABULARY, length, 1) | {"position_ids": past + torch.arange(length)[None]}
    inputs |= {f"past_key_values.{name}": torch.randn(1, CACHED_HEADS, past, HEAD) for name in CACHES}
    axes = {name: {0: "batch", 1: "sequence"} for name in ("input_ids", "position_ids", "logits")}
    axes |= {f"past_key_values.{name}": {0: "batch", 2: "past"} for name in CACHES}
    axes |= {f"present.{name}": {0: "batch", 2: "total"} for name in CACHES}
    outputs = ("logits", *(f"present.{name}" for name in CACHES))
    case = Case(Decoder().eval(), lambda _: inputs, outputs, legacy_opset=17, dynamic_axes=axes)
    write_model(case, inputs, folder / "model.onnx")


def decoder_q4(folder: Path) -> None:
    decoder(folder)
    path = folder / "model.onnx"
    quantiser = MatMulNBitsQuantizer(onnx.load(path), block_size=32, is_symmetric=True, accuracy_level=4)
    quantiser.process()
    quantiser.model.save_model_to_file(str(path))


def minilm_dynamic(folder: Path) -> None:
    case = bert(48, num_hidden_layers=6, hidden_size=384, num_attention_heads=12, intermediate_size=1536)
    case.batch, case.legacy_opset, case.dynamic_axes = 2, 14, bert_tiny_dynamic().dynamic_axes
    export(case, folder)


EXPORTERS: dict[str, Callable[[Path], None]] = {one.__name__: one for one in (decoder, decoder_q4, minilm_dynamic)}

if __name__ == "__main__":
    for wanted in parse_arguments(EXPORTERS, __doc__):
        torch.manual_seed(0)
        wanted.mkdir(parents=True, exist_ok=True)
        EXPORTERS[wanted.name](wanted)
