"""Measures the tuner: strategies, search policies, warm starts, convergence, estimates, memory and log loading.

Finished runs are kept in --folder and shared between the subcommands. Empty it after rebuilding nettune.
"""

import argparse
import contextlib
import json
import multiprocessing
import os
import random
import shutil
import statistics
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from engines import Nettune
from pairing import compare

NO_EARLY_STOP = ("--early-stop", "0", "--task-early-stop", "0")
POLICIES = ("evolutionary", "annealing", "q-learning", "random", "grid")
BURST_SECONDS = (0.5, 4.0)
LOADS = 4


@dataclass
class Run:
    """One run of `nettune tune`, or with an empty report a model on default schedules."""

    model: Path
    log: Path
    report: dict[str, Any]


def resident_mib(pid: int) -> float:
    """Of a process with its children; 0 once it has ended."""
    try:
        pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
        lists = Path(f"/proc/{pid}/task").glob("*/children")
        children = [int(child) for path in lists for child in path.read_text().split()]
    except OSError:
        return 0
    return pages * os.sysconf("SC_PAGE_SIZE") / 2**20 + sum(map(resident_mib, children))


def come_and_go(seed: int) -> None:
    """Keeps one core and its caches busy in bursts."""
    bursts = random.Random(seed)
    block = np.ones(8 << 20, np.float32)
    while True:
        end = time.monotonic() + bursts.uniform(*BURST_SECONDS)
        while time.monotonic() < end:
            np.negative(block, out=block)
        time.sleep(bursts.uniform(*BURST_SECONDS))


@contextlib.contextmanager
def competitor(seed: int) -> Iterator[None]:
    process = multiprocessing.Process(target=come_and_go, args=(seed,), daemon=True)
    process.start()
    try:
        yield
    finally:
        process.kill()
        process.join()


def print_table(title: str, header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    print(f"\n### {title}\n")
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(row) + " |", flush=True)


def spread(values: Sequence[float]) -> str:
    return f"{statistics.median(values):.3f} ({min(values):.3f}-{max(values):.3f})"


@dataclass
class Bench:
    build: Path
    folder: Path
    networks: list[str]
    seeds: range
    scale: float
    threads: int
    pair_seconds: float

    def command(self, verb: str, network: str, *flags: object) -> list[str]:
        return [str(word) for word in (self.build / "nettune", verb, network, "--threads", self.threads, *flags)]

    def seconds(self, seconds: float) -> tuple[str, ...]:
        return ("--time", f"{seconds * self.scale:g}s", *NO_EARLY_STOP)

    def trials(self, trials: int) -> tuple[str, ...]:
        return ("--trials", str(round(trials * self.scale)), *NO_EARLY_STOP)

    def defaults(self, network: str) -> Run:
        run = Run(self.folder / f"{network}_defaults.ntm", self.folder / "empty.jsonl", {})
        run.log.touch()
        flags = ("--log", run.log, "-o", run.model)
        subprocess.run(self.command("compile", network, *flags), check=True, capture_output=True)
        return run

    def tune(self, network: str, seed: int, *flags: str, start: Run | None = None, disturbed: bool = False) -> Run:
        words = [network, f"{self.threads}t", str(seed), *flags, "warm" * bool(start), "disturbed" * disturbed]
        name = "_".join(word.strip("-") for word in words if word)
        model, log, report = (self.folder / f"{name}.{ending}" for ending in ("ntm", "jsonl", "json"))
        if not report.exists():
            log.unlink(missing_ok=True)
            if start:
                shutil.copy(start.log, log)
            command = self.command("tune", network, "--seed", seed, "--log", log, "-o", model, "--json", *flags)
            with competitor(seed) if disturbed else contextlib.nullcontext():
                done = subprocess.run(command, capture_output=True, text=True, check=False)
            if done.returncode != 0:
                raise RuntimeError(done.stderr)
            report.write_text(done.stdout)
        return Run(model, log, json.loads(report.read_text()))

    def engine(self, run: Run) -> Nettune:
        described = subprocess.check_output([self.build / "nettune", "inspect", run.model, "--json"])
        values = np.random.default_rng(0)
        inputs = {port["name"]: values.random(port["shape"]) for port in json.loads(described)["inputs"]}
        return Nettune(self.build, run.model, inputs, self.threads)

    def speed(self, first: Run, second: Run) -> float:
        """How many times faster the first model is. Where its memory lands moves a model by a few percent."""
        ratios = []
        for load in range(LOADS):
            order = -1 if load % 2 else 1
            engines = [self.engine(run) for run in (first, second)[::order]]
            ratios.append(compare(engines[0], engines[1], self.pair_seconds / LOADS).ratio ** order)
        return statistics.median(ratios)

    def duel(self, title: str, first: Callable[[str, int], Run], second: Callable[[str, int], Run]) -> None:
        rows = []
        for network in self.networks:
            pairs = [(first(network, seed), second(network, seed)) for seed in self.seeds]
            row = [network, spread([self.speed(*pair) for pair in pairs])]
            for runs in zip(*pairs, strict=True):
                trials, seconds = (statistics.median(run.report[key] for run in runs) for key in ("trials", "seconds"))
                row.append(f"{trials:.0f} trials, {seconds:.0f} s")
            rows.append([*row, f"{self.speed(pairs[0][0], pairs[0][0]):.3f}"])
        header = ("Network", "Speed of A / B, median (range)", "A", "B", "Control: A / A")
        print_table(title + (f" (budgets x {self.scale:g})" if self.scale != 1 else ""), header, rows)

    def timed(self, seconds: float, *flags: str) -> Callable[[str, int], Run]:
        return lambda network, seed: self.tune(network, seed, *self.seconds(seconds), *flags)

    def searched(self, policy: str, trials: int) -> Callable[[str, int], Run]:
        return lambda network, seed: self.tune(network, seed, *self.trials(trials), "--search", policy)


