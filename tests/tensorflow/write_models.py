"""Writes the models in models/, with TensorFlow's own results as the right answers. It needs TensorFlow and Keras 3.

Each folder has inputs.npz, expected.npz, and a model.pb, a model.pbtxt or a saved_model. Some have
failing.npz, with inputs that TensorFlow refuses.
"""

import shutil
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from keras import layers
from operator_cases import FAMILIES, channels_first, normal, traced
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

MODELS = Path(__file__).parent / "models"
v1 = tf.compat.v1


def folder_for(name, inputs, expected):
    folder = MODELS / name
    folder.mkdir(parents=True)
    np.savez_compressed(folder / "inputs.npz", **inputs)
    np.savez_compressed(folder / "expected.npz", **{key: np.asarray(value) for key, value in expected.items()})
    return folder


def write_graph(path, graph):
    graph.ClearField("debug_info")  # It holds this machine's paths.
    path.write_bytes(str(graph).encode() if path.suffix == ".pbtxt" else graph.SerializeToString(deterministic=True))


def operators():
    for family in FAMILIES:
        inputs, cases = family()
        function, names = traced(inputs, cases)
        # On a CPU, only XLA has kernels for NCHW.
        run = tf.function(function, jit_compile=True) if family is channels_first else function
        expected = dict(zip(names, run(*map(tf.constant, inputs.values())), strict=True))
        write_graph(folder_for(family.__name__, inputs, expected) / "model.pb", function.graph.as_graph_def())


def from_keras(name, model, inputs, frozen=True):
    for weight in model.weights:
        if "seed" not in weight.path:
            values = normal(*weight.shape) / 2
            weight.assign(np.abs(values) + 0.5 if weight.name == "moving_variance" else values)
    specs = [tf.TensorSpec(array.shape, array.dtype, key) for key, array in inputs.items()]

    def serve(*tensors):
        return {"y": tf.identity(model(list(tensors) if len(tensors) > 1 else tensors[0], training=False), "y")}

    folder = folder_for(name, inputs, serve(*inputs.values()))
    if frozen:
        function = tf.function(serve).get_concrete_function(*specs)
        write_graph(folder / "model.pb", convert_variables_to_constants_v2(function).graph.as_graph_def())
    archive = keras.export.ExportArchive()
    archive.track(model)
    archive.add_endpoint(
        "serve", serve, [tf.TensorSpec([None, *spec.shape[1:]], spec.dtype, spec.name) for spec in specs]
    )
    archive.write_out(str(folder / "saved_model"), verbose=False)


def vision():
    """tests/python/test_tensorflow.py builds the same layers in ONNX."""
    image = keras.Input((12, 12, 3))
    x = layers.ReLU()(layers.BatchNormalization()(layers.Conv2D(8, 3, padding="same", use_bias=False)(image)))
    y = layers.ReLU(6.0)(layers.BatchNormalization()(layers.DepthwiseConv2D(3, padding="same", dilation_rate=2)(x)))
    x = layers.Add()([x, layers.BatchNormalization()(layers.Conv2D(8, 1)(y))])
    x = layers.Conv2D(16, 3, strides=2, activation="gelu")(layers.ZeroPadding2D(1)(x))
    x = layers.GlobalAveragePooling2D()(layers.MaxPooling2D(2)(x))
    x = layers.Softmax()(layers.Dense(5)(layers.Dropout(0.5)(x)))
    from_keras("vision", keras.Model(image, x), {"image": normal(1, 12, 12, 3)})


def transformer():
    ids, mask = keras.Input((6,), dtype="int32"), keras.Input((6,), dtype="bool")
    x = layers.Embedding(11, 8)(ids)
    attended = layers.MultiHeadAttention(2, 4)(x, x, attention_mask=mask[:, None, :], use_causal_mask=True)
    x = layers.LayerNormalization()(x + attended)
    x = layers.Dense(8)(layers.Dense(12, activation="gelu")(x))
    inputs = {"ids": np.array([[3, 10, 0, 7, 1, 1]], np.int32), "mask": np.array([[1, 1, 1, 1, 0, 0]], bool)}
    from_keras("transformer", keras.Model([ids, mask], layers.LSTM(4)(x)), inputs, frozen=False)


