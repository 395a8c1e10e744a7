"""What the benchmarks of varying sizes share: their options, and models that take any size."""

import argparse
import importlib
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from compare import Settings, nettune


@dataclass
class Compiled:
    model: Any  # A nettune.Model of the build that is measured.
    file_bytes: int


def make_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("networks", type=Path, nargs="+", help="folders with a model.onnx")
    parser.add_argument("--build", type=Path, default=Path(__file__).parent.parent / "build")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--time", default="", help="the tuning budget of a whole range; without one, default schedules")
    parser.add_argument("--logs", type=Path, help="a folder that keeps the logs, which later runs compile from")
    parser.add_argument("--seconds", type=float, default=4, help="for each comparison")
    return parser


def compiled(settings: Settings, folder: Path, flags: list[str], threads: int, logs: Path | None) -> Compiled:
    """Tunes for the budget of `settings`, if it has one, and loads the model through the build's Python package."""
    log = (logs or settings.work).resolve() / f"{folder.name}.jsonl"
    arguments: list[object] = [folder.resolve() / "model.onnx", *flags, "--threads", threads]
    if settings.budget or log.exists():
        arguments += ["--log", log]
    if settings.budget:
        nettune(settings, "tune", *arguments, "--time", settings.budget)
    path = settings.work / "model.ntm"
    nettune(settings, "compile", *arguments, "-o", path)
    sys.path.insert(0, str(settings.build / "python"))
    return Compiled(importlib.import_module("nettune").load(path, threads=threads), path.stat().st_size)
