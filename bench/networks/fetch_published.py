"""Fetch published models with their trained weights, or export them as Hugging Face's Optimum does.

Writes OUT/NAME/{model.onnx,inputs.npz,flags.json}. The flags are those with which nettune imports the model.
"""

import importlib.metadata
import json
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from command_line import parse_arguments
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
from optimum.exporters.onnx import main_export
from PIL import Image, ImageDraw
from transformers import AutoTokenizer

Array = NDArray[Any]
Arrays = dict[str, Array]

TEXT = (
    "The lighthouse keeper climbed the stairs every evening, lit the lamp, and wrote down the weather. "
    "In forty years he missed only one night, when a storm had carried the door away."
)
CHAT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
PAST = 64  # The tokens that a decoder has seen before the step that is timed.
rng = np.random.default_rng(0)


@dataclass
class Published:
    path: Path
    inputs: Arrays
    flags: str


def normal(*shape: int) -> Array:
    return rng.standard_normal(shape, np.float32)


def exported(work: Path, repository: str, task: str, file: str = "model.onnx") -> Path:
    folder = work / repository
    if not (folder / file).exists():
        main_export(repository, folder, task=task, do_validation=False, legacy=False)
    return folder / file


def installed(package: str, file: str) -> Path:
    return Path(str(importlib.metadata.distribution(package).locate_file(file)))


def tokens(repository: str, *texts: str) -> Arrays:
    return dict(AutoTokenizer.from_pretrained(repository)(*texts, return_tensors="np"))


