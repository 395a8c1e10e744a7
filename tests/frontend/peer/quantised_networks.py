"""Small random quantised networks, with each layer in any of its spellings.

Every scale is a power of two, and so is every divisor. All arithmetic is then exact in float32, in any order and
wherever the scales are applied, so the results must be equal to the last step, ties included. The answers are found
layer by layer: ONNX Runtime applies the float operator to the real values, and NumPy quantises the result.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
import onnxruntime as ort
from hard_cases import value_info
from onnx import TensorProto, helper, numpy_helper
from quantised_nodes import CONTRIBUTED, INT4, UINT4, byte_type, central, ends, pack, saturated, steps
from random_nodes import Array, between, ints, normal, pick, rng

MAX_ELEMENTS = 8_000
# Up to this depth, no sum of products of bytes needs more than float32's 24 bits.
MAX_DEPTH = 256


@dataclass
class Quantised:
    """An activation, or weights. A vector of scales and zero points lies along `axis`."""

    source: str | Array
    steps: Array
    scale: Array
    zero: Array
    axis: int = 0

    @property
    def inputs(self) -> tuple[str | Array, Array, Array]:
        return self.source, self.scale, self.zero

    @property
    def real(self) -> Array:
        along = [-1 if axis == self.axis else 1 for axis in range(self.steps.ndim)]
        return (self.steps.astype(np.float32) - self.zero.reshape(along)) * self.scale.reshape(along)


def evaluate(op: str, *operands: Array, **attributes: Any) -> Array:
    feeds = {f"x{number}": operand for number, operand in enumerate(operands)}
    ports = [value_info(name, value) for name, value in feeds.items()], [helper.make_empty_tensor_value_info("y")]
    graph = helper.make_graph([helper.make_node(op, list(feeds), ["y"], **attributes)], op, *ports)
    model = helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 21)])
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    return ort.InferenceSession(model.SerializeToString(), options).run(None, feeds)[0]


def powers_of_two(*shape: int) -> Array:
    return np.asarray(2.0 ** rng.integers(-8, -5, shape), np.float32)


def random_weights(axis: int, *shape: int) -> Quantised:
    dtype, each = byte_type(), pick([], [shape[axis]])
    values = steps(dtype, *shape)
    middle = np.full(each, ends(dtype)[0] + 128, dtype)
    return Quantised(values, values, powers_of_two(*each), pick(middle, central(dtype, *each)), axis)


class Network:
    """A growing graph. Steps work on its newest activation, `x`, and may read earlier ones again."""

    def __init__(self, value: Array) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.weights: list[onnx.TensorProto] = []
        self.activations: list[Quantised] = []
        self.usual_type = byte_type()
        self.quantize("input", value)

    @property
    def x(self) -> Quantised:
        return self.activations[-1]

    def name_of(self, operand: str | Array) -> str:
        if isinstance(operand, str):
            return operand
        self.weights.append(numpy_helper.from_array(operand, f"w{len(self.weights)}"))
        return self.weights[-1].name

    def add(self, op: str, *operands: str | Array, **attributes: Any) -> str:
        name, inputs = f"t{len(self.nodes)}", [self.name_of(operand) for operand in operands]
        self.nodes.append(helper.make_node(op, inputs, [name], **attributes))
        return name

    def dequantize(self, x: Quantised) -> str:
        return self.add("DequantizeLinear", *x.inputs, axis=x.axis)

    def calibrate(self, real: Array, dtype: Any = None) -> tuple[Array, Array]:
        """A scale and zero point that spread the values over the type's range, and may saturate the largest."""
        dtype = dtype or pick(*[self.usual_type] * 4, byte_type())
        zero = pick(central(dtype), np.asarray(ends(dtype)[0] + (0 if real.min() >= 0 else 128), dtype))
        return np.asarray(2.0 ** np.round(np.log2((np.abs(real).max() or 1) / 128)), np.float32), zero

    def keep(self, name: str, real: Array, scale: Array, zero: Array) -> None:
        self.activations.append(Quantised(name, saturated(real / scale, zero), scale, zero))

    def quantize(self, name: str, real: Array, like: tuple[Array, Array] | None = None) -> None:
        scale, zero = like or self.calibrate(real)
        self.keep(self.add("QuantizeLinear", name, scale, zero), real, scale, zero)

    def activate(self, name: str, real: Array) -> None:
        """Quantises a layer's float result, perhaps after an activation function."""
        if between(0, 1):
            limit = np.asarray(np.ceil(np.abs(real).max() / 2), np.float32)
            op, bounds, attributes = pick(
                ("Relu", (), {}), ("Clip", (np.zeros((), np.float32), limit), {}), ("LeakyRelu", (), {"alpha": 0.25})
            )
            name, real = self.add(op, name, *bounds, **attributes), evaluate(op, real, *bounds, **attributes)
        self.quantize(name, real)

    def earlier(self) -> Quantised:
        """Any activation of the newest one's shape."""
        return pick(*(other for other in self.activations if other.steps.shape == self.x.steps.shape))


