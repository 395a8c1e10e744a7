"""Single nodes whose results' sizes depend on data, or that are large enough for a routine or several products."""

from collections.abc import Callable

import numpy as np
from random_nodes import Array, Node, between, ints, normal, pick, rng, several


def with_ties(*shape: int) -> Array:
    return np.asarray(rng.integers(-4, 5, shape), pick(np.float32, np.int64))


def long_top_k() -> Node:
    shape, axis = several(3, 1, 3), between(-3, 2)
    shape[axis] = pick(17, 40, 300)
    operands = [pick(with_ties(*shape), normal(*shape)), ints([pick(1, 2, 7, shape[axis])])]
    return Node("TopK", list(operands), {"axis": axis, "largest": between(0, 1)}, pick((), (1,)), 2)


def non_zero() -> Node:
    return Node("NonZero", [with_ties(*several(between(1, 3), 1, 7)) * pick(0, 1, 1, 1)], constants=pick((), (), (0,)))


def compress() -> Node:
    x, axis = normal(*several(2, 3, 9)), between(-2, 1)
    return Node("Compress", [x, rng.random(between(1, x.shape[axis])) < 0.5], pick({}, {"axis": axis}))


def unique() -> Node:
    x = with_ties(between(1, 30), between(1, 2)) // 2
    return Node("Unique", [x], {"sorted": between(0, 1)} | pick({}, {"axis": between(0, 1)}), outputs=4)


def suppression() -> Node:
    batch, classes, count = between(1, 2), between(1, 3), pick(1, 9, 200)
    boxes, scores = rng.random((batch, count, 4), np.float32), np.round(normal(batch, classes, count), 1)
    limits = [ints([pick(0, 3, 1000)]), np.float32([pick(0, 0.3, 0.7)]), *pick([], [np.float32([0.2])])]
    constants = pick((), tuple(range(2, 2 + len(limits))))
    return Node("NonMaxSuppression", [boxes, scores, *limits], {"center_point_box": between(0, 1)}, constants)


def long_scatter() -> Node:
    dtype, reduction = pick(np.float32, np.int32, np.int64), pick("none", "add", "mul", "max", "min")
    x, count = (normal(40, 3) * 4).astype(dtype), between(9, 40)
    rows = rng.choice(40, count, reduction != "none") - pick(0, 40)
    updates = (normal(count, 3) * 4).astype(dtype)
    if between(0, 1):
        return Node("ScatterND", [x, rows[:, None], updates], {"reduction": reduction})
    positions = np.stack([rows, rows[::-1]], 1)
    return Node("ScatterElements", [x, positions, updates[:, :2].copy()], {"reduction": reduction})


def computed_slice() -> Node:
    operands = [normal(7, 9), ints(several(2, -11, 11)), ints(several(2, -11, 11)), ints([1, 0])]
    return Node("Slice", [*operands, ints([pick(1, 1, 2, -1, -3) for _ in range(2)])], constants=(3, 4))


def computed_reshape() -> Node:
    return Node("Reshape", [normal(2, 3, 4), ints(pick([4, 6], [-1, 2], [0, -1], [0, 0, 2, 2], [24], [3, -1, 2]))])


def computed_expand() -> Node:
    return Node("Expand", [normal(3, 1), ints([between(0, 3), pick(1, 3), between(0, 5)])])


def computed_range() -> Node:
    dtype = pick(np.int64, np.int32, np.float32)
    step = pick(1, 3, -2) * (0.5 if dtype == np.float32 else 1)
    return Node("Range", [np.array(value, dtype) for value in (between(-9, 9), between(-9, 9), step)])


def fourier() -> Node:
    """NumPy gives the answers, as ONNX Runtime's own are good to only a few digits at some lengths."""
    length, parts, inverse = pick(1, 5, 16, 131, 400, 512), between(1, 2), between(0, 1)
    x, one_sided = normal(2, length + between(0, 2), 3, parts), int(parts == 1 and not inverse and between(0, 1))
    numbers = x[..., 0].astype(np.complex128) + (1j * x[..., 1] if parts == 2 else 0)
    result = (np.fft.ifft if inverse else np.fft.fft)(numbers, length, 1)[:, : length // 2 + 1 if one_sided else None]
    expected = [np.stack([result.real, result.imag], -1).astype(np.float32)]
    attributes = {"inverse": inverse, "onesided": one_sided}
    return Node("DFT", [x, ints(length), ints(1)], attributes, (1, 2), expected=expected)


def short_time_fourier() -> Node:
    length = pick(8, 32, 256)
    operands = [normal(2, length + between(0, 40), 1), ints(between(3, 20)), pick(None, normal(length)), ints(length)]
    return Node("STFT", list(operands), {"onesided": between(0, 1)}, (1, 3))


def region_pooling() -> Node:
    corners = np.sort(rng.uniform(-3, 20, (4, 2, 2)), 1).reshape(4, 4).astype(np.float32)
    attributes = {"output_height": between(2, 3), "output_width": between(2, 3), "spatial_scale": 0.5}
    attributes |= {"sampling_ratio": between(0, 2), "mode": pick("avg", "max")}
    operands = [normal(2, 3, 7, 9), corners, ints(several(4, 0, 1))]
    return Node("RoiAlign", list(operands), attributes, opset=pick(11, 16))


def columns_to_image() -> Node:
    image, block, strides, pads = several(2, 5, 8), several(2, 1, 3), several(2, 1, 3), several(4, 0, 1)
    count = np.prod([(image[k] + pads[k] + pads[k + 2] - 2 * block[k] + 1) // strides[k] + 1 for k in range(2)])
    operands = [normal(2, 3 * block[0] * block[1], int(count)), ints(image), ints(block)]
    return Node("Col2Im", list(operands), {"strides": strides, "pads": pads, "dilations": [2, 2]}, (1, 2), opset=18)


KINDS: list[Callable[[], Node]] = [
    *(long_top_k, non_zero, compress, unique, suppression, long_scatter, computed_slice, computed_reshape),
    *(computed_expand, computed_range, fourier, short_time_fourier, region_pooling, columns_to_image),
]
