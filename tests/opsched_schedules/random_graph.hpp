// Small seeded networks with awkward sizes: prime extents, strides, dilation, groups and asymmetric padding.
#pragma once

#include <cstdlib>
#include <random>
#include <string>

#include "graph/graph.hpp"

namespace nt {

enum class Family { convolution, winograd, depthwise, pooling, product, row, movement, block, attention, long_sum };
constexpr Family all_families[] = {Family::convolution, Family::winograd, Family::depthwise, Family::pooling,
                                   Family::product,     Family::row,      Family::movement,  Family::block};
constexpr Family varying_families[] = {Family::convolution, Family::winograd, Family::depthwise, Family::pooling,
                                       Family::product,     Family::row,      Family::movement,  Family::block,
                                       Family::attention,   Family::long_sum};

enum class Sizes { fixed, varying };

/// NETTUNE_TEST_SEEDS asks for a longer run than the usual.
inline int seed_count(int usual = 24) {
  const char* text = std::getenv("NETTUNE_TEST_SEEDS");
  return text == nullptr ? usual : std::atoi(text);
}

/// NETTUNE_TEST_FIRST_SEED skips the seeds below it, in the tests of varying sizes.
inline int first_seed() {
  const char* text = std::getenv("NETTUNE_TEST_FIRST_SEED");
  return text == nullptr ? 0 : std::atoi(text);
}

std::string to_string(Family family);
Graph random_graph(Family family, std::mt19937& random);
/// With ranges for one or more of its sizes. Attention may keep a cache as its state.
Graph random_varying_graph(Family family, std::mt19937& random);
/// Floats lie in [-1, 1]. Integers lie in [-2, 2], which is a valid position in every random graph.
Array random_array(DType type, const Shape& shape, std::mt19937& random);
/// Empty if each element is right to `tolerance` of its own size, or of an ordinary element's where that is more: ten
/// times the median, and at most the largest.
std::string difference(const Array& actual, const Array& expected, double tolerance);

}  // namespace nt
