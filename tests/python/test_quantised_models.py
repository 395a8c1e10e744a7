"""Four-bit tensors, weights in blocks and dynamic quantisation against worked values, and what bad ones are told."""

from pathlib import Path

import nettune
import numpy as np
import onnx
import pytest
from networks import untuned
from onnx import TensorProto, helper, numpy_helper

INT4, UINT4 = (helper.tensor_dtype_to_np_dtype(code) for code in (TensorProto.INT4, TensorProto.UINT4))
RANDOM = np.random.default_rng(0)
f32, u8, i8 = np.float32, np.uint8, np.int8


def node(op, inputs, outputs="y", **attributes):
    domain, _, name = op.rpartition(".")
    names = [word.strip("_") for word in inputs.split()]  # An underscore is an input that is left out.
    return helper.make_node(name, names, outputs.split(), "layer", domain=domain, **attributes)


def model_of(nodes, feeds, weights):
    inputs = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
        for name, x in feeds.items()
    ]
    outputs = [helper.make_empty_tensor_value_info(name) for name in nodes[-1].output]
    stored = [
        w if isinstance(w, TensorProto) else numpy_helper.from_array(np.asarray(w), name) for name, w in weights.items()
    ]
    opsets = [helper.make_opsetid("", 23), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(helper.make_graph(nodes, "test", inputs, outputs, stored), opset_imports=opsets)


def run(nodes, feeds, weights):
    return untuned(nettune.import_model(model_of(nodes, feeds, weights))).run(feeds)


def assert_refused(nodes, feeds, weights, message):
    with pytest.raises(nettune.InputError, match=message):
        nettune.import_model(model_of(nodes, feeds, weights))


def assert_same(actual, expected):
    np.testing.assert_array_equal(actual, expected, strict=True)


@pytest.mark.parametrize("storage", ["raw", "int32_data", "external", "constant"])
@pytest.mark.parametrize(
    ("code", "expected"),
    [(TensorProto.UINT4, [0, 15, 7, 8, 1, 2, 9, 14, 3]), (TensorProto.INT4, [0, -1, 7, -8, 1, 2, -7, -2, 3])],
)
def test_four_bit_tensors_are_read_however_they_are_stored(storage, code, expected):
    packed = bytes([0xF0, 0x87, 0x21, 0xE9, 0x03])  # Rows of three do not start at whole bytes.
    data = {"int32_data": list(packed)} if storage == "int32_data" else {"raw_data": packed}
    tensor = TensorProto(name="w", data_type=code, dims=[3, 3], **data)
    nodes = [node("Transpose", "w", "t"), node("Cast", "t", "real", to=TensorProto.FLOAT), node("Add", "real x")]
    feeds, weights = {"x": np.zeros((3, 3), f32)}, {"w": tensor}
    if storage == "constant":
        nodes.insert(0, node("Constant", "", "w", value=weights.pop("w")))
    onnx.save(
        model_of(nodes, feeds, weights),
        "model.onnx",
        save_as_external_data=storage == "external",
        location="w",
        size_threshold=0,
    )
    assert Path("w").exists() == (storage == "external")
    assert_same(untuned(nettune.import_model("model.onnx")).run(feeds)["y"], f32(expected).reshape(3, 3).T)


@pytest.mark.parametrize(
    ("zero", "attributes", "expected"),
    [
        (np.array(-3).astype(INT4), {}, [-8, -8, -5, -3, -1, 7, 7, -8]),
        (np.array(5).astype(UINT4), {}, [0, 0, 3, 5, 7, 15, 15, 0]),
        (None, {"output_dtype": TensorProto.INT4}, [-8, -8, -2, 0, 2, 7, 7, -8]),
        (None, {"output_dtype": TensorProto.UINT4}, [0, 0, 0, 0, 2, 15, 15, 0]),
    ],
)
def test_quantize_linear_saturates_to_four_bits(zero, attributes, expected):
    nodes = [
        node("QuantizeLinear", "x s" if zero is None else "x s moved", "q", **attributes),
        node("Cast", "q", to=TensorProto.INT32),
    ]
    weights = {"s": f32(2)}
    if zero is not None:
        nodes.insert(0, node("Identity", "z", "moved"))
        weights["z"] = zero
    x = f32([-1000, -18, -5, 1, 3, 40, np.inf, np.nan])
    assert_same(run(nodes, {"x": x}, weights)["y"], np.int32(expected))


NIBBLES = np.arange(4).astype(INT4)


@pytest.mark.parametrize(
    ("nodes", "feeds", "weights", "message"),
    [
        (
            [node("DequantizeLinear", "x s")],
            {"x": NIBBLES},
            {"s": f32(1)},
            'input "x": the element type int4 is not supported here',
        ),
        (
            [node("QuantizeLinear", "x s z", "q"), node("Transpose", "q")],
            {"x": f32([1])},
            {"s": f32(1), "z": NIBBLES[:1]},
            'output "y" has a type of four bits',
        ),
        (
            [node("Add", "x w")],
            {"x": i8([1])},
            {"w": NIBBLES},
            r'"layer" \(Add\): input 1 \("w"\) has a type of four bits',
        ),
        (
            [node("Cast", "x", to=TensorProto.UINT4)],
            {"x": f32([1])},
            {},
            r"\(Cast\): the element type uint4 is not supported here",
        ),
        ([node("CastLike", "x w")], {"x": f32([1])}, {"w": NIBBLES}, "casting to a type of four bits is not supported"),
        (
            [node("QuantizeLinear", "x s z", output_dtype=TensorProto.INT4)],
            {"x": f32([1])},
            {"s": f32(1), "z": i8(0)},
            "output_dtype is not the zero point's type",
        ),
        (
            [node("DequantizeLinear", "w s")],
            {"s": f32(1)},
            {"w": TensorProto(name="w", data_type=TensorProto.INT4, dims=[5], raw_data=b"ab")},
            'tensor "w": its 5 elements of four bits .* holds 2 bytes',
        ),
    ],
)
def test_four_bit_types_are_refused_where_they_have_no_meaning(nodes, feeds, weights, message):
    assert_refused(nodes, feeds, weights, message)


# Each operator, with "s" where it takes a scale that is under test and "one" where it takes another.
READING = [
    node("DequantizeLinear", "q s z"),
    node("QLinearMatMul", "q one z q s z one z"),
    node("QLinearConv", "image s z image one z one z"),
    node("com.microsoft.QLinearAdd", "q one z q s z one z"),
    node("com.microsoft.QGemm", "q s z q one z"),
    node("com.microsoft.MatMulIntegerToFloat", "q q one s"),
    node("com.microsoft.DynamicQuantizeMatMul", "x q s"),
]
WRITING = [
    node("QuantizeLinear", "x s z"),
    node("QLinearMatMul", "q one z q one z s z"),
    node("QLinearConv", "image one z image one z s z"),
    node("com.microsoft.QLinearSigmoid", "q one z s z"),
    node("com.microsoft.QLinearConcat", "s z q one z", axis=0),
    node("com.microsoft.QGemm", "q one z q one z _ s z"),
]
OPERANDS = {"x": np.ones((2, 2), f32), "q": np.ones((2, 2), u8), "image": np.ones((1, 1, 2, 2), u8)}


@pytest.mark.parametrize(
    ("layer", "scale"),
    [*((n, s) for n in READING + WRITING for s in (np.inf, -np.inf, np.nan)), *((n, 0) for n in WRITING)],
)
def test_a_constant_scale_that_cannot_work_is_refused(layer, scale):
    message = rf'node "layer" \(.*{layer.op_type}\): input \d \("s"\) holds the scale {scale}'
    assert_refused([layer], OPERANDS, {"s": f32(scale), "one": f32(1), "z": u8(0)}, message)


def test_scales_that_are_zero_or_negative_follow_the_formula():
    nodes = [
        node("DequantizeLinear", "q negative z", "x"),
        node("MaxPool", "x", "pooled", kernel_shape=[2]),
        node("DequantizeLinear", "w by_channel", "filters", axis=0),
        node("Conv", "pooled filters", "sums"),
        node("Relu", "sums", "active"),
        node("QuantizeLinear", "active negative z"),
    ]
    weights = {"negative": f32(-0.5), "z": u8(100), "w": i8([[[2]], [[2]], [[2]]]), "by_channel": f32([1, 0, -2])}
    # The pooled values are 5, 5 and -2.
    assert_same(
        run(nodes, {"q": u8([[[98, 90, 104, 110]]])}, weights)["y"], u8([[[80, 80, 100], [100] * 3, [100, 100, 84]]])
    )


def test_scales_that_are_inputs_follow_the_formula():
    scales = f32([0, 0, 0, np.inf, np.nan, -2])
    quantised = run(
        [node("QuantizeLinear", "x s z", axis=0)], {"x": f32([3, -3, 0, 3, 3, 8]), "s": scales}, {"z": i8([5] * 6)}
    )
    assert_same(quantised["y"], i8([127, -128, -128, 5, -128, 1]))
    real = run([node("DequantizeLinear", "q s", axis=0)], {"q": i8([3, -3, 0, -3, 3, 8]), "s": scales}, {})
    assert_same(real["y"], f32([0, 0, 0, -np.inf, np.nan, -16]))


@pytest.mark.parametrize("op", ["QuantizeLinear", "DequantizeLinear"])
@pytest.mark.parametrize(
    ("shape", "block", "message"),
    [
        ((3, 2), 4, "the scale for blocks of 4 along axis 1 of 3x10 must have the shape 3x3, not 3x2"),
        ((1, 1), 4, "must have the shape 3x3, not 1x1"),
        ((3,), 0, "the scale for axis 1 of 3x10 must have the shape 10, not 3"),
        ((), -1, "the block size -1 is out of range"),
    ],
)
def test_scales_must_fit_the_shape(op, shape, block, message):
    x = np.ones((3, 10), f32 if op == "QuantizeLinear" else u8)
    assert_refused([node(op, "x s", block_size=block)], {"x": x}, {"s": np.ones(shape, f32)}, f'"layer" .*{message}')


@pytest.mark.parametrize(
    ("attributes", "weights", "message"),
    [
        ({"K": 41}, {}, r'K is 41, but input 0 \("x"\) has the shape 2x40'),
        ({"N": 0}, {}, "K and N must be positive"),
        ({"bits": 3}, {}, "bits is 3, and must be 2, 4 or 8"),
        ({"block_size": 24}, {}, "block_size is 24, and must be a power of two"),
        ({"block_size": 32}, {}, r'input 1 \("w"\) has the shape 5x3x8, but .* call for 5x2x16'),
        ({"accuracy_level": 5}, {}, "accuracy_level is 5"),
        ({"weight_prepacked": 1}, {}, "weight_prepacked is not supported"),
        ({}, {"w": np.ones((5, 3, 8), i8)}, "must be uint8, not int8"),
        ({}, {"s": np.ones((3, 5), f32)}, "has the shape 3x5, but .* call for 5x3"),
        ({}, {"z": np.ones(8, u8)}, "has the shape 8, but .* call for 5x2"),
        ({}, {"g": np.zeros(7, np.int32)}, "g_idx must have the shape 40, not 7"),
        ({}, {"g": np.full(40, 3, np.int32)}, "index 3 is out of range"),
        ({}, {"b": np.ones(1, f32)}, "the bias must have the shape 5"),
    ],
)
def test_matmul_n_bits_checks_its_operands(attributes, weights, message):
    good = {"w": np.ones((5, 3, 8), u8), "s": np.ones((5, 3), f32), "z": np.ones((5, 2), u8)}
    good |= {"g": np.arange(40, dtype=np.int32) // 16, "b": np.ones(5, f32)}
    layer = node("com.microsoft.MatMulNBits", "x w s z g b", **{"K": 40, "N": 5, "block_size": 16} | attributes)
    assert_refused([layer], {"x": np.ones((2, 40), f32)}, good | weights, f'"layer" .*{message}')


@pytest.mark.parametrize(
    ("attributes", "weights", "message"),
    [
        ({"block_size": 32}, {}, "the scales must have the shape 6x2, not 6x3"),
        ({"gather_axis": 1}, {}, "gather_axis must be the first axis"),
        ({}, {"z": np.ones((6, 3), u8)}, "the zero points must have the shape 6x2, not 6x3"),
        ({}, {"z": np.ones((6, 2)).astype(UINT4)}, "the zero points must have the type of the data"),
        ({}, {"w": np.ones((6, 24), i8)}, "the data must be int4, uint4 or uint8"),
    ],
)
def test_gather_block_quantized_checks_its_operands(attributes, weights, message):
    good = {"w": np.ones((6, 24), u8), "s": np.ones((6, 3), f32), "z": np.ones((6, 2), u8)}
    layer = node("com.microsoft.GatherBlockQuantized", "w i s z", **{"block_size": 16} | attributes)
    assert_refused([layer], {"i": np.int64([0])}, good | weights, f'"layer" .*{message}')


@pytest.mark.parametrize(
    ("rows", "depth", "bits", "block"), [(1, 128, 4, 32), (9, 70, 4, 16), (3, 100, 8, 32), (2, 64, 2, 64)]
)
def test_accuracy_level_4_rounds_each_block_of_the_activations_to_int8(rows, depth, bits, block):
    columns, blocks = 21, -(-depth // block)
    # Each block's largest value is 127 times a power of two, and nothing is near a tie, so the steps are known.
    steps = RANDOM.integers(-126, 127, (rows, blocks, block)).astype(np.float64)
    noise = RANDOM.uniform(-0.4, 0.4, steps.shape)
    steps[..., 0], noise[..., 0] = RANDOM.choice([-127, 127], (rows, blocks)), 0
    sizes = 2.0 ** RANDOM.integers(-9, -5, (rows, blocks, 1))
    sizes[0, 0] = blocks == 1  # A block of zeros has no scale to divide by.
    x, rounded = ((values * sizes).reshape(rows, -1)[:, :depth] for values in (steps + noise, steps))
    stored = RANDOM.integers(0, 2**bits, (columns, blocks, block))
    packed = (stored.reshape(columns, blocks, -1, 8 // bits) << np.arange(0, 8, bits)).sum(-1).astype(u8)
    scales, zeros = RANDOM.standard_normal((columns, blocks), f32), RANDOM.integers(0, 2**bits, (columns, blocks))
    layer = node(
        "com.microsoft.MatMulNBits", "x w s z", K=depth, N=columns, bits=bits, block_size=block, accuracy_level=4
    )
    actual = run([layer], {"x": x.astype(f32)}, {"w": packed, "s": scales, "z": zeros.astype(f32)})["y"]
    expected = rounded @ ((stored - zeros[..., None]) * scales[..., None]).reshape(columns, -1)[:, :depth].T
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-5 * np.abs(expected).max())


@pytest.mark.parametrize("dtype", [INT4, UINT4, u8])
def test_a_gathered_table_stays_in_four_bits(dtype):
    rows, width = 4096, 256
    table = RANDOM.integers(0, 8, (rows, width // 2 if dtype == u8 else width)).astype(dtype)
    scales = np.ones((rows, width // 128), f32)
    model = model_of(
        [node("com.microsoft.GatherBlockQuantized", "w i s")], {"i": np.int64([[5, 9]])}, {"w": table, "s": scales}
    )
    with pytest.warns(nettune.FallbackWarning):
        nettune.compile(nettune.import_model(model), logs=[]).save("model.ntm")
    assert Path("model.ntm").stat().st_size < 1.15 * model.ByteSize()


@pytest.mark.parametrize("shape", [(5, 7), (3000,), (1, 2500), (70, 33), (2, 3, 19, 21)])
def test_dynamic_quantisation_is_the_specifications(shape):
    noise = RANDOM.standard_normal(shape, f32)
    model = untuned(nettune.import_model(model_of([node("DynamicQuantizeLinear", "x", "y s z")], {"x": noise}, {})))
    at_the_ends = noise.copy()
    at_the_ends.flat[[0, -1]] = 9, -11
    for x in (noise, at_the_ends, -at_the_ends, np.abs(noise) + 1, -np.abs(noise) - 1, noise * f32(1e-30), noise * 0):
        low, high = min(x.min(), f32(0)), max(x.max(), f32(0))
        scale = (high - low) / f32(255) if high > low else f32(1)
        zero = np.rint(-low / scale)
        results = model.run({"x": x})
        assert (results["s"], results["z"]) == (scale, zero)
        assert_same(results["y"], np.clip(np.rint(x / scale) + zero, 0, 255).astype(u8))
