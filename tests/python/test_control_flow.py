"""Branches, loops and sizes that only a run can decide, beside ONNX Runtime."""

from pathlib import Path

import nettune
import numpy as np
import onnx
import onnxruntime as ort
import pytest
from commands import command
from networks import normal, parsed, refusal, rng, untuned
from onnx import numpy_helper

TARGETS = pytest.mark.parametrize("target", ["cpu", "opencl"])


def model_of(text, **constants):
    model = parsed(text)
    model.graph.initializer.extend(
        numpy_helper.from_array(np.asarray(value), name) for name, value in constants.items()
    )
    return model


def compiled(source, target="cpu", **options):
    """The model, and a function that compares one run of it with ONNX Runtime's."""
    model = untuned(nettune.import_model(source, **options), target=target)
    peer = ort.InferenceSession(source.SerializeToString())

    def compare(**inputs):
        inputs = {name: np.asarray(value) for name, value in inputs.items()}
        for actual, expected in zip(model.run(inputs).values(), peer.run(None, inputs), strict=True):
            np.testing.assert_allclose(actual, expected, 1e-4, 1e-4, strict=True)

    return model, compare


CHOICE = """(bool c, float[n, 4] x, int64[2] i) => (y, z) {
    h = MatMul(x, w)
    y, z = If(c) <
        then_branch = first () => (a, b) { a = MatMul(h, w)  b = Concat<axis=0>(x, h) },
        else_branch = second () => (a, b) { a = Relu(h)  b = Gather(h, i) }>
}"""


@TARGETS
def test_only_the_chosen_branch_runs_and_gives_its_own_shapes(target):
    model, compare = compiled(model_of(CHOICE, w=normal(4, 4)), target, dims={"n": range(1, 9)}, typical={"n": 4})
    assert "out of range" in refusal(model.run, {"c": False, "x": normal(3, 4), "i": np.array([0, 3])})
    for rows in (8, 1, 3):
        compare(c=True, x=normal(rows, 4), i=[0, 99])
        compare(c=False, x=normal(rows, 4), i=[0, -1])


def test_a_fixed_value_is_no_input_and_leaves_one_branch():
    source, x = model_of(CHOICE, w=np.eye(4, dtype="f4")), normal(3, 4)
    model = untuned(nettune.import_model(source, dims={"n": 3}, values={"c": False, "i": 2}))
    assert [port.name for port in model.inputs] == ["x"]
    np.testing.assert_array_equal(model.run({"x": x})["z"], x[[2, 2]])
    assert 'no input "d"' in refusal(nettune.import_model, source, dims={"n": 3}, values={"d": 1})
    assert "does not fit" in refusal(nettune.import_model, source, dims={"n": 3}, values={"c": 2})
    assert "shape 3" in refusal(nettune.import_model, source, dims={"n": 3}, values={"i": [1, 2, 3]})


def test_a_branch_that_cannot_be_compiled_names_the_input_to_fix():
    source = model_of("""(int64 rate, float[6] x) => (y) {
        c = Equal(rate, usual)
        y = If(c) <then_branch = a () => (t) { t = Neg(x) }, else_branch = b () => (t) { t = Reshape(x, shape) }>
    }""", usual=16000, shape=[2, 2])  # fmt: skip
    message = refusal(nettune.import_model, source)
    assert "cannot reshape" in message and 'fix the input "rate"' in message
    assert untuned(nettune.import_model(source, values={"rate": 16000})).run({"x": np.ones(6, "f4")})["y"].sum() == -6


def test_a_requirement_of_a_branch_binds_only_the_runs_that_take_it():
    source = model_of("""(float[n] x) => (y) {
        n = Size(x)  c = Equal(n, two)
        y = If(c) <then_branch = a () => (t) { t = Add(x, pair) }, else_branch = b () => (t) { t = Neg(x) }>
    }""", two=2, pair=normal(2))  # fmt: skip
    _, compare = compiled(source, dims={"n": range(6)})
    for size in range(6):
        compare(x=normal(size))


SWAPPING = """(int64 m, bool c, float[3] p, float[3] q, float limit) => (a, b, all) {
    a, b, all = Loop(m, c, p, q) <body = step (int64 i, bool go, float[3] u, float[3] v) => (more, v, s, item) {
        f = Cast<to=1>(i)  t = Add(u, v)  s = Add(t, f)  item = Neg(s)
        top = ReduceMax<keepdims=0>(s)  more = Less(top, limit)
    }>
}"""


