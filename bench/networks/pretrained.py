"""Fetch trained networks from Hugging Face by name, with inputs and ONNX Runtime's answers.

Writes OUT/NAME/{model.onnx,inputs.npz,expected.npz}.
"""

import shutil
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import timm
import torch
from command_line import parse_arguments
from export_onnx import Case, images, write_model
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from tokenizers import Tokenizer

Arrays = dict[str, NDArray[Any]]

SENTENCES = ("A cat sleeps on the sofa.", "The kitten is having a nap on the couch.", "Interest rates rose again.")


def timm_resnet50(path: Path) -> Arrays:
    network = timm.create_model("hf-hub:timm/resnet50.a1_in1k", pretrained=True).eval()
    case = Case(network, lambda batch: images(224, batch), legacy_opset=17)
    inputs = case.sample(1)
    write_model(case, inputs, path)
    return {name: value.numpy() for name, value in inputs.items()}


def minilm(path: Path) -> Arrays:
    repository = "Xenova/all-MiniLM-L6-v2"
    shutil.copyfile(hf_hub_download(repository, "onnx/model.onnx"), path)
    tokenizer = Tokenizer.from_file(hf_hub_download(repository, "tokenizer.json"))
    tokenizer.enable_padding(length=32)
    texts = tokenizer.encode_batch(list(SENTENCES))
    return {
        "input_ids": np.array([text.ids for text in texts]),
        "attention_mask": np.array([text.attention_mask for text in texts]),
        "token_type_ids": np.array([text.type_ids for text in texts]),
    }


NETWORKS = {"timm_resnet50": timm_resnet50, "minilm": minilm}


def main() -> None:
    for folder in parse_arguments(NETWORKS, __doc__):
        torch.manual_seed(0)
        folder.mkdir(parents=True, exist_ok=True)
        inputs = NETWORKS[folder.name](folder / "model.onnx")
        session = onnxruntime.InferenceSession(folder / "model.onnx", providers=["CPUExecutionProvider"])
        names = [output.name for output in session.get_outputs()]
        expected = dict(zip(names, session.run(names, inputs), strict=True))
        np.savez(folder / "inputs.npz", allow_pickle=False, **inputs)
        np.savez(folder / "expected.npz", allow_pickle=False, **expected)
        print(folder, flush=True)


if __name__ == "__main__":
    main()