def layer(n: Network, op: str, *operands: Quantised, **attributes: Any) -> None:
    """A float operator between DequantizeLinear and QuantizeLinear, or ONNX Runtime's QLinear form of it."""
    real, dtype = evaluate(op, *(x.real for x in operands), **attributes), operands[0].zero.dtype
    if between(0, 1) or any(x.zero.dtype != dtype for x in operands):
        n.activate(n.add(op, *map(n.dequantize, operands), **attributes), real)
        return
    result, inputs = n.calibrate(real, dtype.type), [part for x in operands for part in x.inputs]
    inputs = [*result, *inputs] if op == "Concat" else [*inputs, *result]
    n.keep(n.add(f"QLinear{op}", *inputs, domain=CONTRIBUTED, **attributes), real, *result)


def product(n: Network, op: str, x: Quantised, w: Quantised, biased: bool, **attributes: Any) -> None:
    """A Conv or MatMul in the QDQ, QLinear or Integer spelling."""
    along = (-1, 1, 1) if op == "Conv" else (-1,)
    real, unit = evaluate(op, x.real, w.real, **attributes), np.asarray(x.scale * w.scale)
    bias = rng.integers(-9000, 9000, real.shape[-len(along)]).astype(np.int32) * biased
    real = real + (bias * unit).astype(np.float32).reshape(along)
    spelling = pick("qdq", "qdq", "qlinear", "integer")
    if spelling == "qlinear" and (op == "Conv" or not biased):
        result = n.calibrate(real)
        n.keep(n.add(f"QLinear{op}", *x.inputs, *w.inputs, *result, *[bias] * biased, **attributes), real, *result)
        return
    if spelling == "integer":
        sums = n.add(f"{op}Integer", x.source, w.source, x.zero, w.zero, **attributes)
        name = n.add("Mul", n.add("Cast", sums, to=TensorProto.FLOAT), unit.reshape(along))
    else:
        inner = [n.add("DequantizeLinear", bias, unit, axis=0)] if biased and op == "Conv" else []
        name, biased = n.add(op, n.dequantize(x), n.dequantize(w), *inner, **attributes), biased and not inner
    n.activate(n.add("Add", name, (bias * unit).astype(np.float32).reshape(along)) if biased else name, real)