@TARGETS
def test_a_loop_ends_at_its_count_or_its_condition_and_may_make_no_trip(target):
    source = model_of(SWAPPING)
    assert "max_count" in refusal(nettune.import_model, source)
    model, compare = compiled(source, target, max_count=12)
    start = {"p": np.float32([1, 2, 3]), "q": np.float32([0, 1, 0])}
    message = refusal(model.run, start | {"m": 13, "c": True, "limit": np.float32(1e9)})
    assert "(Loop)" in message and "max_count" in message
    for trips, limit in (12, 1e9), (1, 1e9), (99, 50), (5, 0), (2**63 - 1, 20):
        compare(m=trips, c=True, limit=np.float32(limit), **start)
    for trips, condition in (0, True), (-3, True), (5, False):
        results = model.run(start | {"m": trips, "c": condition, "limit": np.float32(9)})
        assert [results["a"].tolist(), results["b"].tolist(), results["all"].shape] == [[1, 2, 3], [0, 1, 0], (0, 3)]


@TARGETS
def test_nested_loops_carry_a_tensor_that_grows(target):
    source = model_of("""(float[n, 2] x) => (y) {
        n = Shape<end=1>(x)  m = Squeeze(n)
        y = Loop(m, "", none) <body = outer (int64 i, bool go, float[?, 2] found) => (go2, longer) {
            go2 = Identity(go)  row = Gather(x, i)
            r = Loop(i, "", row) <body = inner (int64 j, bool on, float[2] v) => (on2, u) {
                on2 = Identity(on)  k = MatMul(v, w)  u = Tanh(k)
            }>
            e = Unsqueeze(r, zero)  longer = Concat<axis=0>(found, e)
        }>
    }""", none=np.zeros((0, 2), "f4"), w=normal(2, 2), zero=[0])  # fmt: skip
    _, compare = compiled(source, target, dims={"n": range(8)}, typical={"n": 4})
    for rows in (7, 0, 1, 2, 5):
        compare(x=normal(rows, 2))


def test_a_tensor_that_starts_empty_lasts_from_trip_to_trip_though_it_is_no_output():
    source = model_of("""(float[n, 16] x) => (y) {
        n = Shape<end=1>(x)  m = Squeeze(n)
        all, y = Loop(m, "", none) <body = step (int64 i, bool go, float[?, 16] seen) => (go2, longer, item) {
            go2 = Identity(go)  at = Unsqueeze(i, zero)  row = Gather(x, at)
            a = MatMul(row, w)  b = MatMul(a, w)  c = MatMul(b, w)
            longer = Concat<axis=0>(seen, c)  item = ReduceSum(longer, zero)
        }>
    }""", none=np.zeros((0, 16), "f4"), w=normal(16, 16) / 4, zero=[0])  # fmt: skip
    _, compare = compiled(source, dims={"n": range(1, 8)}, typical={"n": 4})
    compare(x=normal(7, 16))


def test_a_size_that_is_scaled_in_floats_reaches_its_largest_value():
    source = model_of("""(float[n] x) => (y) {
        n = Shape(x)  f = Cast<to=1>(n)  part = Mul(f, share)  count = Cast<to=7>(part)  y = ConstantOfShape(count)
    }""", share=np.float32(0.7))  # fmt: skip
    _, compare = compiled(source, dims={"n": range(1, 11)})
    for size in range(1, 11):
        compare(x=normal(size))


def test_a_loop_needs_no_flag_if_arithmetic_bounds_its_trips():
    source = model_of("""(int64 k, float[2] x) => (last, all) {
        m = Min(k, three)
        last, all = Loop(m, "", x) <body = step (int64 i, bool go, float[2] u) => (go2, v, item) {
            go2 = Identity(go)  v = Add(u, u)  item = Neg(v)
        }>
    }""", three=3)  # fmt: skip
    _, compare = compiled(source)
    for trips in (9, 1, 2):
        compare(k=trips, x=normal(2))


