"""The built-in ResNet-50 and BERT-base in PyTorch, replayed as CUDA graphs and timed in turns with nettune.

They have the same layers and other random weights, and are written as a careful user would deploy them: batch norms
folded, one product for the queries, keys and values, and fused attention.
"""

from collections.abc import Callable, Sequence
from typing import Any

import c_runtime
import pairing
import torch
from pairing import Run
from torch import nn
from torch.nn import functional

Forward = Callable[..., Any]
PAIRS = 31
RUNS_IN_A_SAMPLE = 10


def resnet_50(device: str, dtype: Any, memory_format: Any) -> Forward:
    def conv(inputs: int, outputs: int, size: int, stride: int = 1) -> Any:
        return nn.Conv2d(inputs, outputs, size, stride, size // 2).to(device, dtype, memory_format=memory_format)

    stem, blocks, channels = conv(3, 64, 7, 2), [], 64
    for level, depth in enumerate((3, 4, 6, 3)):
        for number in range(depth):
            width, stride = 64 << level, 2 if level > 0 and number == 0 else 1
            shortcut = conv(channels, 4 * width, 1, stride) if number == 0 else nn.Identity()
            blocks.append(
                (conv(channels, width, 1), conv(width, width, 3, stride), conv(width, 4 * width, 1), shortcut)
            )
            channels = 4 * width
    classify = nn.Linear(channels, 1000).to(device, dtype)

    def forward(image: Any) -> Any:
        x = functional.max_pool2d(stem(image.to(dtype, memory_format=memory_format)).relu_(), 3, 2, 1)
        for narrow, window, widen, shortcut in blocks:
            x = widen(window(narrow(x).relu_()).relu_()).add_(shortcut(x)).relu_()
        return [classify(x.mean((2, 3)))]

    return forward


def bert_base(device: str, dtype: Any) -> Forward:
    width, heads = 768, 12

    def dense(inputs: int, outputs: int) -> Any:
        return nn.Linear(inputs, outputs).to(device, dtype)

    words, places = (torch.randn(count, width).to(device, dtype) for count in (30522, 512))
    norm, pool = nn.LayerNorm(width).to(device, dtype), dense(width, width)
    shapes = ((width, 3 * width), (width, width), (width, 4 * width), (4 * width, width))
    layers = [[dense(*shape) for shape in shapes] for _ in range(12)]

    def forward(tokens: Any, attended: Any) -> Any:
        mask = ((1 - attended) * -1e4).to(dtype)[:, None, None, :]
        x = norm(functional.embedding(tokens, words) + places[: tokens.shape[1]])
        for project, mix, expand, contract in layers:
            query, key, value = project(x).unflatten(2, (3, heads, -1)).permute(2, 0, 3, 1, 4)
            context = functional.scaled_dot_product_attention(query, key, value, mask)
            x = norm(mix(context.transpose(1, 2).flatten(2)) + x)
            x = norm(contract(functional.gelu(expand(x))) + x)
        return [x, pool(x[:, 0]).tanh()]

    return forward


def variants(name: str, precision: str, device: str) -> list[Forward]:
    """The ways to run the network. In fp16 the peer's activations are halved too, which favours it."""
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = precision == "tf32"
    dtype = torch.float16 if precision == "fp16" else torch.float32
    if name == "bert-base":
        return [bert_base(device, dtype)]
    return [resnet_50(device, dtype, layout) for layout in (torch.channels_last, torch.contiguous_format)]


def output_shapes(name: str, inputs: Sequence[c_runtime.Array]) -> list[tuple[int, ...]]:
    """Of a run on the CPU."""
    with torch.no_grad():
        return [tuple(y.shape) for y in variants(name, "fp32", "cpu")[0](*map(torch.from_numpy, inputs))]


def captured(forward: Forward, inputs: Sequence[Any]) -> Run:
    for _ in range(3):  # cuDNN chooses its algorithms now, as it cannot during a capture.
        forward(*inputs)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        forward(*inputs)
    replay: Run = graph.replay
    return replay


def sample_ms(run: Run) -> float:
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    run()
    start.record()
    for _ in range(RUNS_IN_A_SAMPLE):
        run()
    end.record()
    end.synchronize()
    return float(start.elapsed_time(end)) / RUNS_IN_A_SAMPLE


def compare(name: str, precision: str, model: c_runtime.Model, arrays: Sequence[c_runtime.Array]) -> dict[str, Any]:
    """Both sides read and write device tensors, on one stream."""
    stream = torch.cuda.Stream()
    with torch.no_grad(), torch.cuda.stream(stream):
        inputs = [torch.from_numpy(array).cuda() for array in arrays]
        outputs = [torch.from_numpy(c_runtime.zeros_like(tensor)).cuda() for tensor in model.outputs]
        model.bind([tensor.data_ptr() for tensor in inputs + outputs], c_runtime.DEVICE)
        forwards = variants(name, precision, "cuda")  # They own the weights that the graphs read.
        peer = min((captured(forward, inputs) for forward in forwards), key=sample_ms)
        paired = pairing.compare(lambda: model.enqueue(stream.cuda_stream), peer, 0, sample_ms, PAIRS)
        return {
            "nettune_ms": paired.first_ms,
            "peer_ms": paired.second_ms,
            "speedup": paired.ratio,
            "peer_against_itself": pairing.compare(peer, peer, 0, sample_ms, PAIRS).ratio,
            "peer": f"PyTorch {torch.__version__}, cuDNN {torch.backends.cudnn.version()}",
            "outputs": [tensor.cpu().numpy() for tensor in outputs],
        }
