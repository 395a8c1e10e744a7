import math
import subprocess
import sys

import nettune
import numpy as np
import pytest
from nettune import te
from networks import onnx_model, untuned
from onnx import TensorProto, helper, numpy_helper

X = np.array([-2.5, -0.5, 0.25, 1.5, 3, 7], np.float32)
N = np.array([7, -7, 3, -1, 0, 100], np.int32)
M = np.random.default_rng(0).standard_normal((6, 5), np.float32)
x, n, m = te.placeholder(6, "x"), te.placeholder(6, "n", np.int32), te.placeholder((6, 5), "m")
k, row = te.reduce_axis(5), te.reduce_axis(6)
INPUTS = {"x": X, "n": N, "m": M}
I = np.arange(6)  # noqa: E741

CASES = {
    "arithmetic": (lambda i: (2 - x[i]) * 3 / (x[i] ** 2 + 1) + -x[i], (2 - X) * 3 / (X**2 + 1) - X),
    "numpy literal": (lambda i: np.float64(0.5) * x[i] + 2 ** x[i], X / 2 + 2**X),
    "floor division": (lambda i: n[i] // -2 * 1000 + n[i] % 3, N // -2 * 1000 + N % 3),
    "float division": (lambda i: x[i] // 2 + x[i] % 2 + n[i] / 2, X // 2 + X % 2 + (N / 2).astype("f4")),
    "index values": (lambda i: (i - 3) // 2 + i * i + n[i], (I - 3) // 2 + I * I + N),
    "logic": (lambda i: ((x[i] > 0) & ~(n[i] == 0) | (i < 1)) ^ (i >= 5), ((X > 0) & (N != 0) | (I < 1)) ^ (I >= 5)),
    "maths": (
        lambda i: te.sqrt(i) + te.exp(x[i] / 4) + te.log(i + 1) + te.tanh(x[i]) + te.sigmoid(n[i]) + te.erf(x[i]),
        (I**0.5 + np.exp(X / 4) + np.log(I + 1) + np.tanh(X) + 1 / (1 + np.exp(-N)) + [*map(math.erf, X)]).astype("f4"),
    ),
    "angles": (lambda i: te.sin(x[i]) + 2 * te.cos(x[i]) + te.atan(x[i]), np.sin(X) + 2 * np.cos(X) + np.arctan(X)),
    "rounding": (
        lambda i: te.floor(x[i]) + 8 * te.ceil(x[i]) + te.round(x[i]) / 8,
        X // 1 - 8 * (-X // 1) + X.round() / 8,
    ),
    "casts": (
        lambda i: te.cast(te.cast(x[i] / 3, "float16") * 9, np.int8),
        ((X / 3).astype("f2").astype("f4") * 9).astype("i1"),
    ),
    "float64 keeps its literal": (
        lambda i: (te.cast(i, "float64") + 0.1 - 0.1000000001) * 1e9,
        (I + 0.1 - 0.1000000001) * 1e9,
    ),
    "literals stay wide through functions and choices": (
        lambda i: (
            (te.cast(i, "float64") * te.sqrt(2) + te.select(i > 2, 0.1, 0.2) - te.cast(i, "float64") * 2**0.5 - 0.1)
            * 1e9
        ),
        (I * 2**0.5 + np.where(I > 2, 0.1, 0.2) - I * 2**0.5 - 0.1) * 1e9,
    ),
    "a choice of literals takes a type": (
        lambda i: n[i] * te.select(i > 2, 1, -2),
        N * np.where(I > 2, 1, -2).astype("i4"),
    ),
    "a sum of bytes": (lambda i: te.sum(te.cast(k + i + 200, "uint8"), k), 5 * I + 1010),
    "two reductions": (
        lambda i: te.max(m[i, k], k) - te.min(m[i, k], k) * te.prod(m[i, k], k),
        M.max(1) - M.min(1) * M.prod(1),
    ),
    "nested": (lambda i: te.sum(m[i, k] * te.max(m[row, k], row), k), M @ M.max(0)),
    "an axis in its own reduction": (lambda i: te.sum(m[i, k] * te.sum(m[i, k], k), k), M.sum(1) ** 2),
    "count": (lambda i: te.sum(m[i, k] > 0, k), (M > 0).sum(1)),
    "positions": (lambda i: m[i, te.argmax(m[i, k], k)] + te.argmin(m[row, k], [row, k]), M.max(1) + int(M.argmin())),
    "guarded": (
        lambda i: te.select((i >= 1) & (i < 5), x[i - 1] + x[i + 1], 9),
        np.array([9, *(X[:-2] + X[2:]), 9], "f4"),
    ),
    "guarded otherwise": (lambda i: te.select((i == 0) | (x[i] > 5), 9, x[i - 1]), np.array([9, *X[:4], 9], "f4")),
    "guarded in a sum": (lambda i: te.sum(te.select(k <= i, x[i - k], 0), k), np.convolve(X, np.ones(5, "f4"))[:6]),
    "guarded around a sum": (lambda i: te.select(i > 0, te.sum(m[i - 1, k], k), 0), np.array([0, *M.sum(1)[:5]], "f4")),
    "in range though not plainly": (lambda i: x[i - i % 4], X[I - I % 4]),
    "clamped": (
        lambda i: x[te.minimum(i + 2, 5)] + x[te.maximum(te.minimum(n[i], 5), 0)],
        X[(I + 2).clip(0, 5)] + X[N.clip(0, 5)],
    ),
    "padded": (lambda i: te.pad(x, [2], [0], -1)[i], np.array([-1, -1, *X[:4]], "f4")),
    "literal": (lambda i: 1.5, np.full(6, 1.5, "f4")),
}


@pytest.fixture(scope="module")
def results():
    outputs = [te.compute(6, element, name) for name, (element, _) in CASES.items()]
    return untuned(nettune.Network([x, n, m], outputs)).run(INPUTS)


@pytest.mark.parametrize("name", CASES)
def test_an_expression_means_what_it_does_in_numpy(results, name):
    np.testing.assert_allclose(results[name], CASES[name][1], rtol=1e-5, atol=1e-6, strict=True)


@pytest.mark.parametrize(
    ("element", "words"),
    [
        (lambda i: x[i + 1], 'axis 0 of "x" runs from 1 to 6, but that axis has 6 elements'),
        (lambda i: x[-1], 'axis 0 of "x" is -1'),
        (lambda i: te.sum(m[0, i + k], k), 'axis 1 of "m" runs from 0 to 9'),
        (lambda i: x[i * i], "runs from 0 to 25"),
        (lambda i: te.select(i > 0, x[i - 2], 0), "runs from -1 to 3"),
        (lambda i: te.select(i > 0, 0, x[i - 1]), "is -1"),
        (lambda i: te.select(n[i] > 0, x[i - 1], 0), "runs from -1 to 4"),
        (lambda i: x[n[i] % 4 + 6], "never in the 6 elements"),
        (lambda i: x[i / 2], "not an integer"),
        (lambda i: m[i], "has 2 axes, but is given 1"),
        (lambda i: m[i, k], "belongs inside a reduction"),
        (lambda i: te.sum(x[i], i), "must come from reduce_axis"),
        (lambda i: te.sum(m[i, k], [k, k]), "one axis twice"),
        (lambda i: n[i] + 2**40, "does not fit int32"),
        (lambda i: 2**-i, "negative power"),
        (lambda i: i % 0, "divided by zero"),
        (lambda i: te.select(x[i], 1, 2), "must be a bool"),
        (lambda i: te.cast(i, "complex64"), "not supported"),
        (lambda i: sum(x[i] for _ in range(2000)), "nested over 1000 deep"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_mistake_is_refused_at_definition(element, words):
    with pytest.raises(nettune.InputError, match=words):
        te.compute(6, element)


def test_a_guard_is_understood_on_an_axis_too_long_to_try():
    long, tap = te.placeholder(10**9, "long"), te.reduce_axis(33)
    te.compute(10**9, lambda i: te.sum(te.select((i + tap >= 16) & (i + tap < 10**9 + 16), long[i + tap - 16], 0), tap))
    with pytest.raises(nettune.InputError, match="may run from 0 to 1000000015"):
        te.compute(10**9, lambda i: te.sum(te.select(i + tap >= 16, long[i + tap - 16], 0), tap))


@pytest.mark.parametrize("element", [lambda i: x[i] if i > 0 else 0, lambda i: max(x[i], 0), lambda i: x, lambda: 0])
def test_python_that_cannot_be_traced_is_a_type_error(element):
    with pytest.raises(TypeError):
        te.compute(6, element)


def test_an_index_from_data_is_checked_when_the_model_runs():
    model = untuned(nettune.Network([x, n], te.compute(6, lambda i: x[n[i]])))
    assert model.run({"x": X, "n": I[::-1]})["output0"].tolist() == X[::-1].tolist()
    with pytest.raises(nettune.InputError, match="out of range"):
        model.run({"x": X, "n": I + 1})


def test_a_network_has_what_its_outputs_read():
    y = te.compute(6, lambda i: x[i] + n[i], "y")
    for inputs, outputs, words in [
        ([x], [y], '"n".*not among'),
        ([x, n], [y, y], "two outputs"),
        ([y], [y], "not a placeholder"),
    ]:
        with pytest.raises(nettune.InputError, match=words):
            nettune.Network(inputs, outputs)


def test_an_operator_typed_into_an_interpreter_tunes():
    typed = """import nettune
from nettune import te
a = te.placeholder((8, 8), name="a")
network = nettune.Network(inputs=[a], outputs=[te.compute((8, 8), lambda i, j: a[j, i] + 1)])
print(nettune.tune(network, trials=2, progress=False).trials)
"""
    done = subprocess.run([sys.executable, "-i"], input=typed, capture_output=True, text=True)
    assert done.stdout == "2\n", done.stderr


def model_with(op, outputs=("y",), inputs=("x",), **attributes):
    nodes = [
        helper.make_node(op, inputs, outputs, "mine", domain="com.example", **attributes),
        helper.make_node("Relu", [outputs[-1]], ["z"]),
    ]
    ports = [("x", TensorProto.FLOAT, [6])], [(name, TensorProto.FLOAT, None) for name in ("y", "z")]
    return onnx_model(nodes, *ports, domains=["com.example"])


def test_a_registered_operator_imports_with_its_attributes():
    table = numpy_helper.from_array(X * 10)
    model = model_with("Mix", ["y", "w"], ["x", "", "x"], shift=2, scale=0.5, taps=[0, 3], mode="wrap", table=table)
    with pytest.raises(nettune.InputError, match="com.example.Mix: 1 node"):
        nettune.import_model(model)

    @nettune.register_operator("com.example", "Mix")
    def mix(first, omitted, second, *, shift, scale, taps, mode, table):
        assert (omitted, mode, first.shape, second.dtype) == (None, "wrap", (6,), "float32")
        moved = te.compute(6, lambda i: first[(i + shift) % 6] * scale + table[i])
        return moved, te.compute(6, lambda i: sum(second[tap] for tap in taps) + first[i])

    results = untuned(nettune.import_model(model)).run({"x": X})
    np.testing.assert_allclose(results["y"], np.roll(X, -2) / 2 + X * 10)
    np.testing.assert_allclose(results["z"], np.maximum(X[0] + X[3] + X, 0))


def test_a_fault_in_a_registered_operator_names_the_node_and_keeps_its_cause():
    nettune.register_operator("com.example", "Plain")(lambda x: x)
    with pytest.raises(nettune.InputError, match='node "mine".*TypeError.*unknown') as caught:
        nettune.import_model(model_with("Plain", unknown=1))
    assert isinstance(caught.value.__cause__, TypeError)
    with pytest.raises(nettune.InputError, match='node "mine".*output'):
        nettune.import_model(model_with("Plain", ["y", "w"]))
