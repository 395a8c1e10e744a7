"""Small random networks, in which views, arithmetic, products and reductions meet in every order.

Some are convolutions of masks, squares and outliers, followed by steps and roots, where more than rounding would show.
"""

from collections.abc import Callable

import numpy as np
import onnx
from onnx import helper, numpy_helper
from random_nodes import Array, between, ints, normal, pick, rng

Shape = tuple[int, ...]
MAX_ELEMENTS = 20_000


class Network:
    """A growing graph. Steps work on its newest tensor, `x`, and may read earlier ones again."""

    def __init__(self, value: Array) -> None:
        self.shapes: dict[str, Shape] = {}  # Of the float32 tensors. Each step ends with one.
        self.nodes: list[onnx.NodeProto] = []
        self.weights: list[onnx.TensorProto] = []
        self.input = value
        self.x = "input"
        self.shapes[self.x] = self.input.shape

    @property
    def shape(self) -> Shape:
        return self.shapes[self.x]

    def axis(self) -> int:
        return between(0, len(self.shape) - 1)

    def model(self, outputs: list[str]) -> onnx.ModelProto:
        ports = [helper.make_empty_tensor_value_info(name) for name in outputs]
        first = helper.make_tensor_value_info("input", onnx.TensorProto.FLOAT, self.input.shape)
        graph = helper.make_graph(self.nodes, "random", [first], ports, self.weights)
        return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 19)])

    def add(self, op: str, *operands: str | Array, **attributes: object) -> None:
        names = []
        for operand in operands:
            if not isinstance(operand, str):
                self.weights.append(numpy_helper.from_array(operand, f"w{len(self.weights)}"))
            names.append(operand if isinstance(operand, str) else self.weights[-1].name)
        self.x = f"t{len(self.nodes)}"
        self.nodes.append(helper.make_node(op, names, [self.x], **attributes))
        inferred = onnx.shape_inference.infer_shapes(self.model([self.x]), strict_mode=True).graph.output[0]
        if inferred.type.tensor_type.elem_type == onnx.TensorProto.FLOAT:
            self.shapes[self.x] = tuple(dim.dim_value for dim in inferred.type.tensor_type.shape.dim)

    def earlier(self) -> str:
        """Any tensor of the newest one's shape."""
        return pick(*(name for name, shape in self.shapes.items() if shape == self.shape))


def activation(n: Network) -> None:
    n.add(pick("Relu", "Tanh", "Sigmoid", "Erf", "HardSwish", "Neg", "LeakyRelu"), n.x)


def affine(n: Network) -> None:
    weight = normal(*(pick(1, extent) for extent in n.shape[n.axis() :]))
    n.add(pick("Add", "Sub", "Mul"), *pick((n.x, weight), (weight, n.x)))


def join(n: Network) -> None:
    n.add(pick("Add", "Sub", "Mul", "Max"), n.x, n.earlier())


def concat(n: Network) -> None:
    n.add("Concat", *(n.earlier() for _ in range(between(1, 2))), n.x, axis=n.axis())


def transpose(n: Network) -> None:
    n.add("Transpose", n.x, perm=rng.permutation(4).tolist())


def reshape(n: Network) -> None:
    n.add("Reshape", n.x, ints(rng.permutation(pick(n.shape, (1, n.shape[0], n.shape[1] * n.shape[2], n.shape[3])))))


def pad(n: Network) -> None:
    widths = ints([pick(0, 0, 1, 2) for _ in range(8)])
    n.add("Pad", n.x, widths, np.asarray(pick(0, 0, 1.5), np.float32), mode=pick("constant", "constant", "edge"))


def cut(n: Network) -> None:
    axis, step = n.axis(), pick(1, 2, -1)
    n.add("Slice", n.x, ints([between(0, n.shape[axis] - 1)]), ints([step * 10**6]), ints([axis]), ints([step]))


def gather(n: Network) -> None:
    axis = n.axis()
    n.add("Gather", n.x, ints(rng.integers(-n.shape[axis], n.shape[axis], between(1, 6))), axis=axis)


