"""Export Keras applications, with seeded random weights, in TensorFlow's formats.

Writes OUT/tf_NAME/{model.pb,saved_model,inputs.npz,expected.npz}. The arrays are keyed
"input" and "logits": the frozen graph's node names and the SavedModel's signature keys.
"""

import shutil
from collections.abc import Callable
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from command_line import parse_arguments
from numpy.typing import NDArray
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

SIZE = 224
CASES: dict[str, Callable[..., keras.Model]] = {
    "mobilenet_v2": keras.applications.MobileNetV2,
    "resnet50": keras.applications.ResNet50,
}


def images(rng: np.random.Generator, batch: int) -> NDArray[np.float32]:
    """Noise at several scales: white noise alone looks the same after global pooling."""
    scales = [rng.standard_normal((batch, side, side, 3), np.float32) for side in (2, 8, 32, SIZE)]
    return np.asarray(sum(tf.image.resize(scale, (SIZE, SIZE)).numpy() for scale in scales) / 1.5, np.float32)


def calibrate(model: keras.Model, rng: np.random.Generator) -> None:
    """Randomise scales and biases, then set BatchNorm statistics to those of a random batch."""
    for weight in model.trainable_weights:
        if weight.name == "gamma":
            weight.assign(rng.uniform(0.7, 1.3, weight.shape))
        elif weight.name in ("beta", "bias"):
            weight.assign(rng.normal(0, 0.05, weight.shape))
    for layer in model.layers:
        if isinstance(layer, keras.layers.BatchNormalization):
            layer.momentum = 0.0
    model(images(rng, 16), training=True)


def freeze(model: keras.Model, spec: tf.TensorSpec) -> tf.compat.v1.GraphDef:
    function = tf.function(lambda x: tf.identity(model(x, training=False), name="logits"))
    return convert_variables_to_constants_v2(function.get_concrete_function(spec)).graph.as_graph_def()


def run_frozen(graph: tf.compat.v1.GraphDef, image: NDArray[np.float32]) -> NDArray[np.float32]:
    imported = tf.compat.v1.wrap_function(lambda: tf.graph_util.import_graph_def(graph, name=""), [])
    return np.asarray(imported.prune("input:0", "logits:0")(tf.constant(image)), np.float32)


def distance(actual: NDArray[np.float32], reference: NDArray[np.float32]) -> float:
    return float(np.linalg.norm(actual - reference) / np.linalg.norm(reference))


def export(name: str, folder: Path) -> None:
    keras.backend.clear_session()
    keras.utils.set_random_seed(0)
    rng = np.random.default_rng(0)
    model = CASES[name](weights=None, classifier_activation=None)
    calibrate(model, rng)
    image = images(rng, 1)
    expected = model(image, training=False).numpy()

    folder.mkdir(parents=True, exist_ok=True)
    np.savez(folder / "inputs.npz", input=image)
    np.savez(folder / "expected.npz", logits=expected)
    graph = freeze(model, tf.TensorSpec(image.shape, tf.float32, name="input"))
    (folder / "model.pb").write_bytes(graph.SerializeToString())

    # This is what model.export() does, symbolic batch included, but with a named output.
    saved = folder / "saved_model"
    shutil.rmtree(saved, ignore_errors=True)
    archive = keras.export.ExportArchive()
    archive.track(model)
    spec = tf.TensorSpec((None, SIZE, SIZE, 3), tf.float32, name="input")
    archive.add_endpoint("serve", lambda x: {"logits": model(x, training=False)}, [spec])
    archive.write_out(str(saved), verbose=False)

    loaded = tf.saved_model.load(str(saved))
    served = loaded.signatures["serving_default"](input=tf.constant(image))["logits"].numpy()
    errors = distance(run_frozen(graph, image), expected), distance(served, expected)
    std, change = expected.std(), distance(model(images(rng, 1), training=False).numpy(), expected)
    print(f"{folder.name}: std {std:.3g}, change {change:.3g}, error frozen {errors[0]:.1e}, saved {errors[1]:.1e}")
    if not (1e-2 < std < 1e2 and change > 1e-2 and max(errors) < 1e-3):
        raise SystemExit(f"{folder.name}: the output is degenerate or disagrees with Keras")


def main() -> None:
    for wanted in parse_arguments(CASES, __doc__):
        export(wanted.name, wanted.with_name(f"tf_{wanted.name}"))


if __name__ == "__main__":
    main()
