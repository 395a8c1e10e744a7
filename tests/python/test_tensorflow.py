"""The models, and TensorFlow's results for them, are written by tests/tensorflow/write_models.py."""

import io
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import nettune
import numpy as np
import pytest
from commands import NETTUNE
from networks import onnx_model, untuned
from onnx import TensorProto, helper

ROOT = Path(__file__).parents[2]
MODELS = ROOT / "tests/tensorflow/models"
FORMS = sorted(path for name in ("model.pb", "model.pbtxt", "saved_model") for path in MODELS.glob(f"*/{name}"))
SIGNATURES = MODELS / "signatures/saved_model"
FROZEN = MODELS / "session_era/model.pb"


def refusal(model, **options):
    with pytest.raises(nettune.InputError) as caught:
        nettune.import_model(model, **options)
    return str(caught.value)


@pytest.mark.parametrize("path", FORMS, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_results_are_tensorflows(path):
    inputs, expected = (dict(np.load(path.parent / name)) for name in ("inputs.npz", "expected.npz"))
    shapes = {name: array.shape for name, array in inputs.items()}
    network = nettune.import_model(path, shapes=shapes, output_names=[] if path.is_dir() else list(expected))
    actual = untuned(network).run(inputs)
    assert actual.keys() == expected.keys()
    for name, right in expected.items():
        assert (actual[name].dtype, actual[name].shape) == (right.dtype, right.shape), name
        tolerance = {"float16": 1e-3, "float32": 2e-5}.get(right.dtype.name, 0)
        np.testing.assert_allclose(actual[name], right, tolerance, tolerance, err_msg=name)


def test_sizes_may_vary():
    folder = MODELS / "varying"
    shapes, names = {"x": [range(1, 3), range(2, 12), range(2, 9), 2]}, list(np.load(folder / "expected.npz"))
    typical = {"batch": 1, "x[1]": 8, "x[2]": 8}
    model = untuned(nettune.import_model(folder / "model.pb", shapes=shapes, typical=typical, output_names=names))
    for size in ("", "small_"):
        actual = model.run(dict(np.load(folder / f"{size}inputs.npz")))
        for name, right in np.load(folder / f"{size}expected.npz").items():
            np.testing.assert_allclose(actual[name], right, 2e-5, 2e-5, err_msg=name, strict=True)


@pytest.mark.parametrize("target", ["cpu", "opencl"])
@pytest.mark.parametrize("folder", [MODELS / "checks", MODELS / "session_era_checks"], ids=lambda path: path.name)
def test_inputs_that_tensorflow_refuses_are_refused(folder, target):
    inputs, failing = (dict(np.load(folder / name)) for name in ("inputs.npz", "failing.npz"))
    model = untuned(nettune.import_model(folder / "model.pb", output_names="y"), target=target)
    for name, value in failing.items():
        cause = "out of range" if name.startswith(("gather", "scatter")) else f'check node "{name}_check'
        with pytest.raises(nettune.InputError, match=cause):
            model.run(inputs | {name: value})
    np.testing.assert_allclose(model.run(inputs)["y"], np.load(folder / "expected.npz")["y"], rtol=1e-6)


def test_the_models_use_every_documented_operator():
    table = (ROOT / "docs/tensorflow.md").read_text().split("| Family | Operators |\n|---|---|\n")[1].split("\n\n")[0]
    names = {name for row in table.splitlines() for name in row.split("|")[2].strip().split(", ")}
    content = b"".join(path.read_bytes() for path in MODELS.rglob("*.pb"))
    unused = {name for name in names if bytes([0x12, len(name)]) + name.encode() not in content}
    assert len(names) > 150 and unused <= {"Variable"}  # Today's TensorFlow refuses to write it.


def vision_in_onnx():
    rng, nodes, weights = np.random.default_rng(0), [], {"low": np.float32(0), "high": np.float32(6)}

    def add(op, *inputs, shapes=(), **attributes):
        parameters = {f"w{len(weights) + i}": rng.uniform(1, 2, shape).astype("f4") for i, shape in enumerate(shapes)}
        weights.update(parameters)
        nodes.append(helper.make_node(op, [*inputs, *parameters], [f"t{len(nodes)}"], **attributes))
        return nodes[-1].output[0]

    def normalised(x):
        return add("BatchNormalization", x, shapes=[8] * 4)

    x = add("Transpose", "image", perm=[0, 3, 1, 2])
    x = add("Relu", normalised(add("Conv", x, shapes=[(8, 3, 3, 3)], pads=[1] * 4)))
    y = add("Conv", x, shapes=[(8, 1, 3, 3), 8], pads=[2] * 4, dilations=[2, 2], group=8)
    y = add("Conv", add("Clip", normalised(y), "low", "high"), shapes=[(8, 8, 1, 1), 8])
    x = add("Add", normalised(y), x)  # Keras has the operands the other way round.
    x = add("Gelu", add("Conv", x, shapes=[(16, 8, 3, 3), 16], pads=[1] * 4, strides=[2, 2]))
    x = add("Flatten", add("GlobalAveragePool", add("MaxPool", x, kernel_shape=[2, 2], strides=[2, 2])))
    x = add("Softmax", add("Gemm", x, shapes=[(5, 16), 5], transB=1))
    model = onnx_model(nodes, [("image", TensorProto.FLOAT, [1, 12, 12, 3])], [(x, TensorProto.FLOAT, None)], weights)
    model.opset_import[0].version = 20
    return model


@pytest.mark.parametrize(("form", "dims"), [("model.pb", {}), ("saved_model", {"batch": 1})])
def test_layers_have_the_keys_that_they_have_in_onnx(form, dims):
    from_onnx = nettune.import_model(vision_in_onnx()).tasks()
    tasks = nettune.import_model(MODELS / "vision" / form, dims=dims).tasks()
    assert [task.key for task in tasks] == [task.key for task in from_onnx], f"{tasks}\n{from_onnx}"


def test_a_layer_normalisation_has_the_key_that_it_has_in_onnx():
    nodes = [helper.make_node("LayerNormalization", ["x", "scale", "bias"], ["y"], epsilon=1e-3)]
    ports = [[(name, TensorProto.FLOAT, [1, 6, 8])] for name in "xy"]
    weights = {name: np.arange(8, dtype="f4") for name in ("scale", "bias")}
    (task,) = nettune.import_model(onnx_model(nodes, *ports, weights)).tasks()
    tasks = nettune.import_model(MODELS / "transformer/saved_model", dims={"batch": 1}).tasks()
    assert task.key in [task.key for task in tasks], tasks


def test_sinks_are_the_outputs_and_are_reported():
    command = [sys.executable, "-m", "nettune", "tasks", FROZEN, "--shape", "x:0=1x5x5x2"]
    assert 'tensors that nothing reads: "y"\n' in subprocess.run(command, capture_output=True, text=True).stderr
    network = nettune.import_model(FROZEN.read_bytes(), dims={"batch": 2})
    assert [port.name for port in network.outputs] == ["y"] and '"y"' in network.notes[0]


def test_names_work_with_an_output_number():
    x, y = np.load(FROZEN.with_name("inputs.npz"))["x"], np.load(FROZEN.with_name("expected.npz"))["y"]
    network = nettune.import_model(FROZEN, shapes={"x:0": x.shape}, output_names=["y:0"])
    np.testing.assert_allclose(untuned(network).run({"x:0": x})["y:0"], y, atol=1e-5)
    assert network.notes == []


def test_unsupported_operators_are_listed_together_and_matter_only_if_needed():
    message = refusal(SIGNATURES, signature="exotic")
    assert "2 unsupported operators" in message and "Lgamma: 2 nodes" in message and "Digamma: 1 node" in message
    plain = nettune.import_model(SIGNATURES / "saved_model.pb", signature="exotic", output_names="plain")
    assert (untuned(plain).run({"x": np.ones((2, 3), "f4")})["plain"] == -1).all()


@pytest.mark.parametrize(
    ("model", "options", "pattern"),
    [
        (SIGNATURES, {"signature": "other"}, 'no signature "other".*"exotic", "serving_default" and "stateful"'),
        (SIGNATURES, {"output_names": "z"}, 'no output "z".*"product" and "rows"'),
        (SIGNATURES, {"signature": "stateful"}, "AssignAddVariableOp.*changes its variables"),
        (MODELS / "unfrozen.pb", {"dims": {"batch": 1}}, '"weights".*unfrozen variables.*convert_variables_to'),
        (FROZEN, {}, 'input "x".*dims={"batch": 1}'),
        (FROZEN, {"output_names": "z"}, 'no tensor "z".*"y"'),
        (FROZEN, {"dims": {"batch": 1}, "output_names": "y:1"}, "its output 1 does not exist"),
        (FROZEN, {"dims": {"batch": 1}, "output_names": "cond/dropout/Mul"}, "never taken"),
        (FROZEN, {"shapes": {"x": [1, 5, 5, 2], "training": []}}, 'depends on the values of input "training"'),
        (FROZEN, {"signature": "other"}, "only to a SavedModel"),
        (FROZEN.read_bytes()[:500], {}, "truncated or damaged TensorFlow"),
        (b'node { name: "x"\n op: }', {}, "text form: line 2"),
        (MODELS, {}, "not a SavedModel"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_faults_are_named(model, options, pattern):
    assert re.search(pattern, refusal(model, **options), re.DOTALL)


X = 'node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } } }'


def text_graph(*nodes, library=""):
    return "\n".join([X, *(f"node {{ {node} }}" for node in nodes), f"library {{ {library} }}"]).encode()


@pytest.mark.parametrize(
    ("graph", "words"),
    [
        (text_graph('name: "y" op: "Relu" input: "x" attr { key: "new" value { i: 1 } }'), 'attribute "new"'),
        (text_graph('name: "y" op: "Relu" input: "x" input: "x"'), "too many inputs"),
        (text_graph('name: "y" op: "Add" input: "x" input: "z"'), 'node "z" is missing'),
        (text_graph('name: "y" op: "Add" input: "x" input: "z"', 'name: "z" op: "Neg" input: "y"'), "on itself"),
        (
            text_graph(
                'name: "y" op: "f" input: "x"',
                library='function { signature { name: "f" input_arg { name: "a" } output_arg { name: "b" } }'
                'node_def { name: "again" op: "f" input: "a" } ret { key: "b" value: "again:b:0" } }',
            ),
            "calls itself",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_malformed_graphs_are_refused(graph, words):
    assert words in refusal(graph, shapes={"x": [2]}, output_names="y")


def constant(name, kind, values):
    return f'name: "{name}" op: "Const" attr {{ key: "value" value {{ tensor {{ dtype: {kind} {values} }} }} }}'


GUARDED = 'name: "y" op: "Identity" input: ["x", "^check"]'
CHECK = 'name: "check" op: "Assert" input: "c"'


@pytest.mark.parametrize(
    ("nodes", "words"),
    [
        ([constant("c", "DT_BOOL", "bool_val: false"), CHECK, GUARDED], 'node "check" (Assert): it fails'),
        (['name: "c" op: "Mystery" input: "x"', CHECK, GUARDED], "Mystery"),
        ([constant("c", "DT_FLOAT", "float_val: inf"), 'name: "y" op: "CheckNumerics" input: "c"'], "it fails"),
        ([constant("c", "DT_INT32", "int_val: -1"), 'name: "y" op: "Gather" input: ["x", "c"]'], "index -1"),
        (
            ['name: "y" op: "EnsureShape" input: "x" attr { key: "shape" value { shape { dim { size: 3 } } } }'],
            "the shape 2 is not the [3]",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_check_that_cannot_pass_is_refused_at_import(nodes, words):
    assert words in refusal(text_graph(*nodes), shapes={"x": [2]}, output_names="y")


@pytest.mark.parametrize("name", ["k", "k:0"])
def test_a_value_fixes_an_input(name):
    placeholder = 'name: "{}" op: "Placeholder" attr {{ key: "dtype" value {{ type: DT_FLOAT }} }}'
    nodes = placeholder.format("x"), placeholder.format("k"), 'name: "y" op: "Mul" input: "x" input: "k"'
    graph = "\n".join(f"node {{ {node} }}" for node in nodes).encode()
    network = nettune.import_model(graph, shapes={"x": (2,)}, values={name: 3.0})
    assert untuned(network).run({"x": np.float32([1, 2])})["y"].tolist() == [3, 6]
    assert 'gives "k" twice' in refusal(graph, values={"k": 1.0, "k:0": 2.0})


def nested_loops(trips):
    """Each of two loops counts to `trips`, and the inner one negates x."""

    def function(name, results, *nodes):
        ports = "".join(f'input_arg {{ name: "{port}" }}' for port in "ia")
        ports += "".join(f'output_arg {{ name: "r{k}" }}' for k in range(len(results)))
        body = "".join(f"node_def {{ {node} }}" for node in nodes)
        body += "".join(f'ret {{ key: "r{k}" value: "{result}" }}' for k, result in enumerate(results))
        return f'function {{ signature {{ name: "{name}" {ports} }} {body} }}'

    def loop(name, body, start, x):
        calls = (
            f'attr {{ key: "{k}" value {{ func {{ name: "{v}" }} }} }}' for k, v in [("cond", "more"), ("body", body)]
        )
        return f'name: "{name}" op: "While" input: ["{start}", "{x}"] {" ".join(calls)}'

    zero, one, end = (
        constant(name, "DT_INT32", f"int_val: {n}") for name, n in [("zero", 0), ("one", 1), ("end", trips)]
    )
    step = 'name: "next" op: "Add" input: ["i", "one:output:0"]'
    library = [
        function("more", ["less:z:0"], end, 'name: "less" op: "Less" input: ["i", "end:output:0"]'),
        function("inner", ["next:z:0", "b:y:0"], one, step, 'name: "b" op: "Neg" input: "a"'),
        function("outer", ["next:z:0", "b:output:1"], zero, one, step, loop("b", "inner", "zero:output:0", "a")),
    ]
    return text_graph(zero, loop("y", "outer", "zero", "x"), library="".join(library))


def test_nested_loops_are_unrolled_or_else_refused_before_they_fill_memory():
    for trips, status, words in [(75, 0, ""), (5000, 2, "over 2000000 nodes")]:
        Path("model.pbtxt").write_bytes(nested_loops(trips))
        line = f"ulimit -d 500000; exec '{NETTUNE}' tasks model.pbtxt --shape x=2 --output-name y:1"
        done = subprocess.run(["bash", "-c", line], capture_output=True, text=True, check=False)
        assert (done.returncode, words in done.stderr) == (status, True), done.stderr


def test_a_long_chain_and_a_constant_whose_last_value_repeats():
    chain = [f'name: "n{i}" op: "Identity" input: "{f"n{i - 1}" if i else "x"}"' for i in range(50_000)]
    values = "tensor_shape { dim { size: 4 } } float_val: [1, 2]"
    graph = text_graph(*chain, constant("c", "DT_FLOAT", values), 'name: "y" op: "Mul" input: ["n49999", "c"]')
    model = untuned(nettune.import_model(graph, shapes={"x": [4]}))
    assert model.run({"x": [3, 3, 3, 3]})["y"].tolist() == [3, 6, 6, 6]


@pytest.mark.parametrize("name", ["variables.index", "variables.data-00000-of-00002", "variables.data-00001-of-00002"])
def test_a_missing_truncated_or_damaged_file_of_variables_is_named(name):
    file = Path(shutil.copytree(SIGNATURES, "saved")) / "variables" / name
    whole = file.read_bytes()
    for content, words in [(whole[:20], "truncated"), (whole[:9] + bytes([whole[9] ^ 1]) + whole[10:], "damaged")]:
        file.write_bytes(content)
        assert re.search(f"{name} is .*{words}", refusal("saved"))
    file.unlink()
    assert f"{name} does not exist" in refusal("saved")


def test_damage_to_any_byte_of_the_index_is_found():
    index = Path(shutil.copytree(SIGNATURES, "saved")) / "variables/variables.index"
    whole, refused = index.read_bytes(), 0
    for at in range(len(whole)):
        index.write_bytes(whole[:at] + bytes([whole[at] ^ 0xFF]) + whole[at + 1 :])
        try:
            nettune.import_model("saved")
        except nettune.InputError as error:
            refused += "variables.index" in str(error)
    assert refused >= len(whole) - 60  # The footer's padding and an empty block are never read.


def archive(member):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as writer:
        writer.writestr(member, "")
    return content.getvalue()


@pytest.mark.parametrize(
    ("content", "line"),
    [
        (b"\x89HDF\r\n\x1a\n", 'keras.saving.load_model("file").export("saved_model")'),
        (archive("model.weights.h5"), 'keras.saving.load_model("file").export("saved_model")'),
        (archive("model/data.pkl"), "torch.onnx.export("),
        (b"\x80\x02\x8a\nl", "torch.onnx.export("),
        (b"\x1c\0\0\0TFL3\0\0\0\0", "tf2onnx.convert --tflite file"),
    ],
    ids=["h5", "keras", "pytorch", "older pytorch", "tflite"],
)
def test_other_formats_get_the_line_that_exports_them(content, line):
    Path("file").write_bytes(content)
    assert line in refusal("file")