def test_one_row_that_data_picks_is_broadcast():
    source = model_of("""(int64[1] a, float[5, 3] x) => (y) {
        b = Add(a, one)  row = Slice(x, a, b)  y = Sub(x, row)
    }""", one=[1])  # fmt: skip
    _, compare = compiled(source)
    for start in (0, 4, -3):
        compare(a=[start], x=normal(5, 3))


def test_carried_tensors_may_hand_their_lengths_on():
    source = model_of("""(int64 m, float[2] p, float[4] q, float[5] r) => (a, b, c) {
        a, b, c = Loop(m, "", p, q, r) <body = step (int64 i, bool go, float[?] u, float[?] v, float[?] w)
            => (go2, v2, w2, u2) { go2 = Identity(go)  v2 = Neg(v)  w2 = Neg(w)  u2 = Neg(u) }>
    }""")
    _, compare = compiled(source, max_count=3)
    for trips in range(1, 5):
        compare(m=trips, p=normal(2), q=normal(4), r=normal(5))


def test_a_branch_may_guard_a_window_against_short_inputs():
    source = model_of("""(float[1, 1, n] x) => (y) {
        n = Size(x)  fits = Greater(n, three)
        y = If(fits) <then_branch = a () => (t) { t = Conv(x, w) }, else_branch = b () => (t) { t = Neg(x) }>
    }""", three=3, w=normal(1, 1, 4))  # fmt: skip
    _, compare = compiled(source, dims={"n": range(7)})
    for size in range(7):
        compare(x=normal(1, 1, size))


def test_a_computed_shape_may_leave_only_one_extent_open():
    model, compare = compiled(model_of("(float[2] x, int64[3] shape) => (y) { y = Reshape(x, shape) }"))
    assert "only one extent" in refusal(model.run, {"x": normal(2), "shape": np.array([-1, 2, -1])})
    compare(x=normal(2), shape=[1, -1, 1])


def test_a_scan_follows_its_axes_and_directions_at_any_length():
    source = model_of("""(float[3] s, float[3, n] x) => (last, y) {
        last, y = Scan<num_scan_inputs=1, scan_input_axes=[1], scan_input_directions=[1], scan_output_axes=[1],
            scan_output_directions=[1],
            body = step (float[3] a, float[3] b) => (c, d) { t = Add(a, b)  c = Tanh(t)  d = Mul(c, b) }>(s, x)
    }""")
    _, compare = compiled(source, dims={"n": range(1, 30)}, typical={"n": 8})
    for length in (29, 1, 2, 13):
        compare(s=normal(3), x=normal(3, length))


def test_a_scan_multiplies_its_whole_input_before_the_loop():
    source = model_of("""(float[2, 5] s, float[2, 9, 3] x) => (last, y) {
        last, y = Scan<num_scan_inputs=1, scan_input_axes=[1], scan_input_directions=[1],
            body = step (float[2, 5] h, float[2, 3] item) => (next, out) {
                fed = MatMul(item, w)  back = MatMul(h, r)  t = Add(fed, back)  next = Tanh(t)
                across = Transpose(item)  own = MatMul(item, across)  out = Neg(own)
            }>(s, x)
    }""", w=normal(3, 5), r=normal(5, 5))  # fmt: skip
    tasks = nettune.import_model(source).tasks(logs=[])
    assert sorted(task.weight for task in tasks if task.name.startswith("matmul")) == [1, 9, 9]
    compiled(source)[1](s=normal(2, 5), x=normal(2, 9, 3))


def recurrent(op, gates):
    text = f'(float[n, b, 5] x) => (y, h) {{ y, h = {op}<hidden_size=6, direction="bidirectional">(x, w, r) }}'
    return model_of(text, w=normal(2, 6 * gates, 5) / 2, r=normal(2, 6 * gates, 6) / 2)


@pytest.mark.parametrize(("op", "gates", "target"), [("RNN", 1, "cpu"), ("GRU", 3, "opencl"), ("LSTM", 4, "cpu")])
def test_a_recurrent_layer_takes_any_length(op, gates, target):
    dims, typical = {"n": range(1, 200), "b": range(1, 4)}, {"n": 20, "b": 1}
    _, compare = compiled(recurrent(op, gates), target, dims=dims, typical=typical)
    for length, batch in (199, 3), (1, 1), (2, 2), (37, 1):
        compare(x=normal(length, batch, 5))


