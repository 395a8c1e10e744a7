import ast
import json
import pickle
import subprocess
import sys
from pathlib import Path

import nettune
import numpy as np
import onnx
import pytest
from networks import perceptron, perceptron_of


def test_a_path_a_message_and_bytes_give_the_tasks_of_the_command(tmp_path):
    onnx.save(perceptron(), "model.onnx")
    printed = subprocess.check_output([sys.executable, "-m", "nettune", "tasks", "model.onnx", "--json"])
    for model in ["model.onnx", tmp_path / "model.onnx", perceptron(), perceptron().SerializeToString()]:
        assert [vars(task) for task in nettune.import_model(model).tasks()] == json.loads(printed)["tasks"]


def test_the_table_prints_for_a_terminal_and_a_notebook():
    table = nettune.import_model(perceptron()).tasks()
    assert str(table).split("\n")[0].split()[:3] == ["ID", "Task", "Weight"]
    assert table[1].name in str(table) and "2 tasks" in str(table)
    assert table._repr_html_().count("<tr>") == 3 and "2 tasks" in table._repr_html_()
    assert list(pickle.loads(pickle.dumps(table))) == list(table)


def test_options_fix_shapes_and_choose_outputs():
    network = nettune.import_model(perceptron("batch"), dims={"batch": np.int64(3)}, output_names="hidden")
    assert network.inputs == [nettune.Port("x", (3, 24), "float32")]
    assert network.outputs == [nettune.Port("hidden", (3, 40), "float32")]
    assert nettune.import_model(perceptron("batch"), shapes={"x": (5, 24)}).outputs[0].shape == (5, 8)


@pytest.mark.parametrize(
    ("model", "options", "words"),
    [
        (perceptron("batch"), {}, 'fix it with: dims={"batch": 1}'),
        (perceptron(None), {}, 'fix it with: shapes={"x": [1, 24]}'),
        (perceptron("batch"), {"dims": {"batch": "one"}}, 'dims["batch"]: "one" is no size'),
        (perceptron("batch"), {"dims": {"batch": 1.5}}, 'dims["batch"]=1.5 has the wrong type'),
        ("missing\udcff.onnx", {}, "missing\\xff.onnx does not exist"),
        (b"junk", {}, "is not an ONNX model"),
    ],
)
def test_bad_input_is_named_in_python_terms(model, options, words):
    with pytest.raises(nettune.InputError) as caught:
        nettune.import_model(model, **options)
    assert words in str(caught.value)


def test_wrong_kinds_of_argument_are_type_errors():
    for call in [lambda: nettune.import_model(3), lambda: nettune.tune("a.onnx"), lambda: nettune.compile("a.onnx")]:
        with pytest.raises(TypeError, match="onnx.ModelProto|import_model makes one"):
            call()


def test_fallbacks_are_warnings_and_with_strict_failures():
    network = nettune.import_model(perceptron())
    with pytest.warns(nettune.FallbackWarning, match="2 of 2 tasks use default schedules") as caught:
        compiled = nettune.compile(network)
    assert caught[0].filename == __file__
    assert [(task.schedule, task.reason) for task in compiled.tasks] == [("default", "no-log")] * 2
    compiled.save("model.ntm")
    x = np.ones((16, 24), np.float32)
    np.testing.assert_allclose(nettune.load("model.ntm").run({"x": x})["y"], perceptron_of(x), atol=1e-4)
    with pytest.raises(nettune.Failure, match="no tuned schedule"):
        nettune.compile(network, strict=True)
    with pytest.raises(nettune.InputError, match="absent.jsonl"):
        nettune.compile(network, logs=["absent.jsonl"])


@pytest.mark.filterwarnings("ignore::nettune.FallbackWarning")
def test_saving_never_replaces_the_source():
    onnx.save(perceptron(), "model.onnx")
    with pytest.raises(nettune.InputError, match="would replace"):
        nettune.compile(nettune.import_model("model.onnx")).save("model.onnx")
    assert onnx.load("model.onnx") == perceptron()


def test_the_stub_names_what_the_extension_has_and_public_names_are_documented():
    stub = ast.parse(Path(nettune.__file__).with_name("_core.pyi").read_text())
    declared = {node.name for node in stub.body if isinstance(node, ast.ClassDef | ast.FunctionDef)}
    assert declared == {name for name, value in vars(nettune._core).items() if callable(value) and name[0] != "_"}
    assert all(getattr(nettune, name).__doc__ for name in nettune.__all__)
