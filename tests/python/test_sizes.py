"""Models whose sizes vary from run to run."""

import nettune
import numpy as np
import onnxruntime as ort
import pytest
from networks import normal, parsed, perceptron, perceptron_of, refusal, untuned


def check_perceptron(model, rows):
    x = normal(rows, 24)
    np.testing.assert_allclose(model.run({"x": x})["y"], perceptron_of(x), 1e-4, 1e-4, strict=True)


SUM = "(float[n] a, float[n] b) => (y) { y = Add(a, b) }"


def test_a_range_takes_every_size_and_no_other():
    model = untuned(nettune.import_model(perceptron("batch"), dims={"batch": range(20)}))
    assert model.dims == {"batch": range(20)}
    assert model.inputs == [nettune.Port("x", (19, 24), "float32", ("batch", ""))]
    message = refusal(model.run, {"x": normal(20, 24)})
    assert '"batch" is 20' in message and "0..19" in message and 'dims["batch"]' in message
    for rows in reversed(range(20)):
        check_perceptron(model, rows)
    x, y = normal(5, 24), np.empty((5, 8), np.float32)
    assert model.run({"x": x}, out={"y": y})["y"] is y
    np.testing.assert_allclose(y, perceptron_of(x), 1e-4, 1e-4)
    assert '"y"' in refusal(model.run, {"x": normal(4, 24)}, out={"y": y})


def test_a_list_takes_just_its_sizes_and_an_axis_needs_no_name():
    model = untuned(nettune.import_model(perceptron(None), shapes={"x": [[1, 8, 3], 24]}))
    message = refusal(model.run, {"x": normal(2, 24)})
    assert "1,3,8" in message and 'shapes["x"]' in message
    for rows in (8, 1, 3):
        check_perceptron(model, rows)


def test_inputs_must_agree_on_a_dimension():
    model = untuned(nettune.import_model(parsed(SUM), dims={"n": range(1, 9)}))
    assert '"n" is 2 in input "a" and 3 in input "b"' in refusal(model.run, {"a": normal(2), "b": normal(3)})
    assert model.run({"a": np.float32([1]), "b": np.float32([2])})["y"] == [3]


@pytest.mark.parametrize(
    ("name", "given"),
    [
        ("n + m", {}),
        ("(2 * (n + m) + 1) // 2", {}),
        ("total", {"total": "n + m"}),
        ("total", {}),
        ("total", {"total": range(1, 99)}),
    ],
)
def test_a_dimension_follows_from_its_name_its_formula_or_its_use(name, given):
    source = parsed("(float[n] a, float[m] b, float[k] c) => (y) { j = Concat<axis=0>(a, b) y = Add(j, c) }")
    source.graph.input[2].type.tensor_type.shape.dim[0].dim_param = name
    model = untuned(nettune.import_model(source, dims={"n": range(5), "m": range(1, 5)} | given, typical={"n": 2}))
    assert model.dims.keys() == {"n", "m"}
    a, b, c = normal(2), normal(3), normal(5)
    assert "must be 5" in refusal(model.run, {"a": a, "b": b, "c": normal(4)})
    np.testing.assert_array_equal(model.run({"a": a, "b": b, "c": c})["y"], np.concatenate([a, b]) + c)


def test_a_length_plus_one_is_that_where_no_cache_grows():
    source = parsed("(float[n] a, float[k] b) => (y, z) { y = Neg(a) z = Neg(b) }")
    source.graph.input[1].type.tensor_type.shape.dim[0].dim_param = "n + 1"
    assert nettune.import_model(source, dims={"n": range(1, 5)}).inputs[1].shape == (5,)


def test_a_run_checks_what_only_some_sizes_meet():
    source = parsed("(float[n] x) => (y) <int64[2] s = {-1, 4}> { y = Reshape(x, s) }")
    model = untuned(nettune.import_model(source, dims={"n": range(4, 17)}))
    assert '"n" is 7' in refusal(model.run, {"x": normal(7)})
    x = normal(12)
    np.testing.assert_array_equal(model.run({"x": x})["y"], x.reshape(3, 4))


