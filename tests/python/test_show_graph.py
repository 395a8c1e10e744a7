"""`show --stage graph` prints the whole graph after any pass."""

import json

import onnx
import pytest
from commands import command
from networks import perceptron

SHOW = ("show", "model.onnx", "--stage", "graph")


@pytest.fixture(autouse=True)
def model_file(in_scratch_folder):
    onnx.save(perceptron(), "model.onnx")


def stages(*flags):
    return [line for line in command(*SHOW, *flags).stdout.splitlines() if line.startswith("t")]


def test_it_stops_after_the_pass_that_is_named():
    assert len(stages("--after", "import")) == len(stages("--after", "hoist_scales")) == 3
    assert len(stages("--after", "fuse_stages")) == len(stages()) == 2
    assert "= max(sum(" in stages()[0]
    text = json.loads(command(*SHOW, "--json").stdout)["text"]
    assert 'float32 16x24 "x"' in text
    assert 'float32 16x8 "y"' in text


def test_bad_usage_says_what_would_do():
    assert "import, absorb_views" in command(*SHOW, "--after", "fuse", status=2).stderr
    assert "either --task" in command(*SHOW, "--task", "0", status=2).stderr
    assert "either --task" in command("show", "model.onnx", status=2).stderr
    assert "needs --stage graph" in command("show", "model.onnx", "--task", "0", "--after", "import", status=2).stderr
