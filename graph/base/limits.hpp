// How far a model may expand, as docs/limits.md states it. A few bytes can describe a network of any size.
#pragma once

#include <cstdint>
#include <string_view>

#include "graph/base/shape.hpp"

namespace nt {

/// Of functions and subgraphs.
constexpr int deepest_nesting = 100;
constexpr int64_t most_nodes = 2'000'000;
/// Of one loop that is unrolled.
constexpr int64_t most_steps = 100'000;

// As powers of two: the elements of a constant that is written out, and the entries of an operator's table of
// positions, weights or sizes. A fuzzer gets small ones, so that running out of memory or time means a missing check.
#ifdef FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION
constexpr int constant_bits = 16;
constexpr int table_bits = 16;
#else
constexpr int constant_bits = 31;
constexpr int table_bits = 28;
#endif

void require_writable_constant(const Shape& shape);
void require_table(const Shape& shape, std::string_view role);

}  // namespace nt