def test_each_typical_size_has_tasks_of_its_own():
    def count(typical):
        return len(nettune.import_model(perceptron("n"), dims={"n": range(1, 65)}, typical={"n": typical}).tasks())

    assert count([2, 16, 64]) == 3 * count(16)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({}, "such as range(1, 513) or [1, 8, 32]"),
        ({"dims": {"n": range(1, 9)}, "typical": {"n": 9}}, 'typical={"n": 9} is not among the sizes that dims["n"]'),
        ({"dims": {"n": 4}, "typical": {"n": 4}}, 'no dimension "n" varies'),
        ({"dims": {"n": range(-1, 4)}}, "-1"),
        ({"dims": {"n": "m + 1"}}, 'dims["n"]: "m + 1" is no size'),
        ({"dims": {"n": range(1, 9)}, "shapes": {"a": [range(1, 5)]}}, 'shapes={"a": [range(1, 5)]} disagrees with'),
    ],
)
def test_bad_sizes_are_named_in_python_terms(options, words):
    assert words in refusal(nettune.import_model, parsed(SUM), **options)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("<int64[2] s = {2, 12}> { y = Reshape(x, s) }", "holds only if n is 2"),
        ("{ y = Squeeze(x) }", "whether n is at most 1"),
        ("{ y = DFT<axis=0>(x) }", "size n varies"),
        ("{ n = Shape<end=1>(x) y = Unsqueeze(x, n) }", "depends on the size n"),
    ],
)
def test_what_needs_one_size_names_the_node_the_dimension_and_the_way_out(text, words):
    source = parsed(f"(float[n, 3, 4] x) => (y) {text}")
    message = refusal(nettune.import_model, source, dims={"n": range(1, 9)})
    assert source.graph.node[-1].op_type in message and words in message and "dims=" in message


@pytest.mark.parametrize(
    "text",
    [
        """<int64 least = {0}> { s = Size(x) some = Greater(s, least)
           y = If<then_branch=t() => (a) { a = Neg(x) }, else_branch=e() => (b) { b = Abs(x) }>(some) }""",
        "<float[4] s = {1, 1, 0.7, 3}> { y = Resize(x, , s) }",
        '<float[4] s = {1, 1, 0.6, 0.5}> { y = Resize<mode="linear", antialias=1>(x, , s) }',
        '<int64[4] s = {1, 2, 5, 7}> { y = Resize<mode="linear">(x, , , s) }',
        "{ y = AveragePool<kernel_shape=[3, 2], strides=[2, 2], pads=[1, 0, 1, 0], ceil_mode=1>(x) }",
        "<int64[1] k = {2}> { y, at = TopK(x, k) }",
        "<int64[1] a = {2}> { at = ArgMax<axis=2>(x) low = ReduceMin(x, a) y = ScatterElements<axis=2>(x, at, low) }",
        """<float zero = {0}, float one = {1}, int64 last = {3}>
           { s = Shape(x) w = Gather(s, last) f = Cast<to=1>(w) r = Range(zero, f, one) y = Add(x, r) }""",
        "<int64[1] start = {-4}, int64[1] end = {4}, int64[1] a = {2}> { y = Slice(x, start, end, a) }",
        "{ y = Attention<is_causal=1>(x, x, x) }",
    ],
)
def test_operators_agree_with_onnx_runtime(text):
    width = 8 if "Attention" in text else "w"
    source = parsed(f"(float[1, 2, h, {width}] x) => (y) {text}", 23)
    dims = {"h": range(2, 24)} | ({"w": range(2, 140)} if width == "w" else {})
    model = untuned(nettune.import_model(source, dims=dims, typical=dict.fromkeys(dims, 16)))
    peer = ort.InferenceSession(source.SerializeToString())
    for h, w in [(23, 139), (2, 2), (10, 13), (7, 64)]:
        inputs = {"x": normal(1, 2, h, w if width == "w" else width)}
        np.testing.assert_allclose(model.run(inputs)["y"], peer.run(None, inputs)[0], 1e-4, 1e-4, strict=True)