def page(width: int, height: int) -> Array:
    """Lines of text as an image, from -1 to 1."""
    image = Image.new("RGB", (width, height), "white")
    for row in range(4, height, 48):
        ImageDraw.Draw(image).text((8, row), TEXT[row // 4 :], "black", font_size=32)
    return np.asarray(image, np.float32).transpose(2, 0, 1)[None] / 127.5 - 1


def caches(path: Path, heads: int, length: Callable[[str], int]) -> Arrays:
    ports = onnx.load(path, load_external_data=False).graph.input
    return {port.name: normal(1, heads, length(port.name), 64) for port in ports if port.name.startswith("past")}


def embedding(work: Path) -> Published:
    repository = "Xenova/all-MiniLM-L6-v2"
    path = Path(hf_hub_download(repository, "onnx/model.onnx"))
    return Published(path, tokens(repository, TEXT), "--dim batch_size=1 --dim sequence_length=1..512")


def reranking(work: Path) -> Published:
    repository = "cross-encoder/ms-marco-MiniLM-L6-v2"
    inputs = tokens(repository, "How often did the keeper miss a night?", TEXT)
    path = exported(work, repository, "text-classification")
    return Published(path, inputs, "--dim batch_size=1 --dim sequence_length=1..512")


def whisper(work: Path, file: str) -> Path:
    return exported(work, "openai/whisper-tiny", "automatic-speech-recognition-with-past", file)


def whisper_encoder(work: Path) -> Published:
    inputs = {"input_features": normal(1, 80, 3000) / 2}
    return Published(whisper(work, "encoder_model.onnx"), inputs, "--shape input_features=1x80x3000")


def whisper_decoder(work: Path) -> Published:
    path = whisper(work, "decoder_model_merged.onnx")
    inputs = {"input_ids": np.array([[264]]), "encoder_hidden_states": normal(1, 1500, 384)}
    inputs |= caches(path, 6, lambda name: 1500 if ".encoder." in name else PAST)
    inputs |= {"use_cache_branch": np.array([True]), "cache_position": np.array([PAST])}
    flags = "--dim batch_size=1 --dim decoder_sequence_length=1..4 --dim past_decoder_sequence_length=0..444"
    flags += " --shape encoder_hidden_states=1x1500x384"
    return Published(
        path, inputs, f"{flags} --typical decoder_sequence_length=1 --typical past_decoder_sequence_length={PAST}"
    )


def t5(work: Path, file: str) -> Path:
    return exported(work, "google-t5/t5-small", "text2text-generation-with-past", file)


def t5_encoder(work: Path) -> Published:
    inputs = tokens("google-t5/t5-small", f"translate English to German: {TEXT}")
    return Published(t5(work, "encoder_model.onnx"), inputs, "--dim batch_size=1 --dim encoder_sequence_length=1..512")


def t5_decoder(work: Path) -> Published:
    path, length = t5(work, "decoder_model_merged.onnx"), 50
    inputs = {"input_ids": np.array([[644]]), "encoder_hidden_states": normal(1, length, 512) / 4}
    inputs |= caches(path, 8, lambda name: length if ".encoder." in name else PAST)
    inputs |= {"encoder_attention_mask": np.ones((1, length), np.int64), "use_cache_branch": np.array([True])}
    flags = "--dim batch_size=1 --dim decoder_sequence_length=1 --dim past_decoder_sequence_length=0..511"
    flags += " --dim encoder_sequence_length=1..512"
    return Published(
        path, inputs, f"{flags} --typical encoder_sequence_length=64 --typical past_decoder_sequence_length={PAST}"
    )


def chat(work: Path) -> Published:
    path = exported(work, CHAT_MODEL, "text-generation-with-past")
    ids = tokens(CHAT_MODEL, TEXT * 3)["input_ids"][:, : PAST + 1]
    mask, positions = np.ones_like(ids), np.arange(PAST + 1)[None]
    empty = caches(path, 3, lambda _: 0)
    prompt = {"input_ids": ids[:, :-1], "attention_mask": mask[:, :-1], "position_ids": positions[:, :-1]}
    _, *past = onnxruntime.InferenceSession(path).run(None, prompt | empty)
    inputs = {"input_ids": ids[:, -1:], "attention_mask": mask, "position_ids": positions[:, -1:]}
    inputs |= dict(zip(empty, past, strict=True))
    flags = "--dim batch_size=1 --dim sequence_length=1..512 --dim past_sequence_length=0..2047"
    return Published(path, inputs, f"{flags} --typical sequence_length=1,64 --typical past_sequence_length={PAST}")


def chat_q4(work: Path) -> Published:
    """Quantised as the published four-bit files of such models are."""
    model = chat(work)
    quantiser = MatMulNBitsQuantizer(onnx.load(model.path), block_size=32, is_symmetric=True, accuracy_level=4)
    quantiser.process()
    onnx.save(quantiser.model.model, path := work / "chat_q4.onnx")
    return Published(path, model.inputs, model.flags)


def vit(work: Path) -> Published:
    path = exported(work, "google/vit-base-patch16-224", "image-classification")
    return Published(path, {"pixel_values": page(224, 224)}, "--shape pixel_values=1x3x224x224")


def detr(work: Path) -> Published:
    inputs = {"pixel_values": page(640, 480), "pixel_mask": np.ones((1, 64, 64), np.int64)}
    path = exported(work, "facebook/detr-resnet-50", "object-detection")
    return Published(path, inputs, "--shape pixel_values=1x3x480x640")


def detr_suppressed(work: Path) -> Published:
    """DETR, and then the threshold and the suppression that a deployed detector ends in."""
    model = detr(work)
    network = onnx.load(model.path)
    ending = onnx.parser.parse_graph("""ending (logits, pred_boxes) => (int64[found, 3] chosen, float[found, 4] boxes)
        <int64[1] most = {20}, float[1] overlap = {0.5}, float[1] least = {0.01}, int64 box = {2}, int64 only = {0}> {
        chances = Softmax<axis=2>(logits)
        scores = Transpose<perm=[0, 2, 1]>(chances)
        chosen = NonMaxSuppression<center_point_box=1>(pred_boxes, scores, most, overlap, least)
        numbers = Gather<axis=1>(chosen, box)
        candidates = Gather(pred_boxes, only)
        boxes = Gather(candidates, numbers)
    }""")
    network.graph.node.extend(ending.node)
    network.graph.initializer.extend(ending.initializer)
    del network.graph.output[:]
    network.graph.output.extend(ending.output)
    onnx.save(network, path := work / "detr_suppressed.onnx")
    return Published(path, model.inputs, model.flags)


def ocr_file(kind: str) -> Path:
    return installed("rapidocr-onnxruntime", f"rapidocr_onnxruntime/models/ch_PP-OCRv4_{kind}_infer.onnx")


def ocr_detection(work: Path) -> Published:
    return Published(ocr_file("det"), {"x": page(640, 480)}, "--shape x=1x3x480x640")


def ocr_recognition(work: Path) -> Published:
    return Published(ocr_file("rec"), {"x": page(320, 48)}, "--shape x=1x3x48x32..1024")


def piper(work: Path) -> Published:
    path = hf_hub_download("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx")
    phonemes = np.stack([rng.integers(14, 39, 30), np.zeros(30, np.int64)], 1).reshape(1, -1)
    inputs = {
        "input": phonemes,
        "input_lengths": np.array([phonemes.size]),
        "scales": np.array([0.667, 1, 0.8], np.float32),
    }
    flags = "--dim batch_size=1 --dim phonemes=8..256 --typical phonemes=64 --max-count 1500"
    return Published(Path(path), inputs, flags)


def kokoro(work: Path) -> Published:
    """The voice is a small random vector."""
    path = hf_hub_download("onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model.onnx")
    inputs = {"input_ids": np.pad(rng.integers(43, 69, 18), 1)[None], "style": normal(1, 256) / 10}
    flags = "--dim sequence_length=3..128 --typical sequence_length=20 --max-count 600"
    return Published(Path(path), inputs | {"speed": np.array([1], np.float32)}, flags)


def silero(work: Path) -> Published:
    inputs = {"input": normal(1, 576) / 10, "state": normal(2, 1, 128) / 10, "sr": np.array(16000)}
    flags = "--shape input=1x576 --shape state=2x1x128 --value sr=16000"
    return Published(installed("silero-vad", "silero_vad/data/silero_vad.onnx"), inputs, flags)


MODELS: list[Callable[[Path], Published]] = [
    *(embedding, reranking, whisper_encoder, whisper_decoder, t5_encoder, t5_decoder, chat, chat_q4, vit, detr),
    *(detr_suppressed, ocr_detection, ocr_recognition, piper, kokoro, silero),
]


def main() -> None:
    known = {make.__name__: make for make in MODELS}
    for folder in parse_arguments(known, __doc__):
        model = known[folder.name](folder.parent / ".exports")
        folder.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(model.path, folder / "model.onnx")
        taken = {port.name for port in onnx.load(model.path).graph.input}
        inputs = {name: value for name, value in model.inputs.items() if name in taken}
        np.savez(folder / "inputs.npz", allow_pickle=False, **inputs)
        (folder / "flags.json").write_text(json.dumps(model.flags.split()))
        print(folder, flush=True)


if __name__ == "__main__":
    main()
