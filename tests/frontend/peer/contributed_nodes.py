"""Single nodes of the operators that ONNX Runtime's optimiser and exporters write, with random shapes and options."""

from collections.abc import Callable
from typing import Any

import numpy as np
from quantised_nodes import byte_type, central, contributed, scale, steps, weights
from random_nodes import Array, Node, between, ints, normal, pick, rng, several, window


def maybe(value: Array) -> Array | None:
    return value if between(0, 1) else None


def lengths(count: int, low: int, high: int) -> Array:
    return np.asarray(several(count, low, high), np.int32)


def with_outputs(case: Node, count: int, *omitted: int) -> Node:
    while case.operands[-1] is None:
        case.operands.pop()
    case.outputs, case.omitted = count, omitted
    return case


def skip_norm() -> Node:
    shape, simple = several(3, 2, 19), between(0, 1)
    skip, each = normal(*pick(shape, shape, [1, *shape[1:]], shape[1:])), shape[-1]
    operands = [normal(*shape), skip, normal(each), *[maybe(normal(each)) for _ in range(2 - simple)]]
    op = "SkipSimplifiedLayerNormalization" if simple else "SkipLayerNormalization"
    return with_outputs(contributed(op, operands, (0, 1), **pick({}, {"epsilon": 0.1})), pick(1, 4), 1, 2)


def simplified_norm() -> Node:
    shape, axis = several(3, 2, 9), between(-2, -1)
    return Node("SimplifiedLayerNormalization", [normal(*shape), normal(*shape[axis:])], {"axis": axis}, (1,))


def embed_norm() -> Node:
    batch, tokens, width, segments = between(1, 3), between(1, 6), between(2, 20), between(0, 1)

    def ids(end: int, rows: int = batch) -> Array:
        return rng.integers(0, end, (rows, tokens)).astype(np.int32)

    mask = (np.arange(tokens) < lengths(batch, 1, tokens)[:, None]).astype(np.int32)
    operands = [ids(11), ids(2) if segments else None, normal(11, width), normal(7, width)]
    operands += [normal(2, width) if segments else None, normal(width), normal(width)]
    operands += [maybe(mask), maybe(ids(7, pick(1, batch)))]
    return with_outputs(contributed("EmbedLayerNormalization", operands, (0, 1, 7, 8)), between(2, 3))


def gelu() -> Node:
    x, bias = normal(3, 21) * 3, normal(21)
    op, operands, attributes = pick(
        *(("Gelu", [x], {}), ("BiasGelu", [x, bias], {}), ("FastGelu", [x], {}), ("FastGelu", [x, bias], {})),
        *(("QuickGelu", [x], {}), ("QuickGelu", [x], {"alpha": 1.0})),
    )
    return contributed(op, operands, **attributes)


def fused_conv() -> Node:
    name, values = pick(
        *(("Relu", []), ("Tanh", []), ("Sigmoid", []), ("LeakyRelu", [0.2])),
        *(("Clip", [-0.5, 1.0]), ("HardSigmoid", [0.3, 0.4])),
    )
    attributes = {"activation": name} | ({"activation_params": values} if values else {})
    operands = [normal(2, 3, 7, 8), normal(4, 3, 3, 3), maybe(normal(4))]
    if between(0, 1):
        return contributed("FusedConv", [*operands, normal(2, 4, 5, 6)], (0, 3), **attributes)
    return with_outputs(contributed("FusedConv", operands, **attributes, **window([3, 3])), 1)


def fused_gemm() -> Node:
    (rows, depth, columns), first, second = several(3, 1, 9), between(0, 1), between(0, 1)
    name, values = pick(
        *(("Relu", {}), ("Softsign", {}), ("LeakyRelu", {"alpha": 0.2}), ("Elu", {"alpha": 0.7})),
        *(("HardSigmoid", {"alpha": 0.3, "beta": 0.4}), ("Selu", {"alpha": 1.5, "gamma": 1.2})),
        *(("ScaledTanh", {"alpha": 1.5, "beta": 0.4}), ("ParametricSoftplus", {"alpha": 1.5, "beta": 0.4})),
    )
    a, b = normal(*(rows, depth)[:: 1 - 2 * first]), normal(*(depth, columns)[:: 1 - 2 * second])
    attributes = {f"activation_{key}": value for key, value in values.items()}
    attributes |= {"activation": name, "transA": first, "transB": second, "alpha": 0.5, "beta": 2.0}
    return contributed("FusedGemm", [a, b, normal(columns)], **attributes)


