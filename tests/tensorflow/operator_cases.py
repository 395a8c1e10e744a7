"""Calls of TensorFlow's operators, by family. Each family is its inputs, and functions of them by name."""

import inspect
from types import SimpleNamespace

import numpy as np
import tensorflow as tf

ops = tf.raw_ops
rng = np.random.default_rng(0)


def normal(*shape):
    return rng.standard_normal(shape, np.float32)


def call(name, *arguments, **attributes):
    """The operator itself, with its inputs by position."""
    function = getattr(ops, name)
    return function(**dict(zip(inspect.signature(function).parameters, arguments, strict=False)), **attributes)


def each(names, operands):
    return {name: lambda t, name=name: call(name, *operands(t)) for name in names.split()}


def elementwise():
    x = np.array([[-7.5, -2.5, -0.5, 0, 0.25], [0.5, 1.5, 2.75, 6.5, 1e-4]], np.float32)
    inputs = {
        "x": x,
        "y": np.array([2, -0.75, 3, 0.5, -4], np.float32),
        "odd": np.array([np.nan, np.inf, -np.inf, 0, 1], np.float32),
        "i": np.array([7, -7, 7, -7, 6, 0], np.int32),
        "j": np.array([2, 2, -2, -2, 3, 5], np.int32),
        "half": x.astype(np.float16),
    }
    cases = each(
        "Abs Neg Ceil Floor Round Rint Exp Erf Erfc Tanh Sin Cos Tan Atan Square Expm1 Sinh Cosh Asinh Sign Relu Relu6 "
        "LeakyRelu Elu Selu Sigmoid Softplus Softsign ZerosLike OnesLike StopGradient PreventGradient Snapshot",
        lambda t: [t.x],
    )
    cases |= each("Sqrt Rsqrt Log Log1p Reciprocal Inv Acosh", lambda t: [tf.abs(t.x) + 1])
    cases |= each("Asin Acos Atanh", lambda t: [t.x / 8])
    cases |= each("IsNan IsInf IsFinite", lambda t: [t.odd])
    arithmetic = "Sub Mul Div FloorDiv TruncateDiv Mod TruncateMod FloorMod Maximum Minimum SquaredDifference"
    cases |= each(arithmetic + " Add AddV2 RealDiv", lambda t: [t.x, t.y])
    cases |= {f"int_{name}": case for name, case in each(arithmetic, lambda t: [t.i, t.j]).items()}
    cases |= each("Equal NotEqual Less LessEqual Greater GreaterEqual", lambda t: [t.i // 3, t.j])
    cases |= each("BitwiseAnd BitwiseOr BitwiseXor", lambda t: [t.i, t.j])
    cases |= each("LogicalAnd LogicalOr", lambda t: [t.i > 0, t.j > 0])
    cases |= each("DivNoNan MulNoNan", lambda t: [t.odd[:, None], t.x[0]])
    return inputs, cases | {
        "Invert": lambda t: call("Invert", t.i),
        "LogicalNot": lambda t: ~(t.x > 0),
        "Pow": lambda t: [tf.abs(t.y) ** t.x, t.x**3],
        "AddN": lambda t: tf.add_n([t.x, t.x * 2, -t.x]),
        "BiasAdd": lambda t: [tf.nn.bias_add(t.x, t.y), call("BiasAddV1", t.x, t.y)],
        "Select": lambda t: [call("Select", t.y[:2] > 0, t.x, -t.x), tf.where(t.y > 0, t.x, 1.0)],
        "ClipByValue": lambda t: call("ClipByValue", t.x, -1.0, 2.0),
        "Cast": lambda t: [tf.cast(t.x, kind) for kind in (tf.int32, tf.bool, tf.float64, tf.float16)],
        "half": lambda t: t.half * tf.constant([0.5, 2, 1, 4, 3], tf.float16) + tf.constant(1, tf.float16, [5]),
        "gelu": lambda t: [tf.nn.gelu(t.x), tf.nn.gelu(t.x, approximate=True)],
        "checked": lambda t: tf.ensure_shape(tf.debugging.check_numerics(t.x, "x"), [2, 5]),
        "swish": lambda t: tf.nn.silu(t.x),
    }


def movement():
    inputs = {"x": normal(2, 4, 6, 3), "m": normal(4, 5), "at": np.array([[2, 0, 1], [3, 3, 0]], np.int32)}
    borders = [[0, 0], [1, 2], [3, 0], [0, 1]]
    slices = np.s_[
        (1,),
        (-1, slice(1, None)),
        (..., 1),
        (None, ..., None, slice(None, None, -1)),
        (slice(None), slice(3, 0, -2), None, -2),
        (0, ..., slice(-100, 100, 2), slice(None)),
        (slice(None), slice(-100, None, -1)),
        (slice(None), slice(100, -100, -3)),
        (1, 2, 3, 0),
    ]
    return inputs, {
        "StridedSlice": lambda t: [t.x[index] for index in slices],
        "Slice": lambda t: tf.slice(t.x, [0, 1, 2, 0], [-1, 2, 3, -1]),
        "Reshape": lambda t: tf.reshape(t.x, [tf.shape(t.x)[0], -1, tf.size(t.m) // 5]),
        "Squeeze": lambda t: [tf.squeeze(t.x[:1, :, :1]), tf.squeeze(t.x[:1, :, :1], [-2])],
        "ExpandDims": lambda t: tf.expand_dims(t.m, -2),
        "Transpose": lambda t: tf.transpose(t.x, [2, 0, 3, 1]),
        "BroadcastTo": lambda t: tf.broadcast_to(t.m, call("BroadcastArgs", call("Shape", t.m), [2, 1, 1])),
        "Tile": lambda t: tf.tile(t.m, [2, 3]),
        "Concat": lambda t: [tf.concat([t.m, -t.m[:, :2]], -1), call("Concat", 0, [t.m, t.m[1:]])],
        "Pack": lambda t: tf.stack([t.m, -t.m], -1),
        "Unpack": lambda t: tf.unstack(t.x, axis=-1)[::-1],
        "Split": lambda t: tf.split(t.x, 3, 2) + tf.split(t.m, [1, -1, 2], 1),
        "Pad": lambda t: [tf.pad(t.x, borders, mode) for mode in ("CONSTANT", "REFLECT", "SYMMETRIC")],
        "PadV2": lambda t: tf.pad(t.x, borders, constant_values=2.5),
        "SpaceToBatchND": lambda t: tf.space_to_batch(t.x, [2, 3], [[1, 1], [0, 3]]),
        "BatchToSpaceND": lambda t: tf.batch_to_space(t.x, [1, 2], [[1, 0], [2, 1]]),
        "ReverseV2": lambda t: tf.reverse(t.x, [1, -1]),
        "Roll": lambda t: tf.roll(t.x, [-1, 8], [1, 2]),
        "MatrixBandPart": lambda t: [tf.linalg.band_part(t.m, -1, 0), tf.linalg.band_part(t.x, 2, 1)],
        "Gather": lambda t: [call("Gather", t.m, t.at), tf.gather(t.x, t.at, axis=2), tf.gather(t.m, [4, 1], axis=1)],
        "batched_gather": lambda t: call("GatherV2", t.x, t.at, 2, batch_dims=1),
        "GatherNd": lambda t: tf.gather_nd(t.m, tf.transpose(t.at)),
        "ScatterNd": lambda t: tf.scatter_nd(t.at[1][:, None], t.m[:3], [6, 5]),
        "TensorScatter": lambda t: [
            call(name, t.m, t.at[0][:, None], t.m[1:]) for name in ("TensorScatterUpdate", "TensorScatterAdd")
        ],
        "Fill": lambda t: call("Fill", [2, 3], t.m[0, 0]),
        "Range": lambda t: [call("Range", 9, -4, -3), call("Range", 0.5, 2.0, 0.25)],
        "OneHot": lambda t: tf.one_hot(t.at - 1, 3, 5.0, -1.0, axis=1),
        "Shape": lambda t: [*call("ShapeN", [t.x, t.m], out_type=tf.int64), call("Rank", t.x), call("Size", t.x)],
        "repeated_constant": lambda t: [t.m + tf.constant(0.5, shape=[4, 5]), tf.constant(True, shape=[3])],
    }


def reductions():
    inputs = {"x": normal(2, 3, 4, 5), "a": normal(3, 4), "b": normal(5, 4), "i": np.array([[5, -8, 1]], np.int32)}
    cases = each("Sum Prod Max Min Mean", lambda t: [t.x, [-1, 1]])
    cases |= each("All Any", lambda t: [t.x > -0.5, 1])
    cases |= each("ArgMax ArgMin Cumsum Cumprod", lambda t: [t.x, -2])
    cases |= each("Softmax LogSoftmax", lambda t: [t.x])
    return inputs, cases | {
        "kept": lambda t: tf.reduce_mean(t.x, [1, 2], keepdims=True),
        "no_axes": lambda t: call("Sum", t.a, tf.constant([], tf.int32)),
        "int_mean": lambda t: tf.reduce_mean(t.i),
        "narrow_position": lambda t: tf.argmax(t.a, 1, tf.int32),
        "backwards": lambda t: tf.cumsum(t.a, 1, exclusive=True, reverse=True),
        "TopKV2": lambda t: list(tf.math.top_k(t.x, 2)),
        "MatMul": lambda t: [tf.matmul(t.a, t.b, transpose_b=True), tf.matmul(t.a, t.a, transpose_a=True)],
        "BatchMatMul": lambda t: [
            call("BatchMatMul", t.x, t.x, adj_x=True),
            call("BatchMatMulV2", t.a, t.x),
            call("BatchMatMulV3", t.x, t.x[0], tf.float32, adj_y=True),
        ],
        "Einsum": lambda t: [tf.einsum("abcd,dc->abd", t.x, t.b), tf.einsum("...cd,ec->...ed", t.x, t.a)],
        "tensordot": lambda t: tf.tensordot(t.x, t.b, 1),
    }


def images():
    inputs = {"x": normal(2, 7, 6, 4), "volume": normal(1, 4, 5, 3, 2)}
    full, grouped, deep, back = normal(3, 2, 4, 3), normal(2, 2, 2, 4), normal(3, 3, 4, 2), normal(3, 2, 3, 4)
    cube = normal(2, 3, 2, 2, 2)
    scale, offset, mean, variance = normal(4), normal(4), normal(4), np.abs(normal(4))
    explicit = [[0, 0], [2, 0], [1, 2], [0, 0]]
    corners = [{}, {"align_corners": True}, {"half_pixel_centers": True}]

    def resized(name):
        return lambda t: [call(name, t.x[:1, ..., :1], size, **how) for size in ([10, 4], [14, 1]) for how in corners]

    def normalised(name, x):
        return call(name, x, scale, offset, mean, variance, is_training=False)[0]

    return inputs, {
        "Conv2D": lambda t: [tf.nn.conv2d(t.x, full, [2, 3], padding) for padding in ("SAME", "VALID", explicit)],
        "dilated": lambda t: tf.nn.conv2d(t.x, full, 1, "SAME", dilations=[2, 3]),
        "atrous": lambda t: [
            tf.nn.with_space_to_batch(t.x, [2, 3], padding, lambda x, _, p: tf.nn.conv2d(x, full, 1, p), full.shape)
            for padding in ("SAME", "VALID")
        ],
        "atrous_1d": lambda t: tf.nn.convolution(t.x[:, :, 0], full[:, 0], padding="SAME", dilations=2),
        "grouped": lambda t: tf.nn.conv2d(t.x, grouped, 1, "SAME"),
        "depthwise": lambda t: [
            tf.nn.depthwise_conv2d(t.x, deep, [1, 2, 2, 1], "SAME"),
            tf.nn.depthwise_conv2d(t.x, deep, [1, 1, 1, 1], "SAME", dilations=[2, 2]),
        ],
        "Conv3D": lambda t: tf.nn.conv3d(t.volume, cube, [1, 1, 2, 1, 1], "SAME"),
        "transposed": lambda t: [
            tf.nn.conv2d_transpose(t.x, back, [2, 14, 11, 3], 2, "SAME"),
            tf.nn.conv2d_transpose(t.x, back, [2, 16, 18, 3], [2, 3], "VALID"),
            tf.nn.conv2d_transpose(t.x, back, [2, 13, 9, 3], 2, explicit),
            tf.nn.conv3d_transpose(t.volume, cube, [1, 8, 9, 6, 2], 2, "SAME"),
        ],
        "transposed_dilated": lambda t: tf.nn.atrous_conv2d_transpose(t.x, back, [2, 7, 6, 3], 2, "SAME"),
        "pooling": lambda t: [
            pool(t.x - 2, [3, 2], [2, 1], padding)
            for pool in (tf.nn.max_pool2d, tf.nn.avg_pool2d)
            for padding in ("SAME", "VALID")
        ],
        "MaxPoolV2": lambda t: call("MaxPoolV2", t.x, [1, 2, 2, 1], [1, 2, 2, 1], "SAME"),
        "pooling_3d": lambda t: [pool(t.volume, 2, 2, "SAME") for pool in (tf.nn.max_pool3d, tf.nn.avg_pool3d)],
        "patches": lambda t: tf.image.extract_patches(t.x, [1, 2, 3, 1], [1, 3, 2, 1], [1, 2, 1, 1], "SAME"),
        "batch_norm": lambda t: [normalised(f"FusedBatchNorm{version}", t.x) for version in ("", "V2", "V3")],
        "batch_statistics": lambda t: call("FusedBatchNormV3", t.x, scale, offset, [], [], epsilon=0.01)[0],
        "LRN": lambda t: tf.nn.lrn(t.x, 1, 2.0, 0.3, 0.75),
        "depth": lambda t: [tf.nn.depth_to_space(t.x, 2), tf.nn.space_to_depth(t.x[:, 1:], 3)],
        "ResizeNearestNeighbor": resized("ResizeNearestNeighbor"),
        "ResizeBilinear": resized("ResizeBilinear"),
        "ResizeBicubic": resized("ResizeBicubic"),
    }


def channels_first():
    full, deep, back, scale = normal(3, 2, 4, 3), normal(3, 3, 4, 2), normal(3, 2, 3, 4), normal(4)
    explicit = [[0, 0], [0, 0], [2, 0], [1, 2]]
    statistics = [scale, normal(4), normal(4), np.abs(normal(4))]
    return {"x": normal(2, 4, 7, 6)}, {
        "Conv2D": lambda t: tf.nn.bias_add(tf.nn.conv2d(t.x, full, 2, explicit, "NCHW"), scale[:3], "NCHW"),
        "depthwise": lambda t: tf.nn.depthwise_conv2d(t.x, deep, [1, 1, 2, 2], "SAME", "NCHW"),
        "dilated": lambda t: tf.nn.depthwise_conv2d(t.x, deep, [1, 1, 1, 1], "SAME", "NCHW", [2, 3]),
        "transposed": lambda t: tf.nn.conv2d_transpose(t.x, back, [2, 3, 14, 11], 2, "SAME", "NCHW"),
        "pooling": lambda t: [pool(t.x, [3, 2], 2, "SAME", "NCHW") for pool in (tf.nn.max_pool2d, tf.nn.avg_pool2d)],
        "batch_norm": lambda t: call("FusedBatchNormV3", t.x, *statistics, is_training=False, data_format="NCHW")[0],
    }


def control():
    inputs = {"x": normal(3, 4)}

    @tf.function
    def inner(x):
        return tf.math.top_k(x, 2)[::-1], tf.split(x, 2, 1)[1], tf.nn.relu(x)

    def printing(x):
        tf.debugging.Assert(tf.reduce_all(x < 100), [x])
        return x * 3

    def rows(t):
        return tf.scan(lambda total, row: tf.tanh(total + row), t.x, tf.zeros(4))

    def counted(t, body):
        return tf.while_loop(lambda i, _: i < 3, lambda i, x: (i + 1, body(x)), (0, t.x))[1]

    def rank(t):
        return call("Rank", t.x)

    return inputs, {
        "calls": lambda t: tf.nest.flatten(tf.function(lambda x: inner(inner(x)[2] - 1))(t.x)),
        "stateful_call": lambda t: tf.function(printing)(t.x),
        "StatelessIf": lambda t: tf.cond(rank(t) > 1, lambda: t.x + 1, lambda: tf.math.lgamma(t.x)),
        "If": lambda t: tf.cond(rank(t) > 2, lambda: tf.random.normal([3, 4]), lambda: -t.x),
        "StatelessCase": lambda t: tf.switch_case(rank(t) - 1, [lambda: t.x, lambda: t.x * 2, lambda: t.x * 4]),
        "Case": lambda t: tf.switch_case(rank(t) + 5, [lambda: t.x, lambda: printing(t.x)]),
        "loops": lambda t: [counted(t, tf.sin), counted(t, printing), rows(t)],
    }


def edges():
    """Values at which a plausible formula is wrong. Each result is scaled so that the tolerance sees its errors."""
    inputs = {
        "tail": np.array([-3, 0, 1.4, 1.5, 1.6, 2.5, 4, 6, 9, np.inf], np.float32),
        "tenth": np.array([0.1, 0.7, 300], np.float16),
        "pixels": np.arange(20 * 26, dtype=np.float32).reshape(1, 20, 26, 1),
        "batch": np.sin(np.arange(48, dtype=np.float32)).reshape(2, 3, 4, 2),
    }
    corners = [{}, {"align_corners": True}, {"half_pixel_centers": True}]
    pair = np.array([0.5, 2], np.float32)

    def ties(t):
        images = [(t.pixels, [6, 64]), (t.pixels[:, :14, :7], [46, 21]), (t.pixels[:, :2, :3], [82, 5])]
        return [call("ResizeNearestNeighbor", *image, **corner) for image in images for corner in corners]

    def half_steps(t):
        product = t.tenth * tf.constant([10, 10, 300], tf.float16)
        return [tf.floor(product), tf.cast(product[:2], tf.int32), product >= 1, tf.math.is_inf(product)]

    def statistics(t, factor):
        return call("FusedBatchNormV3", t.batch, pair, pair, pair, pair, exponential_avg_factor=factor)[:3]

    return inputs, {
        "Erfc": lambda t: tf.math.log(tf.math.erfc(t.tail)),
        "Erfc64": lambda t: tf.cast(tf.math.log(tf.math.erfc(tf.cast(t.tail, tf.float64) * 2)), tf.float32),
        "ties": ties,
        "half_steps": half_steps,
        "statistics": lambda t: [statistics(t, 1.0), statistics(t, 0.25)],
    }


FAMILIES = [elementwise, movement, reductions, images, channels_first, control, edges]


def traced(inputs, cases):
    """One function of all the cases, whose results are nodes named for them; and those names."""
    names = []

    def everything(*tensors):
        given = SimpleNamespace(**dict(zip(inputs, tensors, strict=True)))
        results = {name: tf.nest.flatten(case(given)) for name, case in cases.items()}
        named = {f"result/{name}/{i}": value for name, values in results.items() for i, value in enumerate(values)}
        names.extend(named)
        return [tf.identity(value, name) for name, value in named.items()]

    specs = [tf.TensorSpec(array.shape, array.dtype, name) for name, array in inputs.items()]
    return tf.function(everything, autograph=False).get_concrete_function(*specs), names
