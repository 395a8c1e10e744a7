"""Compares two engines run by run, which is the only way to get a stable ratio on a shared machine."""

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from engines import Tensors

WARM_UP_RUNS = 3
FEWEST_PAIRS = 20

Run = Callable[[], object]


@dataclass
class Comparison:
    """How many times faster the first engine is than the second."""

    ratio: float
    low: float  # The pairs' quartiles.
    high: float
    first_ms: float
    second_ms: float
    pairs: int

    def __str__(self) -> str:
        return f"{self.ratio:.2f} ({self.low:.2f}-{self.high:.2f})"


def milliseconds(engine: Run) -> float:
    """Times the second of two runs, so that each engine finds the caches as its own last run left them."""
    engine()
    start = time.perf_counter()
    engine()
    return 1000 * (time.perf_counter() - start)


def compare(
    first: Run,
    second: Run,
    seconds: float,
    timer: Callable[[Run], float] = milliseconds,
    pairs: int = FEWEST_PAIRS,
    warm_ups: int = WARM_UP_RUNS,
) -> Comparison:
    """The median of the pairs' ratios, with the order swapped from each pair to the next.

    It goes on until both `seconds` and `pairs` are reached. `timer` gives the milliseconds of one run.
    """
    for _ in range(warm_ups):
        first()
        second()
    times: list[tuple[float, float]] = []
    deadline = time.monotonic() + seconds
    while len(times) < pairs or time.monotonic() < deadline:
        if len(times) % 2:
            later = timer(second)
            times.append((timer(first), later))
        else:
            times.append((timer(first), timer(second)))
    low, ratio, high = statistics.quantiles((b / a for a, b in times), n=4)
    first_ms, second_ms = (statistics.median(side) for side in zip(*times, strict=True))
    return Comparison(ratio, low, high, first_ms, second_ms, len(times))


def largest_error(actual: Tensors, expected: Tensors) -> float:
    """As a share of each output's largest value. It is infinite if a shape differs."""
    if any(actual[name].shape != value.shape for name, value in expected.items()):
        return float("inf")
    filled = {name: value for name, value in expected.items() if value.size > 0}
    return float(np.max([np.abs(actual[name] - value).max() / np.abs(value).max() for name, value in filled.items()]))
