"""Files that are overwritten while nettune still uses what it took from them."""

import shutil
from pathlib import Path

import nettune
import numpy as np
import onnx
import pytest
from networks import perceptron, perceptron_of, untuned

X = np.random.default_rng(2).standard_normal((16, 24), np.float32)
LARGE = 17 << 20
CHANGES = {"zeroed": lambda size: bytes(size), "truncated": lambda size: b""}


def imported_with_weight_file(size):
    onnx.save(perceptron(), "m.onnx", save_as_external_data=True, location="weights", size_threshold=0)
    with open("weights", "r+b") as file:
        file.truncate(size)
    return nettune.import_model("m.onnx")


def assert_right(model):
    np.testing.assert_allclose(model.run({"x": X})["y"], perceptron_of(X), atol=1e-4)


@pytest.mark.parametrize("change", CHANGES)
def test_a_small_weight_file_may_change_after_the_import(change):
    network = imported_with_weight_file(8192)
    Path("weights").write_bytes(CHANGES[change](8192))
    assert_right(untuned(network))


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_to_a_large_weight_file_is_noticed_even_once_it_is_deleted(change):
    network = imported_with_weight_file(LARGE)
    assert_right(untuned(network))
    Path("weights").write_bytes(CHANGES[change](LARGE))
    Path("weights").unlink()
    with pytest.raises(nettune.InputError, match="weights have changed since the model was imported"):
        untuned(network)


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_to_a_large_weight_file_is_noticed_before_the_passes_read_it(change):
    network = imported_with_weight_file(LARGE)
    Path("weights").write_bytes(CHANGES[change](LARGE))
    with pytest.raises(nettune.InputError, match="weights have changed since the model was imported"):
        network.tasks()


def test_a_large_weight_file_may_be_replaced_by_renaming():
    network = imported_with_weight_file(LARGE)
    Path("new").write_bytes(bytes(LARGE))
    Path("new").replace("weights")
    assert_right(untuned(network))


@pytest.mark.filterwarnings("ignore::nettune.FallbackWarning")
def test_another_model_may_be_copied_over_a_loaded_one():
    other = perceptron()
    other.graph.initializer[0].raw_data = bytes(len(other.graph.initializer[0].raw_data))
    nettune.compile(nettune.import_model(other)).save("other.ntm")
    nettune.compile(nettune.import_model(perceptron())).save("m.ntm")
    model = nettune.load("m.ntm")
    shutil.copyfile("other.ntm", "m.ntm")
    assert_right(model)
    assert not nettune.load("m.ntm").run({"x": X})["y"].any()
