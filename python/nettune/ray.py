"""Tuning on a Ray cluster: workers are actors, and builds are tasks. It needs the `ray` extra on every node."""

import contextlib
import functools
import math
import os
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from . import _core
from ._cores import Claims, Cpus, Machine, machine_id, starting_on, this_machine
from ._errors import Failure, InputError
from ._options import Duration, seconds
from ._relay import MESSAGE, Helper, relay

__all__ = ["Workers"]

_RESTART_SECONDS = 10  # For each of the attempts to reach a lost worker's actor again.
_MOST_BUILDS_PER_WORKER = 4  # More would only wait for their turn to be measured.
_RESOURCE_REPORT_SECONDS = 0.5  # The cluster's view of what is free lags by about this much.


class _Actor:
    def __init__(self) -> None:
        self._helper: Helper | None = None

    def machine(self) -> Machine:
        return this_machine()

    def start(self, cpus: Cpus | None) -> bytes:
        if self._helper is not None:
            self._helper.close()
        with contextlib.nullcontext() if cpus is None else starting_on(cpus):
            self._helper = Helper("nettune-worker")
        return self._helper.greeting

    def exchange(self, request: bytes) -> bytes:
        if self._helper is None:
            raise RuntimeError("its actor was restarted")
        return self._helper.exchange(request)


class _Builder:
    """A nettune-builder that starts when it is needed, and again once it has ended or has to move to other CPUs."""

    def __init__(self) -> None:
        self._helper: Helper | None = None
        self._cpus: Cpus = frozenset()

    def ask(self, request: bytes | None, cpus: Cpus) -> bytes:
        """With no request, gives the greeting."""
        if self._helper is None or cpus != self._cpus:
            self.close()
            with starting_on(cpus):
                self._helper, self._cpus = Helper("nettune-builder"), cpus
        reply = self._helper.greeting if request is None else self._helper.exchange(request)
        if not reply.startswith(MESSAGE) or b'"must_restart":true' in reply:
            self.close()
        return reply

    def close(self) -> None:
        if self._helper is not None:
            self._helper.close()
        self._helper = None


@functools.cache
def _shared_builder() -> _Builder:
    """Ray runs many tasks in one process, and they share a builder."""
    return _Builder()


def _build(request: bytes | None, taken: Mapping[str, Cpus]) -> bytes | None:
    """Builds on the CPUs of this machine that no worker has. Gives None if there are none."""
    cpus = frozenset(os.sched_getaffinity(0)) - taken.get(machine_id(), frozenset())
    return _shared_builder().ask(request, cpus) if cpus else None


@dataclass(frozen=True)
class _Fleet:
    workers: list[Callable[[], int]]
    builder: Callable[[], int] | None
    jobs: int | None


