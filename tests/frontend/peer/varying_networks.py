"""Random networks whose input's batch, height and width vary, with shape arithmetic as exporters write it.

Every tensor has four axes. Each is known by the sizes that it has in the runs that the network will be given.
"""

import math
from collections.abc import Callable

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from random_nodes import Array, between, ints, normal, pick, rng

Shape = tuple[Array, ...]
NAMES = ("batch", "channels", "height", "width")
MAX_ELEMENTS = 60_000
FAR = 2**63 - 1


class Network:
    """A growing graph. Steps work on its newest tensor, `x`, and may read earlier ones again."""

    def __init__(self) -> None:
        least = pick(0, 1, 1, 4)
        self.ranges = {
            "batch": range(pick(0, 1), pick(2, 3, 5) + 1),
            "height": range(least, pick(7, 12, 18) + 1),
            "width": range(least, pick(9, 17, 37) + 1),
        }
        channels = pick(1, 3, 8, 20)
        columns = [self._sizes(self.ranges[name]) if name in self.ranges else [channels] * 8 for name in NAMES]
        for name in rng.permutation(list(self.ranges))[: pick(0, 0, 1, 2)]:
            columns[NAMES.index(name)] = [self.ranges.pop(name)[-1]] * 8
        self.nodes: list[onnx.NodeProto] = []
        self.weights: list[TensorProto] = []
        self.x = "input"
        self.shapes: dict[str, Shape] = {self.x: tuple(map(ints, columns))}

    @staticmethod
    def _sizes(sizes: range) -> list[int]:
        """The largest and the least come first, so the runs show every bound of an axis."""
        odd = [size for size in (0, 1, 2, 3, 5, 7, 11, 13, 17, 31) if size in sizes]
        return [sizes[-1], sizes[0], *(pick(*odd) for _ in range(4)), pick(*sizes), sizes[-1]]

    @property
    def runs(self) -> list[tuple[int, ...]]:
        """The input's shape in each run."""
        return list(zip(*(axis.tolist() for axis in self.shapes["input"]), strict=True))

    @property
    def shape(self) -> Shape:
        return self.shapes[self.x]

    def fixed(self, axis: int) -> int:
        """The axis's size if that is the same in every run, or else 0."""
        return int(self.shape[axis][0]) if np.ptp(self.shape[axis]) == 0 else 0

    def is_filled(self) -> bool:
        """Whether no axis is ever empty, but for the first."""
        return all(axis.min() > 0 for axis in self.shape[1:])

    def node(self, op: str, *operands: str | Array, outputs: int = 1, **attributes: object) -> str:
        names = []
        for operand in operands:
            if not isinstance(operand, str):
                self.weights.append(numpy_helper.from_array(operand, f"w{len(self.weights)}"))
            names.append(operand if isinstance(operand, str) else self.weights[-1].name)
        results = [f"t{len(self.nodes)}" + "_" * number for number in range(outputs)]
        self.nodes.append(helper.make_node(op, names, results, **attributes))
        return results[0]

    def go(self, name: str, changed: dict[int, Array | int] | None = None) -> None:
        """Makes a tensor the newest. It has the shape of the one before, but for the changed axes."""
        sizes = dict(enumerate(self.shape)) | (changed or {})
        self.x, self.shapes[name] = name, tuple(np.broadcast_to(size, 8) for size in sizes.values())

    def size(self, axis: int) -> str:
        """An axis's size, as a list of one."""
        if between(0, 1):
            return self.node("Shape", self.x, start=axis, end=axis + 1)
        return self.node("Unsqueeze", self.node("Gather", self.node("Shape", self.x), ints(axis)), ints([0]))

    def positions(self, axis: int) -> str:
        return self.node("Range", ints(0), self.node("Squeeze", self.size(axis), ints([0])), ints(1))

    def earlier(self) -> str:
        return str(pick(*(name for name, shape in self.shapes.items() if np.array_equal(shape, self.shape))))

    def model(self) -> onnx.ModelProto:
        axes = [name if name in self.ranges else size for name, size in zip(NAMES, self.runs[0], strict=True)]
        first = helper.make_tensor_value_info("input", TensorProto.FLOAT, axes)
        ports = [helper.make_empty_tensor_value_info(name) for name in sorted({self.x, pick(*list(self.shapes)[1:])})]
        graph = helper.make_graph(self.nodes, "varying", [first], ports, self.weights)
        return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 19)])


def arithmetic(n: Network) -> None:
    n.go(n.node(pick("Add", "Sub", "Max"), n.node(pick("Tanh", "Sigmoid", "Relu", "Erf"), n.x), n.earlier()))


def concat(n: Network) -> None:
    axis = between(0, 3)
    n.go(n.node("Concat", n.earlier(), n.x, axis=axis), {axis: 2 * n.shape[axis]})


def transpose(n: Network) -> None:
    order = pick([0, 1, 3, 2], [0, 2, 3, 1], [0, 3, 1, 2], rng.permutation(4).tolist())
    n.go(n.node("Transpose", n.x, perm=order), {axis: n.shape[source] for axis, source in enumerate(order)})


