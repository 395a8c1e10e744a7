"""Sums of 8-bit products are exact with every operand at an end of its range, where narrow instructions saturate."""

import itertools

import nettune
import numpy as np
import pytest
from networks import onnx_model, untuned
from numpy.lib.stride_tricks import sliding_window_view
from onnx import TensorProto, helper

SIGN_PAIRS = pytest.mark.parametrize(("a", "b"), list(itertools.product([np.uint8, np.int8], repeat=2)))
RANDOM = np.random.default_rng(0)


def ends(dtype):
    return np.array([np.iinfo(dtype).min, np.iinfo(dtype).max], dtype)


def extreme(dtype, *shape):
    """Along the first axis: all lowest, all highest, and then mixtures of the two."""
    values = RANDOM.choice(ends(dtype), shape)
    values[0], values[1] = ends(dtype)
    return values


def zero_points(a, b, columns):
    """None at all, opposite ends both ways round, and an end for each column."""
    (a_low, a_high), (b_low, b_high) = ends(a), ends(b)
    pairs = [(a(0), b(0)), (a_low, b_high), (a_high, b_low), (a_high, extreme(b, columns))]
    return [(np.asarray(first), np.asarray(second)) for first, second in pairs]


def sums_of(op, x, w, zeros, *, constant=True, **attributes):
    """The operator's result for each pair of zero points."""
    feeds, weights = ({"x": x}, {"w": w}) if constant else ({"x": x, "w": w}, {})
    nodes = []
    for n, pair in enumerate(zeros):
        weights[f"x_zero{n}"], weights[f"w_zero{n}"] = pair
        nodes.append(helper.make_node(op, ["x", "w", f"x_zero{n}", f"w_zero{n}"], [f"y{n}"], **attributes))
    inputs = [(name, helper.np_dtype_to_tensor_dtype(value.dtype), value.shape) for name, value in feeds.items()]
    outputs = [(node.output[0], TensorProto.INT32, None) for node in nodes]
    results = untuned(nettune.import_model(onnx_model(nodes, inputs, outputs, weights))).run(feeds)
    return [results[node.output[0]] for node in nodes]


@SIGN_PAIRS
@pytest.mark.parametrize("constant", [True, False])
def test_matmul_integer(a, b, constant):
    # At this depth the sums are odd numbers beyond 2^24, which float32 cannot hold.
    x, w = extreme(a, 7, 1031), np.ascontiguousarray(extreme(b, 37, 1031).T)
    zeros = zero_points(a, b, 37)
    for (x_zero, w_zero), sums in zip(zeros, sums_of("MatMulInteger", x, w, zeros, constant=constant), strict=True):
        np.testing.assert_array_equal(sums, (x.astype(np.int64) - x_zero) @ (w.astype(np.int64) - w_zero))


@SIGN_PAIRS
def test_matmul_integer_with_a_zero_point_for_each_row(a, b):
    x, w, x_zero, w_zero = extreme(a, 9, 70), extreme(b, 70, 9), extreme(a, 9), extreme(b, 9)
    (sums,) = sums_of("MatMulInteger", x, w, [(x_zero, w_zero)])
    np.testing.assert_array_equal(sums, (x.astype(np.int64) - x_zero[:, None]) @ (w.astype(np.int64) - w_zero))


@SIGN_PAIRS
@pytest.mark.parametrize(("channels", "groups"), [(35, 1), (19, 19)])
def test_conv_integer_pads_with_the_zero_point(a, b, channels, groups):
    x, w = extreme(a, 3, channels, 6, 7), extreme(b, 19, channels // groups, 3, 3)
    zeros = zero_points(a, b, 19)
    results = sums_of("ConvInteger", x, w, zeros, group=groups, pads=[1] * 4)
    for (x_zero, w_zero), sums in zip(zeros, results, strict=True):
        padded = np.pad(x.astype(np.int64) - x_zero, [(0, 0), (0, 0), (1, 1), (1, 1)])
        windows = sliding_window_view(padded, (3, 3), (2, 3)).reshape(3, groups, -1, 6, 7, 3, 3)
        filters = (w.astype(np.int64) - w_zero.reshape(-1, 1, 1, 1)).reshape(groups, -1, channels // groups, 3, 3)
        np.testing.assert_array_equal(sums, np.einsum("ngcyxij,gfcij->ngfyx", windows, filters).reshape(3, 19, 6, 7))