def fused_matmul() -> Node:
    batch, (rows, depth, columns) = several(between(1, 2), 1, 3), several(3, 1, 9)
    attributes: dict[str, Any] = {"alpha": pick(1.0, 0.25)}
    operands = []
    for side, matrix in ("A", (rows, depth)), ("B", (depth, columns)):
        transposed, moved = attributes[f"trans{side}"], attributes[f"transBatch{side}"] = several(2, 0, 1)
        first, last = matrix[:: 1 - 2 * transposed]
        operands.append(normal(first, *batch, last) if moved else normal(*batch, first, last))
    return contributed("FusedMatMul", list(operands), (0, 1), **attributes)


def key_mask(batch: int, queries: int, keys: int, with_starts: bool) -> Array | None:
    """No mask hides the first key that a query could see, as the result is then a matter of rounding."""
    raw = rng.integers(0, 2, pick((batch, keys), (batch, queries, keys))).astype(np.int32)
    raw[..., 0] = 1
    ends = lengths(batch, 1, keys)
    bounds = np.concatenate([ends, rng.integers(0, ends).astype(np.int32)])
    return pick(None, raw, raw, ends, *[bounds] * with_starts)


def score_options() -> dict[str, Any]:
    return pick({}, {"scale": 0.3}) | pick({}, {"mask_filter_value": -2.0})


def attention() -> Node:
    batch, tokens, heads, size, width = between(1, 3), between(1, 5), between(1, 3), between(1, 5), between(2, 9)
    past, causal = pick(0, between(1, 4)), between(0, 1)
    widths = [heads * size, heads * size, heads * (size if past else between(1, 5))]
    operands = [normal(batch, tokens, width), normal(width, sum(widths)) / 2, normal(sum(widths))]
    operands += [key_mask(batch, tokens, past + tokens, not causal)]
    bias = normal(pick(1, batch), pick(1, heads), tokens, tokens)
    operands += [normal(2, batch, heads, past, size)] if past else [None, maybe(bias)]
    attributes = {"num_heads": heads, "unidirectional": causal, "qkv_hidden_sizes": widths} | score_options()
    return with_outputs(contributed("Attention", operands, (0, 3, 4, 5), **attributes), 2 if past else 1)


def quantised_attention() -> Node:
    batch, tokens, heads, size, width = between(1, 3), between(1, 5), between(1, 3), between(1, 5), between(2, 9)
    dtype, columns, past = byte_type(), 3 * heads * size, pick(0, between(1, 4))
    each = pick([], [columns])
    operands = [steps(np.uint8, batch, tokens, width), weights(dtype, width, columns), normal(columns)]
    operands += [scale(0.01), scale(0.01, *each), maybe(lengths(batch, 1, past + tokens))]
    operands += [central(np.uint8), central(dtype, *each), normal(2, batch, heads, past, size) if past else None]
    case = contributed("QAttention", operands, (0, 3, 5, 6, 8), num_heads=heads, unidirectional=between(0, 1))
    return with_outputs(case, 2 if past else 1)


def multi_head_attention() -> Node:
    batch, tokens, heads, size = between(1, 3), between(1, 5), between(1, 3), between(1, 5)
    kind = pick("self", "past", "cross", "cached")
    past, keys = between(1, 4) if kind == "past" else 0, tokens if kind in ("self", "past") else between(1, 6)
    shape = (batch, heads, keys, size) if kind == "cached" else (batch, keys, heads * size)
    operands = [normal(batch, tokens, heads * size), normal(*shape), normal(*shape), maybe(normal(3 * heads * size))]
    operands += [key_mask(batch, tokens, past + keys, False)]
    operands += [maybe(normal(pick(1, batch), pick(1, heads), tokens, past + keys))]
    operands += [normal(batch, heads, past, size) for _ in range(2 if past else 0)]
    attributes = {"num_heads": heads, "unidirectional": between(0, int(kind in ("self", "past")))} | score_options()
    case = contributed("MultiHeadAttention", operands, (0, 1, 2, 4, 5, 6, 7), **attributes)
    return with_outputs(case, 3 if past else 1)


