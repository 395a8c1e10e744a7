"""Gives workers physical cores of their own. Ray only counts logical CPUs, and binds no process to any."""

import contextlib
import os
import threading
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

Cpus: TypeAlias = frozenset[int]

_WATCH_SECONDS = 0.1  # Ten ticks of the kernel's accounting, which is enough to tell a busy core from an idle one.


@dataclass(frozen=True)
class Machine:
    id: str
    cores: list[Cpus]
    """The logical CPUs of each physical core that may be used, idlest first."""


def machine_id() -> str:
    """The same in every container of one machine."""
    return Path("/proc/sys/kernel/random/boot_id").read_text()


def _idle_ticks() -> Counter[str]:
    rows = [line.split() for line in Path("/proc/stat").read_text().splitlines() if line.startswith("cpu")]
    return Counter({row[0]: int(row[4]) for row in rows})


def this_machine() -> Machine:
    cores: dict[str, set[int]] = {}
    for cpu in sorted(os.sched_getaffinity(0)):
        siblings = Path(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list")
        cores.setdefault(siblings.read_text() if siblings.exists() else str(cpu), set()).add(cpu)
    # Work that this run knows nothing of, such as another run's worker, shows as a busy core.
    before = _idle_ticks()
    time.sleep(_WATCH_SECONDS)
    idle = _idle_ticks() - before
    idlest_first = sorted(cores.values(), key=lambda core: -min(idle[f"cpu{cpu}"] for cpu in core))
    return Machine(machine_id(), [frozenset(core) for core in idlest_first])


@contextlib.contextmanager
def starting_on(cpus: Cpus) -> Iterator[None]:
    """Processes that this thread starts meanwhile are bound to these CPUs."""
    own = os.sched_getaffinity(0)
    os.sched_setaffinity(0, cpus)
    try:
        yield
    finally:
        os.sched_setaffinity(0, own)


class Claims:
    """Which CPUs of which machines the workers of one run have. Any thread may use it."""

    def __init__(self) -> None:
        self._held: dict[int, tuple[str, Cpus]] = {}
        self._lock = threading.RLock()

    def taken(self) -> dict[str, Cpus]:
        """By the machine's id."""
        taken: dict[str, Cpus] = {}
        with self._lock:
            for machine, cpus in self._held.values():
                taken[machine] = taken.get(machine, frozenset()) | cpus
        return taken

    def claim(self, worker: int, machine: Machine, count: float) -> Cpus:
        """As many whole cores as `count` logical CPUs make, and at least one, in place of what the worker had.

        Another worker's cores are given only when no others are left. The tuner sees that, and warns of it.
        """
        with self._lock:
            self._held.pop(worker, None)
            taken = self.taken().get(machine.id, frozenset())
            cpus: Cpus = frozenset()
            for core in sorted(machine.cores, key=lambda core: bool(core & taken)):
                if cpus and len(cpus | core) > count:
                    break
                cpus |= core
            self._held[worker] = (machine.id, cpus)
            return cpus