@dataclass(frozen=True)
class Workers:
    """What `nettune.tune` takes as `workers`, to measure on the cluster that `ray.init` has joined."""

    count: int
    resources: Mapping[str, float] = field(default_factory=dict)
    """What each reserves, such as {"CPU": 8}, {"GPU": 1} or a resource of your own that marks the right machines.

    Ray's CPUs are logical ones, and a worker is bound to as many whole cores as they make. Without "CPU", it reserves a
    core for each of `threads`, or one CPU beside a GPU, or else as many CPUs as the largest node has.
    """
    wait: Duration = "5m"
    """For Ray to place them all."""

    def __post_init__(self) -> None:
        if not isinstance(self.count, int) or self.count < 1:
            raise InputError(f"count= is {self.count!r}; it must be a whole number, 1 or more")
        seconds("wait", self.wait)
        for name in {"CPU", "GPU"} & self.resources.keys():
            if self.resources[name] < 1 or self.resources[name] % 1:
                raise InputError(f'"{name}" is {self.resources[name]}; timings need whole ones that nothing else uses')

    def _place(self, ray: Any, cpus: float, held: contextlib.ExitStack) -> list[Any]:
        """Actors that reserve so many CPUs each, and live until `held` is closed."""
        own = dict(self.resources)
        own.pop("CPU", None)
        reservation = {"num_cpus": cpus, "num_gpus": own.pop("GPU", 0), "resources": own}
        actor_class = ray.remote(max_restarts=-1, **reservation)(_Actor)
        actors = [actor_class.remote() for _ in range(self.count)]
        for actor in actors:
            held.callback(ray.kill, actor)
        ready = [actor.__ray_ready__.remote() for actor in actors]
        placed, waiting = ray.wait(ready, num_returns=self.count, timeout=seconds("wait", self.wait))
        if waiting:
            raise Failure(
                f"Ray placed {len(placed)} of {self.count} workers, each of which needs {reservation}\n"
                f"  the cluster has {ray.cluster_resources()}; ask for less, or give a longer wait="
            )
        try:
            ray.get(ready)
        except ray.exceptions.RayError as error:
            raise Failure(f"a worker's actor did not start; is nettune installed on its node?\n{error}") from error
        return actors

    def _cpus_of_largest_node(self, ray: Any) -> float:
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        marks = self.resources.keys() - {"CPU"}
        return float(max((node.get("CPU", 1) for node in nodes if node.keys() >= marks), default=1))

    def _reserve(self, ray: Any, threads: int | None, held: contextlib.ExitStack) -> tuple[list[Any], float]:
        """The actors, and the CPUs that each has reserved."""
        if "CPU" in self.resources:
            cpus = self.resources["CPU"]
            if threads and threads > cpus and "GPU" not in self.resources:
                raise InputError(f"threads={threads} is more than the {cpus:g} CPUs that a worker reserves")
            return self._place(ray, cpus, held), cpus
        if not threads:
            cpus = 1 if "GPU" in self.resources else self._cpus_of_largest_node(ray)
            return self._place(ray, cpus, held), cpus
        # Only an actor that has been placed can tell how many CPUs make a core there.
        actors = self._place(ray, threads, held)
        machines = ray.get([actor.machine.remote() for actor in actors])
        cpus_of_core = max(len(core) for machine in machines for core in machine.cores)
        cpus = min(threads * cpus_of_core, self._cpus_of_largest_node(ray))
        if cpus <= threads or "GPU" in self.resources:
            return actors, threads
        held.close()
        return self._place(ray, cpus, held), cpus

    @contextlib.contextmanager
    def _start(self, target: str, threads: int | None, jobs: int | None) -> Iterator[_Fleet]:
        try:
            import ray as module
        except ImportError as error:
            raise Failure("Ray is not installed\n  pip install 'nettune[ray]'") from error
        ray: Any = module
        if not ray.is_initialized():
            raise InputError("Ray is not connected to a cluster\n  call ray.init() first")
        times_gpus = "GPU" in self.resources and not _core.standard_target_name(target).startswith("cpu")
        claims = Claims()
        build = ray.remote(num_cpus=1)(_build)
        with contextlib.ExitStack() as held:
            actors, cpus = self._reserve(ray, threads, held)

            def greet(worker: int) -> Any:
                # Ray may have restarted the actor on another machine, so its cores are chosen anew each time.
                machine = ray.get(actors[worker].machine.remote(), timeout=_RESTART_SECONDS)
                own = None if times_gpus else claims.claim(worker, machine, cpus)
                return ray.get(actors[worker].start.remote(own), timeout=_RESTART_SECONDS)

            def connect_worker(worker: int) -> int:
                return relay(lambda: greet(worker), lambda request: ray.get(actors[worker].exchange.remote(request)))

            def connect_builder() -> int:
                here = _Builder()
                held.callback(here.close)

                def ask(request: bytes | None = None) -> bytes:
                    # If the workers have every core of this machine too, the tuner never builds while they time.
                    reply: bytes | None = ray.get(build.remote(request, claims.taken()))
                    return reply or here.ask(request, frozenset(os.sched_getaffinity(0)))

                return relay(ask, ask)

            time.sleep(_RESOURCE_REPORT_SECONDS)
            free = math.floor(ray.available_resources().get("CPU", 0))
            # With every CPU reserved no task would ever run, so the builds stay in this process.
            yield _Fleet(
                [functools.partial(connect_worker, worker) for worker in range(self.count)],
                connect_builder if free else None,
                jobs or min(free, _MOST_BUILDS_PER_WORKER * self.count) or None,
            )
