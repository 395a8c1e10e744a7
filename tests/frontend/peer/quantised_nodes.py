"""Single quantised nodes with random shapes, scales and zero points.

ONNX Runtime gives the answers, unless it has no kernel for the case. Its products of signed weights saturate on CPUs
without VNNI, so those weights keep to seven bits here. tests/python/test_integer_sums.py covers the extremes.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from onnx import TensorProto, helper
from random_nodes import Array, Node, between, normal, pick, rng, several, window

CONTRIBUTED = "com.microsoft"
INT4, UINT4 = (helper.tensor_dtype_to_np_dtype(code) for code in (TensorProto.INT4, TensorProto.UINT4))


def ends(dtype: Any) -> tuple[int, int]:
    if dtype in (INT4, UINT4):
        return (-8, 7) if dtype == INT4 else (0, 15)
    return int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)


def steps(dtype: Any, *shape: int) -> Array:
    """Values from the whole range of an integer type."""
    low, high = ends(dtype)
    return np.asarray(rng.integers(low, high + 1, shape)).astype(dtype)


def weights(dtype: Any, *shape: int) -> Array:
    return np.asarray(steps(dtype, *shape) // (2 if dtype == np.int8 else 1))


def central(dtype: Any, *shape: int) -> Array:
    """Zero points that leave room on both sides."""
    return np.asarray(rng.integers(98, 158, shape) + ends(dtype)[0]).astype(dtype)


def scale(size: float, *shape: int) -> Array:
    return np.asarray(size * rng.uniform(0.7, 1.4, shape), np.float32)


def byte_type() -> Any:
    return pick(np.uint8, np.int8)


def operand(dtype: Any, *shape: int) -> list[Array | None]:
    return [steps(dtype, *shape), scale(0.03), central(dtype)]


def result(dtype: Any, size: float) -> list[Array | None]:
    return [scale(size), central(dtype)]


def saturated(values: Array, zero: Array) -> Array:
    return np.clip(np.rint(values) + zero.astype(np.int64), *ends(zero.dtype)).astype(zero.dtype)


def pack(values: Array, bits: int) -> Array:
    """Packs the last axis into bytes, the lowest bits first, and pads each row to a whole byte."""
    count = 8 // bits
    padded = np.pad(values, [(0, 0)] * (values.ndim - 1) + [(0, -values.shape[-1] % count)]).astype(np.int64)
    return (padded.reshape(*values.shape[:-1], -1, count) << bits * np.arange(count)).sum(-1).astype(np.uint8)


def node(op: str, operands: list[Array | None], fed: tuple[int, ...] = (0,), **attributes: Any) -> Node:
    """Operands that are not `fed` are constants, except that now and then all are inputs."""
    domain, _, name = op.rpartition(".")
    all_fed = between(0, 4) == 0
    constants = tuple(
        number
        for number, value in enumerate(operands)
        if value is not None and (value.dtype in (INT4, UINT4) or not (all_fed or number in fed))
    )
    return Node(name, operands, attributes, constants, domain=domain)


def contributed(op: str, operands: list[Array | None], fed: tuple[int, ...] = (0,), **attributes: Any) -> Node:
    return node(f"{CONTRIBUTED}.{op}", operands, fed, **attributes)


def granularity(shape: list[int], blocked: bool) -> tuple[list[int], dict[str, int]]:
    """The shape of a scale for the whole tensor, for an axis or for blocks, with the attributes that say so."""
    axis, block = between(-len(shape), len(shape) - 1), pick(2, 3, 4, 16)
    blocks = list(shape)
    blocks[axis] = -(-shape[axis] // block)
    options = [([], {}), ([shape[axis]], {"axis": axis})]
    return pick(*options, *[(blocks, {"axis": axis, "block_size": block})] * (2 if blocked else 0))


def dequantize() -> Node:
    shape, dtype = several(between(2, 3), 2, 9), pick(np.uint8, np.int8, np.int16, INT4, INT4, UINT4, UINT4)
    standard = between(0, 3) > 0
    each, attributes = granularity(shape, standard)
    operands = [steps(dtype, *shape), scale(pick(0.1, -0.1), *each), *pick([], [steps(dtype, *each)])]
    return (node if standard else contributed)("DequantizeLinear", operands, (0, 1), **attributes)


def quantize() -> Node:
    shape, standard = several(between(2, 3), 2, 9), between(0, 3) > 0
    each, attributes = granularity(shape, standard)
    operands = [normal(*shape), scale(pick(0.02, -0.02), *each), steps(pick(np.uint8, np.int8, np.uint16), *each)]
    return (node if standard else contributed)("QuantizeLinear", list(operands), **attributes)


def qlinear_binary() -> Node:
    op, dtype, shape = pick("QLinearAdd", "QLinearMul"), byte_type(), several(3, 1, 19)
    other = [pick(1, extent, extent) for extent in shape[between(0, 2) :]]
    operands = operand(dtype, *shape) + operand(dtype, *other) + result(dtype, 0.05)
    if between(0, 2):
        return contributed(op, operands, pick((0,), (0, 3)))
    # The schema makes zero points optional, but ONNX Runtime does not load all nodes that lack one.
    omitted = pick(2, 5, 7)
    operands[omitted] = np.zeros((), dtype)
    a, b = ((x.astype(np.float64) - zero) * size for x, size, zero in (operands[:3], operands[3:6]))
    expected = saturated((a + b if op == "QLinearAdd" else a * b) / operands[6], operands[7])
    operands[omitted] = None
    case = contributed(op, operands, (0, 3))
    case.expected = [expected]
    return case


def qlinear_activation() -> Node:
    dtype = byte_type()
    x = operand(dtype, *several(2, 5, 30))
    if between(0, 1):
        return contributed("QLinearSigmoid", x + result(dtype, 0.008))
    return contributed("QLinearLeakyRelu", x + result(dtype, 0.03), **pick({}, {"alpha": 0.3}))


def qlinear_pool() -> Node:
    dtype, kernel, channels_last = byte_type(), several(between(1, 3), 1, 3), between(0, 1)
    space, channels = several(len(kernel), 4, 7), between(1, 19)
    operands = operand(dtype, 2, *([*space, channels] if channels_last else [channels, *space])) + result(dtype, 0.02)
    if between(0, 2) == 0:
        return contributed("QLinearGlobalAveragePool", operands, channels_last=channels_last)
    attributes = window(kernel) | {"count_include_pad": between(0, 1)}
    attributes.pop("dilations", None)
    if "auto_pad" in attributes:  # With wider strides ONNX Runtime pads by a negative amount.
        attributes["strides"] = [between(1, k) for k in kernel]
    elif not attributes["count_include_pad"]:  # Otherwise it counts what overhangs the padding, unlike in AveragePool.
        attributes["ceil_mode"] = between(0, 1)
        attributes["strides"] = [
            between(1, k - pad) for k, pad in zip(kernel, attributes["pads"][len(kernel) :], strict=True)
        ]
    return contributed("QLinearAveragePool", operands, channels_last=channels_last, **attributes)


def qlinear_concat() -> Node:
    dtype, shape, axis = byte_type(), several(3, 1, 6), between(-3, 2)
    operands = result(dtype, 0.03)
    for _ in range(between(1, 3)):
        shape[axis] = between(1, 6)
        operands += operand(dtype, *shape)
    return contributed("QLinearConcat", operands, (2, 5), axis=axis)


def qlinear_softmax() -> Node:
    dtype = byte_type()
    # ONNX Runtime rounds the reciprocal of the result's scale down to a whole number.
    probabilities = [np.asarray(1 / 128, np.float32), np.asarray(ends(dtype)[0] + between(0, 100), dtype)]
    operands = operand(dtype, *several(3, 2, 6)) + probabilities
    return contributed("QLinearSoftmax", operands, opset=pick(11, 13), **pick({}, {"axis": between(-3, 2)}))


def qlinear_where() -> Node:
    dtype, shape = byte_type(), several(3, 2, 7)
    condition = normal(*shape[between(0, 2) :]) > 0
    operands = [condition, *operand(dtype, *shape), *operand(dtype, *shape[between(0, 2) :]), *result(dtype, 0.03)]
    return contributed("QLinearWhere", operands, (0, 1))


def qlinear_mean() -> Node:
    dtype, axes, keep = byte_type(), pick([1], [-1], [0, 2], [2, 1]), between(0, 1)
    x, x_scale, x_zero = steps(dtype, *several(3, 2, 9)), scale(0.03), central(dtype)
    y_scale, y_zero = scale(0.02), central(dtype)
    case = contributed("QLinearReduceMean", [x, x_scale, x_zero, y_scale, y_zero], axes=axes, keepdims=keep)
    means = ((x.astype(np.float64) - x_zero) * x_scale).mean(tuple(axes), keepdims=bool(keep))
    case.expected = [saturated(means / y_scale, y_zero)]
    return case


def sign_pair() -> tuple[Any, Any]:
    """The types of activations and weights that ONNX Runtime has kernels for."""
    return pick((np.uint8, np.uint8), (np.uint8, np.int8), (np.int8, np.int8))


def qgemm() -> Node:
    (a, b), (rows, depth, columns) = sign_pair(), several(3, 1, 40)
    flip_a, flip_b, each = between(0, 1), between(0, 1), pick([], [columns])
    bias = rng.integers(-20000, 20000, pick([columns], [1, columns], [rows, 1], [rows, columns], [1])).astype(np.int32)
    operands = operand(a, *([depth, rows] if flip_a else [rows, depth]))
    operands += [weights(b, *([columns, depth] if flip_b else [depth, columns])), scale(0.01, *each), central(b, *each)]
    operands += [pick(None, bias, bias), *pick([], result(a, 0.2))]
    return contributed("QGemm", operands, transA=flip_a, transB=flip_b, alpha=pick(1.0, 0.6))


def qlinear_matmul() -> Node:
    """With a scale and zero point for each row and column, which ONNX Runtime takes only for the columns."""
    (a, b, y), (rows, depth, columns) = (byte_type() for _ in range(3)), several(3, 2, 20)
    batch = pick([], [2])
    by_row, by_column = pick([], [*batch, rows, 1] if batch else [rows]), pick([], [columns])
    first = [steps(a, *batch, rows, depth), scale(0.03, *by_row), central(a, *by_row)]
    second = [steps(b, depth, columns), scale(0.01, *by_column), central(b, *by_column)]
    y_scale, y_zero = scale(0.1), central(y)
    case = node("QLinearMatMul", [*first, *second, y_scale, y_zero], pick((0,), (0, 3)))
    first[1:] = [values.reshape(-1, 1) if values.ndim == 1 else values for values in first[1:]]
    left, right = ((x.astype(np.float64) - zero) * size for x, size, zero in (first, second))
    case.expected = [saturated(left @ right / y_scale, y_zero)]
    return case


def qlinear_conv() -> Node:
    (a, b), kernel, groups = sign_pair(), several(between(1, 2), 1, 3), pick(1, 1, 2, 7)
    inputs, outputs = pick((1, 1), several(2, 1, 9))
    filters = groups * outputs
    operands = operand(a, pick(1, 2), groups * inputs, *several(len(kernel), 5, 9))
    operands += [weights(b, filters, inputs, *kernel), scale(0.01, *pick([], [filters])), central(b)]
    operands += [*result(a, 0.1), *pick([], [rng.integers(-9000, 9000, filters).astype(np.int32)])]
    attributes = window(kernel)
    if "auto_pad" in attributes:
        attributes["strides"] = [between(1, k) for k in kernel]
    return node("QLinearConv", operands, group=groups, **attributes)


def matmul_to_float() -> Node:
    (a, b), (rows, depth, columns) = sign_pair(), several(3, 1, 40)
    shape, each, bias = [*pick([], [2]), rows, depth], pick([], [columns]), pick(None, normal(columns))
    matrix, b_scale, b_zero = weights(b, depth, columns), scale(0.01, *each), pick(None, central(b, *each))
    if between(0, 1):
        return contributed("DynamicQuantizeMatMul", [normal(*shape), matrix, b_scale, b_zero, bias])
    a_scale = scale(0.03, *pick([], [], [columns], [rows, 1]) if bias is None else [])
    operands = [steps(a, *shape), matrix, a_scale, b_scale, pick(None, central(a)), b_zero, bias]
    return contributed("MatMulIntegerToFloat", operands, (0, 2, 4))


def matmul_n_bits() -> Node:
    bits, block, columns, depth = pick(2, 4, 4, 4, 8), pick(16, 32, 64), between(1, 35), pick(64, 128, between(1, 150))
    blocks, real = -(-depth // block), pick(np.float32, np.float32, np.float16)
    stored, zero = rng.integers(0, 2**bits, (columns, blocks, block)), rng.integers(0, 2**bits, (columns, blocks))
    x = normal(*pick([], [1], [3], [2, 5]), depth).astype(real)
    scales, bias = (normal(columns, blocks) / 2**bits).astype(real), pick(None, normal(columns).astype(real))
    fractions = (zero + 0.25).astype(real)
    zero, given_zero = pick((2 ** (bits - 1) + 0 * zero, None), (zero, pack(zero, bits)), (fractions, fractions))
    own = np.arange(depth, dtype=np.int32) // block
    groups = pick(None, None, None, own, rng.permutation(own))
    operands = [x, pack(stored, bits), scales, given_zero, groups, bias]
    case = contributed("MatMulNBits", operands, K=depth, N=columns, bits=bits, block_size=block)
    if real == np.float32 and bits == 4 and groups is None:
        return case
    # For the rest, what ONNX Runtime has and how precise it is depend on the CPU.
    used = own if groups is None else groups
    matrix = (stored.reshape(columns, -1)[:, :depth] - zero[:, used]) * scales[:, used].astype(np.float64)
    case.expected = [(x @ matrix.T + (0 if bias is None else bias)).astype(real)]
    if between(0, 1):
        operands[1:4] = [None if values is None else values.reshape(-1) for values in operands[1:4]]
    return case


def gather_blocks() -> Node:
    dtype, block, real = pick(np.uint8, INT4, UINT4), pick(16, 32), pick(np.float32, np.float16)
    shape = several(between(2, 3), 3, 9)
    packed = dtype == np.uint8
    bits = pick(2, 4, 8) if packed else 4
    axis, block_axis = (0, len(shape) - 1) if packed else several(2, -len(shape), len(shape) - 1)
    shape[block_axis] = pick(32, 48, 4 * between(1, 20) if packed else between(1, 70))
    blocks = list(shape)
    blocks[block_axis] = -(-shape[block_axis] // block)
    table, zero = (
        pack(rng.integers(0, 2**bits, each), bits) if packed else steps(dtype, *each) for each in (shape, blocks)
    )
    positions = rng.integers(-shape[axis] - 1, shape[axis] + 1, pick([5], [2, 3])).astype(pick(np.int32, np.int64))
    operands = [table, positions, normal(*blocks).astype(real), *pick([], [zero])]
    attributes = {"gather_axis": axis, "quantize_axis": block_axis, "block_size": block, "bits": bits}
    return contributed("GatherBlockQuantized", operands, (1,), **attributes)


KINDS: list[Callable[[], Node]] = [
    *(dequantize, quantize, qlinear_binary, qlinear_activation, qlinear_pool, qlinear_concat, qlinear_softmax),
    *(qlinear_where, qlinear_mean, qgemm, qlinear_matmul, qlinear_conv, matmul_to_float, matmul_n_bits, gather_blocks),
]
