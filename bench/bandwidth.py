"""Reads a buffer from memory as fast as the machine can, as an engine to pair a kernel with."""

import ctypes
import statistics
from functools import partial
from pathlib import Path

from pairing import milliseconds

STREAMS = (1, 2, 4, 8)  # Of each thread. Several keep more of a core's prefetchers busy.
WORD_BYTES = 8
TRIAL_RUNS = 5


class Reader:
    """Each call reads the whole buffer, with the number of streams that was the fastest when it was made."""

    def __init__(self, build: Path, size: int, threads: int) -> None:
        self._api = ctypes.CDLL(str(build / "libnettune_bench_peak.so"))
        self._api.nettune_bench_new_buffer.restype = ctypes.c_void_p
        self._api.nettune_bench_read_buffer.restype = ctypes.c_int64
        self._buffer = ctypes.c_void_p(self._api.nettune_bench_new_buffer(ctypes.c_int64(size)))
        if not self._buffer:
            raise SystemExit(f"there is no memory for a buffer of {size:,} bytes")
        self._words, self._threads = size // WORD_BYTES, threads
        self.streams = min(STREAMS, key=self._typical_ms)

    def _typical_ms(self, streams: int) -> float:
        return statistics.median(milliseconds(partial(self._read, streams)) for _ in range(TRIAL_RUNS))

    def _read(self, streams: int) -> None:
        if (read := self._api.nettune_bench_read_buffer(self._buffer, self._threads, streams)) != self._words:
            raise SystemExit(f"the bandwidth measurement read {read:,} of {self._words:,} words")

    def __call__(self) -> None:
        self._read(self.streams)

    def __del__(self) -> None:
        self._api.nettune_bench_free_buffer(self._buffer)
