"""The custom operators of the docs, one after another in one process."""

import runpy
from pathlib import Path

import pytest

examples = runpy.run_path(str(Path(__file__).parents[2] / "docs/examples/custom_operators.py"))
POLICIES = ["evolutionary", "annealing", "q-learning", "random", "grid"]
# tests/gpu has all of them on the GPU targets.
CASES = [("cpu", name, policy) for name in examples["EXAMPLES"] for policy in POLICIES]
CASES.append(("opencl", "selected-small", "evolutionary"))


@pytest.mark.parametrize(("target", "name", "policy"), CASES)
def test_an_example_tunes_and_is_right(target, name, policy):
    report = examples["check"](name, Path("log.jsonl"), target, search=policy, trials=6, threads=1, timeout="2m")
    assert report.trials > len(report.tasks) and report.failed == 0
