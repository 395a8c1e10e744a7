"""Times llama.cpp on a model of the decoder's shape, with random weights."""

import json
import subprocess
from pathlib import Path

import gguf
import numpy as np

VOCABULARY, WIDTH, HIDDEN, LAYERS, HEADS, CACHED_HEADS, HEAD, POSITIONS = 49152, 576, 1536, 30, 9, 3, 64, 2048


def write_model(path: Path, four_bits: bool) -> None:
    """In float32, or with every product in Q4_0, which has blocks of 32 and rounds its input as the decoder does."""
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_tokenizer_model("none")
    writer.add_vocab_size(VOCABULARY)
    writer.add_context_length(POSITIONS)
    writer.add_embedding_length(WIDTH)
    writer.add_feed_forward_length(HIDDEN)
    writer.add_block_count(LAYERS)
    writer.add_head_count(HEADS)
    writer.add_head_count_kv(CACHED_HEADS)
    writer.add_layer_norm_rms_eps(1e-5)
    random = np.random.default_rng(0)
    products = {"output": (VOCABULARY, WIDTH)}
    gains = ["output_norm"]
    for layer in range(LAYERS):
        shapes = dict.fromkeys(("attn_q", "attn_output"), (WIDTH, WIDTH)) | {"ffn_down": (WIDTH, HIDDEN)}
        shapes |= dict.fromkeys(("attn_k", "attn_v"), (CACHED_HEADS * HEAD, WIDTH))
        shapes |= dict.fromkeys(("ffn_gate", "ffn_up"), (HIDDEN, WIDTH))
        products |= {f"blk.{layer}.{name}": shape for name, shape in shapes.items()}
        gains += [f"blk.{layer}.attn_norm", f"blk.{layer}.ffn_norm"]
    writer.add_tensor("token_embd.weight", random.standard_normal((VOCABULARY, WIDTH), np.float32))
    for name in gains:
        writer.add_tensor(f"{name}.weight", np.ones(WIDTH, np.float32))
    kind = gguf.GGMLQuantizationType.Q4_0 if four_bits else gguf.GGMLQuantizationType.F32
    for name, shape in products.items():
        weights = random.standard_normal(shape, np.float32) / np.float32(shape[1] ** 0.5)
        writer.add_tensor(f"{name}.weight", gguf.quantize(weights, kind), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def milliseconds(program: Path, model: Path, threads: int, prompt: int = 0, steps: int = 0, past: int = 0) -> float:
    """Of a prompt, or of some steps after `past` tokens, as llama-bench reports them for a run after its warming up."""
    command = [program, "-m", model, "-t", threads, "-p", prompt, "-n", steps, "-d", past, "-r", 1, "-o", "json"]
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=True)
    return float(json.loads(done.stdout)[0]["avg_ns"]) / 1e6
