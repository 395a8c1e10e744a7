// The machine's limits: the rate of one core's float32 multiply-adds, and the rate at which threads read memory.
#pragma once

#include <cstdint>

/// In GFLOP/s, with the widest vectors: the best of a few short runs.
extern "C" __attribute__((visibility("default"))) double nettune_bench_peak_gflops();

/// A buffer on the kind of pages that a loaded model has its weights on.
struct NettuneBenchBuffer;

/// Null if there is not that much memory.
extern "C" __attribute__((visibility("default"))) NettuneBenchBuffer* nettune_bench_new_buffer(int64_t bytes);
extern "C" __attribute__((visibility("default"))) void nettune_bench_free_buffer(NettuneBenchBuffer* buffer);
/// Reads the buffer once. Each thread takes an equal part, and walks through `streams` pieces of it side by side.
/// Gives the sum of all 64-bit words, each of which is 1, so that the caller can see that all were read.
extern "C" __attribute__((visibility("default"))) int64_t nettune_bench_read_buffer(const NettuneBenchBuffer* buffer,
                                                                                    int threads, int streams);