def session_era():
    """TensorFlow 1: reference variables, a training flag behind Switch and Merge, a saver, and stripped attributes."""
    v1.disable_control_flow_v2()
    with tf.Graph().as_default(), v1.Session() as session:
        x = v1.placeholder(tf.float32, [None, 5, 5, 2], "x")
        training = v1.placeholder_with_default(False, [], "training")
        weights = v1.Variable(normal(3, 3, 2, 3), name="weights", use_resource=False)
        bias = v1.Variable(normal(3), name="bias", use_resource=True)
        y = tf.nn.bias_add(tf.nn.conv2d(x, weights, 1, "SAME"), bias)
        y = v1.cond(training, lambda: tf.nn.dropout(y, 0.5), lambda: y * 0.5)
        y = tf.add(y, v1.cond(training, lambda: tf.constant(1.0), lambda: tf.constant(2.0)), "y")
        session.run(v1.global_variables_initializer())
        inputs = {"x": normal(2, 5, 5, 2)}
        folder = folder_for("session_era", inputs, {"y": session.run(y, {x: inputs["x"]})})
        frozen = v1.graph_util.convert_variables_to_constants(session, session.graph_def, ["y"])
        write_graph(folder / "model.pb", frozen)
        write_graph(folder / "model.pbtxt", frozen)
        write_graph(MODELS / "unfrozen.pb", v1.graph_util.extract_sub_graph(session.graph_def, ["y"]))
        builder = v1.saved_model.Builder(str(folder / "saved_model"))
        signatures = {"serving_default": v1.saved_model.predict_signature_def({"x": x}, {"y": y})}
        builder.add_meta_graph_and_variables(session, ["serve"], signatures, strip_default_attrs=True)
        builder.save()
    v1.enable_control_flow_v2()


def signatures():
    """Variables of one name, in shards so small that one is sliced; and signatures that cannot be imported."""
    module = tf.Module()
    module.table, module.weights = tf.Variable(normal(300, 3), name="w"), tf.Variable(normal(3, 3), name="w")

    def default(x, at):
        return {"product": x @ module.weights, "rows": tf.gather(module.table, at)}

    def stateful(x):
        module.weights.assign_add(tf.ones([3, 3]))
        return {"y": x @ module.weights}

    def exotic(x):
        return {"plain": -x, "rare": tf.math.lgamma(tf.math.lgamma(x)) + tf.math.digamma(x)}

    x, at = tf.TensorSpec([2, 3], tf.float32, "x"), tf.TensorSpec([2], tf.int64, "at")
    functions = {"serving_default": tf.function(default).get_concrete_function(x, at)}
    functions |= {function.__name__: tf.function(function).get_concrete_function(x) for function in (stateful, exotic)}
    inputs = {"x": normal(2, 3), "at": np.array([299, 1])}
    folder = folder_for("signatures", inputs, default(**inputs))
    options = tf.saved_model.SaveOptions(experimental_sharding_callback=tf.train.experimental.MaxShardSizePolicy(2400))
    tf.saved_model.save(module, str(folder / "saved_model"), functions, options)


