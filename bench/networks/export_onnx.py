"""Export well-known networks, with seeded random weights, from PyTorch to ONNX.

Usage: export_onnx.py OUT [NAME...]

Writes OUT/NAME/{model.onnx,inputs.npz,expected.npz}. The arrays are keyed by the
graph's input and output names; the expected values come from ONNX Runtime.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import torch
import torchvision
from command_line import parse_arguments
from torch import Tensor, nn

Inputs = dict[str, Tensor]


@dataclass
class Case:
    """A network, a source of inputs for it, and how to export it."""

    model: nn.Module
    sample: Callable[[int], Inputs]  # batch size -> random inputs, in argument order
    outputs: tuple[str, ...] = ("logits",)
    batch: int = 1
    legacy_opset: int | None = None  # if set, use the TorchScript exporter
    dynamic_axes: dict[str, dict[int, str]] | None = None
    external_data: bool = False


class Fields(nn.Module):
    """Gives a Hugging Face model positional inputs and a tuple of outputs."""

    def __init__(self, model: nn.Module, fields: tuple[str, ...]) -> None:
        super().__init__()
        self.model, self.fields = model, fields

    def forward(self, input_ids: Tensor, attention_mask: Tensor | None = None) -> tuple[Tensor, ...]:
        result = self.model(input_ids=input_ids, attention_mask=attention_mask)
        return tuple(result[field] for field in self.fields)


def images(size: int, batch: int) -> Inputs:
    """Noise at several scales: white noise alone looks the same after global pooling."""
    scales = [torch.randn(batch, 3, side, side) for side in (2, 8, 32, size)]
    return {"input": sum(nn.functional.interpolate(s, size, mode="bilinear") for s in scales) / 1.5}


def tokens(vocabulary: int, length: int, batch: int) -> Inputs:
    return {"input_ids": torch.randint(1, vocabulary, (batch, length))}


def padded_tokens(vocabulary: int, length: int, batch: int) -> Inputs:
    used = torch.randint(length // 2, length - length // 8, (batch, 1))
    mask = (torch.arange(length) < used).long()
    return {"input_ids": tokens(vocabulary, length, batch)["input_ids"] * mask, "attention_mask": mask}


def vision(name: str, size: int = 224, **options: object) -> Case:
    return Case(torchvision.models.get_model(name, weights=None, **options), partial(images, size))


def mobilenet_v3_large() -> Case:
    case = vision("mobilenet_v3_large")
    for layer in case.model.classifier[::3]:  # initialised so small that the bias would dominate the output
        nn.init.kaiming_normal_(layer.weight)
    return case


def bert(length: int, **options: object) -> Case:
    from transformers import BertConfig, BertModel

    config = BertConfig(**options)
    outputs = ("last_hidden_state", "pooler_output")
    return Case(Fields(BertModel(config), outputs), partial(padded_tokens, config.vocab_size, length), outputs)


def distilgpt2() -> Case:
    from transformers import GPT2Config, GPT2Model

    config = GPT2Config(n_layer=6, use_cache=False)
    outputs = ("last_hidden_state",)
    return Case(Fields(GPT2Model(config), outputs), partial(tokens, config.vocab_size, 64), outputs)


def resnet50_dynamic() -> Case:
    case = vision("resnet50")
    case.batch, case.legacy_opset, case.external_data = 2, 13, True
    case.dynamic_axes = {"input": {0: "batch"}, "logits": {0: "batch"}}
    return case


def bert_tiny_dynamic() -> Case:
    case = bert(
        48, num_hidden_layers=2, hidden_size=128, num_attention_heads=2, intermediate_size=512, initializer_range=0.09
    )
    case.batch, case.legacy_opset = 2, 14
    per_token = ("input_ids", "attention_mask", "last_hidden_state")
    case.dynamic_axes = {name: {0: "batch", 1: "sequence"} for name in per_token} | {"pooler_output": {0: "batch"}}
    return case


CASES: dict[str, Callable[[], Case]] = {
    "resnet18": partial(vision, "resnet18"),
    "resnet50": partial(vision, "resnet50"),
    "mobilenet_v2": partial(vision, "mobilenet_v2"),
    "bert_base": partial(bert, 128),
    "mobilenet_v3_large": mobilenet_v3_large,
    "efficientnet_b0": partial(vision, "efficientnet_b0"),
    "squeezenet1_1": partial(vision, "squeezenet1_1"),
    # The pretrained Inception sets transform_input, so its users' graphs have it.
    "inception_v3": partial(vision, "inception_v3", 299, aux_logits=False, init_weights=False, transform_input=True),
    "vit_b_16": partial(vision, "vit_b_16"),
    "distilgpt2": distilgpt2,
    "resnet50_dynamic": resnet50_dynamic,
    "bert_tiny_dynamic": bert_tiny_dynamic,
}


def add_foldable_biases(model: nn.Module) -> None:
    """Give a bias to each convolution that feeds a BatchNorm; folding would create one anyway.

    onnxscript 0.5.6 names the bias it creates after the convolution's input, so two
    convolutions of the same tensor (any ResNet shortcut) silently end up sharing one.
    """
    leaves = [module for module in model.modules() if not list(module.children())]
    for conv, norm in pairwise(leaves):
        if isinstance(conv, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d):
            if conv.bias is None and conv.out_channels == norm.num_features:
                conv.bias = nn.Parameter(0.01 * torch.randn(conv.out_channels))


def randomise(model: nn.Module) -> None:
    """Replace constant parameters, which hide bugs and which exporters drop or merge."""
    for name, parameter in model.named_parameters():
        if parameter.min() != parameter.max():
            continue
        if name.endswith("layer_scale"):
            parameter.uniform_(0.2, 0.6)
        elif parameter.max() != 0:  # scales of normalisation layers
            parameter.uniform_(0.7, 1.3)
        elif parameter.dim() == 1:  # biases
            parameter.normal_(std=0.05)
        else:
            parameter.normal_(std=parameter[0].numel() ** -0.5)


def calibrate(case: Case) -> None:
    """Set BatchNorm statistics to those of a random batch, and leave the model in eval mode."""
    case.model.eval()
    norms = [module for module in case.model.modules() if isinstance(module, nn.BatchNorm2d)]
    for norm in norms:
        norm.momentum = 1.0
        norm.train()
    if norms:
        case.model(*case.sample(16).values())
    case.model.eval()


def write_model(case: Case, inputs: Inputs, path: Path) -> None:
    options: dict[str, object]
    if case.legacy_opset is None:
        options = {"external_data": False, "verbose": False}
    else:
        options = {"dynamo": False, "opset_version": case.legacy_opset, "dynamic_axes": case.dynamic_axes}
    torch.onnx.export(
        case.model, tuple(inputs.values()), path, input_names=list(inputs), output_names=list(case.outputs), **options
    )
    model = onnx.load(path)
    for node in model.graph.node:  # stack traces hold the exporting machine's paths
        kept = [entry for entry in node.metadata_props if entry.key != "pkg.torch.onnx.stack_trace"]
        del node.metadata_props[:]
        node.metadata_props.extend(kept)
    weights = path.with_name(path.name + ".data")
    weights.unlink(missing_ok=True)  # onnx.save would append to it
    onnx.save(model, path, save_as_external_data=case.external_data, location=weights.name)


def distance(actual: np.ndarray, reference: np.ndarray) -> float:
    return float(np.linalg.norm(actual - reference) / np.linalg.norm(reference))


def export(case: Case, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    with torch.no_grad():
        if case.legacy_opset is None:
            add_foldable_biases(case.model)
        randomise(case.model)
        calibrate(case)
        inputs, other = case.sample(case.batch), case.sample(case.batch)
        result = case.model(*inputs.values())
    write_model(case, inputs, folder / "model.onnx")

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    runtime = onnxruntime.InferenceSession(folder / "model.onnx", options, providers=["CPUExecutionProvider"])
    arrays = {name: value.numpy() for name, value in inputs.items()}
    expected = runtime.run(case.outputs, arrays)
    changed = runtime.run(case.outputs, {name: value.numpy() for name, value in other.items()})
    np.savez(folder / "inputs.npz", **arrays)
    np.savez(folder / "expected.npz", **dict(zip(case.outputs, expected, strict=True)))

    references = result if isinstance(result, tuple) else (result,)
    for name, value, moved, reference in zip(case.outputs, expected, changed, references, strict=True):
        std, change, error = value.std(), distance(moved, value), distance(value, reference.numpy())
        print(f"{folder.name} {name}: std {std:.3g}, change {change:.3g}, error {error:.1e}", flush=True)
        if not (1e-2 < std < 1e2 and change > 1e-2 and error < 1e-3):
            raise SystemExit(f"{folder.name}: output {name} is degenerate or disagrees with PyTorch")


def main(cases: dict[str, Callable[[], Case]]) -> None:
    for folder in parse_arguments(cases, "Export networks with seeded random weights to ONNX."):
        torch.manual_seed(0)
        export(cases[folder.name](), folder)


if __name__ == "__main__":
    main(CASES)
