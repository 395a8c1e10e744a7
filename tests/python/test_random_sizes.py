"""Random networks are compiled once for ranges of sizes, and compared with ONNX Runtime within those."""

import os
from pathlib import Path

import nettune
import numpy as np
import onnxruntime as ort
import pytest
from networks import untuned


@pytest.mark.parametrize("seed", range(int(os.environ.get("NETTUNE_TEST_SEEDS", "20"))))
def test_every_size_gives_the_results_of_onnx_runtime(seed, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "frontend/peer")
    from varying_networks import normal, pick, rng, varying_network

    rng.bit_generator.state = np.random.PCG64(seed).state
    network = varying_network()
    source = network.model()
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    peer = ort.InferenceSession(source.SerializeToString(), options)
    typical = {name: pick(*sizes) for name, sizes in network.ranges.items()}
    model = untuned(nettune.import_model(source, dims=network.ranges, typical=typical))
    for shape in network.runs:
        model.run({"input": np.full(network.runs[0], np.nan, np.float32)})  # Poisons what lies past the counts.
        inputs = {"input": normal(*shape)}
        actual = model.run(inputs)
        for port, expected in zip(peer.get_outputs(), peer.run(None, inputs), strict=True):
            np.testing.assert_allclose(actual[port.name], expected, 1e-3, 2e-4, err_msg=str(shape), strict=True)