def test_a_longer_sequence_has_the_same_tasks_with_more_weight():
    short, long = (nettune.import_model(recurrent("LSTM", 4), dims={"n": n, "b": 1}).tasks(logs=[]) for n in (9, 9000))
    assert len(short) == len(long)
    assert max(task.weight for task in long) == 1000 * max(task.weight for task in short)


DETECTOR = """(float[n, 4] boxes, float[n] scores) => (found, best) {
    likely = Greater(scores, half)
    b = Compress<axis=0>(boxes, likely)  s = Compress<axis=0>(scores, likely)
    b3 = Unsqueeze(b, zero)  s3 = Unsqueeze(s, front)
    rows = NonMaxSuppression(b3, s3, most, half)  kept = Gather<axis=1>(rows, two)
    found = Gather(b, kept)  left = Gather(s, kept)
    count = Shape(left)  k = Min(count, three)  best, places = TopK(left, k)
}"""


def detector():
    return model_of(DETECTOR, half=np.float32(0.5), zero=[0], front=[0, 1], most=[1000], two=2, three=[3])


@TARGETS
def test_a_detector_gives_as_many_boxes_as_it_finds(target):
    model, compare = compiled(detector(), target, dims={"n": range(1, 90)}, typical={"n": 50})
    for count in (89, 1, 2, 40):
        compare(
            boxes=rng.random((count, 4), "f4"), scores=rng.uniform(0.3, 1, count).astype("f4").clip(0.6 * (count < 3))
        )
    nothing = model.run({"boxes": normal(5, 4), "scores": np.zeros(5, "f4")})
    assert (nothing["found"].shape, nothing["best"].shape) == ((0, 4), (0,))


def test_a_detector_tunes(tmp_path):
    network, log = nettune.import_model(detector(), dims={"n": 40}), tmp_path / "log.jsonl"
    nettune.tune(network, log=log, trials=2 * len(network.tasks(logs=[])))
    inputs = {"boxes": rng.random((40, 4), "f4"), "scores": rng.random(40, "f4")}
    tuned = nettune.compile(network, logs=[log], strict=True).load().run(inputs)
    np.testing.assert_array_equal(tuned["found"], untuned(network).run(inputs)["found"])


def test_a_length_that_data_decides_feeds_a_convolution_up_to_its_capacity():
    source = model_of("""(float[3] durations) => (y) {
        whole = Ceil(durations)  total = ReduceSum<keepdims=0>(whole)  n = Cast<to=7>(total)
        steps = Range(zero, n, one)  wave = Cast<to=1>(steps)
        length = Unsqueeze(n, first)  shape = Concat<axis=0>(front, length)
        ones = ConstantOfShape<value=float[1] {1}>(shape)  x = Add(ones, wave)
        y = Conv<pads=[1, 1]>(x, w)
    }""", zero=0, one=1, first=[0], front=[1, 2], w=normal(3, 2, 3))  # fmt: skip
    message = refusal(nettune.import_model, source)
    assert '"durations"' in message and "max_count" in message
    model, compare = compiled(source, max_count=50)
    message = refusal(model.run, {"durations": np.float32([20, 20, 11])})
    assert "(Range) is 51" in message and "0..50" in message
    for durations in [20, 20, 10], [0, 0, 0.5], [1.5, 2, 3]:
        compare(durations=np.float32(durations))


def test_sizes_that_data_decides_must_agree_where_the_model_needs_that():
    source = model_of("""(float[4] x, bool[4] p, bool[4] q) => (y) {
        a = Compress(x, p)  b = Compress(x, q)  y = Add(a, b)
    }""")
    model, compare = compiled(source)
    message = refusal(model.run, {"x": normal(4), "p": np.arange(4) < 2, "q": np.arange(4) < 3})
    assert "(Add)" in message and "they are 2 and 3" in message
    compare(x=normal(4), p=np.arange(4) < 2, q=np.arange(4) > 1)


def random_model(seed):
    return untuned(nettune.import_model(model_of(f"""() => (u, n, b, c) {{
        u = RandomUniform<shape=[40000], low=-1.0, high=3.0{seed}>()
        n = RandomNormalLike<mean=2.0, scale=3.0{seed}>(u)
        b = Bernoulli<dtype=1{seed}>(chances)
        c = Multinomial<sample_size=40000{seed}>(logits)
    }}""", chances=np.full(40000, 0.25, "f4"), logits=np.log(np.float32([[1, 2, 1e-30, 5]])))))  # fmt: skip