def conv(n: Network) -> None:
    channels, size, groups = n.shape[1], pick(1, 3, 3), pick(1, 1, n.shape[1])
    filters = pick(4, 16, 19) if groups == 1 else channels
    weight = normal(filters, channels // groups, size, size) / (size * (channels // groups) ** 0.5)
    n.add("Conv", n.x, weight, normal(filters), group=groups, pads=[size // 2] * 4, strides=[pick(1, 1, 2)] * 2)


def pool(n: Network) -> None:
    n.add(pick("MaxPool", "AveragePool"), n.x, kernel_shape=[3, 3], pads=[1] * 4, strides=[pick(1, 2)] * 2)


def batch_norm(n: Network) -> None:
    scale, bias, mean, spread = (normal(n.shape[1]) for _ in range(4))
    n.add("BatchNormalization", n.x, scale, bias, mean, spread**2 + 0.5)


def matmul(n: Network) -> None:
    n.add("MatMul", n.x, normal(n.shape[3], pick(1, 5, 16)) / n.shape[3] ** 0.5)


def attention(n: Network) -> None:
    if n.shape[2] > 32:
        return
    query, key, value = n.x, n.earlier(), n.earlier()
    n.add("Transpose", key, perm=[0, 1, 3, 2])
    n.add("MatMul", query, n.x)
    n.add("Mul", n.x, np.asarray(0.1, np.float32))
    n.add("Softmax", n.x, axis=-1)
    n.add("MatMul", n.x, value)


def normalise(n: Network) -> None:
    if between(0, 1):
        n.add(pick("Softmax", "LogSoftmax"), n.x, axis=n.axis())
    else:
        axis = n.axis()  # The large epsilon keeps rounding errors in a constant row from being magnified.
        n.add("LayerNormalization", n.x, normal(*n.shape[axis:]), normal(*n.shape[axis:]), axis=axis, epsilon=0.1)


def gate(n: Network) -> None:
    whole = n.x
    n.add(pick("ReduceMean", "ReduceMax"), whole, ints(sorted({n.axis(), n.axis()})))
    if between(0, 2):
        n.add(pick("Mul", "Add"), whole, n.x)


def choose(n: Network) -> None:
    first, second = n.x, n.earlier()
    n.add(pick("Greater", "LessOrEqual"), first, second)
    n.add("Where", n.x, first, second)


def in_doubles(n: Network) -> None:
    width = n.shape[3]
    n.add("Cast", n.x, to=onnx.TensorProto.DOUBLE)
    if between(0, 1):
        n.add("MatMul", n.x, normal(width, pick(1, 5, 16)).astype(np.float64) / width**0.5)
    n.add(pick("Add", "Mul"), n.x, normal(1).astype(np.float64))
    n.add("Cast", n.x, to=onnx.TensorProto.FLOAT)


STEPS: list[Callable[[Network], None]] = [
    *(activation, affine, affine, join, concat, transpose, reshape, pad, cut, gather),
    *(conv, conv, pool, batch_norm, matmul, attention, normalise, gate, choose, in_doubles),
]


def image() -> Array:
    return normal(1, between(14, 24), between(14, 24), pick(32, 48, 64))


def patchy(value: Array) -> Array:
    """With a block of zeros, where any error in a sum shows in full."""
    value[:, between(0, 5) : between(11, 14), between(0, 5) : between(11, 14)] = 0
    return value


def channels_last(value: Array, *steps: Callable[[Network], None]) -> Network:
    """At this size and layout, a convolution's default schedule is Winograd's algorithm wherever that is allowed."""
    n = Network(value)
    n.add("Transpose", n.x, perm=[0, 3, 1, 2])
    for step in steps:
        step(n)
    n.add("Transpose", n.x, perm=[0, 2, 3, 1])
    return n


def dense_conv(n: Network, draw: Callable[..., Array]) -> None:
    size = pick(3, 3, 3, 5)
    n.add(
        "Conv",
        n.x,
        draw(pick(32, 48, 64), n.shape[1], size, size),
        pads=[size // 2] * 4,
        strides=[pick(1, 1, 1, 2)] * 2,
    )


def carry(n: Network) -> None:
    """Up to two steps that keep whole numbers exact and positive ones positive. They may start another kernel."""
    for _ in range(between(0, 2)):
        pick(
            lambda: n.add("MaxPool", n.x, kernel_shape=[3, 3], pads=[1] * 4),
            lambda: n.add("AveragePool", n.x, kernel_shape=[2, 2]),
            lambda: n.add("Relu", n.x),
            lambda: n.add("Add", n.x, n.earlier()),
            lambda: n.add("Concat", n.x, n.earlier(), axis=1),
            lambda: n.add("Transpose", n.x, perm=[0, 1, 3, 2]),
        )()


def whole_conv(n: Network) -> None:
    dense_conv(n, lambda *shape: rng.integers(pick(-1, 0), 2, shape).astype(np.float32))


def take_step(n: Network) -> None:
    sums, step = n.x, pick("Floor", "Ceil", "Sign", "Cast", "Greater", "Equal", "Where")
    if step in {"Greater", "Equal", "Where"}:
        n.add("Less" if step == "Where" else step, sums, np.asarray(pick(0, 0, 2), np.float32))
        if step == "Where":
            n.add("Where", n.x, normal(1), sums)
    elif step == "Cast":
        n.add("Cast", sums, to=pick(onnx.TensorProto.INT32, onnx.TensorProto.BOOL))
    else:
        n.add(step, sums)
    n.add("Cast", n.x, to=onnx.TensorProto.FLOAT)


def conv_of_squares(n: Network) -> None:
    n.add("Mul", n.x, n.x)
    dense_conv(n, lambda *shape: np.abs(normal(*shape)))


def take_root(n: Network) -> None:
    n.add("Add", n.x, np.asarray(1e-12, np.float32))
    n.add(pick("Sqrt", "Sqrt", "Log", "Reciprocal"), n.x)


def mask_meets_step() -> Network:
    return channels_last(patchy(image() > pick(0, 2)).astype(np.float32), whole_conv, carry, take_step)


def squares_meet_root() -> Network:
    return channels_last(patchy(image()), conv_of_squares, carry, take_root)


def outlier() -> Network:
    value = image()
    value.flat[between(0, value.size - 1)] = pick(1e4, 1e6, -1e12, 1e37, np.inf, np.nan)
    return channels_last(
        value, lambda n: dense_conv(n, lambda *shape: normal(*shape) / np.prod(shape[1:]).item() ** 0.5)
    )


def mixture() -> Network:
    network = Network(normal(pick(1, 1, 2), pick(1, 3, 8, 16, 20), between(1, 9), between(1, 9)))
    length = between(3, 12)
    while len(network.nodes) < length and np.prod(network.shape) < MAX_ELEMENTS:
        pick(*STEPS)(network)
    return network


def random_network() -> tuple[onnx.ModelProto, Array]:
    """A model, and a value for its one input."""
    network = pick(*[mixture] * 9, mask_meets_step, squares_meet_root, outlier)()
    outputs = {network.x, pick(network.x, pick(*list(network.shapes)[1:]))}
    return network.model(sorted(outputs)), network.input
