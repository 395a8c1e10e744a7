// What lets the kernels of several typical sizes share one copy of the weights.
#include <gtest/gtest.h>

#include "opsched/space/space.hpp"
#include "tests/support/tasks.hpp"

namespace nt::testing {
namespace {

TEST(PackingSignature, TellsApartWeightsOfOneShapeInAnotherOrder) {
  const Target avx2{"cpu:test", cpu::Target{.vector_bytes = 32, .vector_registers = 16, .l2_bytes = 512 << 10}};
  const ScheduleSpace space(product_task(64, 1536, 576).task, avx2);
  const auto plan_of = [&](const std::string& knob, int64_t rows = 4) {
    const auto plan =
        space.plan({"contraction",
                    1,
                    {{"rows", rows}, {"vectors", 3}, {"column_parts", 2}, {"row_parts", 1}, {"unroll", 4}, {knob, 2}}});
    if (const auto* refusal = std::get_if<Refusal>(&plan)) throw std::invalid_argument(refusal->reason);
    return std::get<Plan>(plan);
  };
  const Plan parts = plan_of("depth_parts"), streams = plan_of("weight_streams");
  ASSERT_EQ(parts.operands().back().tensor.shape, streams.operands().back().tensor.shape);
  EXPECT_NE(packing_signature(parts), packing_signature(streams));
  EXPECT_EQ(packing_signature(parts), packing_signature(plan_of("depth_parts", 2)));
}

}  // namespace
}  // namespace nt::testing