def reshape(n: Network) -> None:
    a, b = map(int, rng.permutation(4)[:2])
    sizes: list[str | Array] = [n.size(axis) for axis in range(4)]
    changed: dict[int, Array | int] = {a: n.shape[b], b: n.shape[a]}
    sizes[a], sizes[b] = sizes[b], sizes[a]
    if between(0, 1):
        changed = {a: n.shape[a] * n.shape[b], b: 1}
        sizes[a], sizes[b] = ints([-1]) if np.min(n.shape) > 0 else n.node("Mul", sizes[a], sizes[b]), ints([1])
    n.go(n.node("Reshape", n.x, n.node("Concat", *sizes, axis=0), allowzero=1), changed)


def pad(n: Network) -> None:
    axis, before, block = between(0, 3), between(0, 2), pick(2, 3, 4)
    after = n.node("Mod", n.node("Sub", ints([block]), n.node("Mod", n.size(axis), ints([block]))), ints([block]))
    amounts = n.node("Concat", ints([before]), after, axis=0)
    mode = pick("constant", "edge") if np.min(n.shape) > 0 else "constant"
    padded = n.node("Pad", n.x, amounts, normal(), ints([axis]), mode=mode)
    n.go(padded, {axis: before + n.shape[axis] + -n.shape[axis] % block})


