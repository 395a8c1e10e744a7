"""Options and arrays in the forms that people type and save."""

import ml_dtypes
import nettune
import numpy as np
import onnx
import pytest
from commands import command
from networks import onnx_model, perceptron, untuned
from onnx import TensorProto, helper

BFLOAT16 = (np.arange(12).reshape(3, 4) / 4 - 1).astype(ml_dtypes.bfloat16)


def negation(element):
    return onnx_model([helper.make_node("Neg", ["x"], ["y"])], [("x", element, [3, 4])], [("y", element, [3, 4])])


def test_keywords_take_the_spellings_of_the_flags():
    network = nettune.import_model(perceptron("batch"), shapes={"x": "4x24"})
    assert network.inputs[0].shape == (4, 24)
    options = {"trials": 2, "time": "1m30s", "target": "cpu:native", "progress": False}
    assert [task.trials for task in nettune.tune(network, "a.jsonl", tasks=1, **options).tasks] == [0, 2]
    assert [task.trials for task in nettune.tune(network, "b.jsonl", tasks="0-1", **options).tasks] == [1, 1]
    assert nettune.compile(network, "b.jsonl", target="native").target == nettune.compile(network, "b.jsonl").target
    with pytest.raises(nettune.InputError, match="not a list of task ids"):
        nettune.tune(network, tasks="2-0")


@pytest.mark.parametrize("element", [TensorProto.BFLOAT16, TensorProto.FLOAT])
def test_bfloat16_is_read_however_it_was_saved(element):
    onnx.save(negation(element), "m.onnx")
    command("compile", "m.onnx", "-o", "m.ntm")
    np.save("rows.npy", BFLOAT16)
    np.save("columns.npy", np.asfortranarray(BFLOAT16))
    np.save("again.npy", np.load("rows.npy"))
    np.savez_compressed("named.npz", x=BFLOAT16)
    expected = -BFLOAT16.astype(np.float32)
    for name in ("rows.npy", "columns.npy", "again.npy", "named.npz"):
        command("run", "m.ntm", "--inputs", name, "--outputs", "y.npy")
        np.testing.assert_array_equal(np.load("y.npy"), expected, strict=True)

    model = nettune.load("m.ntm")
    strided = np.repeat(BFLOAT16, 2, axis=1)[:, ::2]
    for x in (
        BFLOAT16,
        np.asfortranarray(BFLOAT16),
        strided,
        list(BFLOAT16),
        np.load("rows.npy"),
        np.load("columns.npy"),
    ):
        np.testing.assert_array_equal(model.run({"x": x})["y"].astype(np.float32), expected)


def test_other_raw_arrays_are_not_taken_for_bfloat16():
    onnx.save(negation(TensorProto.FLOAT), "m.onnx")
    command("compile", "m.onnx", "-o", "m.ntm")
    model = untuned(nettune.import_model("m.onnx"))
    for dtype, words in [
        (ml_dtypes.float8_e4m3fn, "8 bits"),
        (ml_dtypes.float8_e5m2, "8 bits"),
        ("u1,u1", "structured"),
    ]:
        np.save("x.npy", np.zeros((3, 4), dtype))
        assert words in command("run", "m.ntm", "--inputs", "x.npy", "--outputs", "y.npy", status=2).stderr
        with pytest.raises(nettune.InputError):
            model.run({"x": np.zeros((3, 4), dtype)})


def test_an_archive_under_another_name_is_announced():
    onnx.save(negation(TensorProto.FLOAT), "m.onnx")
    command("compile", "m.onnx", "-o", "m.ntm")
    np.save("x.npy", np.ones((3, 4), np.float32))
    assert ".npz archive" in command("run", "m.ntm", "--inputs", "x.npy", "--outputs", "y.csv").stderr
