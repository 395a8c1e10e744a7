"""Single ONNX nodes with random shapes and attributes, for comparison with ONNX Runtime."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
rng = np.random.default_rng(0)


@dataclass
class Node:
    """An operator with its operands. Those numbered in `constants` become initializers."""

    op: str
    operands: list[Array | None]
    attributes: dict[str, Any] = field(default_factory=dict)
    constants: tuple[int, ...] = ()
    outputs: int = 1
    opset: int = 22
    domain: str = ""
    expected: list[Array] | None = None  # The outputs, where ONNX Runtime is not to be asked.
    omitted: tuple[int, ...] = ()  # Outputs that the node leaves out.


def between(low: int, high: int) -> int:
    return int(rng.integers(low, high + 1))


def several(count: int, low: int, high: int) -> list[int]:
    return [between(low, high) for _ in range(count)]


def pick(*options: Any) -> Any:
    return options[between(0, len(options) - 1)]


def normal(*shape: int) -> Array:
    return np.asarray(rng.standard_normal(shape), np.float32)


def ints(values: Any) -> Array:
    return np.asarray(values, np.int64)


def window(kernel: list[int]) -> dict[str, Any]:
    rank = len(kernel)
    attributes: dict[str, Any] = {"kernel_shape": kernel, "strides": several(rank, 1, 3)}
    if between(0, 2) == 0:
        return attributes | {"auto_pad": pick("VALID", "SAME_UPPER", "SAME_LOWER")}
    return attributes | {"pads": [between(0, k - 1) for k in kernel * 2], "dilations": several(rank, 1, 2)}


def conv() -> Node:
    kernel, groups, inputs, outputs = several(between(1, 3), 1, 3), between(1, 3), between(1, 3), between(1, 3)
    x = normal(2, groups * inputs, *several(len(kernel), 5, 8))
    weights = normal(groups * outputs, inputs, *kernel)
    return Node("Conv", [x, weights, normal(groups * outputs)], window(kernel) | {"group": groups}, (1, 2))


def conv_transpose() -> Node:
    kernel, groups, inputs, outputs = several(between(1, 3), 1, 4), between(1, 2), between(1, 3), between(1, 3)
    attributes: dict[str, Any] = window(kernel) | {"group": groups}
    if "pads" in attributes:
        attributes["output_padding"] = [between(0, s - 1) for s in attributes["strides"]]
    else:  # With wider strides ONNX Runtime gives a smaller output than the specification.
        attributes["strides"] = [between(1, k) for k in kernel]
    x = normal(2, groups * inputs, *several(len(kernel), 4, 5))
    return Node("ConvTranspose", [x, normal(groups * inputs, outputs, *kernel)], attributes, (1,))


def pool() -> Node:
    kernel = several(between(1, 3), 3, 4)
    op = pick("MaxPool", "AveragePool", "LpPool")
    attributes = window(kernel)
    attributes["ceil_mode"] = between(0, 1) if "pads" in attributes else 0
    attributes[{"MaxPool": "storage_order", "AveragePool": "count_include_pad", "LpPool": "p"}[op]] = between(0, 1)
    if op == "LpPool":
        attributes["p"] += 2
    return Node(op, [normal(2, 2, *several(len(kernel), 7, 10))], attributes, outputs=2 if op == "MaxPool" else 1)


def resize() -> Node:
    transform = pick("half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric", "half_pixel_symmetric")
    attributes = {
        "mode": pick("nearest", "linear", "cubic"),
        "coordinate_transformation_mode": transform,
        "nearest_mode": pick("round_prefer_floor", "round_prefer_ceil", "floor", "ceil"),
    }
    x = normal(1, 2, *several(2, 3, 9))
    if between(0, 1):
        return Node("Resize", [x, None, None, ints([1, 2, *several(2, 1, 14)])], attributes, (3,))
    scales = np.asarray([1, 1, pick(0.5, 0.7, 2, 3), pick(0.6, 1.5, 2, 2.3)], np.float32)
    return Node("Resize", [x, None, scales], attributes, (2,))


def upsample() -> Node:
    scales = np.asarray([1, 1, pick(1, 1.5, 2), pick(2, 2.5, 3)], np.float32)
    op, opset = pick(("Upsample", 9), ("Resize", 10))
    return Node(op, [normal(1, 2, 4, 5), scales], {"mode": pick("nearest", "linear")}, (1,), opset=opset)


def grid_sample() -> Node:
    rank = between(2, 3)
    attributes = {
        "mode": pick("nearest", "linear", "cubic" if rank == 2 else "linear"),
        "padding_mode": pick("zeros", "border", "reflection"),
        "align_corners": between(0, 1),
    }
    return Node("GridSample", [normal(2, 2, *several(rank, 2, 5)), normal(2, *several(rank, 2, 4), rank)], attributes)


def pad() -> Node:
    amounts = ints(several(6, -1, 2))
    mode = pick("constant", "edge", "reflect", "wrap")
    return Node("Pad", [normal(5, 6, 7), abs(amounts) if mode == "wrap" else amounts, normal()], {"mode": mode}, (1,))


def strided_slice() -> Node:
    bounds = [ints(several(2, -9, 9)), ints(several(2, -9, 9)), ints([pick(0, -3), 2]), ints([pick(1, -1, 2, -3), 1])]
    return Node("Slice", [normal(6, 2, 7), *bounds], constants=(1, 2, 3, 4))


def matmul() -> Node:
    left, right = pick(([], []), ([3], []), ([], [2, 1]), ([2, 1, 3], [4]), ([1, 3], [2, 4]))
    return Node("MatMul", [normal(*left, 5), normal(*right[:-1], 5, *right[-1:])])


def einsum() -> Node:
    equation = pick("ab,bc,cd->ad", "abc,abd->adc", "ba,cb", "aab->ba", "...a,...a->...", "a,b->ab", "ab...,bc->ac...")
    terms = equation.split("->")[0].replace("...", "xy").split(",")
    return Node("Einsum", [normal(*[2 + ord(c) % 3 for c in term]) for term in terms], {"equation": equation})


def reduction() -> Node:
    op = "Reduce" + pick("Sum", "Mean", "Max", "Min", "Prod", "L1", "L2", "SumSquare", "LogSumExp")
    axes, attributes = pick([0], [-1], [2, 0], [0, 1, 2]), {"keepdims": between(0, 1)}
    x = normal(3, 4, 2) if op == "ReduceLogSumExp" or between(0, 1) else rng.integers(-4, 5, (3, 4, 2), np.int32)
    if between(0, 1):
        return Node(op, [x], attributes | {"axes": axes}, opset=11)
    return Node(op, [x, ints(axes)], attributes, (1,))


def cumulative_sum() -> Node:
    attributes = {"exclusive": between(0, 1), "reverse": between(0, 1)}
    return Node("CumSum", [rng.integers(-9, 9, (2, pick(1, 16, 17, 300))), ints(between(0, 1))], attributes, (1,))


def top_k() -> Node:
    with_ties = np.round(normal(2, pick(9, 400), 2) * 3)
    return Node("TopK", [with_ties, ints([between(1, 5)])], {"axis": 1, "largest": between(0, 1)}, (1,), outputs=2)


def gather() -> Node:
    positions = pick(ints(-2), ints([0, 2, 4]), ints([[3, 3], [1, 1]]), rng.integers(-5, 5, (2, 3)))
    return Node("Gather", [normal(5, 6, 5), positions], {"axis": between(-3, 2)}, pick((), (1,)))


def scatter() -> Node:
    attributes = {"reduction": pick("none", "add", "mul", "max", "min")}
    if between(0, 1):
        operands = [normal(4, 5, 3), rng.integers(-3, 3, (3, 2, 2)), normal(3, 2, 2)]
        return Node("ScatterElements", list(operands), attributes | {"axis": between(0, 2)}, pick((), (1,)))
    places = np.stack(np.unravel_index(rng.permutation(20)[:6], (4, 5)), -1).reshape(2, 3, 2) - pick(0, ints([4, 5]))
    return Node("ScatterND", [normal(4, 5, 3), places, normal(2, 3, 3)], attributes, pick((), (1,)))


def recurrent() -> Node:
    op, gates = pick(("RNN", 1), ("GRU", 3), ("LSTM", 4))
    direction = pick("forward", "reverse", "bidirectional")
    ways, rows = 1 + (direction == "bidirectional"), gates * 3
    lengths = pick(None, np.asarray([4, pick(0, between(1, 4))], np.int32))
    operands = [normal(4, 2, 5), normal(ways, rows, 5), normal(ways, rows, 3), normal(ways, 2 * rows), lengths]
    operands.append(normal(ways, 2, 3))
    attributes = {"direction": direction, "hidden_size": 3} | pick({}, {"clip": 0.7})
    if op == "GRU":
        attributes["linear_before_reset"] = between(0, 1)
    if op == "LSTM":
        operands += [normal(ways, 2, 3), pick(None, normal(ways, 9))]
        attributes["input_forget"] = between(0, 1)
        if between(0, 1):
            attributes["activations"] = ["HardSigmoid", "Elu", "Softsign"] * ways
            attributes |= {"activation_alpha": [0.3, 0.8] * ways, "activation_beta": [0.4] * ways}
    return Node(op, operands, attributes, (1, 2, 3), outputs=2 + (op == "LSTM"))


def attention() -> Node:
    queries, keys = between(1, 5), between(5, 7)
    operands: list[Array | None] = [normal(2, 4, queries, 8), normal(2, 2, keys, 8), normal(2, 2, keys, 8)]
    padded = rng.random((2, 1, queries, keys)) < 0.7
    padded[0, :, 0] = False
    operands.append(pick(None, padded, np.where(padded, normal(queries, keys), np.float32(-np.inf))))
    if between(0, 1):
        operands += [None, None, ints(several(2, queries, keys))]
    return Node("Attention", operands, {"is_causal": between(0, 1), "softcap": pick(0.0, 1.5)}, opset=24)


def max_unpool() -> Node:
    shape = ints([1, 2, between(4, 5), between(6, 7)])
    operands = [normal(1, 2, 2, 3), rng.permutation(shape.prod())[:12].reshape(1, 2, 2, 3), shape]
    return Node("MaxUnpool", list(operands), {"kernel_shape": [2, 2], "strides": [2, 2]}, (2,))


def softmax() -> Node:
    op = pick("Softmax", "LogSoftmax", "Hardmax")
    return Node(op, [normal(3, 4, 5) * 30], pick({}, {"axis": between(-3, 2)}), opset=pick(11, 13))


def integer_arithmetic() -> Node:
    op = pick("Div", "Mod", "Pow")
    dtype = pick(np.int32, np.int64)
    right = rng.integers(1, 6, 7) * (1 if op == "Pow" else rng.choice([-1, 1], 7))
    return Node(op, [rng.integers(-20, 20, (5, 1)).astype(dtype), right.astype(dtype)])


def wide_ranging_function() -> Node:
    op = pick("Sinh", "Cosh", "Asinh", "Acosh", "Atanh", "Asin", "Acos", "Tan", "Softplus", "Elu", "Selu", "Mish")
    return Node(op, [normal(50) * np.float32(pick(1e-2, 1, 20))])


KINDS: list[Callable[[], Node]] = [
    *(conv, conv_transpose, pool, resize, upsample, grid_sample, pad, strided_slice, matmul, einsum, reduction),
    *(cumulative_sum, top_k, gather, scatter, recurrent, softmax, integer_arithmetic, wide_ranging_function),
    *(attention, max_unpool),
]
