"""Compile and run exported networks through the command line, and compare the results with ONNX Runtime's."""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parent.parent))
from accuracy import is_narrow, narrow_error_in  # noqa: E402

TOLERANCE = 1e-3  # Of an output's largest value.


def judge(nettune: Path, folder: Path, trials: int) -> tuple[bool, str]:
    """Whether the results are right, and the error of the worst output."""
    shapes = [f"--shape={name}={list(value.shape)}" for name, value in np.load(folder / "inputs.npz").items()]
    build = ["tune", f"--trials={trials}"] if trials else ["compile"]
    with tempfile.TemporaryDirectory() as scratch:
        for arguments in (
            [*build, str(folder / "model.onnx"), "-o", "model.ntm", *shapes],
            ["run", "model.ntm", "--inputs", str(folder / "inputs.npz"), "--outputs", "out.npz"],
        ):
            subprocess.run([nettune, *arguments], cwd=scratch, capture_output=True, text=True, check=True)
        actual = dict(np.load(Path(scratch) / "out.npz"))
    errors = []
    for name, expected in np.load(folder / "expected.npz").items():
        if (actual[name].dtype, actual[name].shape) != (expected.dtype, expected.shape):
            return False, f"the type or the shape of {name}"
        errors.append(np.abs(actual[name] - expected).max() / np.abs(expected).max())
    if is_narrow(folder):
        error = narrow_error_in(folder, actual)
        return error.is_acceptable, f"{error} times ONNX Runtime's"
    return bool(np.max(errors) <= TOLERANCE), f"{np.max(errors):.1e}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--nettune", type=Path, default=Path("build/nettune"))
    parser.add_argument("--trials", type=int, default=0, help="tune with this many trials first")
    options = parser.parse_args()
    passed = 0
    for folder in options.folders:
        start = time.monotonic()
        try:
            is_right, error = judge(options.nettune.resolve(), folder.resolve(), options.trials)
        except subprocess.CalledProcessError as failure:
            print(f"{folder.name}: FAILED with status {failure.returncode}\n{failure.stderr}", flush=True)
            continue
        passed += is_right
        verdict = "ok" if is_right else "WRONG"
        print(f"{folder.name}: {verdict}, error {error}, {time.monotonic() - start:.1f} s", flush=True)
    print(f"{passed} of {len(options.folders)} passed")
    return 0 if passed == len(options.folders) else 1


if __name__ == "__main__":
    sys.exit(main())
