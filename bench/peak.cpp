#include "bench/peak.hpp"

#include <algorithm>
#include <chrono>
#include <numeric>
#include <span>
#include <thread>
#include <vector>

#include "runtime/pages.hpp"

struct NettuneBenchBuffer {
  nt::runtime::Pages pages;
  std::span<int64_t> words;
};

namespace {

/// More independent sums than any core can have in flight.
constexpr int chains = 12;
constexpr int steps = 200000;
constexpr int runs = 30;

template <int Lanes>
struct Vector {
  typedef float Type __attribute__((vector_size(4 * Lanes)));
};

/// Gives the floating-point operations done.
template <int Lanes>
__attribute__((always_inline)) inline double multiply_add() {
  using Floats = typename Vector<Lanes>::Type;
  volatile float unknown = 0.5F;
  const Floats factor = Floats{} + unknown;
  Floats sums[chains];
  for (Floats& sum : sums) sum = Floats{} + unknown;
  for (int step = 0; step < steps; ++step) {
#pragma GCC unroll 12
    for (Floats& sum : sums) sum = sum * factor + factor;
  }
  for (const Floats& sum : sums) unknown = sum[0];
  return 2.0 * Lanes * chains * steps;
}

#ifdef __x86_64__
__attribute__((target("avx512f"))) double with_avx512() { return multiply_add<16>(); }
__attribute__((target("avx2,fma"))) double with_avx2() { return multiply_add<8>(); }
#endif

double with_widest_vectors() {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx512f")) return with_avx512();
  if (__builtin_cpu_supports("fma")) return with_avx2();
#endif
  return multiply_add<4>();
}

/// What one stream reads before the next has its turn: four cache lines.
constexpr size_t turn_words = 32;

template <int Lanes>
struct WordVector {
  typedef int64_t Type __attribute__((vector_size(8 * Lanes), aligned(8), may_alias));
};

template <int Lanes>
__attribute__((always_inline)) inline int64_t add_words(std::span<const int64_t> words, int streams) {
  using Words = typename WordVector<Lanes>::Type;
  const size_t piece = words.size() / streams / turn_words * turn_words;
  Words sums{};
  for (size_t start = 0; start < piece; start += turn_words) {
    for (int stream = 0; stream < streams; ++stream) {
      const int64_t* turn = &words[stream * piece + start];
#pragma GCC unroll 16
      for (size_t i = 0; i < turn_words; i += Lanes) sums += *reinterpret_cast<const Words*>(turn + i);
    }
  }
  const std::span rest = words.subspan(streams * piece);
  int64_t total = std::accumulate(rest.begin(), rest.end(), int64_t{0});
  for (int lane = 0; lane < Lanes; ++lane) total += sums[lane];
  return total;
}

#ifdef __x86_64__
__attribute__((target("avx512f"))) int64_t read_with_avx512(std::span<const int64_t> words, int streams) {
  return add_words<8>(words, streams);
}
__attribute__((target("avx2"))) int64_t read_with_avx2(std::span<const int64_t> words, int streams) {
  return add_words<4>(words, streams);
}
#endif

int64_t read_with_widest_vectors(std::span<const int64_t> words, int streams) {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx512f")) return read_with_avx512(words, streams);
  if (__builtin_cpu_supports("avx2")) return read_with_avx2(words, streams);
#endif
  return add_words<2>(words, streams);
}

}  // namespace

double nettune_bench_peak_gflops() {
  double best = 0;
  for (int run = 0; run < runs; ++run) {
    const auto start = std::chrono::steady_clock::now();
    const double flops = with_widest_vectors();
    best = std::max(best,
                    flops / std::chrono::duration<double, std::nano>(std::chrono::steady_clock::now() - start).count());
  }
  return best;
}

NettuneBenchBuffer* nettune_bench_new_buffer(int64_t bytes) {
  try {
    const auto pages = nt::runtime::Pages::huge(bytes);
    const std::span words(reinterpret_cast<int64_t*>(pages.data()), bytes / sizeof(int64_t));
    // Pages that were never written would all be one page of zeros, which stays in the cache.
    std::ranges::fill(words, 1);
    return new NettuneBenchBuffer{pages, words};
  } catch (const std::exception&) {
    return nullptr;
  }
}

void nettune_bench_free_buffer(NettuneBenchBuffer* buffer) { delete buffer; }

int64_t nettune_bench_read_buffer(const NettuneBenchBuffer* buffer, int threads, int streams) {
  const size_t part = buffer->words.size() / threads / turn_words * turn_words;
  std::vector<int64_t> sums(threads);
  {
    std::vector<std::jthread> others;
    for (int i = 0; i + 1 < threads; ++i) {
      others.emplace_back(
          [&, i] { sums[i] = read_with_widest_vectors(buffer->words.subspan(i * part, part), streams); });
    }
    sums.back() = read_with_widest_vectors(buffer->words.subspan((threads - 1) * part), streams);
  }
  return std::accumulate(sums.begin(), sums.end(), int64_t{0});
}