def cut(n: Network) -> None:
    axis, step = between(0, 3), pick(1, 1, 2, 3)
    half, sizes = n.node("Div", n.size(axis), ints([2])), n.shape[axis]
    start, end, left = pick(
        (half, ints([FAR]), sizes - sizes // 2),
        (ints([0]), n.node("Add", half, ints([1])), np.minimum(sizes // 2 + 1, sizes)),
        (ints([-3]), ints([FAR]), np.minimum(sizes, 3)),
        (n.node("Sub", n.size(axis), ints([4])), ints([FAR]), ints([len(range(size)[size - 4 :]) for size in sizes])),
    )
    n.go(n.node("Slice", n.x, start, end, ints([axis]), ints([step])), {axis: -(-left // step)})


def reverse(n: Network) -> None:
    axis = between(0, 3)
    backwards = n.node("Sub", n.node("Sub", n.size(axis), ints([1])), n.positions(axis))
    if between(0, 1):
        n.go(n.node("Gather", n.x, backwards, axis=axis))
    else:
        n.go(n.node("Slice", n.x, ints([-1]), ints([-FAR]), ints([axis]), ints([-1])))


def tile(n: Network) -> None:
    axis = between(0, 3)
    n.go(n.node("Tile", n.x, ints([1 + (other == axis) for other in range(4)])), {axis: 2 * n.shape[axis]})


def window(n: Network, op: str, *operands: str | Array, size: int, channels: int, **attributes: object) -> None:
    stride = pick(1, 1, 2)
    attributes |= pick({"pads": [size // 2] * 4}, {"auto_pad": "SAME_UPPER"}) if size > 1 else {}
    result = n.node(op, *operands, kernel_shape=[size] * 2, strides=[stride] * 2, **attributes)
    n.go(result, {1: channels} | {axis: -(-n.shape[axis] // stride) for axis in (2, 3)})


def conv(n: Network) -> None:
    if n.fixed(1) and n.is_filled():
        size, groups = pick(1, 3, 3), pick(1, 1, n.fixed(1))
        filters, depth = pick(4, 16, 19) if groups == 1 else groups, n.fixed(1) // groups
        weights = normal(filters, depth, size, size) / (size * depth**0.5)
        window(n, "Conv", n.x, weights, normal(filters), size=size, channels=filters, group=groups)


def unpadded_pool(n: Network) -> None:
    if n.fixed(1) and min(n.shape[2].min(), n.shape[3].min()) >= 3:
        n.go(n.node("MaxPool", n.x, kernel_shape=[3, 3]), {2: n.shape[2] - 2, 3: n.shape[3] - 2})


def pool(n: Network) -> None:
    if n.fixed(1) and n.is_filled():
        op, attributes = pick(("MaxPool", {}), ("AveragePool", {"count_include_pad": between(0, 1)}))
        window(n, op, n.x, size=3, channels=n.fixed(1), **attributes)


def conv_transpose(n: Network) -> None:
    if n.fixed(1) and n.is_filled():
        size = pick(2, 4)
        weights = normal(n.fixed(1), 4, size, size) / (size * n.fixed(1) ** 0.5)
        result = n.node("ConvTranspose", n.x, weights, strides=[2, 2], pads=[size // 2 - 1] * 4)
        n.go(result, {1: 4, 2: 2 * n.shape[2], 3: 2 * n.shape[3]})


def resize(n: Network) -> None:
    if np.min(n.shape) == 0:
        return
    how = {"coordinate_transformation_mode": pick("half_pixel", "pytorch_half_pixel", "asymmetric", "align_corners")}
    if between(0, 1):
        swapped = n.node("Concat", *(n.size(axis) for axis in (0, 1, 3, 2)), axis=0)
        result = n.node("Resize", n.x, "", "", swapped, mode=pick("linear", "cubic"), **how)
        return n.go(result, {2: n.shape[3], 3: n.shape[2]})
    mode, scale = pick("nearest", "linear", "cubic"), pick(2, 2, 1.5)
    if mode == "nearest":  # Runtimes round other coordinates in ways of their own.
        how, scale = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}, 2
    result = n.node("Resize", n.x, "", np.float32([1, 1, 2, scale]), mode=mode, **how)
    return n.go(result, {2: 2 * n.shape[2], 3: ints(n.shape[3] * scale)})


def matmul(n: Network) -> None:
    if n.fixed(3):
        columns = pick(1, 5, 16)
        n.go(n.node("MatMul", n.x, normal(n.fixed(3), columns) / n.fixed(3) ** 0.5), {3: columns})


def quantised_matmul(n: Network) -> None:
    """The bytes come from the input alone, so rounding errors cannot move one."""
    if n.fixed(1) and n.x == "input" and np.min(n.shape) > 0:
        columns, depth, scale = pick(5, 16), n.fixed(1), np.asarray(1 / 32, np.float32)
        last = n.node("Transpose", n.x, perm=[0, 2, 3, 1])
        if between(0, 1):
            steps = n.node("QuantizeLinear", last, scale, np.asarray(120, np.uint8))
            weights = n.node("DequantizeLinear", rng.integers(-60, 60, (depth, columns), np.int8), scale)
            result = n.node("MatMul", n.node("DequantizeLinear", steps, scale, np.asarray(120, np.uint8)), weights)
        else:
            steps = n.node("DynamicQuantizeLinear", last, outputs=3)
            sums = n.node("MatMulInteger", steps, rng.integers(-60, 60, (depth, columns), np.int8), steps + "__")
            result = n.node("Mul", n.node("Cast", sums, to=TensorProto.FLOAT), n.node("Mul", steps + "_", scale))
        n.go(result, {1: n.shape[2], 2: n.shape[3], 3: columns})


def attention(n: Network) -> None:
    if n.shape[2].max() > 40 or np.min(n.shape) == 0:
        return
    scores = n.node("MatMul", n.node("Tanh", n.x), n.node("Transpose", n.node("Tanh", n.earlier()), perm=[0, 1, 3, 2]))
    hidden = np.asarray(-np.inf, np.float32)
    if between(0, 1):
        future = n.node("Less", n.node("Unsqueeze", n.positions(2), ints([1])), n.positions(2))
        scores = n.node("Where", future, hidden, scores)
    elif between(0, 1):
        square = n.node("Expand", hidden, n.node("Concat", n.size(2), n.size(2), axis=0))
        scores = n.node("Add", scores, n.node("Trilu", square, ints(1)))
    n.go(n.node("MatMul", n.node("Softmax", scores, axis=-1), n.earlier()))


def normalise(n: Network) -> None:
    if n.fixed(3) and between(0, 1):
        n.go(n.node("LayerNormalization", n.x, normal(n.fixed(3)), normal(n.fixed(3)), epsilon=0.1))
    elif n.fixed(1) and n.is_filled() and between(0, 1):
        n.go(n.node("InstanceNormalization", n.x, normal(n.fixed(1)), normal(n.fixed(1)), epsilon=0.1))
    else:
        n.go(n.node(pick("Softmax", "LogSoftmax"), n.x, axis=between(0, 3)))


def gate(n: Network) -> None:
    axes = sorted({between(0, 3), between(0, 3)})
    n.go(n.node("Add", n.x, n.node(pick("ReduceMean", "ReduceMax"), n.x, ints(axes))))


def total(n: Network) -> None:
    axis = between(0, 3)
    if between(0, 1):
        n.go(n.node("CumSum", n.node("Tanh", n.x), ints(axis), exclusive=between(0, 1), reverse=between(0, 1)))
    else:
        count = n.node("Cast", n.node("Add", n.size(axis), ints([1])), to=TensorProto.FLOAT)
        n.go(n.node("Div", n.node("ReduceSum", n.x, ints([axis])), count), {axis: 1})


def largest(n: Network) -> None:
    axis = between(0, 3)
    if np.min(n.shape) > 0 and n.shape[axis].max() < 100:
        k = n.node("Min", n.size(axis), ints([3]))
        n.go(n.node("TopK", n.x, k, axis=axis, outputs=2), {axis: np.minimum(n.shape[axis], 3)})


STEPS: list[Callable[[Network], None]] = [
    *(arithmetic, concat, transpose, reshape, pad, cut, reverse, tile, conv, conv, pool, conv_transpose, resize),
    *(matmul, attention, normalise, gate, total, largest, unpadded_pool, reshape),
]


def varying_network() -> Network:
    n = Network()
    if between(0, 2) == 0:
        quantised_matmul(n)
    length = between(3, 7)
    while len(n.shapes) <= length and math.prod(axis.max() for axis in n.shape) < MAX_ELEMENTS:
        pick(*STEPS)(n)
    return n