def strategies(bench: Bench) -> None:
    bench.duel("A: gradient, 30 s. B: round-robin, 60 s", bench.timed(30), bench.timed(60, "--strategy", "round-robin"))


def policies(bench: Bench) -> None:
    title = "A: evolutionary, 500 trials. B: random, 1,500 trials"
    bench.duel(title, bench.searched("evolutionary", 500), bench.searched("random", 1500))
    rows = []
    for network in bench.networks:
        defaults = bench.defaults(network)
        for policy in POLICIES:
            runs = [bench.searched(policy, 500)(network, seed) for seed in bench.seeds]
            rate = statistics.median(run.report["trials"] / run.report["seconds"] for run in runs)
            rows.append([network, policy, spread([bench.speed(run, defaults) for run in runs]), f"{rate:.1f}"])
    header = ("Network", "Policy", "Speed / default schedules", "Trials a second")
    print_table(f"Policies at {bench.trials(500)[1]} trials", header, rows)


def warm_start(bench: Bench) -> None:
    def warm(network: str, seed: int) -> Run:
        return bench.tune(network, seed, *bench.seconds(20), "--dim", "batch=2", start=bench.timed(60)(network, seed))

    bench.duel("Batch 2. A: 20 s from a batch-1 log. B: 60 s from nothing", warm, bench.timed(60, "--dim", "batch=2"))


def convergence(bench: Bench) -> None:
    def long_run(network: str, _seed: int) -> Run:
        return bench.timed(600)(network, len(bench.seeds))

    def stopping_early(network: str, seed: int) -> Run:
        return bench.tune(network, seed, "--time", bench.seconds(600)[1])

    bench.duel("A: one minute. B: ten minutes", bench.timed(60), long_run)
    bench.duel("A: early stopping, within ten minutes. B: ten minutes", stopping_early, long_run)


def estimates(bench: Bench) -> None:
    rows = []
    for network in bench.networks:
        defaults = bench.defaults(network)
        quiet = [bench.timed(60)(network, seed) for seed in bench.seeds]
        busy = [bench.tune(network, seed, *bench.seconds(60), disturbed=True) for seed in bench.seeds]
        columns = (
            [(run.report["estimated_ms"] or np.nan) / run.report["measured_ms"] for run in quiet],
            [bench.speed(run, defaults) for run in quiet],
            [bench.speed(*pair) for pair in zip(busy, quiet, strict=True)],
            [bench.speed(run, defaults) for run in busy],
        )
        rows.append([network, *map(spread, columns)])
    header = ("Network", "Estimated / measured ms", "Speed: quiet / defaults", "Busy / quiet", "Busy / defaults")
    print_table("Estimates, and tuning beside a process that comes and goes", header, rows)