def test_random_numbers_have_their_distributions_and_repeat_only_with_a_seed():
    seeded = random_model(", seed=7.0")
    first, second = seeded.run({}), seeded.run({})
    u, n, b, c = first.values()
    assert u.min() >= -1 and u.max() <= 3
    np.testing.assert_allclose([u.mean(), u.var(), n.mean(), n.std()], [1, 16 / 12, 2, 3], atol=0.06)
    np.testing.assert_allclose([b.mean(), *np.bincount(c[0]) / c.size], [0.25, 1 / 8, 2 / 8, 0, 5 / 8], atol=0.01)
    assert np.mean(np.abs(n - 2) < 3) == pytest.approx(0.683, abs=0.01)
    correlations = np.corrcoef([u, n, b, second["u"], np.roll(u, 1)]) - np.eye(5)
    assert np.abs(correlations).max() < 0.03
    np.testing.assert_array_equal(random_model(", seed=7.0").run({})["n"], n)
    assert not np.array_equal(random_model("").run({})["n"], random_model("").run({})["n"])


def test_the_command_line_fixes_values_and_saves_what_it_finds():
    onnx.save(model_of(CHOICE, w=np.eye(4, dtype="f4")), "model.onnx")
    np.save("i.npy", np.int32([2, 0]))
    np.save("x.npy", x := normal(3, 4))
    flags = ["model.onnx", "--dim", "n=3", "-o", "model.ntm"]
    for value in "@i.npy", "2, 0", "[2,0]":
        warning = command("compile", *flags, "--value", "c=False", "--value", f"i={value}").stderr
        assert "--value c=False" in warning
        command("run", "model.ntm", "--inputs", "x.npy", "--outputs", "out.npz")
        np.testing.assert_array_equal(np.load("out.npz")["z"], x[[2, 0]])
    assert "this is no value" in command("compile", *flags, "--value", "c=maybe", status=2).stderr

    command("compile", *flags)
    np.savez("in.npz", c=False, x=x, i=[1, 1])
    for worker in [], ["--worker", f"exec {Path(nettune.__file__).with_name('nettune-worker')}"]:
        command("run", "model.ntm", "--inputs", "in.npz", "--outputs", "out.npz", *worker)
        np.testing.assert_array_equal(np.load("out.npz")["z"], x[[1, 1]], strict=True)
    assert "gather" in command("bench", "model.ntm", "--inputs", "in.npz", "--profile", "--runs", "2").stdout


def test_a_decoder_of_grouped_attention_keeps_its_cache_in_place():
    source = model_of("""(float[1, n, 64] x, int64[1, total] mask, float[1, 1, past, 16] k, float[1, 1, past, 16] v)
            => (y, k2, v2) {
        count = ReduceSum<keepdims=0>(mask, one)  end = Sub(count, one)  last = Cast<to=6>(end)
        length = Shape<start=1>(mask)  all = Squeeze(length)  total = Cast<to=6>(all)
        y, k2, v2 = com.microsoft.GroupQueryAttention<num_heads=2, kv_num_heads=1, do_rotary=1>(
            x, "", "", k, v, last, total, cosines, sines)
    }""", one=[1], cosines=np.cos(turns := normal(30, 8)), sines=np.sin(turns))  # fmt: skip
    source.opset_import.add(domain="com.microsoft", version=1)
    network = nettune.import_model(source, dims={"n": range(1, 9), "past": range(22)}, state={"k": "k2", "v": "v2"})
    assert sum("append" in task.name for task in network.tasks(logs=[])) >= 2
    model, peer = untuned(network), ort.InferenceSession(source.SerializeToString())
    k = v = np.zeros((1, 1, 0, 16), "f4")
    for tokens in (5, 1, 1, 3):
        inputs = {"x": normal(1, tokens, 64), "mask": np.ones((1, k.shape[2] + tokens), np.int64)}
        if k.size > 0:
            assert "no padding" in refusal(model.run, inputs | {"mask": np.triu(inputs["mask"], 1)})
        y, k, v = peer.run(None, inputs | {"k": k, "v": v})
        np.testing.assert_allclose(model.run(inputs)["y"], y, 1e-4, 1e-4)
