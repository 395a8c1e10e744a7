"""Models that keep some outputs as the next run's inputs."""

import nettune
import numpy as np
import pytest
from networks import normal, parsed, refusal, untuned

CACHE = {"past.*": "present.*"}
SIZES = {"batch": range(1, 4), "sequence": range(1, 9), "past": range(20)}


def decoder(real="float", mask="total"):
    """Four heads of queries share two of keys and values."""
    source = parsed(
        f"""({real}[batch, 4, sequence, 8] q, {real}[batch, 2, sequence, 8] k, {real}[batch, 2, sequence, 8] v,
             bool[batch, 1, 1, total] mask, {real}[batch, 2, past, 8] "past.k", {real}[batch, 2, past, 8] "past.v")
            => (y, "present.k", "present.v")
            {{ y, "present.k", "present.v" = Attention<is_causal=1>(q, k, v, mask, "past.k", "past.v") }}""",
        23,
    )
    source.graph.input[3].type.tensor_type.shape.dim[3].dim_param = mask
    return source


class Conversation:
    """Checks each step of a decoder against NumPy."""

    def __init__(self, model, batch, dtype=np.float32):
        self.model, self.batch, self.dtype = model, batch, dtype
        self.keys = self.values = np.zeros((batch, 2, 0, 8))

    def inputs(self, length):
        arrays = {name: normal(self.batch, 4 if name == "q" else 2, length, 8).astype(self.dtype) for name in "qkv"}
        seen = np.arange(self.keys.shape[2] + length) % 5 != 3
        return arrays | {"mask": np.tile(seen, (self.batch, 1, 1, 1))}

    def step(self, length):
        given, past = self.inputs(length), self.keys.shape[2]
        self.keys = np.concatenate([self.keys, given["k"]], 2)
        self.values = np.concatenate([self.values, given["v"]], 2)
        scores = given["q"] @ self.keys.repeat(2, 1).swapaxes(2, 3) / 8**0.5
        weights = np.exp(scores) * np.tri(length, past + length, past) * given["mask"]
        expected = weights / weights.sum(3, keepdims=True) @ self.values.repeat(2, 1)
        outputs = self.model.run(given)
        assert outputs.keys() == {"y"}
        np.testing.assert_allclose(outputs["y"], expected, atol=1e-5 if self.dtype == np.float32 else 3e-3)


def import_decoder(source):
    return nettune.import_model(source, dims=SIZES, typical={"batch": 2, "sequence": 4}, state=CACHE)


@pytest.mark.parametrize(
    ("real", "dtype", "mask"), [("float", np.float32, "total"), ("float16", np.float16, "past + 1")]
)
def test_a_cache_grows_in_place(real, dtype, mask):
    network = import_decoder(decoder(real, mask))
    names = " ".join(task.name for task in network.tasks())
    assert "append" in names and "concat" not in names
    model = untuned(network)
    assert [port.name for port in model.states] == ["past.k", "past.v"] and len(model.inputs) == 4
    for batch in (3, 1, 2):
        model.reset()
        conversation = Conversation(model, batch, dtype)
        for length in (9 - batch, 1, 1, 7, 2, 8):
            conversation.step(length)


def test_a_refused_run_leaves_the_state_as_it_was():
    model = untuned(import_decoder(decoder()))
    conversation = Conversation(model, 2)
    conversation.step(3)
    faults = {
        '"sequence" is 9': conversation.inputs(9),
        '"sequence" is 2 in input "q" and 1 in input "k"': conversation.inputs(1) | {"q": normal(2, 4, 2, 8)},
        "must be 6": conversation.inputs(1) | {"mask": np.ones((2, 1, 1, 3), bool)},
        '"batch" is 2 in state': Conversation(model, 1).inputs(1),
    }
    for words, inputs in faults.items():
        assert words in refusal(model.run, inputs)
        conversation.step(1)
    conversation.step(8)
    conversation.step(5)
    message = refusal(model.run, conversation.inputs(1))
    assert "is full" in message and "at most 19" in message and 'dims["past"]' in message
    model.reset()
    Conversation(model, 1).step(4)


def test_a_state_of_fixed_size_starts_at_zero_and_survives_a_bad_index():
    source = parsed("""(int64[1] at, float[1] h) => (y, next) <float[3] table = {1, 2, 4}>
                       { x = Gather(table, at) twice = Add(h, h) next = Add(twice, x) y = Neg(next) }""")
    model = untuned(nettune.import_model(source, state={"h": "next"}))
    for _ in range(2):
        assert [model.run({"at": [at]})["y"].item() for at in (2, 0)] == [-4, -9]
        assert "out of range" in refusal(model.run, {"at": [3]})
        assert model.run({"at": [1]})["y"] == [-20]
        model.reset()


def test_a_window_slides():
    source = parsed("""(float[2, n] x, float[2, past] kept) => (y, next)
                       <int64[1] start = {-5}, int64[1] end = {99}, int64[1] axis = {1}>
                       { all = Concat<axis=1>(kept, x) next = Slice(all, start, end, axis) y = Neg(all) }""")
    model = untuned(nettune.import_model(source, dims={"n": range(8), "past": range(6)}, state={"kept": "next"}))
    kept = normal(2, 0)
    for length in (0, 2, 1, 7, 0, 1, 3):
        x = normal(2, length)
        np.testing.assert_array_equal(model.run({"x": x})["y"], -np.hstack([kept, x]), strict=True)
        kept = np.hstack([kept, x])[:, -5:]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({}, 'and add: state={"past.*": "present.*"}'),
        ({"dims": SIZES, "state": {"old.*": "present.*"}}, 'no input "old.*"'),
        ({"dims": SIZES, "state": {"past.*": "new.*"}}, 'no output "new.k"'),
        ({"dims": SIZES, "state": {"past.*": "y"}}, 'state={"past.*": "y"}: both names'),
        (
            {"dims": {"batch": 1, "past": 4, "sequence": 1, "total": 5}, "state": CACHE},
            'such as dims={"past": range(0, 2048)}',
        ),
        ({"dims": SIZES | {"past": range(1, 9)}, "state": CACHE}, "must start at 0"),
    ],
)
def test_advice_on_state(options, words):
    assert words in refusal(nettune.import_model, decoder(), **options)