def memory(bench: Bench) -> None:
    log = bench.folder / "memory.jsonl"
    log.write_text("")
    flags = bench.trials(10_000)
    step, trials = max(1, int(flags[1]) // 10), 0
    peaks: dict[int, float] = {}
    command = bench.command("tune", bench.networks[-1], "--log", log, *flags)
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as tuner, log.open() as lines:
        while tuner.poll() is None:
            resident = resident_mib(tuner.pid)
            trials += lines.read().count('"outcome"')
            if trials < int(flags[1]):
                peaks[trials // step] = max(peaks.get(trials // step, 0), resident)
            time.sleep(0.2)
    if tuner.returncode != 0:
        raise subprocess.CalledProcessError(tuner.returncode, command)
    rows = [[f"{part * step:,}-{(part + 1) * step:,}", f"{peak:.0f}"] for part, peak in peaks.items()]
    print_table(f"Memory while tuning {bench.networks[-1]}", ("Trials", "Peak MiB, with builders and worker"), rows)


def cost_of(command: Sequence[str | Path]) -> tuple[float, float]:
    """Runs the command. Gives its CPU seconds with its helpers', and the peak MiB of the largest of those processes."""
    timed = subprocess.run(["time", "-f", "%U %S %M", *command], capture_output=True, text=True, check=True)
    user, system, peak_kib = map(float, timed.stderr.splitlines()[-1].split())
    return user + system, peak_kib / 1024


def loading(bench: Bench) -> None:
    """Copies a real run's trials under new ids and knob values, so that none is dropped as a repeat."""
    network, count = bench.networks[0], round(1_000_000 * bench.scale)
    original = bench.searched("evolutionary", 500)(network, 0).log.read_text()
    trials = [
        record for record in map(json.loads, original.splitlines()) if record.get("incumbent") and "outcome" in record
    ]
    log, output = bench.folder / "large.jsonl", bench.folder / "large.out"
    with log.open("w") as file:
        file.write(original)
        for index in range(count):
            trial = trials[index % len(trials)]
            knobs = trial["knobs"] | {next(iter(trial["knobs"])): index}
            print(json.dumps(trial | {"id": f"{index:016x}", "knobs": knobs}, separators=(",", ":")), file=file)
    commands: dict[str, Sequence[str | Path]] = {
        "tasks": bench.command("tasks", network, "--log", log, "--json"),
        "compile": bench.command("compile", network, "--log", log, "-o", output),
        "report": bench.command("report", network, "--log", log, "-o", output),
        "log merge": [bench.build / "nettune", "log", "merge", log, "-o", output],
        "log best": [bench.build / "nettune", "log", "best", log, "-o", output],
        "tune --trials 0": bench.command("tune", network, "--log", log, "--trials", "0"),
    }
    read = sum(task["trials"] for task in json.loads(subprocess.check_output(commands["tasks"]))["tasks"])
    rows = []
    for name, command in commands.items():
        seconds, peak_mib = cost_of(command)
        rows.append([name, f"{seconds:.1f}", f"{peak_mib:.0f}"])
        output.unlink(missing_ok=True)
    title = f"A log of {network} with {read:,} trials, in {log.stat().st_size / 2**20:.0f} MiB"
    print_table(title, ("Command", "CPU seconds", "Peak MiB"), rows)
    log.unlink()


def main() -> None:
    all_parts = (strategies, policies, warm_start, convergence, estimates, memory, loading)
    parts = {part.__name__.replace("_", "-"): part for part in all_parts}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=parts)
    parser.add_argument("--build", type=Path, default=Path("build"))
    parser.add_argument("--folder", type=Path, help="for logs and models; default: BUILD/tuning-bench")
    parser.add_argument("--networks", nargs="+", default=["resnet-50", "mobilenet-v2"], help="built-in names")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--scale", type=float, default=1, help="multiplies every budget")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--pair-seconds", type=float, default=6, help="for timing two models against each other")
    given = parser.parse_args()
    folder = given.folder or given.build / "tuning-bench"
    folder.mkdir(parents=True, exist_ok=True)
    bench = Bench(
        given.build, folder, given.networks, range(given.seeds), given.scale, given.threads, given.pair_seconds
    )
    for part in given.parts:
        parts[part](bench)


if __name__ == "__main__":
    main()
