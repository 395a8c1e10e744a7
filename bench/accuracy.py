"""Judges a quantised or half-precision network by its distance from the float network that it was made from.

Two right engines differ on such a network, as a rounding that falls the other way changes every later layer.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Results = Mapping[str, NDArray[Any]]
MOST_RATIO = 1.1  # Of our error to ONNX Runtime's.
NEGLIGIBLE = 5e-3  # An error below this passes whatever ONNX Runtime's is.


@dataclass(frozen=True)
class NarrowError:
    """The relative L2 errors of one output against the float original."""

    ours: float
    peer: float

    @property
    def excess(self) -> float:
        """The error over the most that is allowed."""
        return self.ours / max(MOST_RATIO * self.peer, NEGLIGIBLE) if np.isfinite(self.ours) else float("inf")

    @property
    def is_acceptable(self) -> bool:
        return self.excess <= 1

    def __str__(self) -> str:
        return f"{self.ours / self.peer if self.peer else float('inf'):.2f} ({self.ours:.2g} / {self.peer:.2g})"


def relative_error(actual: NDArray[Any], original: NDArray[Any]) -> float:
    if actual.shape != original.shape:
        return float("inf")
    wide = original.astype(np.float64)
    return float(np.linalg.norm(actual - wide) / np.linalg.norm(wide))


def narrow_error(actual: Results, peer: Results, original: Results) -> NarrowError:
    """That of the worst output."""
    errors = [NarrowError(*(relative_error(x[name], original[name]) for x in (actual, peer))) for name in original]
    return max(errors, key=lambda error: error.excess)


def is_narrow(folder: Path) -> bool:
    return (folder / "original.npz").exists()


def narrow_error_in(folder: Path, actual: Results) -> NarrowError:
    """The peer's results are the exported ones, for which ONNX Runtime was kept from saturating its sums."""
    return narrow_error(actual, np.load(folder / "expected.npz"), np.load(folder / "original.npz"))