def checks():
    """The same checks as TensorFlow 2 and 1 write them. Each array of failing.npz makes TensorFlow itself fail."""
    x = np.array([1, 2, 3], np.float32)
    at = np.array([[0], [2]], np.int32)
    inputs = {"asserted": x, "only_checked": x, "count": np.int32(1), "finite": x, "half": x.astype(np.float16)}
    inputs |= {"gathered": at, "gathered_nd": at, "scattered": at}
    failing = {
        "asserted": -x,
        "only_checked": x * 4,
        "count": np.int32(0),
        "finite": x - 2,
        "half": inputs["half"] * 99,
    }
    failing |= {"gathered": at - 1, "gathered_nd": at - 1, "scattered": at - 1}

    def checked(asserted, only_checked, count, finite, half, gathered, gathered_nd, scattered):
        guards = [
            tf.debugging.Assert(tf.reduce_all(asserted > 0), [asserted], name="asserted_check"),
            v1.assert_less(only_checked, 10.0, name="only_checked_check"),
            tf.debugging.Assert(count > 0, [count], name="count_check"),
        ]
        with tf.control_dependencies(guards):
            y = asserted + tf.debugging.check_numerics(1 / finite, "", name="finite_check")
        y += tf.cast(tf.debugging.check_numerics(half * half, "", name="half_check"), tf.float32)
        picked = tf.reshape(tf.gather(y, gathered), [2]) + tf.gather_nd(y, gathered_nd)
        return tf.identity(tf.tensor_scatter_nd_add(y, scattered, picked), "y")

    def write(name, graph, run):
        for key, value in failing.items():
            try:
                run(inputs | {key: value})
            except tf.errors.InvalidArgumentError:
                continue
            raise AssertionError(f"TensorFlow accepts the failing {key}")
        folder = folder_for(name, inputs, {"y": run(inputs)})
        np.savez_compressed(folder / "failing.npz", **failing)
        write_graph(folder / "model.pb", graph.as_graph_def())

    specs = [tf.TensorSpec(array.shape, array.dtype, key) for key, array in inputs.items()]
    function = tf.function(checked, autograph=False).get_concrete_function(*specs)
    write("checks", function.graph, lambda given: function(*map(tf.constant, given.values())))
    v1.disable_control_flow_v2()
    with tf.Graph().as_default() as graph, v1.Session() as session:
        y = checked(*(v1.placeholder(spec.dtype, spec.shape, spec.name) for spec in specs))
        write("session_era_checks", graph, lambda given: session.run(y, {f"{k}:0": v for k, v in given.items()}))
    v1.enable_control_flow_v2()


def varying():
    """The batch, the height and the width are open. The files whose names start with "small" are a second run."""
    kernel, spread = normal(3, 3, 2, 2) / 4, normal(3, 3, 1, 2) / 4

    def compute(x):
        batch, height, width = tf.shape(x)[0], tf.shape(x)[1], tf.shape(x)[2]
        low = tf.nn.avg_pool2d(tf.nn.conv2d(x, kernel, 2, "SAME"), 3, 1, "SAME")
        rows = tf.reshape(x, [batch, height * width, -1])
        square = tf.ones([width, width])
        results = [
            tf.image.resize(low, [height, width]) + x,
            tf.image.resize(x, tf.shape(x)[1:3] * 2, "nearest"),
            tf.image.resize(x, [5, 4], "bicubic"),
            v1.image.resize_nearest_neighbor(low, [height, width], align_corners=True),
            tf.nn.conv2d_transpose(x, spread, [batch, 2 * height, 2 * width, 1], 2),
            tf.nn.atrous_conv2d(x, kernel, 2, "SAME"),
            rows[:, -1] + tf.reduce_sum(rows[:, 1 : height * width // 2], 1),
            tf.slice(x, [0, 1, 0, 0], [-1, height - 1, width // 2, 1]),
            tf.linalg.band_part(square, -1, 0) * tf.cast(tf.range(width), tf.float32),
            tf.pad(x, [[0, 0], [0, -height % 4], [1, 1], [0, 0]]),
            tf.tile(tf.fill([batch, 1], tf.cast(tf.size(x), tf.float32)), [1, height]),
            tf.broadcast_to(tf.reduce_mean(x, [1, 2], True), tf.shape(x)) + tf.roll(x[:, ::-1], 3, 2),
        ]
        return {f"y{number}": tf.identity(result, f"y{number}") for number, result in enumerate(results)}

    function = tf.function(compute).get_concrete_function(tf.TensorSpec([None, None, None, 2], name="x"))
    large, small = normal(2, 9, 8, 2), normal(1, 2, 5, 2)
    folder = folder_for("varying", {"x": large}, function(tf.constant(large)))
    np.savez_compressed(folder / "small_inputs.npz", x=small)
    np.savez_compressed(folder / "small_expected.npz", **function(tf.constant(small)))
    write_graph(folder / "model.pb", function.graph.as_graph_def())


def main():
    shutil.rmtree(MODELS, ignore_errors=True)
    for write in (operators, vision, transformer, signatures, session_era, checks, varying):
        write()
    for needless in MODELS.glob("*/saved_model/fingerprint.pb"):
        needless.unlink()


if __name__ == "__main__":
    main()