def angles(pairs: int) -> list[Array]:
    turns = rng.uniform(0, 6, (20, pairs)).astype(np.float32)
    return [np.cos(turns), np.sin(turns)]


def rotary_embedding() -> Node:
    batch, tokens, heads, pairs, rest = between(1, 3), between(1, 5), between(1, 3), between(1, 4), pick(0, 0, 4)
    size = 2 * pairs + rest
    x = normal(*pick((batch, heads, tokens, size), (batch, tokens, heads * size)))
    positions = pick(ints([between(0, 9)]), rng.integers(0, 20, (batch, tokens)))
    attributes = {"interleaved": between(0, 1)}
    attributes |= {"num_heads": heads, "rotary_embedding_dim": 2 * pairs} if rest else {}
    return contributed("RotaryEmbedding", [x, positions, *angles(pairs)], (0, 1), **attributes)


def group_query_attention() -> Node:
    kind, shared, size = pick("prompt", "step", "more", "buffer"), between(1, 2), pick(16, 32)
    batch, heads = 1 if kind == "more" else between(1, 3), shared * between(1, 3)
    tokens, past = between(2, 5) if kind in ("prompt", "more") else 1, 0 if kind == "prompt" else between(3, 8)
    total = past - 1 if kind == "buffer" else past + tokens
    last = np.full(batch, total - 1, np.int32)
    if tokens == 1:
        last[1:] = lengths(batch - 1, 1, total - 1)
    parts = [normal(batch, tokens, count * size) / 2 for count in (heads, shared, shared)]
    operands = pick(parts, [np.concatenate(parts, -1), None, None])
    operands += [normal(batch, shared, past, size), normal(batch, shared, past, size), last, np.array(total, np.int32)]
    attributes = {"num_heads": heads, "kv_num_heads": shared} | pick({}, {"scale": 0.3}, {"softcap": 1.5})
    attributes |= pick({}, {}, {"local_window_size": between(1, 4)}, {"smooth_softmax": 1})
    if between(0, 1):
        attributes |= {"do_rotary": 1, "rotary_interleaved": between(0, 1)}
        operands += [*angles(pick(8, size // 2)), maybe(rng.integers(0, 12, (batch, tokens)))]
    else:
        operands += [None] * 3
    operands += [maybe(normal(pick(1, batch), pick(1, heads), tokens, total)), maybe(normal(heads))]
    fed = (0, 1, 2, 3, 4, 5, 9, 10)
    return with_outputs(contributed("GroupQueryAttention", operands, fed, **attributes), 3)


def quantised_lstm() -> Node:
    (time, batch, width, size), directions, dtype = several(4, 1, 4), between(1, 2), byte_type()
    each = pick([directions], [directions, 4 * size])
    operands = [normal(time, batch, width), *(weights(dtype, directions, rows, 4 * size) for rows in (width, size))]
    operands += [normal(directions, 8 * size), None, *(maybe(normal(directions, batch, size)) for _ in range(2)), None]
    for _ in range(2):
        operands += [scale(0.01, *each), np.full(each, 0 if dtype == np.int8 else 120, dtype)]
    direction = "bidirectional" if directions == 2 else pick("forward", "reverse")
    return with_outputs(
        contributed("DynamicQuantizeLSTM", operands, (0, 5, 6), hidden_size=size, direction=direction), 3
    )


KINDS: list[Callable[[], Node]] = [
    *(skip_norm, simplified_norm, embed_norm, gelu, fused_conv, fused_gemm, fused_matmul, attention),
    *(quantised_attention, multi_head_attention, rotary_embedding, group_query_attention, quantised_lstm),
]