def test_a_built_in_network_takes_ranges():
    network = nettune.import_model("bert-base", dims={"batch": [1, 4], "sequence": range(1, 129)})
    assert network.outputs[0].shape[:2] == (4, 128) and network.outputs[0].axes[:2] == ("batch", "sequence")
    assert "512" in refusal(nettune.import_model, "bert-base", dims={"sequence": range(1, 600)})


def check_against_peer(source, sizes, **options):
    model, peer = untuned(nettune.import_model(source, **options)), ort.InferenceSession(source.SerializeToString())
    for shape in sizes:
        inputs = {"x": normal(*shape)}
        np.testing.assert_allclose(model.run(inputs)["y"], peer.run(None, inputs)[0], 1e-5, 1e-5, strict=True)
    return model


def listed(**lists):
    return " ".join(f"{name} = Constant<value_ints={values}>()" for name, values in lists.items())


def test_an_open_extent_may_be_a_quotient_beside_a_batch_that_varies():
    source = parsed(f"(float[b, n, 3] x) => (y) {{ {listed(shape=[0, -1, 6])} y = Reshape(x, shape) }}")
    model = check_against_peer(source, [(3, 8, 3), (1, 2, 3)], dims={"b": range(1, 4), "n": range(1, 9)})
    assert "must be equal" in refusal(model.run, {"x": normal(2, 3, 3)})


def test_the_first_element_of_an_axis_that_may_be_empty_is_broadcast():
    source = parsed(f"(float[n] x) => (y) {{ {listed(a=[0], b=[1])} first = Slice(x, a, b) y = Sub(x, first) }}")
    check_against_peer(source, [(5,), (0,), (1,), (2,)], dims={"n": range(6)})


@pytest.mark.parametrize(
    ("start", "end", "times"), [(1, -1, 15), (2, 99, 15), (1, 30, 15), (-30, -1, 15), (-2, 99, 15), (-4, 2, 1)]
)
def test_slices_of_slices_are_right_at_every_size(start, end, times):
    layers = " ".join(f"t{i + 1} = Slice(t{i}, a, b)" for i in range(times))
    source = parsed(f"(float[n] x) => (y) {{ {listed(a=[start], b=[end])} t0 = Neg(x) {layers} y = Neg(t{times}) }}")
    check_against_peer(source, [(size,) for size in range(40)], dims={"n": range(40)})


def test_an_image_is_put_together_from_its_windows():
    source = parsed(f"""(float[h, 3] x) => (y) {{
        {listed(windows=[-1, 4, 3], rest=[-1])} w = Reshape(x, windows)
        h = Shape<end=1>(x)  shape = Concat<axis=0>(h, rest)  y = Reshape(w, shape)
    }}""")
    check_against_peer(source, [(16, 3), (4, 3)], dims={"h": range(4, 17)})


def test_a_task_may_have_work_only_where_one_size_exceeds_another():
    source = parsed(f"""(float[n, m] x) => (y) {{
        {listed(far=[99])} m = Shape<start=1>(x)  rest = Slice(x, m, far)  y = Neg(rest)
    }}""")
    check_against_peer(source, [(8, 1), (5, 3), (2, 7)], dims={"n": range(1, 9), "m": range(1, 9)})


def test_sizes_of_the_wrong_kind_are_named():
    assert "holds no size" in refusal(nettune.import_model, perceptron("n"), dims={"n": []})
    assert "give a dict" in refusal(nettune.import_model, perceptron(), state="x=y")


def test_a_sum_may_have_no_terms_at_the_typical_size():
    source = parsed(f"(float[n] x) => (y) {{ {listed(a=[3], b=[99])} rest = Slice(x, a, b)  y = ReduceSum(rest) }}")
    check_against_peer(source, [(6,), (2,), (4,)], dims={"n": range(1, 7)}, typical={"n": 2})
