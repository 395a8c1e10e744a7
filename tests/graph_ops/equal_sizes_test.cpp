#include <gtest/gtest.h>

#include "graph/base/error.hpp"
#include "graph/graph.hpp"

namespace nt {
namespace {

TEST(EqualSizes, ARequirementIsLeftToTheRunUnlessItPinsADimension) {
  const Extent batch(Dimension{"batch", 0, 1, 8, 8}), length(Dimension{"length", 1, 0, 512, 512});
  Graph graph;
  EXPECT_EQ(graph.require_equal(length / 32 * 32, length), length);
  EXPECT_EQ(graph.require_equal(batch, length), batch);
  EXPECT_FALSE(graph.require_equal(batch * 2, 7));
  EXPECT_THROW(graph.require_equal(batch * length * 4, length * 8), InputError);
  EXPECT_THROW(graph.require_equal(length + batch, batch), InputError);
  EXPECT_EQ(graph.equal_sizes().size(), 2);
}

}  // namespace
}  // namespace nt