def conv(n: Network) -> None:
    channels, size = n.x.steps.shape[1], pick(1, 3, 3, 5)
    groups = pick(1, 1, channels, pick(*(count for count in range(1, channels + 1) if channels % count == 0)))
    if channels // groups * size**2 > MAX_DEPTH:
        size = 1
    filters = pick(4, 16, 19, 33) if groups == 1 else groups * pick(1, 1, 2, 3)
    dilation = pick(1, 1, 1, 2)
    pads = [size // 2 * dilation + pick(0, 0, 0, 1) for _ in range(4)]
    w = random_weights(0, filters, channels // groups, size, size)
    window = {"pads": pads, "strides": [pick(1, 1, 2)] * 2, "dilations": [dilation] * 2}
    product(n, "Conv", n.x, w, between(0, 2) > 0, group=groups, **window)


def matmul(n: Network) -> None:
    product(n, "MatMul", n.x, random_weights(1, n.x.steps.shape[3], pick(1, 5, 16, 35)), between(0, 1) > 0)


def move(n: Network, op: str, *constants: Array, **attributes: Any) -> None:
    """An operator that keeps the scale, applied to the integers or to the real values."""
    x = n.x
    real = evaluate(op, x.real, *constants, **attributes)
    if between(0, 1):
        n.keep(n.add(op, x.source, *constants, **attributes), real, x.scale, x.zero)
    else:
        n.quantize(n.add(op, n.dequantize(x), *constants, **attributes), real, pick(None, (x.scale, x.zero)))


def gemm(n: Network) -> None:
    shape, columns = n.x.steps.shape, pick(3, 16, 21)
    move(n, "Reshape", ints([-1, shape[3]]))
    x, w = n.activations.pop(), random_weights(0, columns, shape[3])
    bias, unit = rng.integers(-9000, 9000, columns).astype(np.int32), np.asarray(x.scale * w.scale)
    real = x.real @ w.real.T + (bias * unit).astype(np.float32)
    if between(0, 1):
        inputs = n.dequantize(x), n.dequantize(w), n.add("DequantizeLinear", bias, unit, axis=0)
        n.activate(n.add("Gemm", *inputs, transB=1), real)
    elif between(0, 1):
        n.activate(n.add("QGemm", *x.inputs, *w.inputs, bias, transB=1, domain=CONTRIBUTED), real)
    else:
        result = n.calibrate(real)
        n.keep(n.add("QGemm", *x.inputs, *w.inputs, bias, *result, transB=1, domain=CONTRIBUTED), real, *result)
    move(n, "Reshape", ints([*shape[:3], columns]))


def correlate(n: Network) -> None:
    """A product of two activations."""
    first = n.earlier()
    move(n, "Transpose", perm=[0, 1, 3, 2])
    product(n, "MatMul", first, n.x, False)


def join(n: Network) -> None:
    other = n.earlier()
    close = abs(np.log2(n.x.scale / other.scale)) <= 12  # Otherwise their sum needs more than 24 bits.
    layer(n, pick("Add", "Add", "Mul") if close else "Mul", n.x, other)


def residual(n: Network) -> None:
    x, channels = n.x, n.x.steps.shape[1]
    size, groups = pick((1, 1), (3, channels))
    product(
        n,
        "Conv",
        x,
        random_weights(0, channels, channels // groups, size, size),
        True,
        group=groups,
        pads=[size // 2] * 4,
    )
    layer(n, "Add", n.x, x)


def concat(n: Network) -> None:
    layer(n, "Concat", n.x, n.earlier(), axis=pick(1, 1, 3))


def max_pool(n: Network) -> None:
    move(n, "MaxPool", kernel_shape=[3, 3], pads=[1] * 4, strides=[pick(1, 2)] * 2)


def average_pool(n: Network) -> None:
    area = n.x.steps[0, 0].size
    if area & (area - 1) == 0:
        whole = n.x
        layer(n, "GlobalAveragePool", whole)
        layer(n, "Mul", whole, n.x)
    else:
        window = {"kernel_shape": [2, 2], "pads": [1, 1, 0, 0], "strides": [pick(1, 2)] * 2}
        layer(n, "AveragePool", n.x, count_include_pad=between(0, 1), **window)


def transpose(n: Network) -> None:
    move(n, "Transpose", perm=[0, *(1 + rng.permutation(3)).tolist()])


def dynamic(n: Network) -> None:
    """A dynamic scale is a power of two if the values span 255 steps, so they are first made to saturate both ways."""
    x = n.x
    reach = min(x.real.max(), -x.real.min())
    if reach <= 0:
        return
    scale = np.asarray(2.0 ** np.floor(np.log2(reach / 160)), np.float32)
    n.quantize(n.dequantize(x), x.real, (scale, central(np.uint8)))
    x, w = n.x, random_weights(1, n.x.steps.shape[3], pick(5, 16, 35))
    floats, real, spelling = n.dequantize(x), x.real @ w.real, between(0, 2)
    if spelling == 0:
        n.activate(n.add("DynamicQuantizeMatMul", floats, *w.inputs, domain=CONTRIBUTED), real)
        return
    a = n.add("DynamicQuantizeLinear", floats)
    a_scale, a_zero = f"{a}_scale", f"{a}_zero"
    n.nodes[-1].output.extend([a_scale, a_zero])
    if spelling == 1:
        name = n.add("MatMulIntegerToFloat", a, w.source, a_scale, w.scale, a_zero, w.zero, domain=CONTRIBUTED)
    else:
        sums = n.add("Cast", n.add("MatMulInteger", a, w.source, a_zero, w.zero), to=TensorProto.FLOAT)
        name = n.add("Mul", sums, n.add("Mul", a_scale, w.scale))
    n.activate(name, real)


def block_weights(n: Network) -> None:
    """Only the weights of this product are quantised."""
    depth, columns, block, dtype = n.x.steps.shape[3], pick(5, 16, 35), pick(16, 32), pick(INT4, UINT4, np.uint8)
    blocks, bits = -(-depth // block), 8 if dtype == np.uint8 else 4
    if depth * 4 > MAX_DEPTH and bits == 8:  # The blocks' scales differ by up to two bits.
        return
    stored, zero, scale = (
        steps(dtype, blocks * block, columns),
        steps(dtype, blocks, columns),
        powers_of_two(blocks, columns),
    )
    matrix = (stored.astype(np.float32) - zero.astype(np.float32).repeat(block, 0)) * scale.repeat(block, 0)
    if dtype == INT4 or between(0, 1):
        w = n.add("DequantizeLinear", stored[:depth], scale, zero, axis=0, block_size=block)
        name = n.add("MatMul", n.dequantize(n.x), w)
    else:
        inputs = pack(stored.T.reshape(columns, blocks, block), bits), scale.T, pack(zero.T, bits)
        attributes = {"K": depth, "N": columns, "bits": bits, "block_size": block}
        name = n.add("MatMulNBits", n.dequantize(n.x), *inputs, domain=CONTRIBUTED, **attributes)
    n.activate(name, n.x.real @ matrix[:depth])


def half_weights(n: Network) -> None:
    op, shape = pick(("Conv", (pick(4, 19), n.x.steps.shape[1], 1, 1)), ("MatMul", (n.x.steps.shape[3], pick(5, 16))))
    w = steps(np.int8, *shape) / np.float32(256)
    widened = n.add("Cast", w.astype(np.float16), to=TensorProto.FLOAT)
    n.activate(n.add(op, n.dequantize(n.x), widened), evaluate(op, n.x.real, w))


STEPS: list[Callable[[Network], None]] = [
    *(conv, conv, conv, conv, residual, matmul, gemm, correlate, join, concat, max_pool, average_pool, transpose),
    *(dynamic, block_weights, half_weights),
]


def quantised_network() -> tuple[onnx.ModelProto, Array, list[Array]]:
    """A model, a value for its one input, and its outputs."""
    value = normal(pick(1, 1, 2), pick(1, 3, 8, 16, 21), pick(4, 8, between(1, 11)), pick(4, 8, 37, between(1, 11)))
    n = Network(value)
    for _ in range(between(2, 5)):
        pick(*STEPS)(n)
        if n.x.steps.size > MAX_ELEMENTS or max(n.x.steps.shape) > MAX_DEPTH:
            break
    outputs = dict([pick((n.x.source, n.x.steps), (n.dequantize(n.x), n.x.real))])
    if between(0, 3) == 0:
        other = pick(*n.activations)
        outputs[other.source] = other.steps
    ports = [value_info("input", value)], [value_info(name, array) for name, array in outputs.items()]
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid(CONTRIBUTED, 1)]
    graph = helper.make_graph(n.nodes, "quantised", *ports, n.weights)
    return helper.make_model(graph, ir_version=10, opset_imports=opsets), value, list(outputs.values())
